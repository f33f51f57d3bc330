// Loosening is an exception: a failure that only an edit of the inventory removed keeps the verdict from a plain pass.

import { cached } from "../collections.ts";
import { baseline } from "../gates/baseline.ts";
import { ladderOf, rulesOf } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { editsBetween } from "../inventory/edits.ts";
import { type Plan, type Spec, specOf } from "../inventory/plan.ts";
import { subjectKey } from "../model/subject.ts";
import { DECLARED } from "../probes/catalogue.ts";
import { findRails, railPart } from "../probes/rails.ts";
import { probesFor } from "../probes/reading.ts";
import type { Target } from "../probes/target.ts";
import { targetsOf } from "../probes/targets.ts";
import { some } from "../wording.ts";
import { type Check, type Failure, isSameMatter, type Judged } from "./check.ts";
import type { History, Judgement } from "./history.ts";
import { activeNode, gateOf, type Terms, termsKey } from "./terms.ts";
import type { Timeline } from "./timeline.ts";
import { unitsOf } from "./units.ts";

const LOOSENED = "history.loosened";

/** What the inventory must still ask for, if a failure is to have been tried again. */
function scopeOf({ check, seq }: Failure, gateId: string, node: string, terms: Terms, history: History): string[] {
  const { plan } = terms;
  const [gate, planned] = [gateOf(terms, gateId), activeNode(plan, node)];
  if (!gate || !planned) return [];
  const spec = specOf(plan, planned);
  const probe = DECLARED.get(check.rule.differenceOf ?? check.rule.id)?.probe;
  const applies = rulesOf(gate, spec, plan).some(({ id, limit }) => id === check.check && limit);
  const isAsked = probe && probesFor({ spec, hasBmc: !!planned.bmc }, [probe]).length;
  // A job's speed is that of all rails. Any other failure is of one part at most.
  const rails = railsUnder(plan, node, history).filter(
    ({ name, key }) => (gate.kind === "group" && !check.subject) || key === subjectKey(check) || name === check.part,
  );
  const sets = gate.kind === "group" ? unitsOf(gate, terms).filter(({ members }) => members.includes(node)) : [];
  const needsAll = gate.kind === "group" && (gate.groups === "units" || !check.node);
  const mates = (needsAll ? (sets.at(-1)?.members ?? []) : []).filter(
    (mate) => activeNode(history.terms.plan, mate) && (check.hosts?.includes(mate) ?? true),
  );
  return [
    ...(applies ? ["the check"] : []),
    ...(isAsked ? ["its probe"] : []),
    ...(sets.length ? ["a second node"] : []),
    ...rails.map(({ key }) => `rail ${key}`),
    ...mates.map((mate) => `node ${mate}`),
    ...(gate.scope?.(spec, plan) ?? []),
    ...(gate.kind === "window" ? loadsUnder(terms, spec, node, seq, history) : []),
  ];
}

/** What provoked a failure under load is not known, so every load that came before it must still be applied. */
function loadsUnder(terms: Terms, spec: Spec, node: string, seq: number, history: History): string[] {
  const isApplied = (gate: Gate): boolean =>
    !!gate.load &&
    history.entries(gate).some((entry) => entry.seq < seq) &&
    (gate.kind !== "group" || unitsOf(gate, terms).some(({ members }) => members.includes(node)));
  return ladderOf(terms.plan)
    .filter(isApplied)
    .flatMap((gate) => [`load ${gate.id}`, ...(gate.scope?.(spec, terms.plan) ?? [])]);
}

/** A node's rails as a plan gives them, each by its place in the node. */
function railsUnder(plan: Plan, node: string, { timeline }: History): { name: string; key: string }[] {
  const targets = cached(
    cached(TARGETS, timeline, () => new Map<string, Map<string, Target>>()),
    `${termsKey({ plan })} ${timeline.counts.readings}`,
    () => targetsOf(plan, timeline.latestReadings()),
  );
  return (targets.get(node)?.rails ?? []).map((rail) => ({
    name: rail.name,
    key: subjectKey({ subject: railPart(rail) }),
  }));
}

const TARGETS = new WeakMap<Timeline, Map<string, Map<string, Target>>>();

/** Whether later terms still try what failed under earlier ones. `names` are the node's then and later. */
export function stillTries(
  failure: Failure,
  gate: string,
  [then, now]: [string, string],
  earlier: Terms,
  later: Terms,
  history: History,
): boolean {
  if (termsKey(earlier) === termsKey(later)) return true;
  const tried = new Set(scopeOf(failure, gate, now, later, history));
  return scopeOf(failure, gate, then, earlier, history).every((one) => tried.has(one) || one === `node ${then}`);
}

/** Whether the edit that ended these terms was recorded with a note. */
function wasNoted(earlier: Terms, history: History): boolean {
  const { attempts } = history.record;
  const last = attempts.findLastIndex(({ number }) => termsKey(history.termsOf(number)) === termsKey(earlier));
  return !!attempts[last + 1]?.note;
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
  return !!rail && now.length >= then.length && wasNoted(earlier, history) && !everSeen();
}

function sameCheckIn(result: Judged | undefined, check: Check): Check | undefined {
  return result?.checks().find((one) => one.check === check.check && subjectKey(one) === subjectKey(check));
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
 * The failures that a node's current result has under the gate's earlier inventories and not under today's. Each
 * inventory is asked in turn, so no list of keys decides what loosens. `own` are its past judgements, under any name.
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
    const fresh = failures.filter(({ check }) => !asked.some((one) => isSameMatter(one, check)));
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
      wasNoted(terms, history);
    return fresh
      .filter(({ check }) => !isReplaced(check) && !isCorrected(check))
      .map((failure) => ({ failure, terms }));
  });
}
