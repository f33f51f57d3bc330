import { ladderOf, recheck } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import type { Plan } from "../inventory/plan.ts";
import { Exceptions } from "../judge/exceptions.ts";
import { unitsOf } from "../judge/units.ts";

/** A scan sees the traffic and the restarts of the whole fabric, none of which a batch answers for. */
export function batchPlan(plan: Plan): Plan {
  return { ...plan, soak: undefined, fabric: undefined, switchCables: undefined };
}

/** Of a plan that has been through `batchPlan`. */
export function batchGates(plan: Plan): Gate[] {
  return ladderOf(plan).filter((gate) => gate.kind !== "group" || gate.groups === "pairs");
}

export function watchGates(plan: Plan): Gate[] {
  return [...ladderOf(plan).filter(({ kind }) => kind === "reading"), recheck];
}

/** The nodes that this one can be paired with at every gate, the nearest first. Undefined if no gate pairs it. */
export function matesOf(plan: Plan, node: string): string[] | undefined {
  const terms = { plan, exceptions: new Exceptions(plan, new Date()) };
  const sets = batchGates(plan)
    .flatMap((gate) => (gate.kind === "group" ? unitsOf(gate, terms) : []))
    .filter(({ members }) => members.includes(node))
    .map(({ members }) => new Set(members));
  if (!sets.length) return undefined;
  const at = plan.nodes.findIndex(({ name }) => name === node);
  return plan.nodes
    .map(({ name }, index) => ({ name, distance: Math.abs(index - at - 0.25) }))
    .filter(({ name }) => name !== node && sets.every((set) => set.has(name)))
    .sort((a, b) => a.distance - b.distance)
    .map(({ name }) => name);
}
