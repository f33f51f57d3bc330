// What a gate tries. If an edit of the inventory drops the test that failed, later results do not count as a pass of
// it.

import { cached } from "../collections.ts";
import { ladderOf, rulesOf, workloadsOf } from "../gates/catalogue.ts";
import type { Gate, GroupGate, Scope } from "../gates/gate.ts";
import { activeNode, type Plan, type Spec, specOf } from "../inventory/plan.ts";
import type { Workload } from "../jobs/workload.ts";
import { measuredId } from "../model/rule.ts";
import { isOfTheFabric, subjectKey } from "../model/subject.ts";
import { DECLARED } from "../probes/catalogue.ts";
import { railPart } from "../probes/rails.ts";
import { probesFor } from "../probes/reading.ts";
import type { Target } from "../probes/target.ts";
import { targetsOf } from "../probes/targets.ts";
import type { Failure } from "./check.ts";
import type { History } from "./history.ts";
import { gateOf, type Terms, termsKey } from "./terms.ts";
import type { Timeline } from "./timeline.ts";
import { runsOn, unitsOf } from "./units.ts";

/** What the inventory must still ask for, if a failure is to have been tried again. */
function scopeOf(failure: Failure, gateId: string, node: string, terms: Terms, history: History): Scope {
  const { check, seq } = failure;
  const { plan } = terms;
  const [gate, planned] = [gateOf(terms, gateId), activeNode(plan, node)];
  if (!gate || !planned) return [];
  const spec = specOf(plan, planned);
  const probe = DECLARED.get(measuredId(check.rule))?.probe;
  const applies = rulesOf(gate, spec, plan).some(({ id, limit }) => id === check.check && limit);
  const isAsked = probe && probesFor({ spec, plan, hasBmc: !!planned.bmc }, [probe]).length;
  // A job's speed is that of all rails. Any other failure is of one part at most.
  const isOfAllRails = gate.kind === "group" && (!check.subject || isOfTheFabric(check.subject));
  const rails = railsUnder(plan, node, history).filter(
    ({ name, key }) => isOfAllRails || key === subjectKey(check) || name === check.part,
  );
  return [
    ...(applies ? ["the check"] : []),
    ...(isAsked ? ["its probe"] : []),
    ...rails.map(({ key }) => `rail ${key}`),
    ...(gate.kind === "group" ? jobsUnder(terms, spec, failure, gate, node, history) : []),
    ...(gate.scope?.(spec, plan) ?? []),
    ...(gate.kind === "window" ? loadsUnder(terms, spec, node, seq, history) : []),
  ];
}

/** The workloads that showed a failure, each with the nodes that it must still join this one to. */
function jobsUnder(
  terms: Terms,
  spec: Spec,
  { check, attempt }: Failure,
  gate: GroupGate,
  node: string,
  history: History,
): string[] {
  const launches = history
    .entries(gate)
    .flatMap((entry) => (entry.kind === "launch" && entry.attempt === attempt ? entry : []));
  const shownBy = new Set(
    launches.flatMap(({ test, measurements }) => (measurements.some(({ id }) => id === check.check) ? test : [])),
  );
  const isInQuestion = ({ id, byPart = [] }: Workload): boolean =>
    !shownBy.size || shownBy.has(id) || byPart.some(isInQuestion);
  // A node that was blamed in pairs can be tried with any partner.
  const needsAll = gate.groups === "units" || !check.node;
  const isMate = (mate: string): boolean =>
    mate !== node && !!activeNode(history.terms.plan, mate) && (check.hosts?.includes(mate) ?? true);
  return unitsOf(gate, terms)
    .filter(({ members }) => members.includes(node))
    .flatMap((set) =>
      workloadsOf(gate, spec, terms.plan)
        .filter((workload) => isInQuestion(workload) && runsOn(set, workload))
        .flatMap(({ id }) => [
          `job ${id}`,
          ...(needsAll ? set.members.filter(isMate) : []).map((mate) => `job ${id} with ${mate}`),
        ]),
    );
}

/** What provoked a failure under load is not known, so every load that came before it must still be applied. */
function loadsUnder(terms: Terms, spec: Spec, node: string, seq: number, history: History): Scope {
  const isApplied = (gate: Gate): boolean =>
    !!gate.load &&
    history.entries(gate).some((entry) => entry.seq < seq) &&
    (gate.kind !== "group" || unitsOf(gate, terms).some(({ members }) => members.includes(node)));
  return ladderOf(terms.plan)
    .filter(isApplied)
    .flatMap((gate) => [`load ${gate.id}`, ...(gate.scope?.(spec, terms.plan) ?? [])]);
}

/** A node's rails as a plan gives them, each by its place in the node. */
export function railsUnder(plan: Plan, node: string, { timeline }: History): { name: string; key: string }[] {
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
  const amounts = (scope: Scope): [string, number][] => scope.map((one) => (typeof one === "string" ? [one, 1] : one));
  const tried = new Map(amounts(scopeOf(failure, gate, now, later, history)));
  return amounts(scopeOf(failure, gate, then, earlier, history)).every(
    ([what, amount]) => (tried.get(what) ?? 0) >= amount,
  );
}
