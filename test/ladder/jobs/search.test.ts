import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { searchPairs } from "../../../ladder/jobs/pair-search.ts";
import { nextRound } from "../../../ladder/jobs/search.ts";
import { UnitSearch } from "../../../ladder/jobs/unit-search.ts";

const names = (size) => Array.from({ length: size }, (_, index) => `n${index}`);
const number = (node) => Number(node.slice(1));

/** Plays a search against a model of the cluster, and counts its rounds of jobs that run at once. */
function play(kind, size, fails, zoneSize) {
  const order = names(size);
  const layout = {
    order,
    zones: zoneSize ? Object.fromEntries(order.map((node, index) => [node, `z${Math.floor(index / zoneSize)}`])) : {},
  };
  const blame = { culprits: new Map(), fabric: [], crowded: [] };
  const good = new Set();
  const search =
    kind === "pairs" ? searchPairs(order, good, layout, blame) : new UnitSearch(layout, blame).search(order);
  const ran = new Set();
  const key = (job) => job.toSorted().join();
  let rounds = 0;
  for (
    let step = search.next();
    !step.done;
    step = search.next(step.value.map((job) => ({ ok: !fails(job), accused: [] })))
  ) {
    for (const job of step.value)
      if (new Set(job).size !== job.length || job.length < 2) throw new Error(`no job: ${job}`);
    for (;;) {
      const round = nextRound(
        step.value.filter((job) => !ran.has(key(job))),
        (job) => job,
      );
      if (!round.length) break;
      for (const job of round) ran.add(key(job));
      rounds++;
    }
  }
  return { rounds, blamed: [...blame.culprits.keys()].sort(), fabric: blame.fabric, good };
}

/** A bad node fails every job of more than `above` hosts. */
const withBad =
  (bad, above = 1) =>
  (job) =>
    job.length > above && job.some((node) => bad.includes(node));
const withCut = (cut) => (job) => job.some((node) => number(node) < cut) && job.some((node) => number(node) >= cut);

const sizes = (min) => fc.oneof(fc.integer({ min, max: Math.max(min, 20) }), fc.integer({ min, max: 1024 }));
const zoneSizes = fc.constantFrom(0, 3, 8, 32);
const cases = (min, most) =>
  sizes(min).chain((size) =>
    fc.tuple(
      fc.constant(size),
      fc
        .uniqueArray(fc.nat(size - 1), { minLength: 1, maxLength: Math.max(1, most(size)) })
        .map((bad) => bad.map((at) => `n${at}`).sort()),
      zoneSizes,
    ),
  );
const check = (arbitrary, property) =>
  fc.assert(fc.property(arbitrary, property), { seed: 20_260_101, numRuns: Number(process.env.RUNS ?? 250) });

describe("pairs", () => {
  test("a healthy fleet is cleared in at most two rounds", () => {
    check(fc.tuple(sizes(2), zoneSizes), ([size, zoneSize]) => {
      const { rounds, good, blamed } = play("pairs", size, () => false, zoneSize);
      expect([good.size, blamed, rounds <= 2]).toEqual([size, [], true]);
    });
  });

  test("one bad node costs at most two rounds more", () => {
    check(
      cases(3, () => 1),
      ([size, bad, zoneSize]) => {
        const { rounds, blamed } = play("pairs", size, withBad(bad), zoneSize);
        expect(blamed).toEqual(bad);
        expect(rounds).toBeLessThanOrEqual(play("pairs", size, () => false, zoneSize).rounds + 2);
      },
    );
  });

  test("with up to half the nodes bad, exactly those are blamed", () => {
    check(
      cases(5, (size) => Math.floor((size - 1) / 2)),
      ([size, bad, zoneSize]) => {
        const { blamed, good } = play("pairs", size, withBad(bad), zoneSize);
        expect([blamed, good.size]).toEqual([bad, size - bad.length]);
      },
    );
  });

  test("however many are bad, no good node is blamed and no bad one cleared", () => {
    check(
      cases(2, (size) => size),
      ([size, bad, zoneSize]) => {
        const { blamed, good } = play("pairs", size, withBad(bad), zoneSize);
        expect([blamed.filter((node) => !bad.includes(node)), bad.filter((node) => good.has(node))]).toEqual([[], []]);
      },
    );
  });

  test("a bad stretch of fabric frames no node", () => {
    check(
      sizes(4).chain((size) => fc.tuple(fc.constant(size), fc.integer({ min: 2, max: size - 2 }))),
      ([size, cut]) => {
        expect(play("pairs", size, withCut(cut)).blamed).toEqual([]);
      },
    );
  });
});

describe("a unit", () => {
  test("a healthy one takes one round", () => {
    check(
      sizes(2),
      (size) => expect(play("unit", size, () => false)).toMatchObject({ rounds: 1, blamed: [], fabric: [] }) && true,
    );
  });

  test.each([1, 2])("one node that fails jobs of more than %i is found, also in a small unit", (above) => {
    check(
      cases(above + 2, () => 1),
      ([size, bad, zoneSize]) => {
        const { rounds, blamed, fabric } = play("unit", size, withBad(bad, above), zoneSize);
        expect([blamed, fabric]).toEqual([bad, []]);
        expect(rounds).toBeLessThanOrEqual(9);
      },
    );
  });

  test("a node that is slow only in jobs of more than half the unit is found, and not taken for the fabric", () => {
    check(
      cases(12, () => 1),
      ([size, bad, zoneSize]) => {
        const { rounds, blamed, fabric } = play("unit", size, withBad(bad, Math.ceil(size / 2)), zoneSize);
        expect([blamed, fabric]).toEqual([bad, []]);
        expect(rounds).toBeLessThanOrEqual(2 * Math.log2(size) + 7);
      },
    );
  });

  test.each([1, 2])("several nodes that fail jobs of more than %i are all found", (above) => {
    check(
      cases(16, (size) => Math.min(8, Math.floor(size / 8))),
      ([size, bad]) => {
        expect(play("unit", size, withBad(bad, above), 32).blamed).toEqual(bad);
      },
    );
  });

  test("however many are bad, no good node is blamed", () => {
    check(
      fc.tuple(
        cases(2, (size) => Math.min(size, 20)),
        fc.integer({ min: 1, max: 6 }),
      ),
      ([[size, bad, zoneSize], above]) => {
        expect(play("unit", size, withBad(bad, above), zoneSize).blamed.filter((node) => !bad.includes(node))).toEqual(
          [],
        );
      },
    );
  });

  test.each([true, false])("a bad stretch of fabric is blamed and no node (leaves known: %s)", (known) => {
    check(
      sizes(6).chain((size) => fc.tuple(fc.constant(size), fc.integer({ min: 2, max: size - 2 }))),
      ([size, cut]) => {
        const { blamed, fabric, rounds } = play("unit", size, withCut(cut), known ? cut : 0);
        expect(blamed).toEqual([]);
        expect(fabric.length).toBeGreaterThan(0);
        expect(withCut(cut)(fabric[0].between.flat())).toBe(true);
        expect(rounds).toBeLessThanOrEqual(4 * Math.log2(size) + 4);
      },
    );
  });
});
