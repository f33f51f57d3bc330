import { cached, flattened, groupBy } from "../collections.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../model/events.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import { subjectKey } from "../model/subject.ts";
import { DECLARED, type Declared } from "../probes/catalogue.ts";
import { byIdIn, type Values } from "./by-id.ts";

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

const NOTHING: Measurement[] = [];

/** `lastWhole` is the last list of it that was found to have no unread value. Like nodes share that list. */
const BY_PROBE = groupBy(
  [...DECLARED.values()]
    .filter(({ compared }) => compared !== "never")
    .map((declared) => ({ declared, lastWhole: NOTHING })),
  ({ declared }) => declared.probe.name,
);

/** An event is told from its like by its words and its line in the log. */
function keyOf({ kind }: Declared, measurement: Measurement): string {
  const key = subjectKey(measurement);
  return kind === "event" && measurement.value !== null ? `${key} ${measurement.value} ${measurement.quote}` : key;
}

/** The last two lists that were found equal. The next node mostly has the same two. */
const EQUALS = new Map<Declared, [before: Measurement[], after: Measurement[]]>();

function isAsBefore(declared: Declared, before: Measurement[], after: Measurement[]): boolean {
  const last = EQUALS.get(declared);
  if (last && last[0] === before && last[1] === after) return true;
  const isSame =
    before.length === after.length &&
    after.every((now, index) => {
      const then = before[index] as Measurement;
      return now.value !== null && now.value === then.value && now.part === then.part && now.quote === then.quote;
    });
  if (isSame) EQUALS.set(declared, [before, after]);
  return isSame;
}

/**
 * Visits each compared measurement of a reading's probes, with why its list of parts cannot be trusted to be whole.
 * A list is empty where the probe found nothing.
 */
function visitContents(
  reading: Reading,
  visit: (declared: Declared, own: Measurement[], problem?: string) => void,
): void {
  const values = byIdIn(reading);
  const troubles = [...(values.get(TOOL_ERROR) ?? []), ...(values.get(TOOL_FAULT) ?? [])];
  for (const name of reading.probes) {
    const trouble = troubles.find(({ from }) => from === name);
    for (const compared of BY_PROBE.get(name) ?? []) {
      const { declared } = compared;
      const own = values.get(declared.id) ?? NOTHING;
      const unread = own === compared.lastWhole ? undefined : own.find(({ value, part }) => value === null && !part);
      if (!unread) compared.lastWhole = own;
      const problem = trouble ? String(trouble.value) : unread && (unread.note ?? "the tool gives no value");
      visit(declared, unread ? own.filter((one) => one !== unread) : own, problem);
    }
  }
}

/** What differs from `earlier` in a later reading. What a difference means is for its kind to say. */
export function difference(earlier: Values, later: Reading): Difference[] {
  const differences: Difference[] = [];
  visitContents(later, (declared, now, problem) => {
    const { id, kind, probe } = declared;
    const then = earlier.get(id);
    if (problem) {
      const after = { id, value: null, note: problem, from: probe.name };
      differences.push({ declared, how: "unread", after, wasRead: !!then?.some(({ value }) => value !== null) });
    } else if (isAsBefore(declared, then ?? NOTHING, now)) {
      if (kind === "counter")
        for (const after of now) differences.push({ declared, how: "counted", before: after, after });
      return;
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
  });
  return differences;
}

/**
 * Updates `known` with a reading. An id that was read and found empty gets an empty list. A value that cannot be read
 * keeps its last one, so an outage neither looks like a change nor hides one.
 */
export function remember(known: Values, reading: Reading): Values {
  visitContents(reading, (declared, now, problem) => {
    const { id, kind, listsParts, occasional } = declared;
    const then = known.get(id);
    if (!then) {
      if (now.length || (!problem && (listsParts || occasional))) known.set(id, now);
    } else if (!isAsBefore(declared, then, now)) {
      const keepsUnlisted = problem || (kind === "identity" && !listsParts);
      const last = new Map(then.map((one) => [keyOf(declared, one), one]));
      const merged = new Map(keepsUnlisted ? last : []);
      for (const one of now) {
        const key = keyOf(declared, one);
        merged.set(key, (one.value === null && last.get(key)) || one);
      }
      known.set(id, [...merged.values()]);
    }
  });
  return known;
}

export function valuesOf(reading: Reading): Values {
  return remember(new Map(), reading);
}

const NOT_GROWN = new WeakMap<Measurement, Measurement>();

/** One that fell was cleared in between, and then says nothing. */
function growthOf(before: Measurement, after: Measurement, seconds: number): Measurement {
  const value = Number(after.value) - Number(before.value);
  if (value < 0) return { ...after, value: null, transient: true, note: "the counter was cleared during the run" };
  if (value === 0) return cached(NOT_GROWN, after, () => ({ ...after, value: after.atMaximum ? null : 0 }));
  return { ...after, value, overSeconds: seconds, note: after.atMaximum ? undefined : after.note };
}

/** How much each counter grew. */
export function growthIn(differences: Difference[], later: Reading, seconds: number): Measurement[] {
  const counted = differences.filter((one) => one.how === "counted");
  return flattened(
    [...groupBy(counted, ({ declared }) => declared.probe)].map(([probe, own]) => {
      const grown = own.map(({ before, after }) => growthOf(before, after, seconds));
      return probe.explainGrowth?.(grown, later.measurements) ?? grown;
    }),
  );
}

export function secondsBetween(before: { at: string }, after: { at: string }): number {
  return Math.round((Date.parse(after.at) - Date.parse(before.at)) / 1000);
}

const UNIQUE = [...DECLARED.values()].filter(({ unique }) => unique);

/** The serial numbers and the like among a node's values. */
export function uniqueParts(known: Values): Measurement[] {
  return flattened(UNIQUE.map(({ id }) => known.get(id) ?? NOTHING)).filter(({ value }) => value !== null);
}
