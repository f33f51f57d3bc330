import { cached } from "../collections.ts";
import { recheck } from "../gates/catalogue.ts";
import { isToolTrouble, TOOL_ERROR } from "../model/events.ts";
import { changedId, type Measurement, NO_EVENT, type Reading } from "../model/measurement.ts";
import { subjectKey } from "../model/subject.ts";
import { ABSENT } from "../probes/bmc.ts";
import { DECLARED, isWatchedBetweenRuns, isWatchedUnderLoad } from "../probes/catalogue.ts";
import type { Attempt, Entry } from "../record/entries.ts";
import { utcSecond } from "../wording.ts";
import type { Values } from "./by-id.ts";
import { changesIn } from "./changes.ts";
import { type Difference, difference, growthIn, secondsBetween, valuesOf } from "./difference.ts";

/** A period under load, or under watch, on one node. */
export interface LoadWindow {
  /** That of the attempt that opened it. */
  number: number;
  node: string;
  load: boolean;
  opening: Entry<"reading">;
  /** The last value read of everything when it opened, also of what the opening reading could not read. */
  known: Values;
  /** Each try at closing it. After one that could not read the node, a later run tries again. */
  closings: Entry<"reading">[];
}

/** What keeps a reading from opening or closing a window. */
export function troublesIn({ probes, measurements }: Reading): Measurement[] {
  const isNeeded = ({ from }: Measurement): boolean =>
    !probes.length || recheck.needs.some(({ name }) => name === from);
  return measurements.filter((one) => isToolTrouble(one) && isNeeded(one));
}

export function isUnclosed({ closings }: LoadWindow): boolean {
  const last = closings.at(-1);
  return !last || troublesIn(last).some(({ id }) => id === TOOL_ERROR);
}

/** A value that only one of the window's two readings has. It is unjudged, and the next load may give both. */
function unsettled(measurement: Measurement, note = measurement.note): Measurement {
  return { ...measurement, value: null, note, transient: true };
}

/** A counter that the opening reading lacks has still grown, if it is above what an earlier reading had. */
function sinceLastKnown(one: Difference, { known }: LoadWindow): Difference {
  if (one.how !== "appeared" || one.declared.kind !== "counter") return one;
  const { declared, after } = one;
  const before = known.get(declared.id)?.find((then) => subjectKey(then) === subjectKey(after));
  return before && before.value !== null && Number(after.value) > Number(before.value)
    ? { declared, how: "counted", before, after }
    : one;
}

function meaningOf(one: Difference, { known }: LoadWindow): Measurement | [] {
  const { id, kind, occasional, probe } = one.declared;
  const isCumulative = kind === "counter" || kind === "event";
  switch (one.how) {
    case "counted":
      return [];
    case "changed":
      return kind !== "identity" || one.after.value === ABSENT ? one.after : [];
    case "appeared":
      // An error in the log is a fault, whether or not it was there before the load.
      if (kind === "event" && one.after.value !== NO_EVENT && isWatchedBetweenRuns(one.declared)) return one.after;
      if (kind === "counter" || (kind === "event" && one.firstSight))
        return occasional ? [] : unsettled(one.after, "the reading before the load lacks it");
      return kind === "identity" ? [] : one.after;
    case "gone":
      if (kind === "identity")
        return one.before.value === ABSENT ? [] : { ...one.before, value: ABSENT, note: undefined };
      return occasional || kind === "event"
        ? []
        : { ...unsettled(one.before, "the reading after the load lacks it"), moot: true };
    case "unread":
      if (probe.adds ? !one.wasRead : occasional && !one.after.part) return [];
      if (one.wasRead)
        return unsettled(
          one.after,
          `${probe.name} gave it before the load, and not after it (${one.after.note ?? "no value"})`,
        );
      // A value that could never be read is its own gate's finding. Growth and events are judged nowhere else.
      return (isCumulative && one.declared.compared !== "under load") ||
        (!one.after.part && known.get(id)?.some(({ value }) => value !== null))
        ? one.after
        : [];
  }
}

const NO_EVENTS: Measurement[] = [...DECLARED.values()]
  .filter(({ kind, occasional }) => kind === "event" && !occasional)
  .map(({ id, probe }) => ({ id, value: NO_EVENT, from: probe.name }));

/** Nodes that share a measurement also share its copy with the `changed.` id, which saves memory. */
const AS_CHANGES = new WeakMap<Measurement, Measurement>();

/** What `recheck` judges: how a window's closing reading differs from its opening one. */
export function acrossWindow(window: LoadWindow, closing: Entry<"reading">): Measurement[] {
  const opening = valuesOf(window.opening);
  const all = difference(opening, closing).filter(({ declared }) => isWatchedUnderLoad(declared));
  // A restart clears every counter, and starts every process anew.
  const restarted = changesIn(all).some(({ what }) => what === "restart");
  const differences = all
    .filter(({ declared }) => !restarted || declared.compared !== "under load")
    .map((one) => (restarted ? one : sinceLastKnown(one, window)));
  const growth = growthIn(differences, closing, secondsBetween(window.opening, closing));
  const others = differences.filter(({ how }) => how !== "counted");
  const found = [...growth, ...others.flatMap((one) => meaningOf(one, window))];
  const quiet = NO_EVENTS.filter(
    ({ id, from = "" }) => opening.has(id) && closing.probes.includes(from) && !found.some((one) => one.id === id),
  );
  const when = closing.cleanAt && `between ${utcSecond(closing.cleanAt)} and ${utcSecond(closing.at)}`;
  const changed = [...found, ...quiet].map((one) => cached(AS_CHANGES, one, () => ({ ...one, id: changedId(one.id) })));
  return [...troublesIn(closing), ...(when ? changed.map((one) => ({ ...one, when })) : changed)];
}

/**
 * The seconds of a --watch that was asked for and never finished, or 0. A shorter watch replaces it only in a run with
 * a note.
 */
export function watchOwed(
  { readings, windows }: { readings: Entry<"reading">[]; windows: LoadWindow[] },
  attempts: Attempt[],
  running: number | undefined,
): number {
  return readings.reduce((owed, { attempt, watchSeconds }) => {
    const [closing] = windows.find(({ number }) => number === attempt)?.closings ?? [];
    if (!watchSeconds || (!closing && attempt === running)) return owed;
    const due = attempts[attempt - 1]?.note ? watchSeconds : Math.max(owed, watchSeconds);
    return closing?.attempt === attempt && (closing.watchedSeconds ?? 0) >= due ? 0 : due;
  }, 0);
}
