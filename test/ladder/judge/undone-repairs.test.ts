import { expect, test } from "vitest";
import { findingsOf, Handover } from "../../support/built/handover.ts";
import { site } from "../../support/cli.ts";

test("going back to a GPU that failed before explains nothing", async () => {
  const handover = new Handover(2);
  handover.strike("n1", "crashes-under-load");
  await handover.run();
  const old = handover.replace("n1", "gpu");
  await handover.run();
  handover.node("n1").gpus[1] = old;
  handover.heal("n1");
  expect(findingsOf(await handover.run())).toEqual(["unjudged history.intermittent n1"]);
});

test.for([false, true])(
  "going back to firmware that corrupted data is no repair (with a new GPU: %s)",
  async (isNew) => {
    const handover = new Handover(2);
    const flash = (vbios) => {
      for (const name of ["n1", "n2"]) handover.node(name).vbios = vbios;
    };
    handover.node("n1").gpus[0].faults.add("corrupts");
    await handover.run();
    if (isNew) handover.replace("n1", "gpu");
    flash("2");
    await handover.run();
    handover.heal("n1");
    flash("1");
    expect(findingsOf(await handover.run())).toEqual(["fail data.corruption n1"]);
    flash("3");
    expect(findingsOf(await handover.run())).toEqual([]);
  },
);

test("restoring a setting that a crash reset does not explain the crash", async () => {
  const handover = new Handover(2);
  const machine = handover.node("n1");
  const reboot = machine.reboot.bind(machine);
  machine.reboot = () => {
    reboot();
    machine.powerLimit = 80;
  };
  handover.strike("n1", "crashes-under-load");
  await handover.run();
  handover.heal("n1");
  machine.powerLimit = 100;
  expect(findingsOf(await handover.run())).toEqual(["unjudged history.intermittent n1"]);
});

test.concurrent("a retry does not clear a benchmark that crashed", async () => {
  const { run, patch, setFaults } = await site({ size: 1 });
  patch("node01", "tools/bandwidthTest", "kill -s BUS $$");
  await run("--gate", "bandwidth");
  setFaults();
  expect((await run("--gate", "bandwidth")).json.findings).toMatchObject([
    { check: "history.intermittent", observed: expect.stringContaining("crashed") },
  ]);
});

test.concurrent("a GPU that is too hot in a later reading fails, whichever gate was asked for", async () => {
  const { run, cluster } = await site({ size: 1 });
  await run("--gate", "nvidia-smi");
  cluster.hardware.nodes[0].gpus[3].tempC = 88;
  cluster.hardware.install(cluster.hardware.nodes);
  expect((await run("--gate", "firmware")).json.findings).toMatchObject([{ check: "gpu.temperature-margin" }]);
});

test.concurrent("a supply that drops off the BMC and comes back needs a note", async () => {
  const { run, setFaults } = await site({ size: 3, faults: ["bmc-part-missing@node01"] });
  await run("--gate", "firmware");
  setFaults();
  expect((await run("--gate", "firmware")).json.findings).toMatchObject([{ check: "history.intermittent" }]);
});

test("a failed machine that takes another node's name is not repaired by that", async () => {
  const handover = new Handover(3);
  handover.strike("n1", "slow-copy");
  await handover.run();
  handover.heal("n1");
  handover.rack("spare");
  handover.edit({ nodes: [{ name: "spare", replaces: "n1" }, "n2", "n3"] });
  await handover.run();
  handover.machines.set("n2", handover.node("n1"));
  expect(findingsOf(await handover.run())).toEqual(["unjudged history.intermittent n2"]);
});

test.for([
  ["1", ["unjudged history.intermittent new"]],
  ["3", []],
])("under a new name, firmware %s is held against that which failed", async ([vbios, findings]) => {
  const handover = new Handover(2);
  const flash = (version) => {
    for (const machine of handover.machines.values()) machine.vbios = version;
  };
  handover.strike("n1", "slow-copy");
  await handover.run();
  handover.heal("n1");
  flash("2");
  await handover.run();
  handover.machines.set("new", handover.node("n1"));
  handover.edit({ nodes: [{ name: "new", replaces: "n1" }, "n2"] });
  flash(vbios);
  expect(findingsOf(await handover.run())).toEqual(findings);
});

test("a reseat long ago does not let a note cover a storm of link losses", async () => {
  const handover = new Handover(2);
  const [rail] = handover.node("n1").nics;
  await handover.run();
  rail.losses++;
  await handover.run();
  await handover.run({ all: true });
  rail.losses += 500;
  handover.note("n1");
  expect(findingsOf(await handover.run())).toEqual(["fail new.link-downs n1"]);
});

test("each job that corrupted data passes three times", async () => {
  const handover = new Handover(4);
  await handover.run();
  handover.strike("n1", "corrupts");
  await handover.run({ gate: ["nccl-unit"] });
  await handover.run({ all: true });
  handover.replace("n1", "gpu");
  expect(findingsOf(await handover.run())).toEqual([]);
  const { entries } = handover.record.attempts.at(-1);
  expect(entries.filter(({ kind, gate }) => kind === "series" && gate === "nccl-unit")).toHaveLength(3);
});

test.for([
  [0, 0, []],
  [500, 0, ["fail new.link-downs new"]],
  [500, 1, ["fail new.link-downs new"]],
])("%i link losses after %i restarts follow a machine to its new name", async ([losses, restarts, findings]) => {
  const handover = new Handover(2);
  await handover.run();
  if (restarts) handover.node("n1").reboot();
  handover.node("n1").nics[0].losses += losses;
  handover.machines.set("new", handover.node("n1"));
  handover.edit({ nodes: [{ name: "new", replaces: "n1" }, "n2"] });
  expect(findingsOf(await handover.run())).toEqual(findings);
});

test("the load of a killed run is rechecked under the machine's new name", async () => {
  const whole = new Handover(2);
  await whole.run();
  const killedAfter = whole.record.attempts[0].entries.findIndex(({ kind }) => kind === "series");
  const handover = new Handover(2);
  handover.strike("n1", "flaps-under-load");
  await handover.run({ killedAfter });
  handover.heal("n1");
  handover.machines.set("new", handover.node("n1"));
  handover.edit({ nodes: [{ name: "new", replaces: "n1" }, "n2"] });
  expect(findingsOf(await handover.run())).toEqual(["fail new.link-downs new"]);
});

test("a failure stays with its machine when names are exchanged, and the old name leaves", async () => {
  const handover = new Handover(2);
  handover.strike("n1", "crashes-under-load");
  await handover.run();
  handover.heal("n1");
  const [failed, sound] = [handover.node("n1"), handover.node("n2")];
  handover.machines.set("n1", sound).set("n2", failed);
  await handover.run();
  handover.rack("spare");
  handover.edit({ nodes: [{ name: "spare", replaces: "n1" }, "n2"] });
  expect(findingsOf(await handover.run())).toEqual(["unjudged history.intermittent n2"]);
});

test("a part of the unit does not count towards the three passes of the whole", async () => {
  const handover = new Handover(4);
  await handover.run();
  handover.strike("n1", "corrupts");
  await handover.run({ gate: ["nccl-unit"] });
  handover.replace("n1", "gpu");
  handover.node("n4").isReachable = false;
  await handover.run({ keepGoing: true });
  handover.node("n4").isReachable = true;
  expect(findingsOf(await handover.run())).toEqual([]);
  const { entries } = handover.record.attempts.at(-1);
  expect(entries.filter(({ kind, gate }) => kind === "series" && gate === "nccl-unit")).toHaveLength(3);
});
