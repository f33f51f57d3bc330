import type { Check } from "../../ladder/judge/check.ts";

export function findingJson({
  gate,
  check,
  node,
  part,
  outcome,
  observed,
  unit,
  limit,
  origin,
  remedy,
  waiver,
  hosts,
  when,
  evidence,
}: Check): object {
  return {
    gate,
    check,
    node,
    part,
    outcome,
    observed,
    unit,
    limit,
    origin,
    remedy,
    waiver,
    hosts: node ? undefined : hosts,
    when,
    evidence,
  };
}
