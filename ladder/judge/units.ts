import { groupBy } from "../collections.ts";
import type { GroupGate } from "../gates/gate.ts";
import { activeNodes, specOf } from "../inventory/plan.ts";
import type { Terms } from "./results.ts";

export interface Unit {
  name: string;
  /** Without the nodes that are excluded or skip the gate. */
  members: string[];
  across?: boolean;
}

/** The sets within which a group gate runs its jobs: each unit, and last all of them if the inventory asks. */
export function unitsOf(gate: GroupGate, { plan, exceptions }: Terms): Unit[] {
  const hasTests = new Map(
    Object.keys(plan.specs).map((group) => [group, gate.tests(specOf(plan, { group }), plan).length > 0]),
  );
  const nodes = activeNodes(plan).filter(
    ({ name, group }) => hasTests.get(group) && !exceptions.gateSkip(gate.id, name),
  );
  const units: Unit[] = [...groupBy(nodes, ({ unit }) => unit)].map(([name, own]) => ({
    name,
    members: own.map((node) => node.name),
  }));
  const across = gate.groups === "units" && plan.nccl.acrossUnits && units.length > 1;
  return [...units, ...(across ? [{ name: "all units", members: nodes.map(({ name }) => name), across }] : [])].filter(
    ({ members }) => members.length > 1,
  );
}
