// The batches of a rollout in which all goes well, and how long it would take. It contacts no node.

import { groupBy, without } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { Plan } from "../inventory/plan.ts";
import type { RolloutSettings } from "../inventory/rollout.ts";
import type { Acceptance } from "../judge/acceptance.ts";
import { batchGates, matesOf } from "./gates.ts";
import type { Journal } from "./journal.ts";
import { batchesPassed, firstOfOneUnit, platformOf, sizeAfter } from "./sizes.ts";
import type { RolloutRequest } from "./steps.ts";

export interface PlannedBatch {
  number: number;
  nodes: string[];
  partner?: string;
  isCanary: boolean;
}

export interface Forecast {
  batches: PlannedBatch[];
  /** The nodes that an earlier invocation left in the middle. */
  underWay: string[];
  seconds: { whole: number; upgrade: number; test: number };
  /** Whether the time of a test was taken from the baseline. */
  isTestMeasured: boolean;
  /** Those that the baseline is too old for, or lacks. */
  withoutBaseline: string[];
}

/** Nothing tells these before they have run. */
const ASSUMED_SECONDS = { upgrade: 180, reboot: 300, test: 600 };

/** The slowest of each gate's results or jobs, one after the other. */
function secondsOfTest({ history }: Acceptance, plan: Plan): number {
  const timed = batchGates(plan)
    .flatMap((gate) => history.entries(gate))
    .flatMap((entry) =>
      "ms" in entry ? { what: `${entry.gate} ${"test" in entry && entry.test}`, ms: entry.ms } : [],
    );
  const slowest = [...groupBy(timed, ({ what }) => what).values()].map((same) =>
    same.reduce((most, { ms }) => Math.max(most, ms), 0),
  );
  return slowest.reduce((sum, ms) => sum + ms, 0) / 1000;
}

export function forecast(
  plan: Plan,
  settings: RolloutSettings,
  { nodes, excluded }: RolloutRequest,
  journal: Journal,
  { baseline, again }: { baseline?: Acceptance; again: string[] },
): Forecast {
  const underWay = journal.where(({ hold }) => hold && !hold.isPartner).map(({ name }) => name);
  const isDue = (name: string): boolean =>
    again.includes(name) || !(journal.of(name).upgrade || journal.of(name).failed);
  let pending = without(nodes, [...underWay, ...Object.keys(excluded)]).filter(isDue);
  const oldest = Date.now() - durationSeconds(plan.maxAge) * 1000;
  const withoutBaseline = pending.filter(
    (node) => !(Date.parse(baseline?.history.timeline.of(node).last?.at ?? "") > oldest),
  );
  const batches: PlannedBatch[] = [];
  const passedOn = new Map<string | undefined, number>();
  for (let [first] = pending; first; [first] = pending) {
    const passed = passedOn.get(platformOf(plan, first)) ?? batchesPassed(journal, plan, first);
    passedOn.set(platformOf(plan, first), passed + 1);
    const own = firstOfOneUnit(plan, settings, pending, sizeAfter(passed, settings));
    const partner = own.length === 1 ? matesOf(plan, own[0] as string)?.[0] : undefined;
    batches.push({ number: journal.counts.batches + batches.length + 1, nodes: own, partner, isCanary: !passed });
    pending = without(pending, own);
  }

  const upgrade = ASSUMED_SECONDS.upgrade + (settings.reboot ? ASSUMED_SECONDS.reboot : 0);
  const test = baseline ? secondsOfTest(baseline, plan) : ASSUMED_SECONDS.test;
  const lacking = new Set(withoutBaseline);
  let watched: { until: number; size: number }[] = [];
  let [now, whole] = [0, 0];
  for (const { nodes: own, partner, isCanary } of batches) {
    const size = own.length + Number(!!partner);
    while (watched.reduce((sum, one) => sum + one.size, size) > settings.maxOut && watched[0]) {
      now = Math.max(now, watched[0].until);
      watched = watched.slice(1);
    }
    now += upgrade + test * (own.some((node) => lacking.has(node)) ? 2 : 1);
    whole = now + durationSeconds(settings.watch);
    if (isCanary) now = whole;
    else watched.push({ until: whole, size });
  }
  return { batches, underWay, withoutBaseline, seconds: { whole, upgrade, test }, isTestMeasured: !!baseline };
}
