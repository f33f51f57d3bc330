import fc from "fast-check";
import { expect, test } from "vitest";
import { Estate } from "../../support/built/estate.ts";

const SEED = Number(process.env.SEED ?? 2027);

const BRINGS = [
  ...[
    "slower",
    "slower-rails",
    "slow-once",
    "old-version",
    "stays-down",
    "command-fails",
    "slurmd-down",
    "xid-in-watch",
  ],
  ...["rail-down", "slow-rail", "xid-under-load", "crashes-under-load", "flaps-under-load", "corrupts", "hangs"],
];

function estateOf({ size, faults, budget, jobs = [], withNccl = false }) {
  const estate = new Estate(
    size,
    {
      versions: { vbios: "2", ...(withNccl && { nccl: "2" }) },
      batches: [1, 2],
      budget,
      deadlines: { settle: "10s", reboot: "30s" },
    },
    { deadlines: { reconnect: "10s" } },
  );
  for (const [node, brings, lasts] of faults) {
    estate.brings.set(node, brings);
    if (lasts) estate.lasting.add(node);
  }
  for (const node of jobs) estate.jobs.set(node, 4);
  return estate;
}

/** The estate itself throws as soon as a node is wrongly in service, or is disturbed while it is. */
function expectNothingLeft(estate, outcome) {
  const names = [...estate.machines.keys()];
  expect(names.filter((name) => estate.accountOf(name).upgrades > 1 || estate.accountOf(name).rollbacks > 1)).toEqual(
    [],
  );
  expect([[...estate.drains.keys()].sort().join(" "), estate.reservations.size]).toEqual([outcome.failed ?? "", 0]);
  expect(estate.mostOut).toBeLessThanOrEqual(4);
}

test.each([
  ["all goes well", { size: 3, faults: [], budget: 0, jobs: ["n1"] }, { done: "n1 n2 n3" }],
  [
    "one node is rolled back, and one stays drained",
    {
      size: 4,
      budget: 2,
      faults: [
        ["n2", "slower"],
        ["n4", "xid-under-load", true],
      ],
    },
    { done: "n1 n3", rolledBack: "n2", failed: "n4" },
  ],
])("killed at every step where %s, the same command ends as if it had not been", async (_, plot, due) => {
  const whole = estateOf(plot);
  expect(await whole.rollOut()).toEqual(due);
  // To die while it only asks is to die before its next deed.
  const deeds = whole.acts.flatMap((_, at) =>
    /show|squeue|^look|^boot id|^id /.test(whole.acts[at - 1] ?? "") ? [] : at,
  );
  expect(deeds.length).toBeGreaterThan(80);
  for (const killedAfter of deeds) {
    const estate = estateOf(plot);
    expect(await estate.rollOut({ killedAfter })).toBeUndefined();
    const outcome = await estate.rollOut();
    expect(outcome, `killed before ${whole.acts[killedAfter]}`).toEqual(due);
    expectNothingLeft(estate, outcome);
  }
});

test("with any faults, killed or stopped again and again, no node is wrongly in service or upgraded twice", async () => {
  const node = fc.constantFrom("n1", "n2", "n3", "n4", "n5");
  const plots = fc.record({
    size: fc.constant(5),
    faults: fc.uniqueArray(fc.tuple(node, fc.constantFrom(...BRINGS), fc.boolean()), {
      maxLength: 2,
      selector: ([name]) => name,
    }),
    budget: fc.integer({ min: 0, max: 2 }),
    withNccl: fc.boolean(),
    jobs: fc.array(node, { maxLength: 2 }),
    cuts: fc.array(fc.tuple(fc.integer({ min: 0, max: 150 }), fc.boolean()), { maxLength: 6 }),
  });
  await fc.assert(
    fc.asyncProperty(plots, async ({ cuts, ...plot }) => {
      const estate = estateOf(plot);
      for (const [acts, isKill] of cuts) {
        const [stopping, at] = [new AbortController(), estate.acts.length + acts];
        estate.onAct = () => !isKill && estate.acts.length > at && stopping.abort();
        await estate.rollOut({ killedAfter: isKill ? acts : undefined, stop: stopping.signal });
      }
      const outcome = await estate.rollOut();
      expect(outcome.journal.where(({ upgrade, hold }) => upgrade && hold && !outcome.halt)).toEqual([]);
      if (!outcome.journal.where(({ hold }) => hold).length) expectNothingLeft(estate, outcome);
      if (!plot.faults.length) expect(outcome).toEqual({ done: "n1 n2 n3 n4 n5" });
    }),
    { seed: SEED, numRuns: Number(process.env.SEQUENCES ?? 100) },
  );
});
