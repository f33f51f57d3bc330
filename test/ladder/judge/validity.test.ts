import { expect, test } from "vitest";
import { compare, snapshotOf } from "../../../ladder/judge/compare.ts";
import { nextStep } from "../../../ladder/judge/next-step.ts";
import { BURN, findingsOf, gatesOn, Handover } from "../../support/built/handover.ts";

const NETWORK = ["ibstat", "topo", "nccl-2node", "nccl-unit"];
const DAY = 24 * 60;

async function passed(settings) {
  const handover = new Handover(3, settings);
  expect((await handover.run()).verdict).toBe("pass");
  return handover;
}

/** Reads the nodes, and measures nothing. */
const reread = (handover) => handover.run({ gate: ["firmware"] });

test.for([
  [undefined, "nic", true],
  [undefined, "gpu", true],
  [["gpu"], "nic", false],
  [["nic"], "nic", true],
])("a site check that depends on %j, after a new %s: stale is %s", async ([dependsOn, part, isStale]) => {
  const handover = await passed({ siteChecks: [{ ...BURN, dependsOn }] });
  handover.replace("n1", part);
  expect(gatesOn(await reread(handover), "n1", "stale").includes("burn")).toBe(isStale);
});

test.for([
  ["a reseated cable", { n1: 2 }],
  ["a switch that restarted again and again", { n1: 9, n2: 9, n3: 10 }],
])("between two runs, %s only makes the network's results stale", async ([, losses]) => {
  const handover = await passed();
  for (const [node, count] of Object.entries(losses)) handover.node(node).nics[0].losses += count;
  const acceptance = await reread(handover);
  expect([findingsOf(acceptance), gatesOn(acceptance, "n1", "stale")]).toEqual([[], NETWORK]);
  expect((await handover.run()).verdict).toBe("pass");
});

test.for([
  ["a link that flapped", (machine) => Object.assign(machine.nics[0], { losses: 30 }), "new.link-downs"],
  ["an Xid", (machine) => machine.xids.push("a line"), "gpu.xid"],
  ["a supply that failed", (machine) => machine.chassis.faults.add("critical-supply"), "redfish.health"],
])("%s since a pass fails the next run, whichever gate it was asked for", async ([, befall, check]) => {
  for (const gate of [undefined, ["p2p"]]) {
    const handover = await passed();
    befall(handover.node("n1"));
    expect(findingsOf(await handover.run({ gate }))).toContain(`fail ${check} n1`);
  }
});

test("a restart clears the counters, and that is no finding", async () => {
  const handover = new Handover();
  handover.node("n1").nics[0].losses = 3;
  await handover.run();
  handover.node("n1").reboot();
  expect((await handover.run()).verdict).toBe("pass");
});

test("results that are dated in the future do not count, now or once that day has come", async () => {
  const handover = await passed();
  handover.pass(-365 * DAY);
  const { verdict, gates } = handover.status();
  expect([verdict, gates[0].cells.get("n1").reason]).toEqual(["incomplete", expect.stringContaining("clock")]);
  await handover.run({ gate: ["firmware"] });
  handover.pass(366 * DAY);
  expect(gatesOn(handover.status(), "n1", "stale")).toContain("bandwidth");
});

test.for([
  [3.4, "unchanged", "pass"],
  [700, "regressed", "fail"],
])("latency that goes from 2.3 to %d µs on every node is %s", async ([latencyUs, comparison, verdict]) => {
  const [before, after] = [new Handover(), new Handover()];
  for (const machine of before.machines.values()) machine.latencyUs = 2.3;
  for (const machine of after.machines.values()) machine.latencyUs = latencyUs;
  const baseline = await before.run();
  const acceptance = await after.run({ baseline });
  expect([compare(snapshotOf(baseline), snapshotOf(acceptance), 5).verdict, acceptance.verdict]).toEqual([
    comparison,
    verdict,
  ]);
});

test("an Xid that comes between two runs is found before its gate has been climbed", async () => {
  const handover = new Handover();
  await reread(handover);
  handover.node("n1").xids.push("a line");
  expect(findingsOf(await reread(handover))).toEqual(["fail gpu.xid n1"]);
});

test.for([
  ["a rail that had been flapping", "flaps-under-load", []],
  ["a rail that had been down", "rail-down", []],
  ["a healthy rail", "slow-copy", ["fail new.link-downs n1"]],
])("many link losses before a run with a note, on %s", async ([, fault, expected]) => {
  const handover = new Handover();
  handover.strike("n1", fault);
  await handover.run();
  handover.node("n1").nics[1].losses += 100;
  handover.heal("n1");
  const found = findingsOf(await handover.run({ nodes: "n[1-3]", note: "repaired" }));
  expect(found.filter((one) => one.includes("link-downs"))).toEqual(expected);
});

test.for([
  [["n1", "n2", "n3"], "n1", "pass"],
  [["n1", "n2"], "n[1-2]", "incomplete"],
])("losses on %j are judged by the whole leaf, though %s is read first", async ([nodes, first, verdict]) => {
  const handover = await passed();
  for (const node of nodes) handover.node(node).nics[0].losses += 20;
  await handover.run({ gate: ["ibstat"], nodes: first });
  expect((await handover.run()).verdict).toBe(verdict);
});

test("a spare is held to the baseline of the node that it replaces", async () => {
  const baseline = await new Handover().run();
  const handover = new Handover(2, { nodes: ["n1", "n2", { name: "spare", replaces: "n3" }] });
  handover.rack("spare").latencyUs = 5;
  const acceptance = await handover.run({ baseline });
  expect(findingsOf(acceptance)).toContain("fail baseline.regression spare");
  expect(compare(snapshotOf(baseline), snapshotOf(acceptance), 5)).toMatchObject({
    notComparable: [],
    regressions: [{ node: "spare" }],
  });
});

test("a link that has flapped since a restart fails", async () => {
  const handover = await passed();
  for (const [node, losses] of [
    ["n1", 200],
    ["n2", 1],
    ["n3", 0],
  ]) {
    handover.node(node).reboot();
    handover.node(node).nics[0].losses = losses;
  }
  expect(findingsOf(await reread(handover))).toEqual(["fail new.link-downs n1"]);
});

test("a watch is owed even if its run was killed before any load", async () => {
  const handover = new Handover();
  await handover.run({ watch: "30m", killedAfter: 5 });
  expect(nextStep(await handover.run())).toEqual({ command: "run", options: { watch: "1800s" } });
});

test("a speed of the baseline that the inventory no longer measures is not comparable, until that check is skipped", async () => {
  const baseline = await new Handover().run();
  const handover = new Handover(3, { rails: [] });
  expect(findingsOf(await handover.run({ baseline }))).toContain("unjudged baseline.not-comparable n1");
  handover.edit({ skip: [{ check: "baseline.not-comparable", reason: "no network" }] });
  expect((await handover.run()).verdict).toBe("pass-with-exceptions");
});
