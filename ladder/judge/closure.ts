import { groupBy } from "../collections.ts";
import { recheck } from "../gates/recheck.ts";
import { activeNodes } from "../inventory/plan.ts";
import { type Attempt, entriesOf } from "../record/entries.ts";
import { isUnread, type Judged, stops } from "./check.ts";
import type { History } from "./history.ts";

/** How the load on one node was closed by `recheck`. */
export interface Closure {
  /** The recheck that counts. A clean one without load never replaces one that found something. */
  counted?: Judged;
  /** The last attempt whose recheck failed or never came. Load results up to and including it do not count. */
  spoiled?: { attempt: number; how: "failed" | "missing" };
  /** The length of a watch that was asked for, and that none since has run to its end. */
  watchOwedSeconds?: number;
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
  const byAttempt = new Map(attempts.map(({ number }) => [number, history.asJudgedNow(recheck, number)]));
  const active = new Set(activeNodes(history.terms.plan).map(({ name }) => name));
  const closures = new Map<string, Closure>();
  for (const [node, readings] of groupBy(entriesOf(attempts, "counters"), (counters) => counters.node)) {
    if (!active.has(node)) continue;
    const closure: Closure = {};
    let needsLoad = false;
    for (const { attempt, load, watchSeconds } of readings) {
      const result = byAttempt.get(attempt)?.get(node);
      if (!result && attempt === running) continue;
      if (watchSeconds)
        closure.watchOwedSeconds = (watched.get(`${attempt} ${node}`) ?? 0) < watchSeconds ? watchSeconds : undefined;
      const stopped = result?.findings.some(stops) ?? false;
      if (!load && (!result || (needsLoad && !stopped))) continue;
      if (!result || stopped) closure.spoiled = { attempt, how: result?.status === "fail" ? "failed" : "missing" };
      needsLoad = !result || stopped || result.findings.some((check) => isUnread(check) || check.waiver);
      // A failure stays in view until a later recheck has something to say.
      closure.counted = result ?? (closure.counted?.status === "fail" ? closure.counted : undefined);
    }
    closures.set(node, closure);
  }
  return closures;
}
