// What to type next. After a run on some nodes it stays with them: the others may be in production.

import { distinct } from "../collections.ts";
import { REGRESSION } from "../gates/baseline.ts";
import { UNFINISHED_WATCH } from "../gates/recheck.ts";
import { soak } from "../gates/soak.ts";
import { expandHostlist, toHostlist } from "../inventory/hostlist.ts";
import { isWaiting } from "../model/outcome.ts";
import { type Attempt, optionsOf } from "../record/entries.ts";
import { type Acceptance, narrowed } from "./acceptance.ts";
import type { Standing } from "./cells.ts";
import { isFault, needsRepair } from "./check.ts";
import { lacksLimit } from "./findings.ts";
import { watchOwed } from "./windows.ts";

/** A run with these options, or a note on these nodes. */
export type NextStep =
  | {
      command: "run";
      options: { gate?: string; nodes?: string; keepGoing?: boolean; watch?: string };
      /** What must come first: a repair, or that a rollout's next nodes are drained and upgraded. */
      after?: "repair" | "batch";
    }
  | { command: "note"; nodes: string[] };

function forAll({ gates, findings, history, record }: Acceptance): NextStep | undefined {
  const cells = gates.flatMap((standing) => (standing.gate.kind === "baseline" ? [] : [...standing.cells.values()]));
  const notes = findings.flatMap(({ needsNoteOn }) => (needsNoteOn ? [needsNoteOn] : []));
  const after = findings.some(needsRepair) ? "repair" : undefined;
  if (notes.length && !findings.some(isFault) && !cells.some(({ status }) => isWaiting(status) || status === "error"))
    return { command: "note", nodes: distinct(notes.flat()) };
  const watches = findings.flatMap(({ check, node }) =>
    check === UNFINISHED_WATCH && node ? watchOwed(history.timeline.of(node), record.attempts, undefined) : [],
  );
  if (watches.length) return { command: "run", options: { watch: `${Math.max(...distinct(watches))}s` }, after };
  if (cells.some(({ needsRun }) => needsRun) || findings.some((check) => check.check === REGRESSION && isFault(check)))
    return { command: "run", options: {}, after };
  // No plain run repeats a soak that has had its time.
  const unjudged = findings.filter(
    (check) => check.gate === soak.id && check.outcome === "unjudged" && !lacksLimit(check),
  );
  const nodes = distinct(unjudged.flatMap(({ node, needsNoteOn }) => (node && !needsNoteOn ? node : [])));
  return nodes.length ? { command: "run", options: { gate: soak.id, nodes: toHostlist(nodes) } } : undefined;
}

/** These nodes, without the gates that need their whole unit. */
function byThemselves(acceptance: Acceptance, nodes: string[]): Acceptance {
  const isOfUnits = ({ gate }: Standing): boolean => gate.kind === "group" && gate.groups === "units";
  return narrowed({ ...acceptance, gates: acceptance.gates.filter((standing) => !isOfUnits(standing)) }, nodes);
}

/** Undefined where it takes the whole cluster to get further. */
function afterRunOn(nodes: string[], last: Attempt, acceptance: Acceptance): NextStep | undefined {
  const { record, history, targets } = acceptance;
  const { gate, watch } = optionsOf(last);
  const own = forAll(byThemselves(acceptance, nodes));
  if (own?.command === "note") return own;
  const end = last.entries.at(-1);
  // To repeat a run that did all it could would lead nowhere.
  const hasDoneAll = !gate && last === record.attempts.at(-1) && end?.kind === "end" && !end.interrupted;
  if (own && (own.after || own.options.watch || !hasDoneAll))
    return { ...own, options: { nodes: toHostlist(nodes), ...own.options, watch: watch ?? own.options.watch } };

  const chosen = new Set(nodes);
  const others = [...targets.keys()].filter((node) => !chosen.has(node));
  const unread = others.filter((node) => !history.timeline.of(node).last);
  const { gates } = byThemselves(acceptance, others);
  const due = others.filter((node) => gates.some(({ cells }) => cells.get(node)?.needsRun));
  // A node alone has no partner for its pair tests.
  const batch = (history.terms.baseline || watch ? (unread.length ? unread : due) : []).slice(
    0,
    Math.max(2, nodes.length),
  );
  return batch.length ? { command: "run", options: { nodes: toHostlist(batch), watch }, after: "batch" } : undefined;
}

/** Undefined if neither a run nor a note would change the verdict. */
export function nextStep(acceptance: Acceptance): NextStep | undefined {
  const whole = forAll(acceptance);
  const runs = acceptance.record.attempts.filter(({ kind }) => kind === "run");
  const last = runs.at(-1);
  if (whole?.command !== "run" || !last) return whole;
  const { nodes: hostlist } = optionsOf(last);
  const nodes = hostlist ? expandHostlist(hostlist).filter((node) => acceptance.targets.has(node)) : [];
  const step = (nodes.length && afterRunOn(distinct(nodes), last, acceptance)) || whole;
  // A check of one repair does not take back what the last run of the whole cluster asked for.
  const lastOfAll = runs.findLast((run) => !optionsOf(run).nodes && !optionsOf(run).gate);
  const keepGoing = [last, lastOfAll].some((run) => run && optionsOf(run).keepGoing);
  return step.command === "run" && keepGoing ? { ...step, options: { ...step.options, keepGoing } } : step;
}
