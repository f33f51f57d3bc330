import { measuredId, type Rule } from "../model/rule.ts";
import { DECLARED } from "../probes/catalogue.ts";

/** A rule as a gate states it. For a probe's measurement, the title, unit and kind are the declared ones unless given. */
export type GateRule = Omit<Rule, "title"> & { title?: string };

export function completed(rule: GateRule): Rule {
  const declared = DECLARED.get(measuredId(rule));
  return {
    ...rule,
    title: rule.title ?? declared?.title ?? rule.id,
    unit: rule.unit ?? declared?.unit,
    kind: rule.kind ?? declared?.kind ?? "state",
  };
}

/** Under load, the GPU's several states of health share one check. */
export const GPU_STATE = { id: "new.gpu-state" };
