import { expect, test } from "vitest";
import { editsOf } from "../../../reports/edits.ts";
import { BURN, findingsOf, Handover } from "../../support/built/handover.ts";
import { RAILS } from "../../support/built/machines.ts";

async function failing(fault) {
  const handover = new Handover(3, { siteChecks: [BURN] });
  handover.strike("n3", fault);
  expect((await handover.run()).verdict).toBe("fail");
  return handover;
}

test.for([
  ["slow-copy", { thresholds: { "copy.host-to-device": 1 } }, "limit copy.host-to-device: 50 to 1"],
  ["rail-down", { rails: RAILS.slice(0, 1) }, "rails"],
  ["rail-down", { rails: [] }, "rails"],
  ["slow-rail", { rails: RAILS.slice(0, 1) }, "rails"],
  ["flaps-under-load", { rails: RAILS.slice(0, 1) }, "rails"],
  ["critical-supply", { bmc: undefined }, /bmc/i],
  ["fails-site-check", { siteChecks: [] }, "burn"],
  ["fails-site-check", { siteChecks: [{ ...BURN, command: "true" }] }, "burn"],
  ["xid-under-load", { xids: { 74: "ignore" } }, "74"],
])("%s passes under %j only as an exception, note or no note", async ([fault, edit, shown]) => {
  const handover = await failing(fault);
  handover.edit(edit);
  handover.review("agreed");
  const acceptance = await handover.run({ nodes: "n[1-3]", note: "agreed" });
  expect(acceptance.verdict).toBe("pass-with-exceptions");
  expect(editsOf(acceptance).exceptions.join()).toMatch(shown);
});

test("an exception goes once the edit is undone and the fault repaired", async () => {
  const handover = await failing("slow-copy");
  handover.edit({ thresholds: { "copy.host-to-device": 1 } });
  await handover.run();
  handover.edit({ thresholds: undefined });
  handover.replace("n3", "gpu");
  expect((await handover.run()).verdict).toBe("pass");
});

test("a limit that was loose from the start is no exception", async () => {
  const handover = new Handover(3, { thresholds: { "copy.host-to-device": 1 } });
  handover.strike("n3", "slow-copy");
  expect((await handover.run()).verdict).toBe("pass");
});

test("a fleet that is flashed to a new pin is no exception, and the edit is shown", async () => {
  const handover = new Handover();
  await handover.run();
  for (const machine of handover.machines.values()) machine.bios = "2";
  handover.edit({ versions: { bios: "2" } });
  const acceptance = await handover.run();
  expect([acceptance.verdict, editsOf(acceptance).others]).toEqual(["pass", [expect.stringMatching(/bios.*1 to 2/)]]);
});

test.for([
  ["pin", { versions: { bios: "9" } }],
  ["name", { nodes: ["n1", "n2", "nq"] }],
  ["rail", { rails: [RAILS[0], "0000:2c:00.0"] }],
])("a mistyped %s is no exception if its correction has a note", async ([, mistake]) => {
  for (const [note, verdict] of [
    ["mistyped", "pass"],
    [undefined, "pass-with-exceptions"],
  ]) {
    const handover = new Handover();
    const { settings } = handover;
    handover.edit(mistake);
    await handover.run();
    handover.edit(settings);
    expect((await handover.run({ note })).verdict).toBe(verdict);
  }
});

test.for([
  ["pin", { gate: ["firmware"] }, "pass"],
  ["pin", { gate: ["ibstat,firmware"], nodes: "n[1-3]" }, "pass"],
  ["pin", { gate: ["ibstat"] }, "pass-with-exceptions"],
  ["pin", { gate: ["ibstat"], nodes: "n[1-3]" }, "pass-with-exceptions"],
  ["pin", { nodes: "n1" }, "pass-with-exceptions"],
  ["name", { nodes: "n3" }, "pass"],
  ["name", { nodes: "n1" }, "pass-with-exceptions"],
])("a %s that is corrected by a noted run of %j gives %s", async ([what, options, verdict]) => {
  const handover = new Handover();
  const { settings } = handover;
  handover.edit(what === "pin" ? { versions: { bios: "9" } } : { nodes: ["n1", "n2", "nq"] });
  await handover.run();
  handover.edit(settings);
  await handover.run({ ...options, note: "done" });
  expect((await handover.run()).verdict).toBe(verdict);
});

test("a node that is taken out stays in the count, as excluded", async () => {
  const handover = await failing("corrupts");
  handover.edit({ nodes: ["n1", "n2"] });
  const { verdict, plan } = await handover.run();
  expect([verdict, plan.nodes.map(({ excluded }) => !!excluded)]).toEqual([
    "pass-with-exceptions",
    [false, false, true],
  ]);
});

test("a spare takes the place of the node that it replaces, and the swap is shown", async () => {
  const handover = await failing("corrupts");
  handover.rack("spare");
  handover.edit({ nodes: ["n1", "n2", { name: "spare", replaces: "n3" }] });
  const acceptance = await handover.run();
  expect([acceptance.verdict, acceptance.plan.nodes.length]).toEqual(["pass", 3]);
  expect(editsOf(acceptance).others).toContain("spare is a spare in the place of n3");
});

test("a node that failed with others, and is then given a unit of its own, is an exception", async () => {
  const handover = await failing("slow-rail");
  handover.edit({ units: { a: "n[1-2]", b: "n3" } });
  expect(findingsOf(handover.review())).toContain("warn history.loosened n3");
});

test("a node of the order is no spare for another", async () => {
  const handover = await failing("slow-copy");
  handover.edit({ nodes: ["n1", { name: "n2", replaces: "n3" }] });
  expect((await handover.run()).verdict).toBe("pass-with-exceptions");
});

test("a node that only has another name keeps its failure", async () => {
  const handover = await failing("slow-copy");
  handover.heal("n3");
  handover.machines.set("spare", handover.node("n3"));
  handover.edit({ nodes: ["n1", "n2", { name: "spare", replaces: "n3" }] });
  expect(findingsOf(await handover.run())).toEqual(["unjudged history.intermittent spare"]);
});

const ownPin = (nodes) => ({ groups: { odd: { nodes, versions: { bios: "2" } } } });

test.for([
  ["at once", () => "n3"],
  [
    "after a run that could not reach it",
    async (handover) => {
      handover.node("n3").isReachable = false;
      await handover.run();
      handover.node("n3").isReachable = true;
      return "n3";
    },
  ],
  [
    "under another name",
    (handover) => {
      handover.machines.set("n4", handover.node("n3"));
      handover.edit({ nodes: ["n1", "n2", { name: "n4", replaces: "n3" }] });
      return "n4";
    },
  ],
])("a wrong version that gets a pin of its own %s is an exception", async ([, meanwhile]) => {
  const handover = new Handover();
  handover.node("n3").bios = "2";
  await handover.run();
  const name = await meanwhile(handover);
  handover.edit(ownPin(name));
  expect(findingsOf(await handover.run())).toEqual([`warn history.loosened ${name}`]);
});

test("a version that once failed on a node is no exception when the fleet is later flashed to it", async () => {
  const handover = new Handover();
  for (const bios of ["2", "1"]) {
    handover.node("n3").bios = bios;
    await handover.run();
  }
  for (const machine of handover.machines.values()) machine.bios = "2";
  handover.edit({ versions: { bios: "2" } });
  expect((await handover.run()).verdict).toBe("pass");
});

test("a loosened recheck stays an exception while a result rests on its window", async () => {
  const handover = await failing("xid-under-load");
  handover.edit({ xids: { 74: "ignore" } });
  await handover.run({ nodes: "n[1-3]", note: "agreed" });
  handover.node("n3").reboot();
  await handover.run();
  expect(findingsOf(await handover.run({ gate: ["bandwidth"] }))).toContain("warn history.loosened n3");
});

test("a load that is taken out after a failure under load is an exception", async () => {
  const handover = await failing("flaps-under-load");
  handover.heal("n3");
  handover.edit({ siteChecks: [] });
  expect(findingsOf(await handover.run({ nodes: "n[1-3]", note: "looked" }))).toEqual(["warn history.loosened n3"]);
});

test.for([
  ["a corrected name that is then deleted", ["n1", "n2", "n03"], ["n1", "n2"]],
  ["a spare for a false spare", ["n1", { name: "n2", replaces: "n3" }], ["n1", { name: "s1", replaces: "n2" }]],
  ["two corrections onto one name", ["n1"], ["n1", "n2"]],
])("the count stays after %s", async ([, ...lists]) => {
  const handover = new Handover();
  handover.node("n3").isReachable = false;
  await handover.run();
  for (const nodes of lists) {
    handover.edit({ nodes });
    expect(handover.review("corrected").plan.nodes).toHaveLength(3);
  }
});
