import { groupBy, without } from "../collections.ts";
import { recheck } from "../gates/recheck.ts";
import { activeNodes } from "../inventory/plan.ts";
import { type Attempt, type Entry, entriesOf } from "../record/entries.ts";
import { isUnread, type Judged, stops } from "./check.ts";
import type { History } from "./history.ts";

/** How the load on one node was closed by `recheck`. */
export interface Closure {
  /** The recheck that counts. A clean one without load never replaces one that found something. */
  counted?: Judged;
  /** Load results up to and including this attempt do not count. An `outdone` recheck had a caveat that a later one lacks. */
  spoiled?: { attempt: number; how: "failed" | "missing" | "outdone" };
  /** The last reading before a load, if no recheck came after it. A later run can still close that load. */
  open?: Entry<"counters">;
  /** The length of a watch that was asked for, and that none since has run to its end. */
  watchOwedSeconds?: number;
}

/** What a recheck could not read, and what was waived. */
function caveatsOf(result: Judged | undefined): string[] {
  const own = result?.findings.filter((check) => isUnread(check) || check.waiver) ?? [];
  return own.map(({ check, part, outcome }) => `${check} ${part} ${outcome}`);
}

/** `resultOf` gives the recheck of a reading's attempt. */
function closureOf(
  readings: Entry<"counters">[],
  resultOf: (reading: Entry<"counters">) => Judged | undefined,
  running?: number,
): Closure {
  const closure: Closure = {};
  let needsLoad = false;
  let last = { attempt: 0, caveats: [] as string[] };
  for (const [index, reading] of readings.entries()) {
    const { attempt, load } = reading;
    const result = resultOf(reading);
    const stopped = result?.findings.some(stops) ?? false;
    const missing = !result || (stopped && result.status !== "fail");
    closure.open = missing && load ? reading : undefined;
    if ((!result && attempt === running) || (missing && readings[index + 1]?.carried)) continue;
    if (!load && (!result || (needsLoad && !stopped))) continue;
    const caveats = caveatsOf(result);
    // Counters that were cleared between two runs say nothing of the first one's load.
    const uncovered = reading.carried && result?.findings.some(isUnread);
    if (!result || stopped || uncovered)
      closure.spoiled = { attempt, how: result?.status === "fail" ? "failed" : "missing" };
    else if (without(last.caveats, caveats).length) closure.spoiled = { attempt: last.attempt, how: "outdone" };
    needsLoad = !result || stopped || caveats.length > 0;
    last = { attempt, caveats };
    // A failure stays in view until a later recheck has something to say.
    closure.counted = result ?? (closure.counted?.status === "fail" ? closure.counted : undefined);
  }
  return closure;
}

/** `running` is the attempt that is under way, whose recheck is still to come. */
export function closuresOf(attempts: Attempt[], history: History, running?: number): Map<string, Closure> {
  const watched = new Map(
    history
      .entries(recheck)
      .flatMap((entry) =>
        entry.kind === "result" ? [[`${entry.attempt} ${entry.node}`, entry.watchedSeconds ?? 0]] : [],
      ),
  );
  /** A shorter watch settles a longer one only with a note. */
  const stillOwed = (owed: number, { attempt, node, watchSeconds }: Entry<"counters">): number => {
    const seconds = watched.get(`${attempt} ${node}`);
    if (!watchSeconds || (seconds === undefined && attempt === running)) return owed;
    const due = attempts[attempt - 1]?.note ? watchSeconds : Math.max(owed, watchSeconds);
    return (seconds ?? 0) < due ? due : 0;
  };
  const byAttempt = new Map(attempts.map(({ number }) => [number, history.asJudgedNow(recheck, number)]));
  const active = new Set(activeNodes(history.terms.plan).map(({ name }) => name));
  const closures = new Map<string, Closure>();
  for (const [node, readings] of groupBy(entriesOf(attempts, "counters"), (counters) => counters.node)) {
    if (!active.has(node)) continue;
    closures.set(node, {
      ...closureOf(readings, ({ attempt }) => byAttempt.get(attempt)?.get(node), running),
      watchOwedSeconds: readings.reduce(stillOwed, 0),
    });
  }
  return closures;
}
