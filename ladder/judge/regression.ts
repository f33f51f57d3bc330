import { groupBy } from "../collections.ts";
import { baseline, NOT_COMPARABLE, REGRESSION } from "../gates/baseline.ts";
import type { Measurement } from "../gates/measurement.ts";
import type { Snapshot } from "../record/snapshot.ts";
import { withUnit } from "../wording.ts";
import { type Acceptance, standingOf, verdictOn } from "./acceptance.ts";
import { applyRules } from "./apply-rules.ts";
import type { Cell } from "./cells.ts";
import { isFault, statusOf, worstCheck, worstStatus } from "./check.ts";
import { compare } from "./compare.ts";
import { NO_PEERS } from "./fleet.ts";
import { snapshotOf } from "./snapshot.ts";

/**
 * Adds the comparison with a baseline as a last rung. It stops nothing, but a regression fails the acceptance, and the
 * gate that measured it is due again.
 */
export function withBaseline(acceptance: Acceptance, before: Snapshot | undefined): Acceptance {
  if (!before) return acceptance;
  const { plan, targets, history } = acceptance;
  const comparison = compare(before, snapshotOf(acceptance), plan.regressionTolerance, [...targets.keys()]);
  const drops = groupBy(comparison.regressions, ({ node }) => node);
  const obstacles = groupBy(comparison.notComparable, ({ node }) => node);
  const { exceptions } = history.terms;

  const cells = plan.nodes.map(({ name, excluded }): [string, Cell] => {
    const target = targets.get(name);
    if (!target) return [name, { status: "excluded", reason: excluded, findings: [], due: false, earlier: [] }];
    const cellAt = (id: string): Cell | undefined =>
      acceptance.gates.find(({ gate }) => gate.id === id)?.cells.get(name);
    const subject = {
      gate: baseline.id,
      node: name,
      peers: NO_PEERS,
      isSkipped: (check: string) => exceptions.skipsCheck(baseline.id, check, [name]),
    };
    const judge = (measurements: Measurement[]) =>
      applyRules(measurements, baseline.rules(target.spec, plan), subject).map((check) => exceptions.waive(check));
    const slower = [...groupBy(drops.get(name) ?? [], ({ check }) => check).values()].flatMap((same) => {
      const checks = judge(
        same.map(({ gate, title, part, percent, before, after }) => ({
          id: REGRESSION,
          like: gate,
          value: -percent,
          part: `${title}${part ? `: ${part}` : ""}`,
          quote: `${withUnit(before, "GB/s")} before, ${withUnit(after, "GB/s")} now`,
        })),
      );
      const source = cellAt(same[0]?.gate ?? "");
      if (source && checks.some(isFault)) source.due = true;
      const worst = worstCheck(checks);
      return worst
        ? {
            ...worst,
            limit: `at most ${plan.regressionTolerance} %`,
            remedy: `${worst.quote}${same.length > 1 ? `; ${same.length} parts fell` : ""}. ${worst.remedy}`,
          }
        : [];
    });
    const own = obstacles.get(name) ?? [];
    const findings = [
      ...slower,
      ...judge(
        own
          .filter(({ missing }) => !missing)
          .map(({ gate, reason }) => ({ id: NOT_COMPARABLE, value: reason, part: gate, like: gate })),
      ),
    ];
    // Where a gate has no result yet, its own cell says so; here it only keeps the comparison from passing.
    const waiting = own.some(({ gate, missing }) => missing && (cellAt(gate)?.due ?? true));
    const status = worstStatus([...findings.map(statusOf), waiting ? "pending" : "pass"]);
    return [
      name,
      { status, reason: waiting ? "not every speed has been measured" : undefined, findings, due: false, earlier: [] },
    ];
  });
  const gates = [...acceptance.gates, standingOf(baseline, new Map(cells))];
  const verdict = verdictOn(
    acceptance,
    gates,
    plan.nodes.map(({ name }) => name),
  );
  return { ...acceptance, gates, verdict, findings: gates.flatMap(({ findings }) => findings), comparison };
}
