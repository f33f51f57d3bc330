// Limits that come from the profile or the inventory.

import { numberLimit, type Spec } from "../inventory/plan.ts";
import type { NumberLimitId, TextLimitId } from "../inventory/schemas/profile.ts";
import { atLeast, atMost, type Limit, oneOf, type Rule, unknownLimit } from "../model/rule.ts";

type Head = Pick<Rule, "id" | "unit" | "limit">;

/** The id, unit and limit of a rule whose floor is the profile's or the inventory's, or else `derived` from other figures. */
export function floor(spec: Spec, id: NumberLimitId, unit?: string, derived?: Limit): Head {
  const bound = numberLimit(spec, id);
  const limit =
    bound === undefined ? (derived ?? unknownLimit("min")) : atLeast(bound, unit, spec.limits[id]?.source ?? "");
  return { id, unit, limit: spec.notApplicable.includes(id) ? null : limit };
}

/** The same for a value that must stay below its limit. */
export function ceiling(spec: Spec, id: NumberLimitId, unit: string | undefined, usual: Limit): Head {
  const bound = numberLimit(spec, id);
  const limit = bound === undefined ? usual : atMost(bound, unit, spec.limits[id]?.source ?? "");
  return { id, unit, limit: spec.notApplicable.includes(id) ? null : limit };
}

/** The same for a rule whose allowed values are the profile's or the inventory's, or else the `usual` ones. */
export function ordered(spec: Spec, id: TextLimitId | "gpu.count", usual?: Limit): Head {
  const { value, source = "" } = spec.limits[id] ?? {};
  const limit = value === undefined ? (usual ?? unknownLimit()) : oneOf([value].flat(), source);
  return { id, limit: spec.notApplicable.includes(id) ? null : limit };
}
