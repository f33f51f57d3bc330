import { groupBy } from "../collections.ts";
import { baseline, NOT_COMPARABLE, REGRESSION } from "../gates/baseline.ts";
import { ladderOf, rulesOf } from "../gates/catalogue.ts";
import { type Gate, measuresSpeeds } from "../gates/gate.ts";
import { activeNode, type PlanNode, specOf } from "../inventory/plan.ts";
import type { Measurement } from "../model/measurement.ts";
import { worstStatus } from "../model/outcome.ts";
import type { Snapshot } from "../record/snapshot.ts";
import { earlierOf } from "../record/snapshot.ts";
import { withUnit } from "../wording.ts";
import { applyRules } from "./apply-rules.ts";
import { type Check, failuresAmong, type Judged, statusOf, worstCheck } from "./check.ts";
import { NO_PEERS } from "./fleet.ts";
import { type ByNode, merged } from "./judge-results.ts";
import { isComparedIfBothHaveIt, isRegression, movesOf, speedsOf } from "./speeds.ts";
import type { Terms } from "./terms.ts";

function checksAgainstBaseline(source: Gate, node: string, result: Judged, terms: Terms): Check[] {
  const { plan, exceptions, baseline: before } = terms;
  const titles: Snapshot["titles"] = {};
  const [then, now] = [
    earlierOf(before, node, activeNode(plan, node)?.replaces)?.gates[source.id],
    speedsOf(source, node, result, titles),
  ];
  if (!now.speeds.length || (!then && isComparedIfBothHaveIt(source.id))) return [];
  const { moves, obstacle } = movesOf(
    { gate: source.id, node, titles, tolerancePercent: plan.regressionTolerance },
    then,
    now,
  );
  const measurements: Measurement[] = [
    ...moves.filter(isRegression).map(({ title, part, percent, tolerancePercent, unit, before: was, after }) => ({
      id: REGRESSION,
      value: -percent,
      due: String(tolerancePercent),
      part: `${title}${part ? `: ${part}` : ""}`,
      from: title,
      quote: `${withUnit(was, unit)} before, ${withUnit(after, unit)} now`,
    })),
    ...(obstacle ? [{ id: NOT_COMPARABLE, value: obstacle, part: source.id }] : []),
  ].map((one) => ({ ...one, like: source.id }));
  const isSkipped = (check: string): boolean => exceptions.skipsCheck(baseline.id, check, [node]);
  const rules = rulesOf(baseline, specOf(plan, activeNode(plan, node) as PlanNode), plan);
  const checks = applyRules(measurements, rules, { gate: baseline.id, node, peers: NO_PEERS, isSkipped });
  return checks.map((check) => exceptions.waive(check));
}

/** Of each speed, the part that fell most. */
function worstOfEach(checks: Check[]): Check[] {
  return [...groupBy(checks, ({ command, part }) => command ?? part).values()].map((same) => {
    const worst = worstCheck(same) as Check;
    return same.length > 1 ? { ...worst, quote: `${worst.quote}; ${same.length} parts got worse` } : worst;
  });
}

/** Each node's speeds against its own in the baseline. A finding's `like` is the gate that measured the speed. */
export function againstBaseline(terms: Terms, judged: (source: Gate) => ByNode): ByNode {
  const sources = ladderOf(terms.plan).filter(measuresSpeeds);
  return (node) => {
    const each = sources.flatMap((source): Judged | [] => {
      const result = judged(source)(node);
      if (!result) return [];
      const checks = checksAgainstBaseline(source, node, result, terms);
      const findings = worstOfEach(checks);
      const { attempt, seq, at } = result;
      const status = worstStatus([...findings.map(statusOf), "pass"]);
      return {
        attempt,
        seq,
        at,
        status,
        findings,
        failures: failuresAmong(checks, result),
        checks: () => findings,
        recipes: {},
      };
    });
    return merged(each.sort((a, b) => a.seq - b.seq));
  };
}
