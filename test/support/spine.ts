// A unit as speeds: slow nodes, noise, and leaves whose uplinks the jobs of one round share.
import { groupBy } from "../../ladder/collections.ts";
import { nextRound } from "../../ladder/jobs/search.ts";
import { UnitSearch } from "../../ladder/jobs/unit-search.ts";

export const HEALTHY = 96;
const FLOOR = 80;
const NOISE = 0.03;

export function layoutOf(size, zoneSize) {
  const order = Array.from({ length: size }, (_, index) => `n${index}`);
  const zones = zoneSize
    ? Object.fromEntries(order.map((node, index) => [node, `z${Math.floor(index / zoneSize)}`]))
    : {};
  return { order, zones };
}

export function noiseFrom(seed) {
  let state = seed + 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return 1 + NOISE * ((2 * state) / 2_147_483_647 - 1);
  };
}

/**
 * `slow` gives each bad node's share of the healthy speed, in jobs of more than `above` hosts. `named` is the round after
 * the job that failed by which the last of them was blamed.
 */
export function searchUnit({ size, zoneSize, slow, above = 1, oversubscription = 1, seed = 1 }) {
  const layout = layoutOf(size, zoneSize);
  const blame = { culprits: new Map(), fabric: [], crowded: [] };
  const [noise, trials] = [noiseFrom(seed), new Map()];
  const crossed = (job) => {
    const zones = new Set(job.map((node) => layout.zones[node]));
    return zones.size > 1 ? [...zones] : [];
  };
  let [rounds, named] = [0, 0];
  const search = new UnitSearch(layout, blame).search(layout.order);
  for (let step = search.next(); !step.done; ) {
    const due = () =>
      nextRound(
        step.value.filter((job) => !trials.has(String(job))),
        (job) => job,
      );
    for (let round = due(); round.length; round = due(), rounds++) {
      const leaving = groupBy(round.flatMap(crossed), String);
      for (const job of round) {
        if (new Set(job).size !== job.length || job.length < 2) throw new Error(`no job: ${job}`);
        const uplinks = crossed(job).map((zone) => Math.max(1, zoneSize / oversubscription) / leaving.get(zone).length);
        const share = job.reduce(
          (least, node) => Math.min(least, (job.length > above && slow[node]) || 1),
          Math.min(1, ...uplinks),
        );
        const speed = HEALTHY * share * noise();
        trials.set(String(job), { ok: speed >= FLOOR, accused: [], speed });
      }
    }
    const blamed = blame.culprits.size;
    step = search.next(step.value.map((job) => trials.get(String(job))));
    if (blame.culprits.size > blamed) named = rounds - 1;
  }
  return { rounds, named, blamed: [...blame.culprits.keys()].sort(), fabric: blame.fabric };
}
