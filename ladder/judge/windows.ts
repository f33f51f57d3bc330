import { recheck } from "../gates/catalogue.ts";
import { isToolTrouble, TOOL_ERROR } from "../model/events.ts";
import { changedId, type Measurement, NO_EVENT, type Reading } from "../model/measurement.ts";
import { ABSENT } from "../probes/bmc.ts";
import { DECLARED, isWatchedUnderLoad } from "../probes/catalogue.ts";
import type { Attempt, Entry } from "../record/entries.ts";
import { changesIn } from "./changes.ts";
import { type Difference, difference, growthIn, secondsBetween, valuesOf } from "./difference.ts";

/** A period under load, or under watch, on one node. */
export interface LoadWindow {
  /** That of the attempt that opened it. */
  number: number;
  node: string;
  load: boolean;
  watchSeconds?: number;
  opening: Entry<"reading">;
  /** The ids that some reading before it had values for. */
  everRead: Set<string>;
  /** Each try at closing it. After one that could not read the node, a later run tries again. */
  closings: Entry<"reading">[];
}

/** What keeps a reading from opening or closing a window. */
export function troublesIn({ probes, measurements }: Reading): Measurement[] {
  const isNeeded = ({ from }: Measurement): boolean =>
    !probes.length || recheck.needs.some(({ name }) => name === from);
  return measurements.filter((one) => isToolTrouble(one) && isNeeded(one));
}

export function isOpen({ closings }: LoadWindow): boolean {
  const last = closings.at(-1);
  return !last || troublesIn(last).some(({ id }) => id === TOOL_ERROR);
}

/** Only one of the two readings has it, so another load may settle it. */
function unsettled(measurement: Measurement, note = measurement.note): Measurement {
  return { ...measurement, value: null, note, transient: true };
}

function meaningOf(one: Difference, { everRead }: LoadWindow): Measurement | [] {
  const { id, kind, occasional, probe } = one.declared;
  const isCumulative = kind === "counter" || kind === "event";
  switch (one.how) {
    case "counted":
      return [];
    case "changed":
      return kind !== "identity" || one.after.value === ABSENT ? one.after : [];
    case "appeared":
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
      if (occasional && !one.after.part) return [];
      if (one.wasRead)
        return unsettled(
          one.after,
          `${probe.name} gave it before the load, and not after it (${one.after.note ?? "no value"})`,
        );
      // A value that could never be read is its own gate's finding. Growth and events are judged nowhere else.
      return (isCumulative && one.declared.compared !== "under load") || (!one.after.part && everRead.has(id))
        ? one.after
        : [];
  }
}

/** What `recheck` judges: how a window's closing reading differs from its opening one. */
export function acrossWindow(window: LoadWindow, closing: Entry<"reading">): Measurement[] {
  const opening = valuesOf(window.opening);
  const all = difference(opening, closing).filter(({ declared }) => isWatchedUnderLoad(declared));
  // A restart clears every counter, and starts every process anew.
  const restarted = changesIn(all).some(({ what }) => what === "restart");
  const differences = all.filter(({ declared }) => !restarted || declared.compared !== "under load");
  const growth = growthIn(differences, closing, secondsBetween(window.opening, closing));
  const found = [...growth, ...differences.flatMap((one) => meaningOf(one, window))];
  const quiet = [...DECLARED.values()].filter(
    ({ id, kind, occasional, probe }) =>
      kind === "event" &&
      !occasional &&
      opening.has(id) &&
      closing.probes.includes(probe.name) &&
      !found.some((one) => one.id === id),
  );
  return [
    ...troublesIn(closing),
    ...[...found, ...quiet.map(({ id, probe }) => ({ id, value: NO_EVENT, from: probe.name }))].map((one) => ({
      ...one,
      id: changedId(one.id),
    })),
  ];
}

/** The length of a watch that was asked for, and that none since has run to its end. A shorter one settles it only with a note. */
export function watchOwed(windows: LoadWindow[], attempts: Attempt[], running: number | undefined): number {
  return windows.reduce((owed, { number, watchSeconds, closings: [closing] }) => {
    if (!watchSeconds || (!closing && number === running)) return owed;
    const due = attempts[number - 1]?.note ? watchSeconds : Math.max(owed, watchSeconds);
    return closing?.attempt === number && (closing.watchedSeconds ?? 0) >= due ? 0 : due;
  }, 0);
}
