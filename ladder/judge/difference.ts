import { cached, groupBy } from "../collections.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../model/events.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import { subjectKey } from "../model/subject.ts";
import { DECLARED, type Declared } from "../probes/catalogue.ts";

/** Measurements by id. An id is there once it has been read, if only to find nothing. */
export type Values = Map<string, Measurement[]>;

/** How one measurement of one subject differs between two readings. */
export type Difference = { declared: Declared } & (
  | { how: "changed"; before: Measurement; after: Measurement }
  /** A counter that both readings have, whether or not it grew. */
  | { how: "counted"; before: Measurement; after: Measurement }
  /** `firstSight` is where the earlier reading did not tell whether it was there. */
  | { how: "appeared"; after: Measurement; firstSight: boolean }
  | { how: "gone"; before: Measurement }
  /** With no part in `after`, none of its parts could be read. */
  | { how: "unread"; after: Measurement; wasRead: boolean }
);

const BY_PROBE = groupBy(
  [...DECLARED.values()].filter(({ compared }) => compared !== "never"),
  ({ probe }) => probe.name,
);

/** An event is told from its like by its words and its line in the log. */
function keyOf({ kind }: Declared, measurement: Measurement): string {
  const key = subjectKey(measurement);
  return kind === "event" && measurement.value !== null ? `${key} ${measurement.value} ${measurement.quote}` : key;
}

function isAsBefore(before: Measurement[], after: Measurement[]): boolean {
  return (
    before.length === after.length &&
    after.every((now, index) => {
      const then = before[index] as Measurement;
      return now.value !== null && now.value === then.value && now.part === then.part && now.quote === then.quote;
    })
  );
}

const BY_ID = new WeakMap<Measurement[], Values>();

export function byIdIn({ measurements }: Reading): Values {
  return cached(BY_ID, measurements, () => groupBy(measurements, ({ id }) => id));
}

/** Each compared measurement of a reading's probes, and why its list of parts cannot be trusted to be whole. */
function* contentsOf(reading: Reading): Generator<[Declared, Measurement[], string | undefined]> {
  const { probes } = reading;
  const byId = byIdIn(reading);
  const troubles = [...(byId.get(TOOL_ERROR) ?? []), ...(byId.get(TOOL_FAULT) ?? [])];
  for (const name of probes) {
    const trouble = troubles.find(({ from }) => from === name);
    for (const declared of BY_PROBE.get(name) ?? []) {
      const own = byId.get(declared.id) ?? [];
      const unread = own.find(({ value, part }) => value === null && !part);
      const problem = trouble ? String(trouble.value) : unread && (unread.note ?? "the tool gives no value");
      yield [declared, unread ? own.filter((one) => one !== unread) : own, problem];
    }
  }
}

/** What differs from `earlier` in a later reading. What a difference means is for its kind to say. */
export function difference(earlier: Values, later: Reading): Difference[] {
  const differences: Difference[] = [];
  for (const [declared, now, problem] of contentsOf(later)) {
    const { id, kind, probe } = declared;
    const then = earlier.get(id);
    if (problem) {
      const after = { id, value: null, note: problem, from: probe.name };
      differences.push({ declared, how: "unread", after, wasRead: !!then?.some(({ value }) => value !== null) });
    } else if (isAsBefore(then ?? [], now)) {
      if (kind === "counter")
        for (const after of now) differences.push({ declared, how: "counted", before: after, after });
      continue;
    }
    const unmatched = new Map(then?.map((one) => [keyOf(declared, one), one]));
    for (const after of now) {
      const key = keyOf(declared, after);
      const before = unmatched.get(key);
      unmatched.delete(key);
      if (after.value === null)
        differences.push({ declared, how: "unread", after, wasRead: (before?.value ?? null) !== null });
      else if (!before || before.value === null)
        differences.push({ declared, how: "appeared", after, firstSight: !then || !!before });
      else if (kind === "counter") differences.push({ declared, how: "counted", before, after });
      else if (before.value !== after.value) differences.push({ declared, how: "changed", before, after });
    }
    for (const before of problem ? [] : unmatched.values())
      if (before.value !== null) differences.push({ declared, how: "gone", before });
  }
  return differences;
}

/** Brings `known` up to date. What cannot be read keeps its last value, so an outage neither looks like a change nor hides one. */
export function remember(known: Values, reading: Reading): Values {
  for (const [declared, now, problem] of contentsOf(reading)) {
    const { id, kind, listsParts, occasional } = declared;
    const then = known.get(id);
    if (!then) {
      if (now.length || (!problem && (listsParts || occasional))) known.set(id, now);
    } else if (!isAsBefore(then, now)) {
      const keepsUnlisted = problem || (kind === "identity" && !listsParts);
      const last = new Map(then.map((one) => [keyOf(declared, one), one]));
      const merged = new Map(keepsUnlisted ? last : []);
      for (const one of now) {
        const key = keyOf(declared, one);
        merged.set(key, (one.value === null && last.get(key)) || one);
      }
      known.set(id, [...merged.values()]);
    }
  }
  return known;
}

export function valuesOf(reading: Reading): Values {
  return remember(new Map(), reading);
}

/** How much each counter grew. One that fell was cleared in between, and then says nothing. */
export function growthIn(differences: Difference[], later: Reading, seconds: number): Measurement[] {
  const counted = differences.flatMap((one) => (one.how === "counted" ? one : []));
  return [...groupBy(counted, ({ declared }) => declared.probe)].flatMap(([probe, own]) => {
    const grown = own.map(({ before, after }): Measurement => {
      const value = Number(after.value) - Number(before.value);
      if (value < 0) return { ...after, value: null, transient: true, note: "the counter was cleared during the run" };
      if (!value && after.atMaximum) return { ...after, value: null };
      return { ...after, value, overSeconds: seconds, note: after.atMaximum ? undefined : after.note };
    });
    return probe.explainGrowth?.(grown, later.measurements) ?? grown;
  });
}

export function secondsBetween(before: { at: string }, after: { at: string }): number {
  return Math.round((Date.parse(after.at) - Date.parse(before.at)) / 1000);
}

const UNIQUE = [...DECLARED.values()].filter(({ unique }) => unique);

/** The serial numbers and the like among a node's values. */
export function uniqueParts(known: Values): Measurement[] {
  return UNIQUE.flatMap(({ id }) => known.get(id)?.filter(({ value }) => value !== null) ?? []);
}
