// What happened to a node, attempt by attempt, and what became of each failure.

import { distinct, groupBy, withFreshKeys } from "../ladder/collections.ts";
import { SOAK } from "../ladder/jobs/soak/checks.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import { toCauses } from "../ladder/judge/causes.ts";
import { type Cell, isCurrent } from "../ladder/judge/cells.ts";
import { describeChange } from "../ladder/judge/changes.ts";
import {
  type Check,
  involvedIn,
  isSameTopic,
  type Judged,
  needsRepair,
  stops,
  worstCheck,
} from "../ladder/judge/check.ts";
import { noteExplaining, notesAbout } from "../ladder/judge/explanations.ts";
import { utcMinute } from "../ladder/wording.ts";
import { observedText, partLine } from "./finding-groups.ts";

export interface Repair {
  node: string;
  gate: string;
  /** False where it only took part in what failed. */
  isBlamed: boolean;
  /** "passed on attempt 3" */
  now: string;
  /** It no longer fails, if only because the inventory was edited. */
  passes?: true;
  /** The attempt that measured it anew, and found it well. */
  mendedIn?: number;
  /** Every one, oldest first. `now` is the same part's value in the current result. */
  failures: { attempt: number; finding: string; now?: string }[];
  notes: string[];
  changes: string[];
}

function stoppersOf({ findings }: Judged, node: string, { targets }: Acceptance): Check[] {
  const own = findings.filter((check) => needsRepair(check) && (check.node ?? node) === node);
  return own.length > 1 ? toCauses(own, (name) => targets.get(name)) : own;
}

/** A soak that has yet to have its time needs another run, and no repair. */
function toRepairIn(result: Judged, node: string, acceptance: Acceptance): Check[] {
  return stoppersOf(result, node, acceptance).filter(({ check }) => check !== SOAK.time);
}

function failureLine(check: Check): string {
  return `${check.title}, ${partLine(check)}`;
}

function whatBecameOf(cell: Cell, failed: Judged[]): Pick<Repair, "now" | "passes" | "mendedIn"> {
  const { status, result, findings } = cell;
  if (findings.some(({ edits }) => edits?.length))
    return { now: "passes only under the edited inventory", passes: true };
  if (findings.some(({ needsNoteOn }) => needsNoteOn))
    return { now: `no failure on attempt ${result?.attempt}, and no explanation` };
  const passes = ["pass", "warn"].includes(status) || undefined;
  const word = passes ? "passed" : status === "fail" ? "failed" : status;
  if (!result || !isCurrent(cell)) return { now: word };
  if (passes && failed.some(({ seq }) => seq === result.seq))
    return { now: `passes as measured on attempt ${result.attempt}, judged anew`, passes };
  return { now: `${word} on attempt ${result.attempt}`, passes, mendedIn: passes && result.attempt };
}

function valueIn(result: Judged, failure: Check): string | undefined {
  const same = result.find?.(failure) ?? worstCheck(result.checks().filter((check) => isSameTopic(check, failure)));
  return same && observedText(same);
}

/** Every node and gate that once failed, with what became of it and what happened in between. */
export function repairsOf(acceptance: Acceptance): Repair[] {
  const { gates, history } = acceptance;
  return gates.flatMap(({ gate, cells }) =>
    [...history.past(gate)].flatMap(([node, judgements]) => {
      const cell = cells.get(node);
      const result = cell?.result;
      // The current result is a repair's only if it no longer fails.
      const isPast = ({ seq }: Judged): boolean => seq !== result?.seq || !result.findings.some(stops);
      const stopped = judgements
        .map((one) => one.result)
        .filter((one) => cell && toRepairIn(one, node, acceptance).length && isPast(one));
      const failed = withFreshKeys(stopped, ({ seq }) => [String(seq)]);
      const [first] = failed;
      if (!cell || !first) return [];
      const failures = failed.flatMap((one) => toRepairIn(one, node, acceptance).map((check) => ({ one, check })));
      const notes = distinct(failures.flatMap(({ check }) => notesAbout(check, first, gate, [node], history))).sort(
        (a, b) => a.number - b.number,
      );
      // The repair's notes end with the pass, or with the later note that explains it.
      const explaining = failed
        .flatMap((one) => one.failures)
        .map((failure) => noteExplaining(failure, gate, [node], result?.seq ?? 0, history)?.number ?? 0);
      const last = Math.max(result?.attempt ?? 0, notes[0]?.number ?? 0, ...explaining);
      const shown = result && isCurrent(cell) ? result : undefined;
      return {
        node,
        gate: gate.id,
        isBlamed: failures.some(({ check }) => check.node),
        ...whatBecameOf(cell, failed),
        failures: failures.map(({ one, check }) => ({
          attempt: one.attempt,
          finding: failureLine(check),
          now: shown && shown.seq !== one.seq ? valueIn(shown, check) : undefined,
        })),
        notes: distinct(notes.flatMap(({ note = "", number }) => (number <= last ? note : []))),
        changes: history.timeline
          .of(node)
          .changes.filter(({ seq }) => seq > first.seq && seq <= (result?.seq ?? 0))
          .map((change) => describeChange(change, history.terms.mask)),
      };
    }),
  );
}

/** One attempt, as far as it concerned a node. */
export interface Event {
  attempt: number;
  /** In UTC. */
  at: string;
  lines: string[];
}

export function historyOf(acceptance: Acceptance, node: string): Event[] {
  const { gates, record, history } = acceptance;
  const results = gates.flatMap(({ gate }) =>
    // Each as it was judged last.
    [...new Map((history.past(gate).get(node) ?? []).map(({ result }) => [result.seq, result])).values()].map(
      (result) => ({ gate: gate.id, result }),
    ),
  );
  const byAttempt = groupBy(results, ({ result }) => result.attempt);
  const changes = groupBy(history.timeline.of(node).changes, ({ attempt }) => attempt);
  return record.attempts.flatMap(({ number, startedAt, note, noteNodes }) => {
    const outcomes = groupBy(byAttempt.get(number) ?? [], ({ result }) =>
      stoppersOf(result, node, acceptance).length ? "" : result.status === "warn" ? "pass" : result.status,
    );
    const lines = [
      ...(note && noteNodes?.includes(node) ? [`Note: ${note}`] : []),
      ...(changes.get(number) ?? []).map((change) => `Changed: ${describeChange(change, history.terms.mask)}`),
      ...[...outcomes].flatMap(([status, same]) =>
        status
          ? `${status === "pass" ? "Passed" : status.replace(/^./, (first) => first.toUpperCase())}: ${distinct(same.map(({ gate }) => gate)).join(", ")}`
          : same.flatMap(({ gate, result }) =>
              stoppersOf(result, node, acceptance).map(
                (check) => `${check.outcome === "fail" ? "Failed" : "Error at"} ${gate}: ${failureLine(check)}`,
              ),
            ),
      ),
    ];
    return lines.length ? { attempt: number, at: utcMinute(startedAt), lines } : [];
  });
}

/** Whether the latest run found it, and the node's result before that one did not show it. In a first run nothing is marked. */
export function isNew(check: Check, { record, history, gates }: Acceptance): boolean {
  const runs = record.attempts.filter(({ kind }) => kind === "run");
  const [latest, standing] = [runs.at(-1)?.number ?? 0, gates.find(({ gate }) => gate.id === check.gate)];
  if (runs.length < 2 || !standing) return false;
  const shows = ({ findings }: Judged): boolean =>
    findings.some((one) => one.outcome === check.outcome && isSameTopic(one, check));
  return involvedIn(check).some((node) => {
    const own = history.past(standing.gate).get(node) ?? [];
    const [before, since] = [own.findLast(({ attempt }) => attempt < latest), own.at(-1)];
    return !!since && since.attempt >= latest && shows(since.result) && !(before && shows(before.result));
  });
}
