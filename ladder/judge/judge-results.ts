import { cached, flattened, groupBy, withFreshKeys } from "../collections.ts";
import { rulesOf, rulesOfAllGroups } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { activeNode, type Plan, specOf } from "../inventory/plan.ts";
import type { Measurement } from "../model/measurement.ts";
import { worstStatus } from "../model/outcome.ts";
import type { Rule } from "../model/rule.ts";
import { meetsPin, pinFor } from "../model/version-limit.ts";
import { applyRules } from "./apply-rules.ts";
import { byId } from "./by-id.ts";
import { type Check, failuresAmong, type Judged, statusOf } from "./check.ts";
import { toFindings, withoutSideEffects } from "./findings.ts";
import { Fleet } from "./fleet.ts";
import type { Result } from "./results.ts";
import { type Terms, waived } from "./terms.ts";

/** Gives a node's result, judged. Each is worked out when it is first asked for. */
export type ByNode = (node: string) => Judged | undefined;

function meetsPins(measurements: Measurement[], pinned: Map<string, Record<string, string>>): boolean {
  const values = byId(measurements);
  return [...pinned].every(([id, pins]) =>
    (values.get(id) ?? []).every((measurement) => {
      const pin = measurement.value === null ? undefined : pinFor(pins, measurement);
      return pin === undefined || meetsPin(measurement.value, pin);
    }),
  );
}

/** In a rollout, nodes that have reached the pinned versions are compared with each other, not with those that have not. */
function peersWithin(group: Result[], rules: Rule[], everyone: Fleet): (result: Result) => Fleet {
  const pinned = new Map(
    rules.flatMap(({ id, limit }) => (limit?.pins && Object.keys(limit.pins).length ? [[id, limit.pins]] : [])),
  );
  const onTarget = new Set(pinned.size ? group.filter(({ measurements }) => meetsPins(measurements, pinned)) : []);
  const [fleet, cohort] = [new Fleet(group, everyone), new Fleet([...onTarget], everyone)];
  return (result) => (onTarget.has(result) ? cohort : fleet);
}

/**
 * Marks the measurements that are compared only within a unit. This is done here, because an edit of the inventory can
 * change a node's unit.
 */
function withUnits(gate: Gate, results: Map<string, Result>, plan: Plan): Map<string, Result> {
  const rules = rulesOfAllGroups(gate, plan);
  const ids = new Set(rules.flatMap(({ id, limit, withinUnit }) => (limit && withinUnit ? id : [])));
  if (!ids.size) return results;
  return new Map(
    [...results].map(([node, result]) => {
      const unit = activeNode(plan, node)?.unit;
      const measurements = result.measurements.map((one) =>
        ids.has(one.id) ? { ...one, like: `${unit} ${one.like}` } : one,
      );
      return [node, { ...result, measurements }];
    }),
  );
}

/** Judges one result for each node, each against the others of its group. */
export function judgeResults(gate: Gate, stored: Map<string, Result>, terms: Terms): ByNode {
  const { plan, exceptions, mask, existed } = terms;
  const results = withUnits(gate, stored, plan);
  const members = [...results.values()].filter(({ node }) => activeNode(plan, node));
  const everyone = new Fleet(members);
  const groups = groupBy(members, ({ node }) => activeNode(plan, node)?.group);
  const peers = new Map<string, (result: Result) => Fleet>();
  const due = new Map<string, Rule[]>();
  const passed = new Map<Fleet, Map<Rule, Measurement[]>>();
  const judged = new Map<string, Judged>();

  function judge(result: Result, group: string): Judged {
    const { node, measurements, evidence, attempt, seq, at, recipe, window, noticed, soak } = result;
    const all = rulesOf(gate, specOf(plan, { group }), plan);
    const skipped = all.filter(({ partOf }) => partOf && exceptions.gateSkip(partOf, node)).map(({ partOf }) => partOf);
    // A group gate has a result of one node only where that node could not take part.
    const rules = cached(due, `${group} ${attempt} ${skipped}`, () =>
      all
        .filter(({ partOf = "" }) => !skipped.includes(partOf))
        .map((rule) =>
          gate.kind === "group" || existed?.(attempt, gate, rule.id) === false ? { ...rule, parts: 0 } : rule,
        ),
    );
    const own = cached(peers, group, () => peersWithin(groups.get(group) ?? [], all, everyone))(result);
    const context = {
      gate: gate.id,
      node,
      evidence,
      mask,
      peers: own,
      passed: cached(passed, own, () => new Map()),
      isSkipped: (check: string): boolean => exceptions.skipsCheck(gate.id, check, [node]),
    };
    const judgedBy = (some: Rule[], findingsOnly = false): Check[] =>
      withoutSideEffects(waived(applyRules(measurements, some, context, findingsOnly), terms, seq));
    const found = judgedBy(rules, true);
    // Checks affect each other only through findings. With none, the rules that `only` leaves out need not be applied.
    const checks = (only?: Set<string>): Check[] =>
      judgedBy(only && !found.length ? rules.filter(({ id }) => only.has(id)) : rules);
    const findings = toFindings(found);
    const applies = rules.some(({ limit, parts }) => limit && parts !== 0);
    const status = worstStatus([...findings.map(statusOf), applies ? "pass" : "not-applicable"]);
    const failures = failuresAmong(found, noticed ?? result, window);
    return {
      attempt,
      seq: noticed?.seq ?? seq,
      at,
      evidence,
      window,
      soak,
      status,
      findings,
      failures,
      checks,
      recipes: { [node]: recipe },
    };
  }

  return (node) => {
    const [result, group] = [results.get(node), activeNode(plan, node)?.group];
    return result && group !== undefined ? cached(judged, node, () => judge(result, group)) : undefined;
  };
}

/** Several results of one node as one. The last gives the time. */
export function merged(results: Judged[]): Judged | undefined {
  const last = results.at(-1);
  if (!last || results.length === 1) return last;
  const findings = withFreshKeys(
    results.flatMap((one) => one.findings),
    ({ check, part, outcome }) => [`${check} ${part} ${outcome}`],
  );
  return {
    ...last,
    findings,
    held: results.find(({ held }) => held)?.held,
    status: worstStatus(results.map(({ status }) => status)),
    failures: results.flatMap(({ failures }) => failures),
    checks: (only) => flattened(results.map((one) => one.checks(only))),
  };
}
