// Finds slow ports and slow leaves with jobs of two hosts that measure all rails at once.

import { cached, groupBy } from "../collections.ts";

/** What one pairing showed, by the rails' positions. A rail in neither list was not measured. */
export interface RailTrial {
  passed: number[];
  failed: number[];
  /** Those whose own error shows them at fault. */
  accused: string[];
  /** A rail passed only because the others are no faster. */
  belowLineRate?: boolean;
  /** By member: the rails that it does not have up. */
  lacking?: Map<string, number[]>;
}

export type SearchPair = [string, string];

/** Like a `Search`, it yields the pairs that it wants next, none of which share a member. */
export type PairSearch = Generator<SearchPair[], void, RailTrial[]>;

/** Who was paired with whom, and what came of it. Its members are nodes, or whole sets of leaves. */
export class Pairings {
  private readonly trials = new Map<string, Map<string, RailTrial>>();
  private readonly lacking = new Map<string, number[]>();
  /** Each member that is at fault by its own error, with its partner. */
  readonly accused = new Map<string, string>();

  constructor(readonly rails: number[]) {}

  *run(pairs: SearchPair[]): PairSearch {
    for (const [index, trial] of (pairs.length ? yield pairs : []).entries()) {
      const [a, b] = pairs[index] as SearchPair;
      for (const [one, other] of [
        [a, b],
        [b, a],
      ] as SearchPair[]) {
        cached(this.trials, one, () => new Map()).set(other, trial);
        if (trial.accused.includes(one)) this.accused.set(one, other);
        if (trial.lacking?.has(one)) this.lacking.set(one, trial.lacking.get(one) ?? []);
      }
    }
  }

  partnersOf(member: string): string[] {
    return [...(this.trials.get(member)?.keys() ?? [])];
  }

  isGood(member: string, rail: number): boolean {
    for (const { passed } of this.trials.get(member)?.values() ?? []) if (passed.includes(rail)) return true;
    return false;
  }

  passedOnlyAmongSlow(member: string): boolean {
    return [...(this.trials.get(member)?.values() ?? [])].every(({ belowLineRate }) => belowLineRate);
  }

  /** The rails that it has, and has not passed. */
  openRails(member: string): number[] {
    return this.rails.filter((rail) => !this.isGood(member, rail) && !this.lacking.get(member)?.includes(rail));
  }

  /** The partners that this rail failed with, but for those that have an error of their own. */
  failedWith(member: string, rail: number): string[] {
    return [...(this.trials.get(member) ?? [])].flatMap(([other, { failed, accused }]) =>
      failed.includes(rail) && !accused.length ? other : [],
    );
  }

  /** Those of them that have passed this rail with another. */
  witnesses(member: string, rail: number): string[] {
    return this.failedWith(member, rail).filter((other) => this.isGood(other, rail));
  }

  /** It has failed twice, once with a partner that is known to be good. */
  isShownBad(member: string, rail: number): boolean {
    return this.witnesses(member, rail).length > 0 && this.failedWith(member, rail).length > 1;
  }
}

/** Partners further off in the order are no better, and a list of 4,096 is not gone through for each. */
const MOST_CANDIDATES = 64;

/** Pairs each of `needy` in turn with the free candidate of least cost, the nearest among equals. */
function match(
  needy: string[],
  candidatesOf: (member: string) => string[],
  costOf: (member: string, partner: string) => number | undefined,
): SearchPair[] {
  const taken = new Set<string>();
  return needy.flatMap((member): SearchPair[] => {
    if (taken.has(member)) return [];
    let best: { partner: string; cost: number } | undefined;
    for (const partner of candidatesOf(member)) {
      const cost = taken.has(partner) ? undefined : costOf(member, partner);
      if (cost !== undefined && (!best || cost < best.cost)) best = { partner, cost };
    }
    if (!best) return [];
    taken.add(member).add(best.partner);
    return [[member, best.partner]];
  });
}

function nearest(all: string[], at: number): string[] {
  const steps = Array.from({ length: Math.min(all.length, MOST_CANDIDATES) }, (_, step) => [
    at + step + 1,
    at - step - 1,
  ]);
  return steps.flat().flatMap((index) => all[index] ?? []);
}

/** After so many rounds of changing partners, a rail that no port of a leaf passes is the leaf's fault. */
const BLIND_ROUNDS = 3;
/** On a leaf with more ports than this, four bad ones cannot make every pair fail twice. */
const FEW_PORTS = 8;
/** On a leaf with this many ports or fewer, two bad ones leave no good pair. */
const TOO_FEW_PORTS = 3;

/**
 * Pairs the nodes within their leaves, and changes partners until each rail of each subject has passed or is shown bad.
 * Only a node with no partner left on its leaves is given one from others. `order` also holds the nodes that may be borrowed.
 */
export function* searchPorts(
  pairings: Pairings,
  subjects: string[],
  order: string[],
  zones: Record<string, string>,
): PairSearch {
  const byZone = groupBy(order, (node) => zones[node]);
  const place = new Map([...byZone.values()].flatMap((own) => own.map((node, index) => [node, index])));
  const zoneOf = (node: string): string[] => byZone.get(zones[node]) ?? [];
  const unsettled = (node: string): number[] =>
    pairings.openRails(node).filter((rail) => !pairings.isShownBad(node, rail));
  const tries = (node: string): number => pairings.partnersOf(node).length;
  const isWanted = new Set(subjects);
  for (let round = 1; ; round++) {
    // A borrowed node has to prove itself once a job with it has failed.
    const needy = order.filter(
      (node) => !pairings.accused.has(node) && (isWanted.has(node) || tries(node) > 0) && unsettled(node).length > 0,
    );
    const isNeedy = new Set(needy);
    const candidatesOf = (node: string): string[] => {
      const tried = pairings.partnersOf(node);
      const isFresh = (other: string): boolean => !tried.includes(other) && !pairings.accused.has(other);
      const own = nearest(zoneOf(node), place.get(node) ?? 0).filter(isFresh);
      const abroad = tried.filter((other) => zones[other] !== zones[node] && !pairings.accused.has(other));
      const isStuck =
        !own.length &&
        (zoneOf(node).length <= TOO_FEW_PORTS || !tried.length) &&
        abroad.length < (zoneOf(node).length > 1 ? 1 : 2);
      return isStuck ? nearest(order, order.indexOf(node)).filter(isFresh) : own;
    };
    const costOf = (node: string, partner: string): number | undefined => {
      const open = unsettled(node);
      if (!tries(node) && !tries(partner)) return isNeedy.has(partner) ? 0 : 1;
      const helps = open.filter((rail) => pairings.isGood(partner, rail)).length;
      const isSameWay =
        zones[partner] !== zones[node] && pairings.partnersOf(node).some((other) => zones[other] === zones[partner]);
      if (helps) return (isSameWay ? 50 : 2) + open.length - helps;
      const isSpent = round > BLIND_ROUNDS || (tries(node) > 1 && zoneOf(node).length > FEW_PORTS);
      const isUnmeasured = open.some((rail) => !pairings.failedWith(node, rail).length) && tries(node) < BLIND_ROUNDS;
      return isSpent && !isUnmeasured ? undefined : 100 + tries(partner);
    };
    const pairs = match(
      needy.toSorted((a, b) => tries(a) - tries(b)),
      candidatesOf,
      costOf,
    );
    if (!pairs.length) return;
    yield* pairings.run(pairs);
  }
}

/**
 * Up to this many sets of leaves are tried with every other. With more, it is unlikely that each pair holds a slow set.
 */
const FEW_SETS = 4;

/** Whether so many flows at once load a leaf's uplinks about as hard as the other number would. */
export function loadsAsHard(flows: number, other: number): boolean {
  return flows >= 0.75 * other;
}

/**
 * Pairs whole sets of leaves. One gets a second partner if it was slow, or if its first was too small to load it. Pairs
 * that are all below line rate may share a thin spine, or may each hold a slow set, which only other partners tell.
 */
export function* searchUplinks(pairings: Pairings, nodesIn: Map<string, string[]>): PairSearch {
  const zones = [...nodesIn.keys()];
  const sizeOf = (zone: string): number => nodesIn.get(zone)?.length ?? 0;
  const isSmaller = (zone: string, than: string): boolean => sizeOf(zone) < sizeOf(than);
  const [, mostFlows = 0] = zones.map(sizeOf).sort((a, b) => b - a);
  const mostPartners = zones.length > FEW_SETS ? 1 : zones.length - 1;
  const isLoaded = (zone: string): boolean =>
    pairings.partnersOf(zone).some((other) => loadsAsHard(sizeOf(other), Math.min(sizeOf(zone), mostFlows)));
  const tries = (zone: string): number => pairings.partnersOf(zone).length;
  for (;;) {
    // One is not in doubt if it failed only with sets that have failed twice, or passed with another.
    const isSettled = (zone: string, rail: number): boolean =>
      tries(zone) > 0 &&
      pairings
        .failedWith(zone, rail)
        .every((other) => pairings.failedWith(other, rail).length > 1 || pairings.isGood(other, rail));
    const isInDoubt = (zone: string): boolean =>
      !isLoaded(zone) || pairings.openRails(zone).some((rail) => !isSettled(zone, rail));
    const needy = zones.filter(
      (zone) =>
        (tries(zone) < 2 && isInDoubt(zone)) || (tries(zone) < mostPartners && pairings.passedOnlyAmongSlow(zone)),
    );
    const pairs = match(
      needy.toSorted((a, b) => tries(b) - tries(a)),
      (zone) => nearest(zones, zones.indexOf(zone)).filter((other) => !pairings.partnersOf(zone).includes(other)),
      (zone, partner) =>
        (isSmaller(partner, zone) ? 100 : 0) + (tries(partner) ? 1 + pairings.openRails(partner).length : 0),
    );
    if (!pairs.length) return;
    yield* pairings.run(pairs);
  }
}
