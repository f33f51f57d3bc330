import type { Policy } from "../inventory/plan.ts";
import { atMost, type Rule } from "../model/rule.ts";
import { symbolErrorsLimit } from "./rail-errors.ts";

/** By the kind of counter: the id of its growth. */
export const SWITCH_GROWTH = {
  linkLosses: "new.switch-link-downs",
  symbolErrors: "new.switch-symbol-errors",
  receiveErrors: "new.switch-errors",
};

const none = atMost(0, undefined, "a healthy link counts none");

/** For what switch ports counted between two scans. Counts from before the first are not judged. */
export function switchCounterRules({ fabric }: Policy): Rule[] {
  const rules = [
    { id: SWITCH_GROWTH.linkLosses, title: "New losses of a link between switches", limit: none },
    { id: SWITCH_GROWTH.symbolErrors, title: "New symbol errors at a switch", limit: symbolErrorsLimit },
    { id: SWITCH_GROWTH.receiveErrors, title: "New receive errors at a switch", limit: none },
  ];
  return rules.map((rule) => ({
    ...rule,
    kind: "counter",
    limit: fabric ? rule.limit : null,
    parts: 0,
    side: true,
    bareMetal: true,
    remedy: "Clean and reseat this cable at both ends, or replace it.",
  }));
}
