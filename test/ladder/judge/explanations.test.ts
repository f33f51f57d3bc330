import { expect, test } from "vitest";
import { nextStep } from "../../../ladder/judge/next-step.ts";
import { BURN, findingsOf, gatesOn, Handover } from "../../support/built/handover.ts";

const UNEXPLAINED = ["unjudged history.intermittent n2"];

/** The fault strikes n2, is found, and goes away. `meanwhile` happens before the run that no longer sees it. */
async function afterFault(fault, meanwhile = () => {}) {
  const handover = new Handover(3, { siteChecks: [BURN] });
  handover.strike("n2", fault);
  expect((await handover.run()).verdict).toMatch(/fail|incomplete/);
  handover.heal("n2");
  await meanwhile(handover);
  return { handover, acceptance: await handover.run() };
}

const FAULTS = [
  "slow-copy",
  "rail-down",
  "slow-rail",
  "flaps-under-load",
  "crashes-under-load",
  "fails-site-check",
  "hangs",
];

test.for(FAULTS)("%s that goes away by itself is unjudged until its node has a note", async (fault) => {
  const { handover, acceptance } = await afterFault(fault);
  expect([findingsOf(acceptance), nextStep(acceptance)]).toEqual([UNEXPLAINED, { command: "note", nodes: ["n2"] }]);
  expect(acceptance.findings[0].remedy).toContain("ladder note acceptance --nodes n2 ");
  expect(findingsOf(await handover.run({ all: true }))).toEqual(UNEXPLAINED);
  expect(handover.note("n2").verdict).toBe("pass");
});

test.for([
  ["a restart", "slow-copy", (handover) => handover.node("n2").reboot(), UNEXPLAINED],
  ["a restart", "xid-under-load", (handover) => handover.node("n2").reboot(), ["unjudged history.intermittent n2"]],
  ["a note on another node", "slow-copy", (handover) => handover.note("n1"), UNEXPLAINED],
  ["a note on no node", "slow-copy", (handover) => handover.note(), UNEXPLAINED],
  ["a new adapter", "slow-copy", (handover) => handover.replace("n2", "nic"), UNEXPLAINED],
  ["a new GPU in another node", "slow-copy", (handover) => handover.replace("n1", "gpu"), UNEXPLAINED],
  ["a GPU that moved to another node", "slow-copy", (handover) => handover.swapGpus("n1", "n2"), UNEXPLAINED],
  ["a new GPU", "slow-copy", (handover) => handover.replace("n2", "gpu"), []],
  ["a new adapter", "rail-down", (handover) => handover.replace("n2", "nic"), []],
  ["a new adapter", "flaps-under-load", (handover) => handover.replace("n2", "nic"), []],
  ["a note on its node", "slow-copy", (handover) => handover.note("n2"), []],
])("what %s makes of %s", async ([, fault, meanwhile, expected]) => {
  expect(findingsOf((await afterFault(fault, meanwhile)).acceptance)).toEqual(expected);
});

test("a note explains no failure that comes after it", async () => {
  const { handover } = await afterFault("slow-copy", (own) => own.note("n2"));
  handover.strike("n2", "slow-copy");
  await handover.run({ all: true });
  handover.heal("n2");
  expect(findingsOf(await handover.run())).toEqual(UNEXPLAINED);
});

test.for([
  ["an identity", { bios: "0" }, { bios: "1" }, "fail"],
  ["a setting", { powerLimit: 57 }, { powerLimit: 100 }, "fail"],
  ["access", { isReachable: false }, { isReachable: true }, "incomplete"],
])("a failure of %s needs no note", async ([, wrong, right, verdict]) => {
  const handover = new Handover();
  Object.assign(handover.node("n2"), wrong);
  expect((await handover.run()).verdict).toBe(verdict);
  Object.assign(handover.node("n2"), right);
  expect((await handover.run()).verdict).toBe("pass");
});

test("a failed recheck is not cleared by an idle one, and the load gates run again", async () => {
  const handover = new Handover();
  handover.strike("n2", "flaps-under-load");
  await handover.run();
  handover.heal("n2");
  handover.note("n2");
  expect((await handover.run({ gate: ["recheck"] })).verdict).toBe("fail");
  const partly = await handover.run({ gate: ["bandwidth"] });
  expect(gatesOn(partly, "n2", "stale")).toEqual(["p2p", "nccl-1node", "nccl-2node", "nccl-unit"]);
  expect((await handover.run()).verdict).toBe("pass");
});

test.for(["flaps-under-load", "crashes-under-load", "xid-under-load"])(
  "%s is found wherever the run is killed, and a note on the next run does not drop it",
  async (fault) => {
    for (let killedAfter = 25; killedAfter < 45; killedAfter++) {
      const handover = new Handover();
      let hasStruck = false;
      handover.witness = () => {
        hasStruck = true;
      };
      handover.strike("n2", fault);
      await handover.run({ killedAfter });
      handover.heal("n2");
      const { verdict } = await handover.run({ note: "carrying on" });
      expect([killedAfter, verdict === "pass"]).toEqual([killedAfter, !hasStruck]);
    }
  },
);

test("a setting that is changed back after the pass explains nothing", async () => {
  const { handover, acceptance } = await afterFault("slow-copy", (own) => {
    own.node("n2").powerLimit = 101;
  });
  expect(acceptance.verdict).toBe("pass");
  handover.node("n2").powerLimit = 100;
  expect(findingsOf(await handover.run())).toEqual(UNEXPLAINED);
});

test("a note does not explain a state that a later reading still shows", async () => {
  const handover = new Handover();
  handover.strike("n2", "rail-down");
  await handover.run();
  handover.note("n2");
  await handover.run({ gate: ["firmware"] });
  handover.heal("n2");
  expect(findingsOf(await handover.run())).toEqual(UNEXPLAINED);
});

test.for([
  ["a skip that is removed", { skip: [{ check: "copy.host-to-device", reason: "noisy" }] }],
  ["a limit that is tightened", { thresholds: { "copy.host-to-device": 1 } }],
])("a failure that %s brings to light is not lost when the same run measures again", async ([, loose]) => {
  const handover = new Handover(3, loose);
  handover.strike("n2", "slow-copy");
  await handover.run();
  handover.heal("n2");
  handover.edit({ skip: undefined, thresholds: undefined });
  expect(findingsOf(await handover.run())).toEqual(UNEXPLAINED);
});

test("a failure that returns under a loosened limit needs an explanation of its own", async () => {
  const handover = new Handover();
  handover.strike("n2", "slow-copy");
  await handover.run();
  handover.edit({ thresholds: { "copy.host-to-device": 45 } });
  await handover.run({ all: true, nodes: "n[1-3]", note: "reseated" });
  handover.heal("n2");
  expect(findingsOf(await handover.run({ all: true }))).toEqual(UNEXPLAINED);
});
