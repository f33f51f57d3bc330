// A soak of 10 hours is 40 segments, each a burn of 12 minutes and 3 of all-reduce.
import { expect, test } from "vitest";
import { nextStep } from "../../../ladder/judge/next-step.ts";
import { findingsOf, gatesOn, Handover, Killed } from "../../support/built/handover.ts";

const SEGMENTS = 40;

function soaking(size = 3, settings = {}) {
  const handover = new Handover(size, { soak: "10h", ...settings });
  /** How many burns each node has had since this was last asked. */
  const burns = () =>
    [...handover.machines.values()].map((machine) => {
      const since = machine.burns - (machine.counted ?? 0);
      machine.counted = machine.burns;
      return since;
    });
  const inBurn = (name, number, happening) => {
    handover.node(name).inBurn = (burn, values) => burn === number && happening(values, handover.node(name));
  };
  return { handover, burns, inBurn };
}

const set = (changes) => (values) => Object.assign(values, changes);

function kill() {
  throw new Killed();
}

test("each node has its time once, and the record is the same size at any length", async () => {
  const { handover, burns } = soaking();
  expect((await handover.run()).verdict).toBe("pass");
  expect(burns()).toEqual([SEGMENTS, SEGMENTS, SEGMENTS]);
  await handover.run({ all: true });
  expect(burns()).toEqual([0, 0, 0]);
  const long = soaking(3, { soak: "100h" }).handover;
  await long.run();
  const sizeOf = ({ record }) => record.attempts[0].entries.flatMap(({ measurements = [0] }) => measurements).length;
  expect(sizeOf(long)).toBe(sizeOf(handover));
});

test.for([
  ["a slow GPU", set({ tflops: 355 }), "fail gemm.speed n2"],
  ["a slowdown", set({ slowdown: "power brake" }), "fail soak.slowdown n2"],
  ["a stall of nvidia-smi", set({ gap: 45 }), "error soak.gap n2"],
  ["a restart", (_, machine) => machine.reboot(), "fail new.boot n2"],
  ["an Xid", (_, machine) => machine.xids.push("line"), "fail new.xid n2"],
  ["a link loss", (_, machine) => machine.nics[0].losses++, "fail new.link-downs n2"],
])("after %s in one segment only that node owes its time, and a note", async ([, happening, finding]) => {
  const { handover, burns, inBurn } = soaking();
  inBurn("n2", 30, happening);
  const failed = await handover.run();
  expect(findingsOf(failed)).toEqual([finding]);
  expect(failed.findings[0].when).toMatch(/^between 2026-01-01 .* UTC and /);
  expect(burns()).toEqual([SEGMENTS, 30, SEGMENTS]);
  handover.node("n2").reboot();
  expect(findingsOf(await handover.run())).toEqual(["unjudged history.intermittent n2"]);
  expect(burns()).toEqual([0, SEGMENTS, 0]);
  expect(handover.note("n2").verdict).toBe("pass");
});

test.for([
  [1, 330, []],
  [1, 150, ["fail gemm.speed n1"]],
  [2, 365, []],
])("in burn %i, %i TFLOPS beside 400 give %j", async ([number, tflops, findings]) => {
  const { handover, inBurn } = soaking();
  inBurn("n1", number, set({ tflops }));
  expect(findingsOf(await handover.run())).toEqual(findings);
});

test("a killed run loses no finished segment, and is not accepted meanwhile", async () => {
  const { handover, burns, inBurn } = soaking();
  inBurn("n3", 25, kill);
  expect((await handover.run()).verdict).toBe("incomplete");
  burns();
  expect((await handover.run()).verdict).toBe("pass");
  expect(burns()).toEqual([16, 16, 16]);
  expect(handover.status(handover.stored()).verdict).toBe("pass");
});

test.for([
  ["a new GPU", (handover) => handover.replace("n2", "gpu"), "pass"],
  ["an Xid", (handover) => handover.node("n2").xids.push("line"), "fail"],
])("%s after a killed run voids that node's segments", async ([, meanwhile, verdict]) => {
  const { handover, burns, inBurn } = soaking();
  inBurn("n3", 25, kill);
  await handover.run();
  meanwhile(handover);
  burns();
  expect((await handover.run()).verdict).toBe(verdict);
  handover.node("n2").reboot();
  handover.note("n2");
  expect((await handover.run()).verdict).toBe("pass");
  expect(burns()).toEqual([16, SEGMENTS, 16]);
});

test("a run that cannot reach a node costs it no segment", async () => {
  const { handover, burns } = soaking();
  handover.node("n2").inBurn = (burn, values) => {
    values.isLost = burn >= 25 && burn <= 27;
    handover.node("n2").isReachable = !values.isLost;
  };
  expect((await handover.run()).verdict).toBe("incomplete");
  expect(burns()).toEqual([SEGMENTS, 27, SEGMENTS]);
  await handover.run({ gate: ["soak"], nodes: "n2" });
  handover.node("n2").isReachable = true;
  expect((await handover.run()).verdict).toBe("pass");
  expect(burns()).toEqual([0, 16, 0]);
});

test.for([
  [[7], 41, ["warn soak.lost-segments n1"]],
  [[7, 8, 9], 9, ["error tool.error n1", "warn soak.lost-segments n1"]],
])("a connection that is lost in the burns %j", async ([lost, total, findings]) => {
  const { handover, burns } = soaking();
  handover.node("n1").inBurn = (burn, values) => Object.assign(values, { isLost: lost.includes(burn) });
  expect(findingsOf(await handover.run())).toEqual(findings);
  expect(burns()).toEqual([total, SEGMENTS, SEGMENTS]);
});

test("a burn that did not land is not counted, and voids none before it", async () => {
  const { handover, burns, inBurn } = soaking();
  inBurn("n1", 11, set({ landed: 20, tflops: 10 }));
  expect(findingsOf(await handover.run())).toEqual(["error soak.landed n1"]);
  burns();
  expect(findingsOf(await handover.run())).toEqual([]);
  expect(burns()).toEqual([30, 0, 0]);
});

test.for([
  ["a new adapter", (handover) => handover.replace("n2", "nic"), 0],
  ["a month", (handover) => handover.pass(31 * 24 * 60), 0],
  [
    "a rail that failed and was repaired",
    async (handover) => {
      handover.strike("n2", "rail-down");
      await handover.run();
      handover.replace("n2", "nic");
    },
    0,
  ],
  ["a new GPU", (handover) => handover.replace("n2", "gpu"), SEGMENTS],
  ["a new chassis", (handover) => handover.replace("n2", "chassis"), SEGMENTS],
])("after %s a finished soak is owed again for %i segments", async ([, meanwhile, owed]) => {
  const { handover, burns } = soaking();
  await handover.run();
  burns();
  await meanwhile(handover);
  expect((await handover.run()).verdict).toBe("pass");
  expect(burns()).toEqual([0, owed, 0]);
});

test("--soak is owed by later runs, adds to a shorter soak, and never shortens the inventory's", async () => {
  const { handover, burns, inBurn } = soaking(2, { soak: undefined });
  inBurn("n2", 5, kill);
  await handover.run({ soak: "10h" });
  burns();
  await handover.run();
  expect(burns()).toEqual([36, 36]);
  expect((await handover.run({ soak: "12h" })).verdict).toBe("pass");
  expect(burns()).toEqual([8, 8]);
  handover.edit({ soak: "24h" });
  const short = await handover.run({ soak: "13h" });
  expect([short.verdict, gatesOn(short, "n1", "pending"), burns()]).toEqual(["incomplete", ["soak"], [4, 4]]);
});

test.for([
  ["shortening", { soak: "1h" }],
  ["removing", { soak: undefined }],
  ["changing the load of", { soak: { duration: "10h", load: "dcgm" } }],
])("%s a soak that failed is an exception", async ([, edit]) => {
  for (const happening of [set({ tflops: 300 }), (_, machine) => machine.reboot()]) {
    const { handover, inBurn } = soaking();
    inBurn("n2", 30, happening);
    await handover.run();
    handover.edit(edit);
    handover.note("n2");
    expect((await handover.run()).verdict).toBe("pass-with-exceptions");
  }
});

test("a wrong result is corruption: a new GPU and one whole soak clear it, and a retry does not", async () => {
  const { handover, burns, inBurn } = soaking();
  inBurn("n2", 30, set({ isWrong: true }));
  await handover.run();
  expect(findingsOf(await handover.run())).toEqual(["fail data.corruption n2"]);
  handover.replace("n2", "gpu");
  burns();
  expect((await handover.run()).verdict).toBe("pass");
  expect(burns()).toEqual([0, SEGMENTS, 0]);
});

test.for([
  ["slows", (handover) => Object.assign(handover.node("n7"), { loopGBps: () => 300 }), "fail soak.busbw-fall n7"],
  ["corrupts", (handover) => handover.strike("n7", "corrupts"), "fail data.corruption n7"],
])("a node that %s all-reduce is found, and the others go on", async ([, strike, finding]) => {
  const { handover, burns, inBurn } = soaking(12);
  inBurn("n7", 20, () => strike(handover));
  expect(findingsOf(await handover.run())).toEqual([finding]);
  expect(burns().map((count) => (count > SEGMENTS - 1 ? "all" : count))).toEqual(
    Array.from({ length: 12 }, (_, index) => (index === 6 ? 20 : "all")),
  );
});

test("a fall that does not come again is one finding, blames no node, and costs no segment", async () => {
  const { handover, burns, inBurn } = soaking(4);
  inBurn("n1", 20, (_, machine) => {
    const speeds = [400];
    machine.loopGBps = () => speeds.pop() ?? 480;
  });
  const failed = await handover.run();
  expect(findingsOf(failed)).toEqual(["fail soak.busbw-fall null"]);
  expect(failed.findings[0]).toMatchObject({ part: "n[1-4]", observed: 16.67 });
  burns();
  expect(findingsOf(await handover.run())).toEqual(["unjudged history.intermittent null"]);
  expect(burns()).toEqual([21, 21, 21, 21]);
  expect(handover.note().verdict).toBe("pass");
});

test("hot nodes warn, and those of one rack share one piece of advice", async () => {
  const racks = ["A U1", "A U11", "B U1", "B U11", "C U1", "C U11", "D U1"];
  const { handover } = soaking(7, { nodes: racks.map((rack, index) => ({ name: `n${index + 1}`, rack })) });
  for (const name of ["n1", "n2", "n5"]) handover.node(name).inBurn = (_, values) => set({ celsius: 75 })(values);
  const { verdict, findings } = await handover.run();
  expect(verdict).toBe("pass");
  expect(findings.map(({ node, remedy }) => `${node} ${remedy.slice(0, 23)}`)).toEqual([
    "n1 In rack A, 2 of 2 nodes",
    "n2 In rack A, 2 of 2 nodes",
    "n5 Check this node's fans ",
  ]);
});

test("GEMM speeds are held to a baseline that has them, and a run without a soak owes none", async () => {
  const baseline = await soaking().handover.run();
  expect((await new Handover(3).run({ baseline })).verdict).toBe("pass");
  const { handover } = soaking();
  for (const machine of handover.machines.values()) machine.inBurn = (_, values) => set({ tflops: 370 })(values);
  expect(findingsOf(await handover.run({ baseline }))).toEqual(
    ["n1", "n2", "n3"].map((node) => `fail baseline.regression ${node}`),
  );
});

test.for([
  ["before it", 5, 340, 310],
  ["after it", 30, 388, 352],
])("a dip of the whole fleet %s does not hide a slow GPU", async ([, dipAt, dip, slow]) => {
  const { handover } = soaking();
  for (const [name, machine] of handover.machines)
    machine.inBurn = (burn, values) => {
      if (burn === dipAt) Object.assign(values, { tflops: dip, othersTflops: dip });
      else if (name === "n2" && burn > 6) values.tflops = slow;
    };
  expect(findingsOf(await handover.run())).toEqual(["fail gemm.speed n2"]);
});

test("a node that soaks again is held to the usual speed of those that have finished", async () => {
  const { handover } = soaking(5);
  for (const machine of handover.machines.values())
    machine.inBurn = (burn, values) => burn === 5 && Object.assign(values, { tflops: 340, othersTflops: 340 });
  await handover.run();
  handover.replace("n2", "gpu");
  handover.node("n2").inBurn = (_, values) => Object.assign(values, { tflops: 345, othersTflops: 345 });
  expect(findingsOf(await handover.run())).toEqual(["fail gemm.speed n2", "fail gemm.speed n2"]);
});

test("a kill before the other nodes have burnt, or during the search, does not lose a wrong result", async () => {
  const inABurn = soaking();
  inABurn.inBurn("n1", 9, set({ isWrong: true }));
  inABurn.inBurn("n3", 9, kill);
  await inABurn.handover.run();
  expect(findingsOf(await inABurn.handover.run())).toEqual(["fail data.corruption n1"]);

  const { handover, inBurn } = soaking();
  const happenings = [() => [{ id: "data.corruption", value: "wrong values" }], kill];
  inBurn("n1", 9, (_, machine) => Object.assign(machine, { loopTrouble: () => happenings.shift()?.() }));
  await handover.run();
  expect(findingsOf(await handover.run())).toEqual(["fail data.corruption null"]);
});

test.for([
  [{ mishap: "hung" }, ["error tool.error null"], ["unjudged history.intermittent null"]],
  [{}, ["warn soak.lost-segments n1", "warn soak.lost-segments n2"], expect.anything()],
])("one job that ends in the error %j", async ([details, findings, afterARetry]) => {
  const { handover, inBurn } = soaking(2);
  const errors = [[{ id: "tool.error", value: "it did not end", ...details }]];
  inBurn("n1", 9, (_, machine) => Object.assign(machine, { loopTrouble: () => errors.pop() }));
  expect(findingsOf(await handover.run())).toEqual(findings);
  expect(findingsOf(await handover.run())).toEqual(afterARetry);
});

test.for([
  ["a kill", (inBurn) => inBurn("n4", 20, kill)],
  ["a node that leaves", (inBurn) => inBurn("n4", 20, set({ slowdown: "power brake" }))],
])("all-reduce is held to its earlier speed across %s", async ([, meanwhile]) => {
  const { handover, inBurn } = soaking(4);
  meanwhile(inBurn);
  for (const name of ["n1", "n2", "n3"])
    inBurn(name, 20, (_, machine) => Object.assign(machine, { loopGBps: () => 400 }));
  const first = findingsOf(await handover.run());
  expect(first.length ? first : findingsOf(await handover.run())).toContain("fail soak.busbw-fall null");
});

test("a node that soaks again borrows partners, so a fault of its network shows again", async () => {
  const { handover, burns, inBurn } = soaking(12);
  inBurn("n7", 20, (_, machine) => Object.assign(machine, { loopGBps: ({ length }) => (length > 1 ? 60 : 480) }));
  await handover.run();
  handover.replace("n7", "gpu");
  burns();
  expect(findingsOf(await handover.run())).toContain("fail soak.busbw n7");
  handover.node("n7").loopGBps = undefined;
  handover.replace("n7", "nic");
  handover.note("n7");
  expect((await handover.run()).verdict).toBe("pass");
  expect(burns().filter(Boolean)).toEqual([SEGMENTS + 1]);
});

test("segments from before the repair of corruption do not count towards its pass", async () => {
  const { handover, inBurn } = soaking();
  inBurn("n2", 30, set({ isWrong: true }));
  await handover.run();
  inBurn("n2", 70, kill);
  await handover.run();
  handover.note("n2");
  expect(findingsOf(await handover.run())).toEqual(["unjudged data.corruption n2"]);
  expect((await handover.run()).verdict).toBe("pass-with-exceptions");
});

test.for(["data.corruption", "tool.fault"])("a unit's %s is not cleared by soaking it in halves", async (id) => {
  const { handover } = soaking(4);
  handover.node("n1").loopTrouble = ({ length }) => (length === 4 ? [{ id, value: "wrong" }] : []);
  await handover.run();
  handover.replace("n2", "gpu");
  handover.note();
  for (const nodes of ["n[1-2]", "n[3-4]"]) await handover.run({ nodes, gate: ["soak"] });
  expect(findingsOf(await handover.run())).toContain(`fail ${id} null`);
});

test("a host that is out of reach does not account for another's crash", async () => {
  const { handover, inBurn } = soaking();
  const happenings = [
    () => {
      handover.node("n3").isReachable = false;
      return [{ id: "tool.fault", value: "unhandled cuda error", node: "n1" }];
    },
  ];
  inBurn("n1", 9, (_, machine) => Object.assign(machine, { loopTrouble: () => happenings.pop()?.() }));
  inBurn("n3", 10, (_, machine) => Object.assign(machine, { isReachable: true }));
  expect(findingsOf(await handover.run())).toContain("fail tool.fault n1");
});

test.for([
  ["that is killed", (handover, inBurn) => inBurn("n3", 39, kill) ?? handover.run()],
  [
    "and waived for a while",
    async (handover) => {
      await handover.run();
      const waiver = { node: "n2", check: "new.boot", reason: "a test", approver: "the test", expires: "2099-01-01" };
      handover.edit({ waivers: [waiver] });
      await handover.run();
      handover.edit({ waivers: [] });
    },
  ],
])("a restart in the first segment of a resumed run, %s, costs the whole soak", async ([, meanwhile]) => {
  const { handover, burns, inBurn } = soaking();
  inBurn("n3", 38, kill);
  await handover.run();
  inBurn("n2", 39, (_, machine) => machine.reboot());
  await meanwhile(handover, inBurn);
  burns();
  await handover.run();
  handover.note("n2");
  expect((await handover.run()).verdict).toBe("pass");
  expect(burns()[1]).toBe(SEGMENTS);
});

test("a finished soak that cannot be judged names the run that repeats it", async () => {
  const { handover } = soaking();
  handover.node("n2").inBurn = (_, values) => set({ load: "gpu-burn" })(values);
  expect(nextStep(await handover.run())).toEqual({ command: "run", options: { gate: "soak", nodes: "n2" } });
});
