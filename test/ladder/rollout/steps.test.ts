import { describe, expect, test } from "vitest";
import { groupBy } from "../../../ladder/collections.ts";
import { Estate } from "../../support/built/estate.ts";
import { SMALL } from "../../support/built/handover.ts";

const QUICK = { deadlines: { drain: "2m", settle: "10s", reboot: "30s" } };

function estateOf(size, rollout, brings = {}, settings = {}) {
  const estate = new Estate(size, { ...QUICK, ...rollout }, { deadlines: { reconnect: "10s" }, ...settings });
  for (const [node, what] of Object.entries(brings)) estate.brings.set(node, what);
  return estate;
}

const linesOf = (estate, step) => estate.lines.filter((line) => line.step === step);
const testsOf = (estate, purpose) => linesOf(estate, "test").filter((line) => line.purpose === purpose);
const batchesOf = (estate) =>
  [...groupBy(linesOf(estate, "drain"), ({ batch }) => batch).values()].map((lines) =>
    lines.map(({ node, isPartner }) => (isPartner ? `(${node})` : node)).join(" "),
  );
const placeOf = (estate, start) => estate.acts.findIndex((what) => what.startsWith(start));

describe("batches", () => {
  test("the canary has a partner and ends its watch first; later batches are upgraded during a watch", async () => {
    const estate = estateOf(10);
    expect(await estate.rollOut()).toEqual({ done: "n1 n2 n3 n4 n5 n6 n7 n8 n9 n10" });
    expect(batchesOf(estate).slice(0, 3)).toEqual(["n1 (n2)", "n2 n3 n4 n5", "n6 n7 n8 n9"]);
    expect(placeOf(estate, "watched n1")).toBeLessThan(placeOf(estate, "write drain n2,drain n3"));
    expect(placeOf(estate, "flash n6")).toBeLessThan(placeOf(estate, "watched n2"));
    expect([estate.mostOut, estate.drains.size]).toEqual([8, 0]);
  });

  test("under a cap of one batch, each waits for the watch before it", async () => {
    const estate = estateOf(6, { batches: [1, 2], maxOut: 2 });
    expect((await estate.rollOut()).halt).toBeUndefined();
    expect(estate.mostOut).toBe(2);
  });

  test("a batch stays within its unit", async () => {
    const estate = estateOf(6, {}, {}, { units: { a: "n[1-3]", b: "n[4-6]" } });
    await estate.rollOut();
    expect(batchesOf(estate)).toEqual(["n1 (n2)", "n2 n3", "n4 n5 n6"]);
  });

  test("one node alone needs no partner", async () => {
    expect(await estateOf(1).rollOut()).toEqual({ done: "n1" });
  });

  test("it skips what is dead, drained by another or upgraded already, and leaves those as they were", async () => {
    const estate = estateOf(6, {}, {}, { exclude: [{ nodes: "n6", reason: "RMA" }] });
    estate.node("n1").isReachable = false;
    estate.drains.set("n2", "NHC: check_fs_mount");
    estate.node("n5").vbios = "2";
    expect(await estate.rollOut()).toEqual({ done: "n3 n4", skipped: "n1 n2 n5 n6" });
    expect([...estate.drains]).toEqual([["n2", "NHC: check_fs_mount"]]);
    estate.drains.clear();
    expect(await estate.rollOut()).toEqual({ done: "n2 n3 n4", skipped: "n1 n5 n6" });
  });

  test("a drain that someone else puts on meanwhile stays, and a failure goes in front of it", async () => {
    const estate = estateOf(3, { budget: 1, rollback: undefined }, { n3: "xid-in-watch" });
    estate.onAct = (what) => what === "watch n2,n3" && ["n2", "n3"].map((node) => estate.drains.set(node, "NHC: disk"));
    expect(await estate.rollOut()).toEqual({ done: "n1 n2", failed: "n3" });
    expect(Object.fromEntries(estate.drains)).toEqual({
      n2: "NHC: disk",
      n3: expect.stringMatching(/^gpu-ladder ID: New Xid.*Xid 74.*; also: NHC: disk$/),
    });
    expect((await estate.rollOut({ again: "n3" })).journal.of("n3").skipped.reason).toContain("NHC: disk");
  });
});

describe("jobs", () => {
  test.each([
    ["a job", (estate) => estate.jobs.set("n3", 1e9), "job 3 of alice"],
    [
      "a process that Slurm does not know",
      (estate) => Object.assign(estate.node("n3"), { processes: ["7, python"] }),
      "GPU process 7, python",
    ],
  ])("%s outlasts the drain: its node goes back untouched, and the others go on", async (_, occupy, words) => {
    const estate = estateOf(4);
    occupy(estate);
    const outcome = await estate.rollOut();
    expect([outcome, estate.drains.size]).toEqual([{ done: "n1 n2 n4", waiting: "n3" }, 0]);
    expect(outcome.journal.of("n3").waiting.reason).toBe(`not empty after 2m: ${words}`);
  });

  test("with kill-jobs it is ended, and not before the deadline", async () => {
    const estate = estateOf(2, { allow: ["kill-jobs"] });
    estate.jobs.set("n1", 1e9);
    const began = estate.now;
    estate.onAct = (what) => what.startsWith("scancel") && expect(estate.now - began).toBeGreaterThan(120_000);
    expect(await estate.rollOut()).toEqual({ done: "n1 n2" });
  });
});

describe("baselines", () => {
  test.each([
    ["is current", () => {}, ""],
    ["lacks a new part", (estate) => estate.replace("n3", "gpu"), "n3"],
    ["is of other firmware", (estate) => Object.assign(estate.node("n3"), { vbios: "0" }), "n3"],
    ["is older than maxAge", (estate) => estate.pass(15 * 24 * 60), "n1 n2 n3"],
  ])("where the baseline %s", async (_, change, measured) => {
    const estate = estateOf(3);
    const baseline = await estate.run();
    change(estate);
    expect(await estate.rollOut({ baseline })).toEqual({ done: "n1 n2 n3" });
    expect(
      linesOf(estate, "baseline")
        .flatMap(({ node, test }) => (test ? node : []))
        .join(" "),
    ).toBe(measured);
  });

  test("a node that is at fault before its upgrade gets none, and stays drained", async () => {
    const estate = estateOf(3, { budget: 1 });
    const baseline = await estate.run();
    estate.strike("n3", "rail-down");
    expect(await estate.rollOut({ baseline })).toEqual({ done: "n1 n2", failed: "n3" });
    expect([estate.accountOf("n3").upgrades, estate.drains.get("n3")]).toEqual([
      0,
      expect.stringContaining("Down/Polling"),
    ]);
  });

  test("the inventory may pin the old version or the new one", async () => {
    for (const vbios of ["1", "2"])
      expect(await estateOf(3, { budget: 1 }, { n3: "slower" }, { versions: { vbios } }).rollOut()).toEqual({
        done: "n1 n2",
        rolledBack: "n3",
      });
  });
});

describe("failures", () => {
  test.each([
    ["slower", "rolledBack", /Drop from the baseline.*55 GB\/s before, 51 GB\/s now/],
    ["slower-rails", "rolledBack", /Drop from the baseline/],
    ["old-version", "rolledBack", /VBIOS is 1, expected 2/],
    ["command-fails", "rolledBack", /the upgrade command exited 1: the flash tool found no image/],
    ["rail-down", "rolledBack", /Down\/Polling/],
    ["slow-rail", "rolledBack", /busbw/i],
    ["hangs", "rolledBack", /did not finish/],
    ["xid-under-load", "rolledBack", /Xid 74/],
    ["crashes-under-load", "rolledBack", /restart|Boot/i],
    ["xid-in-watch", "rolledBack", /Xid 74/],
    ["slurmd-down", "rolledBack", /NOT_RESPONDING/],
    ["stays-down", "failed", /did not answer 30s after the reboot/],
    ["corrupts", "failed", /Data came back wrong/],
  ])(
    "an upgrade that brings %s to one node halts at the budget, and blames no other",
    async (brings, outcome, reason) => {
      const estate = estateOf(7, { maxOut: 5 }, { n3: brings });
      const result = await estate.rollOut();
      expect(result).toEqual({ done: "n1 n2 n4 n5", [outcome]: "n3", waiting: "n6 n7" });
      expect([result.halt, result.journal.of("n3").failed.reason]).toEqual([
        "n3 failed, and the budget is 0 nodes",
        expect.stringMatching(reason),
      ]);
      expect([...estate.drains]).toEqual(outcome === "failed" ? [["n3", expect.stringMatching(reason)]] : []);
    },
  );

  test.each(["slow-rail", "slower-rails"])(
    "in a batch of two, %s is laid on the right one by a third node",
    async (brings) => {
      expect(await estateOf(3, {}, { n3: brings }).rollOut()).toEqual({ done: "n1 n2", rolledBack: "n3" });
    },
  );

  test("a pair that fails once, and whose nodes both pass with a third, has failed", async () => {
    const estate = estateOf(3, { rollback: undefined }, { n3: "slow-rail" });
    estate.onAct = (what) => what.startsWith("write suspected") && estate.heal("n3");
    expect(await estate.rollOut()).toEqual({ done: "n1", failed: "n2 n3" });
  });

  test("a drop that the second measurement does not repeat is none", async () => {
    const estate = estateOf(3, {}, { n2: "slow-once" });
    expect(await estate.rollOut()).toEqual({ done: "n1 n2 n3" });
    expect(testsOf(estate, "second").map(({ node }) => node)).toEqual(["n2", "n3"]);
  });

  test.each(["slower", "rail-down"])(
    "a node that is still %s after its rollback stays drained, with both findings",
    async (brings) => {
      const estate = estateOf(3, {}, { n3: brings });
      estate.lasting.add("n3");
      expect(await estate.rollOut()).toEqual({ done: "n1 n2", failed: "n3" });
      expect(estate.drains.get("n3")).toContain("; after its rollback: ");
    },
  );

  test("a rollback on the controller reaches a node that stays down", async () => {
    const estate = estateOf(2, { onController: ["rollback", "reboot"] }, { n1: "stays-down" });
    expect(await estate.rollOut()).toEqual({ rolledBack: "n1", waiting: "n2" });
  });

  test.each([
    [{ n1: "slower" }, "the canary, n1, got slower", "n2 n3 n4 n5"],
    [{ n2: "slower", n3: "slower" }, "n[2-3], the whole of batch 2, failed", "n4 n5"],
  ])("what a whole batch shares halts it within the budget: %j", async (brings, halt, waiting) => {
    const outcome = await estateOf(5, { batches: [1, 2], budget: 4 }, brings).rollOut();
    expect([outcome.halt, outcome.waiting]).toEqual([halt, waiting]);
  });

  test("after a canary that fails within the budget, the next node is the canary", async () => {
    const estate = estateOf(4, { budget: 1 }, { n1: "rail-down" });
    expect(await estate.rollOut()).toEqual({ done: "n2 n3 n4", rolledBack: "n1" });
    expect(batchesOf(estate)).toEqual(["n1 (n2)", "n2 (n3)", "n3 n4"]);
  });

  test("a halt holds until the budget is raised, or the node is upgraded again", async () => {
    const estate = estateOf(5, { batches: [1, 2], maxOut: 3, rollback: undefined }, { n2: "rail-down" });
    const halted = { done: "n1 n3", failed: "n2", waiting: "n4 n5" };
    expect([await estate.rollOut(), await estate.rollOut()]).toEqual([halted, halted]);
    await expect(estate.rollOut({ again: "n3" })).rejects.toThrow("n3 has not failed");
    estate.editRollout({ budget: 1 });
    expect(await estate.rollOut()).toEqual({ done: "n1 n3 n4 n5", failed: "n2" });
    estate.brings.clear();
    expect(await estate.rollOut({ again: "n2" })).toEqual({ done: "n1 n2 n3 n4 n5" });
    expect([estate.accountOf("n2").upgrades, estate.drains.size]).toEqual([2, 0]);
  });

  test("a node that restarts between its test and its return has failed", async () => {
    const estate = estateOf(2, { rollback: undefined });
    estate.onAct = (what) => what === "write watched n1" && estate.node("n1").reboot();
    expect(await estate.rollOut()).toEqual({ failed: "n1", waiting: "n2" });
  });
});

describe("an upgrade whose end is not known", () => {
  async function cutOff() {
    const probe = estateOf(2);
    await probe.rollOut();
    const estate = estateOf(2);
    await estate.rollOut({ killedAfter: placeOf(probe, "write launched n1") + 1 });
    estate.forgetCommands();
    return estate;
  }

  test("is not run again unless the operator says so", async () => {
    const estate = await cutOff();
    for (const _ of [1, 2])
      expect((await estate.rollOut()).halt).toBe(
        "n1 is waiting: its upgrade was begun, and nothing tells how it ended",
      );
    expect([estate.accountOf("n1").upgrades, [...estate.drains.keys()]]).toEqual([1, ["n1"]]);
    expect(await estate.rollOut({ again: "n1" })).toEqual({ done: "n1 n2" });
    expect(estate.accountOf("n1").upgrades).toBe(2);
  });

  test("counts where the node has come up with the target versions", async () => {
    const estate = await cutOff();
    estate.boot("n1");
    expect(await estate.rollOut()).toEqual({ done: "n1 n2" });
    expect(estate.accountOf("n1").upgrades).toBe(1);
  });
});

test("other target versions are refused in a folder with an upgraded node", async () => {
  const estate = estateOf(3);
  expect(await estate.rollOut({ nodes: "n1" })).toEqual({ done: "n1" });
  estate.editRollout({ versions: { vbios: "3" } });
  await expect(estate.rollOut()).rejects.toThrow("rollout.versions has changed since n1 was upgraded");
});

describe("partners", () => {
  test.each(["slow-rail", "slower"])("a partner that is at fault (%s) is not laid on the canary", async (fault) => {
    const estate = estateOf(4, { budget: 1 });
    const baseline = await estate.run();
    if (fault === "slower") estate.node("n2").railShare = 0.93;
    else estate.strike("n2", fault);
    const outcome = await estate.rollOut({ baseline, nodes: "n1" });
    expect(outcome).toEqual({ done: "n1", ...(fault === "slow-rail" && { failed: "n2" }) });
  });

  test("a pair that fails in its baseline is told apart too", async () => {
    const estate = estateOf(4, { batches: [2], budget: 1 });
    estate.strike("n2", "slow-rail");
    expect(await estate.rollOut()).toEqual({ done: "n1 n3 n4", failed: "n2" });
  });

  test("with no third node, the rollback clears the partner", async () => {
    expect(await estateOf(2, {}, { n1: "slow-rail" }).rollOut()).toEqual({ rolledBack: "n1", waiting: "n2" });
  });

  test("an idle one is taken first, and no job is ended for one", async () => {
    const estate = estateOf(4, { allow: ["kill-jobs"] });
    for (const node of ["n2", "n3"]) estate.jobs.set(node, 1e9);
    expect([await estate.rollOut({ nodes: "n1" }), batchesOf(estate)]).toEqual([{ done: "n1" }, ["n1 (n4)"]]);
    estate.jobs.set("n1", 1e9).set("n4", 1e9);
    estate.jobs.delete("n2");
    expect(await estate.rollOut({ nodes: "n2" })).toEqual({ done: "n1", waiting: "n2" });
    expect([batchesOf(estate).at(-1), placeOf(estate, "scancel")]).toEqual(["n2 (n3)", -1]);
  });

  test("one that another batch holds is waited for", async () => {
    const estate = estateOf(10, {}, {}, { units: { a: "n[1-5]", b: "n[6-10]" } });
    expect((await estate.rollOut()).done.split(" ").length).toBe(10);
    expect(await estateOf(5, { batches: [1, 2] }, { n5: "slow-rail" }).rollOut()).toEqual({
      done: "n1 n2 n3 n4",
      rolledBack: "n5",
    });
  });

  test("a node that has none waits, and other units go on", async () => {
    const estate = estateOf(4, {}, {}, { units: { a: "n[1-2]", b: "n[3-4]" } });
    estate.drains.set("n2", "NHC: disk");
    expect(await estate.rollOut()).toEqual({ done: "n3 n4", waiting: "n1", skipped: "n2" });
  });

  test.each([
    [{}, { done: "n1 n2 n3 n4" }],
    [{ n4: "slower" }, { done: "n1 n2 n3", failed: "n4" }],
    [
      { n1: "slower-rails", n2: "slow-copy" },
      { rolledBack: "n1 n2", waiting: "n3 n4" },
    ],
    [
      { n1: "slower-rails", n2: "slower" },
      { rolledBack: "n1 n2", waiting: "n3 n4" },
    ],
  ])("where NCCL changes and the upgrade brings %j, no node goes back without a pair test", async (brings, outcome) => {
    const estate = estateOf(4, { versions: { vbios: "2", nccl: "2" } }, brings);
    expect([await estate.rollOut(), batchesOf(estate)[0].slice(0, 5)]).toEqual([outcome, "n1 n2"]);
  });
});

describe("what stands in the way", () => {
  test("--again on a node that is still dead lifts no halt", async () => {
    const estate = estateOf(3, {}, { n1: "stays-down" });
    const halted = { failed: "n1", waiting: "n2 n3" };
    expect([await estate.rollOut(), await estate.rollOut({ again: "n1" })]).toEqual([halted, halted]);
    estate.brings.clear();
    estate.boot("n1");
    expect(await estate.rollOut({ again: "n1", killedAfter: 30 })).toBeUndefined();
    expect(await estate.rollOut({ again: "n1" })).toEqual({ done: "n1 n2 n3" });
    expect(estate.accountOf("n1").upgrades).toBe(2);
  });

  test("a whole batch's failure halts it until each of its nodes has passed or is excluded", async () => {
    const estate = estateOf(5, { batches: [1, 2], budget: 4 }, { n2: "slower", n3: "slower" });
    const halted = { done: "n1", rolledBack: "n2 n3", waiting: "n4 n5" };
    expect([await estate.rollOut(), await estate.rollOut({ again: "n2" })]).toEqual([halted, halted]);
    estate.edit({ exclude: [{ nodes: "n3", reason: "RMA" }] });
    expect(await estate.rollOut()).toEqual(halted);
    estate.brings.clear();
    expect(await estate.rollOut({ again: "n2" })).toEqual({ done: "n1 n2 n4 n5", rolledBack: "n3" });
  });

  test("one slower node of a larger canary halts it", async () => {
    expect((await estateOf(4, { batches: [2], budget: 1 }, { n1: "slower" }).rollOut()).halt).toBe(
      "the canary, n1, got slower",
    );
  });

  test("a node that was upgraded by hand after its rollback is held to its first speeds", async () => {
    const estate = estateOf(2, {}, { n1: "slower" });
    await estate.rollOut();
    Object.assign(estate.node("n1"), { vbios: "2", copyGBps: 51 });
    expect(await estate.rollOut({ again: "n1" })).toEqual({ rolledBack: "n1", waiting: "n2" });
    expect(estate.accountOf("n1").upgrades).toBe(2);
  });

  test("a node that dies in its upgrade has failed, and any that is stuck can be excluded", async () => {
    const estate = estateOf(4, { budget: 1, deadlines: { ...QUICK.deadlines, upgrade: "1m" } });
    estate.onAct = (what) => what === "write launched n1" && Object.assign(estate.node("n1"), { isReachable: false });
    expect(await estate.rollOut()).toEqual({ done: "n2 n3 n4", failed: "n1" });

    const stuck = estateOf(3);
    stuck.onAct = (what) => what === "write up n1" && stuck.jobs.set("n1", 1e9);
    expect((await stuck.rollOut()).halt).toContain("n1 is waiting: not empty");
    stuck.edit({ exclude: [{ nodes: "n1", reason: "RMA" }] });
    expect([await stuck.rollOut(), [...stuck.drains.keys()]]).toEqual([{ done: "n2 n3", failed: "n1" }, ["n1"]]);
  });

  test("GPUs of which nothing is known are not idle", async () => {
    const estate = estateOf(1, { scheduler: "none" }, {}, { launcher: {} });
    estate.node("n1").smiProblem = "it did not finish";
    expect([await estate.rollOut(), estate.accountOf("n1").upgrades]).toEqual([{ waiting: "n1" }, 0]);
  });

  test.each([
    ["NHC: disk", { waiting: "n1 n2" }, [["n1", expect.stringMatching(/^gpu-ladder.*; also: NHC: disk$/)]]],
    ["Kill task failed", { waiting: "n1 n2" }, [["n1", expect.stringMatching(/^gpu-ladder [^;]*$/)]]],
  ])(
    "a node that is drained with %s while it is resumed for its test gets our drain again",
    async (reason, outcome, drains) => {
      const estate = estateOf(2);
      const stopping = new AbortController();
      estate.onAct = (what) => {
        if (!what.startsWith("tested") || !estate.accountOf("n1").upgrades) return;
        estate.drains.set("n1", reason);
        stopping.abort();
      };
      expect(await estate.rollOut({ stop: stopping.signal })).toEqual(outcome);
      expect([...estate.drains].filter(([node]) => node === "n1")).toEqual(drains);
    },
  );

  test("a return that was cut off has its last look again", async () => {
    const probe = estateOf(1);
    await probe.rollOut();
    const estate = estateOf(1, { rollback: undefined });
    await estate.rollOut({ killedAfter: placeOf(probe, "write release") + 1 });
    estate.strike("n1", "rail-down");
    expect([await estate.rollOut(), estate.drains.get("n1")]).toEqual([
      { failed: "n1" },
      expect.stringContaining("Down"),
    ]);
  });

  test("a batch that was only drained is not upgraded if --nodes now leaves it out", async () => {
    const probe = estateOf(4, { batches: [2] });
    await probe.rollOut();
    const estate = estateOf(4, { batches: [2] });
    await estate.rollOut({ killedAfter: placeOf(probe, "write empty") });
    expect([await estate.rollOut({ nodes: "n[3-4]" }), estate.drains.size]).toEqual([{ done: "n3 n4" }, 0]);
  });

  test("each platform has a canary", async () => {
    const groups = { other: { nodes: "n[4-6]", profile: "other", rails: estateOf(1).settings.rails } };
    const estate = estateOf(6, {}, {}, { groups, profiles: { small: SMALL, other: SMALL } });
    await estate.rollOut();
    expect(batchesOf(estate)).toEqual(["n1 (n2)", "n2 n3", "n4 (n5)", "n5 n6"]);
  });
});

describe("halts and drains that must outlast what follows them", () => {
  const killAt = (estate, act) => {
    estate.onAct = (what) => {
      if (what.startsWith(act)) Object.assign(estate, { actsLeft: 0, onAct() {} });
    };
  };

  test.each([
    ["n1", "write watched n1"],
    ["n2", "tested n1,n2"],
  ])("%s stays drained if it is excluded after `%s`", async (node, act) => {
    const estate = estateOf(3);
    killAt(estate, act);
    await estate.rollOut();
    estate.edit({ exclude: [{ nodes: node, reason: "RMA" }] });
    await estate.rollOut();
    expect(estate.isInService(node)).toBe(false);
  });

  test.each(["slower", "slow-copy", "slow-rail"])("a canary that gets %s halts it within the budget", async (what) => {
    expect((await estateOf(4, { budget: 1 }, { n1: what }).rollOut()).halt).toBe("the canary, n1, got slower");
  });

  test("a halt outlasts a second upgrade that is lost", async () => {
    const estate = estateOf(4, {}, { n1: "slower" });
    await estate.rollOut();
    killAt(estate, "write launched n1");
    await estate.rollOut({ again: "n1" });
    estate.forgetCommands();
    await estate.rollOut();
    estate.node("n1").isReachable = false;
    expect((await estate.rollOut({ again: "n1" })).done).toBeUndefined();
  });

  test("a whole batch that fails after lost upgrades halts it", async () => {
    const estate = estateOf(5, { batches: [1, 2], budget: 4 }, { n2: "slower", n3: "slower" });
    killAt(estate, "write launched n3");
    await estate.rollOut();
    estate.forgetCommands();
    await estate.rollOut();
    expect((await estate.rollOut({ again: "n2,n3" })).halt).toBe("n[2-3], the whole of batch 2, failed");
  });

  test("a mended canary that fails later for another reason counts only against the budget", async () => {
    const estate = estateOf(4, { budget: 2, batches: [1] }, { n1: "slower" });
    await estate.rollOut();
    estate.brings.clear();
    await estate.rollOut({ again: "n1", nodes: "n1" });
    estate.strike("n1", "xid-under-load");
    estate.jobs.set("n3", 3).set("n4", 3);
    expect((await estate.rollOut()).done).toBe("n2 n3 n4");
  });

  test("a node that corrupted data does not go back on the rollback of a later round", async () => {
    const estate = estateOf(3, {}, { n3: "corrupts" });
    await estate.rollOut();
    estate.brings.set("n3", "command-fails");
    expect((await estate.rollOut({ again: "n3" })).failed).toBe("n3");
  });

  test("a drop that only a second test shows is measured again too", async () => {
    const estate = estateOf(3, { budget: 1 }, { n3: "slower-rails" });
    let doubts = 0;
    estate.onAct = (what) => {
      if (what.startsWith("write suspected") && !doubts++) estate.node("n2").copyGBps = 51;
      if (doubts && what.startsWith("tested") && what.includes("n2")) estate.node("n2").copyGBps = 55;
    };
    expect(await estate.rollOut()).toEqual({ done: "n1 n2", rolledBack: "n3" });
  });

  test("where NCCL changes, a node that has the target already is a partner, also outside --nodes", async () => {
    const estate = estateOf(3, { versions: { vbios: "2", nccl: "2" } });
    estate.node("n3").vbios = "2";
    expect(await estate.rollOut({ nodes: "n1" })).toEqual({ done: "n1" });
  });

  test("where the target names the NCCL that is there already, any node is a partner", async () => {
    const estate = estateOf(4, { versions: { vbios: "2", nccl: "1" } }, { n4: "slower" });
    expect(await estate.rollOut()).toEqual({ done: "n1 n2 n3", rolledBack: "n4" });
  });

  test("where NCCL changes, a node whose mate stays busy is not upgraded alone", async () => {
    const estate = estateOf(2, { versions: { vbios: "2", nccl: "2" } });
    estate.jobs.set("n2", 1e9);
    expect([await estate.rollOut(), estate.isInService("n1")]).toEqual([{ waiting: "n1 n2" }, true]);
  });
});
