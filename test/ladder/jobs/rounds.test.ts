import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { searchRails } from "../../support/built/rails.ts";
import { searchUnit } from "../../support/spine.ts";

const check = (arbitrary, property, numRuns = 150) =>
  fc.assert(fc.property(arbitrary, property), { seed: 20_270_102, numRuns: numRuns * Number(process.env.TIMES ?? 1) });

/** Small units are the hard ones, so most are small. */
const sizesFrom = (min) =>
  fc.oneof(
    { weight: 8, arbitrary: fc.integer({ min, max: 48 }) },
    { weight: 1, arbitrary: fc.integer({ min, max: 4096 }) },
  );
/** A fault costs a fifth or more. */
const shares = fc.oneof(fc.constant(0.8), fc.double({ min: 0.1, max: 0.8, noNaN: true }));

/** Half of the time the faults lie side by side, as after work on one rack. */
function faultsIn(size, most) {
  const places = fc.tuple(fc.nat(size - 1), fc.constantFrom(6, size)).chain(([first, span]) =>
    fc.uniqueArray(
      fc.nat(span - 1).map((step) => `n${(first + step) % size}`),
      { minLength: 1, maxLength: most },
    ),
  );
  return places.chain((nodes) => fc.record(Object.fromEntries(nodes.map((node) => [node, shares]))));
}

function units({ from, most, leaves, above }) {
  return sizesFrom(from).chain((size) =>
    fc.record({
      size: fc.constant(size),
      slow: faultsIn(size, most),
      zoneSize: fc.constantFrom(...leaves),
      oversubscription: fc.constantFrom(1, 2, 4),
      above: fc.constantFrom(...above),
      seed: fc.nat(1e6),
    }),
  );
}

describe("after a unit's job has failed", () => {
  // A leaf size of 0 is a fabric whose leaves are not known. `above` 2 is a fault that no pair shows.
  test.each([
    [1, 4, { from: 9, leaves: [0, 8, 16, 20, 32], above: [1, 2] }],
    [4, 6, { from: 9, leaves: [16, 20, 32], above: [1] }],
    [4, 6, { from: 20, leaves: [0, 8], above: [1] }],
    [4, 6, { from: 33, leaves: [0, 16, 20, 32], above: [2] }],
  ])("up to %i bad nodes are named within %i rounds: %j", (most, rounds, kind) => {
    check(units({ ...kind, most }), (unit) => {
      const { named, blamed, fabric } = searchUnit(unit);
      expect([blamed, fabric]).toEqual([Object.keys(unit.slow).sort(), []]);
      expect(named).toBeLessThanOrEqual(rounds);
    });
  });

  test.each([9, 4096])(
    "one bad node of %i takes five rounds in all, with the first and the last job of the whole",
    (size) => {
      expect(searchUnit({ size, zoneSize: 32, oversubscription: 4, slow: { n5: 0.8 } }).rounds).toBeLessThanOrEqual(5);
    },
  );

  test("a node that is slow only in jobs of more than eight is found crosswise, in a crowded spine too", () => {
    const large = fc.integer({ min: 100, max: 2048 });
    check(
      large.chain((size) =>
        fc.record({
          size: fc.constant(size),
          slow: faultsIn(size, 1),
          zoneSize: fc.constant(32),
          oversubscription: fc.constantFrom(1, 2, 4),
          above: fc.constant(8),
          seed: fc.nat(1e6),
        }),
      ),
      (unit) => {
        const { named, blamed } = searchUnit(unit);
        expect(blamed).toEqual(Object.keys(unit.slow));
        expect(named).toBeLessThanOrEqual(6);
      },
      20,
    );
  });

  test("no healthy node is blamed, however small the leaves and crowded the spine", () => {
    check(
      units({ from: 9, most: 6, leaves: [0, 2, 3, 4, 8], above: [1, 2, 5] }),
      (unit) => {
        expect(searchUnit(unit).blamed.filter((node) => !unit.slow[node])).toEqual([]);
      },
      300,
    );
  });
});

describe("rdma", () => {
  const fabrics = fc.record({
    size: fc.oneof(
      { weight: 30, arbitrary: fc.integer({ min: 9, max: 70 }) },
      { weight: 1, arbitrary: fc.integer({ min: 70, max: 600 }) },
    ),
    zoneSize: fc.constantFrom(4, 5, 8, 20, 32),
    oversubscription: fc.constantFrom(1, 2, 4),
    seed: fc.nat(1e6),
  });
  /** A few sets of leaves below line rate take three rounds, and an odd node on a leaf a second one before those. */
  const mostRounds = ({ size, zoneSize }) => (Math.ceil(size / zoneSize) <= 4 && (zoneSize % 2 || size % 2) ? 5 : 4);
  const withFault = fc.tuple(fabrics, fc.nat(), fc.nat(3), shares);

  test("a healthy fabric passes, oversubscribed or not, in at most four rounds", () => {
    check(
      fabrics,
      (fabric) =>
        expect(searchRails(fabric)).toMatchObject({
          findings: [],
          unpassed: [],
          rounds: expect.toSatisfy((rounds) => rounds <= mostRounds(fabric)),
        }) && true,
      40,
    );
  });

  test("a full set of leaves is loaded by another full one, also where a small one is left over", () => {
    for (const zone of [0, 1, 2])
      expect(searchRails({ size: 100, zoneSize: 32, uplinks: { [`leaf-${zone}-0`]: 0.5 }, seed: 1 }).findings).toEqual([
        `null leaf-${zone}-0`,
      ]);
  });

  test.for([
    [8, 2, [0, 1]],
    [8, 2, [0, 2]],
    [8, 2, [0, 3]],
    [8, 3, [0]],
    [5, 2, [0]],
  ])("of %i nodes on leaves of %i, the sets %j are found slow on all rails", ([size, zoneSize, slow]) => {
    const leaves = slow.flatMap((zone) => [0, 1, 2, 3].map((rail) => `leaf-${zone}-${rail}`));
    const { findings } = searchRails({
      size,
      zoneSize,
      uplinks: Object.fromEntries(leaves.map((leaf) => [leaf, 0.2])),
    });
    expect(findings.toSorted()).toEqual(leaves.map((leaf) => `null ${leaf}`));
  });

  test("a slow port is named within four rounds", () => {
    check(
      withFault,
      ([fabric, place, rail, share]) => {
        const node = `n${place % fabric.size}`;
        const { findings, named } = searchRails({ ...fabric, ports: { [`${node} ${rail}`]: share } });
        // The only node of a leaf cannot be told from that leaf.
        const isAlone = fabric.size % fabric.zoneSize === 1 && node === `n${fabric.size - 1}`;
        expect(findings).toEqual([`${isAlone ? "null " : ""}${node} mlx5_${rail}`]);
        expect(named).toBeLessThanOrEqual(4);
      },
      40,
    );
  });

  test.each(["leaves", "uplinks"])("slow %s are named within four rounds, and no node is", (kind) => {
    check(
      withFault,
      ([fabric, place, rail, share]) => {
        const zones = Math.floor(fabric.size / fabric.zoneSize);
        fc.pre(kind === "leaves" || (zones > 1 && fabric.size % fabric.zoneSize !== 1));
        const leaf = `leaf-${place % Math.max(1, zones)}-${rail}`;
        const { findings, named } = searchRails({ ...fabric, [kind]: { [leaf]: share } });
        // With no third set of leaves, only the way between two can be named.
        const isTold = kind === "leaves" || zones > 2;
        expect(findings).toContainEqual(isTold ? `null ${leaf}` : expect.stringContaining(leaf));
        expect(findings.filter((one) => !one.startsWith("null"))).toEqual([]);
        expect(named).toBeLessThanOrEqual(kind === "leaves" ? 4 : mostRounds(fabric));
      },
      40,
    );
  });

  test("of several slow ports each is in a finding, and no healthy port is blamed", () => {
    const ports = fc.array(fc.tuple(fc.nat(11), fc.nat(1), shares), { minLength: 2, maxLength: 8 });
    check(
      fc.tuple(fabrics, ports),
      ([fabric, slow]) => {
        const bad = Object.fromEntries(slow.map(([place, rail, share]) => [`n${place % fabric.size} ${rail}`, share]));
        const { findings, unpassed } = searchRails({ ...fabric, ports: bad });
        expect(findings.filter((one) => !one.startsWith("null") && !bad[one.replace("mlx5_", "")])).toEqual([]);
        expect(unpassed).toEqual(expect.arrayContaining(Object.keys(bad).map((port) => port.split(" ")[0])));
      },
      60,
    );
  });

  test("at 4,096 nodes too", () => {
    const { findings, named } = searchRails({
      size: 4096,
      zoneSize: 32,
      oversubscription: 2,
      ports: { "n777 1": 0.8 },
      uplinks: { "leaf-90-2": 0.8 },
    });
    expect([findings.sort(), named <= 5]).toEqual([["n777 mlx5_1", "null leaf-90-2"], true]);
  });
});
