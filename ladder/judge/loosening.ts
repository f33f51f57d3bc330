// Loosening is an exception: a failure that only an edit of the inventory removed keeps the verdict from a plain pass.

import { baseline } from "../gates/baseline.ts";
import { editsBetween } from "../inventory/edits.ts";
import { activeNode } from "../inventory/plan.ts";
import { subjectKey } from "../model/subject.ts";
import { findRails } from "../probes/rails.ts";
import { some } from "../wording.ts";
import { type Check, type Failure, isSameTopic, type Judged } from "./check.ts";
import type { History, Judgement } from "./history.ts";
import { explainsEdit } from "./notes.ts";
import { railsUnder } from "./scope.ts";
import { type Terms, termsKey } from "./terms.ts";

const LOOSENED = "history.loosened";

/** Whether the edit that ended these terms was recorded with a note that is about this check of this node. */
function wasNoted(earlier: Terms, node: string, { gate }: Check, history: History): boolean {
  const { attempts } = history.record;
  const last = attempts.findLastIndex(({ number }) => termsKey(history.termsOf(number)) === termsKey(earlier));
  return explainsEdit(attempts[last + 1], node, gate);
}

/** A rail that no node ever had, which a noted edit exchanged for another. */
export function isMistypedRail({ check }: Failure, node: string, earlier: Terms, history: History): boolean {
  const { timeline, terms } = history;
  const [then, now] = [railsUnder(earlier.plan, node, history), railsUnder(terms.plan, node, history)];
  const rail = then.find(({ name }) => name === check.part);
  const everSeen = (): boolean =>
    timeline.nodes.some((one) =>
      timeline.of(one).readings.some(({ facts }) => facts && findRails([rail?.name ?? ""], facts)[0]?.port),
    );
  return !!rail && now.length >= then.length && wasNoted(earlier, node, check, history) && !everSeen();
}

/** The same check of the same part, if the result has a value for it. */
function sameCheckIn(result: Judged | undefined, check: Check): Check | undefined {
  if (result?.find) return result.find(check);
  return result
    ?.checks()
    .find((one) => one.check === check.check && one.observed !== null && subjectKey(one) === subjectKey(check));
}

export function loosened(check: Check, node: string, earlier: Terms, history: History, isUnread: boolean): Check {
  const { terms } = history;
  const otherBaseline = earlier.baseline?.name !== terms.baseline?.name && check.gate === baseline.id;
  const edits = [
    ...(otherBaseline ? [`baseline: ${earlier.baseline?.name} to ${terms.baseline?.name}`] : []),
    ...editsBetween(earlier.plan, history.inventoryPlan, { leaveOutExceptions: true }),
  ];
  const correct = check.typed
    ? " If it was only mistyped, record the earlier inventory again with `ladder report -i`, and then the correction with --note."
    : "";
  return {
    ...check,
    node: check.node && node,
    check: LOOSENED,
    title: `${check.title} failed, and is ${isUnread ? "no longer tried" : "now accepted"}`,
    outcome: "warn",
    waiver: undefined,
    edits: edits.length ? edits : ["a setting that the report does not show"],
    remedy: `That is due to an edit of the inventory (${some(edits, 3)}), which makes it an exception. To do without it, undo the edit and repair the fault.${correct}`,
  };
}

/** The result that a cell shows, and the same measurements under other terms. */
export interface Shown {
  current: Judged;
  resultUnder(terms: Terms): Judged | undefined;
}

/**
 * The checks that the node's current result would fail under an earlier inventory, and passes under today's. The result
 * is judged under each inventory, so any kind of edit is caught. `own` are the node's past judgements, under any name.
 */
export function failuresOnlyUnder(
  earlier: Terms[],
  node: string,
  { current, resultUnder }: Shown,
  own: Judgement[],
  history: History,
): { failure: Failure; terms: Terms }[] {
  const { terms: today } = history;
  const asked = current.failures.map(({ check }) => check);
  return earlier.flatMap((terms) => {
    const failures = resultUnder(history.forToday(terms))?.failures ?? [];
    const fresh = failures.filter(({ check }) => !asked.some((one) => isSameTopic(one, check)));
    asked.push(...fresh.map(({ check }) => check));
    const lastSeen = (check: Check): Check | undefined =>
      own
        .filter((then) => termsKey(then.terms) === termsKey(terms))
        .reduceRight<Check | undefined>((found, { result }) => found ?? sameCheckIn(result, check), undefined);
    const isReplaced = (check: Check): boolean =>
      check.rule.kind === "identity" && lastSeen(check)?.observed !== check.observed;
    const isCorrected = (check: Check): boolean =>
      !!check.typed &&
      !!sameCheckIn(current, check)?.typed &&
      activeNode(terms.plan, node)?.group === activeNode(today.plan, node)?.group &&
      wasNoted(terms, node, check, history);
    return fresh
      .filter(({ check }) => !isReplaced(check) && !isCorrected(check))
      .map((failure) => ({ failure, terms }));
  });
}
