import { cached } from "../collections.ts";
import type { Gate, Target } from "../gates/gate.ts";
import { rulesOf } from "../gates/ladder.ts";
import type { Measurement } from "../gates/measurement.ts";
import type { Rule } from "../gates/rule.ts";
import type { Spec } from "../inventory/plan.ts";
import type { Acceptance } from "../judge/acceptance.ts";
import { applyRules } from "../judge/apply-rules.ts";
import { stops } from "../judge/check.ts";
import { NO_PEERS } from "../judge/fleet.ts";

/** For the display only: whether what was measured fails on its own, before its peers are in. */
export function firstLook(
  { plan, history }: Acceptance,
  gate: Gate,
): (target: Target, entry: { measurements: Measurement[] }) => boolean {
  const rules = new Map<Spec, Rule[]>();
  const { exceptions } = history.terms;
  return ({ spec, name }, { measurements }) => {
    const subject = {
      gate: gate.id,
      node: name,
      peers: NO_PEERS,
      isSkipped: (check: string) => exceptions.skipsCheck(gate.id, check, [name]),
    };
    const own = cached(rules, spec, () => rulesOf(gate, spec, plan).map((rule) => ({ ...rule, parts: 0 })));
    return applyRules(measurements, own, subject, true).some((check) => stops(exceptions.waive(check)));
  };
}
