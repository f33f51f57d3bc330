import { expect, test } from "vitest";
import { findingsOf, Handover } from "../../support/built/handover.ts";

/** n2 corrupts data once. */
async function corrupted() {
  const handover = new Handover();
  handover.strike("n2", "corrupts");
  await handover.run();
  handover.heal("n2");
  return handover;
}

function flashGpus(handover) {
  for (const machine of handover.machines.values()) machine.vbios = "2";
}

function rename(handover) {
  handover.machines.set("other", handover.node("n2"));
  handover.edit({ nodes: ["n1", { name: "other", replaces: "n2" }, "n3"] });
}

test.for([
  ["a retry", () => {}, ["n2"]],
  ["a restart", (handover) => handover.node("n2").reboot(), ["n2"]],
  ["a new adapter", (handover) => handover.replace("n2", "nic"), ["n2"]],
  ["a note on another node", (handover) => handover.note("n1"), ["n2"]],
  ["a note on no node", (handover) => handover.note(), ["n2"]],
  ["a skip", (handover) => handover.edit({ skip: [{ gate: "nccl-1node", reason: "inconvenient" }] }), ["n2"]],
  ["another name", rename, ["other"]],
  ["a swap of all its GPUs", (handover) => handover.swapGpus("n1", "n2", 2), ["n1"]],
  ["a swap of one GPU", (handover) => handover.swapGpus("n1", "n2"), ["n1", "n2"]],
])("corruption outlives %s", async ([, meanwhile, nodes]) => {
  const handover = await corrupted();
  meanwhile(handover);
  expect(findingsOf(await handover.run({ keepGoing: true })).filter((one) => one.startsWith("fail"))).toEqual(
    nodes.map((node) => `fail data.corruption ${node}`),
  );
});

test.for([
  ["a new GPU", (handover) => handover.replace("n2", "gpu"), "pass"],
  ["new firmware", flashGpus, "pass"],
  ["a note on its node", (handover) => handover.note("n2"), "pass-with-exceptions"],
])("after %s the job passes three times, in one run", async ([, repair, verdict]) => {
  const handover = await corrupted();
  repair(handover);
  expect((await handover.run()).verdict).toBe(verdict);
  const { entries } = handover.record.attempts.at(-1);
  expect(entries.filter(({ gate, node }) => gate === "nccl-1node" && node === "n2")).toHaveLength(3);
});

test("a GPU that was taken out brings its suspicion back with it", async () => {
  const handover = await corrupted();
  const suspect = handover.replace("n2", "gpu");
  await handover.run();
  handover.node("n3").gpus[1] = suspect;
  expect(findingsOf(await handover.run())).toContain("fail data.corruption n3");
});

test("corruption that returns after a repair needs another", async () => {
  const handover = await corrupted();
  handover.replace("n2", "gpu");
  handover.strike("n2", "corrupts");
  await handover.run();
  handover.heal("n2");
  expect(findingsOf(await handover.run())).toEqual(["fail data.corruption n2"]);
});

test("corruption that is not traced to a node is one finding, which a note on one node of many does not answer", async () => {
  const handover = new Handover(4);
  for (const name of handover.machines.keys()) handover.strike(name, "corrupts");
  await handover.run({ gate: ["nccl-unit"] });
  for (const name of handover.machines.keys()) handover.heal(name);
  expect(findingsOf(await handover.run())).toEqual(["fail data.corruption null"]);
  handover.note();
  expect((await handover.run()).verdict).toBe("pass-with-exceptions");
});

test("an update of the node that a suspect moves to is no update of the suspect", async () => {
  const handover = new Handover(4);
  handover.node("n1").vbios = "0";
  handover.strike("n2", "corrupts");
  await handover.run({ keepGoing: true });
  handover.heal("n2");
  handover.node("n1").vbios = "1";
  handover.swapGpus("n1", "n2");
  expect(findingsOf(await handover.run())).toContain("fail data.corruption n1");
});
