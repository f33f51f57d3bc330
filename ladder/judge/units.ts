import { cached, groupBy, without } from "../collections.ts";
import { workloadsOf } from "../gates/catalogue.ts";
import type { GroupGate } from "../gates/gate.ts";
import {
  activeNodes,
  networkOf,
  nodeNamed,
  type Plan,
  type PlanNode,
  railCount,
  type Spec,
  specOf,
} from "../inventory/plan.ts";
import type { Workload } from "../jobs/workload.ts";
import type { Terms } from "./terms.ts";

export interface Unit {
  name: string;
  /** Without the nodes that are excluded or skip the gate. */
  members: string[];
  across?: boolean;
}

/** Of units, those that one job could join over their rails. */
export function byNetwork<T extends { members: string[] }>(plan: Plan, units: T[]): T[][] {
  const specAt = ({ members }: T): Spec => specOf(plan, nodeNamed(plan, members[0] ?? "") as PlanNode);
  const connected = units.filter((unit) => railCount(specAt(unit)) !== 0);
  return [...groupBy(connected, (unit) => networkOf(specAt(unit))).values()];
}

/** The sets within which a group gate runs its jobs: each unit, and last the units that share a network together. */
export function unitsOf(gate: GroupGate, terms: Pick<Terms, "plan" | "exceptions">): Unit[] {
  return cached(
    cached(UNITS, terms.plan, () => new Map()),
    gate,
    () => findUnits(gate, terms),
  );
}

const UNITS = new WeakMap<Plan, Map<GroupGate, Unit[]>>();

function findUnits(gate: GroupGate, { plan, exceptions }: Pick<Terms, "plan" | "exceptions">): Unit[] {
  const hasTests = new Map(
    Object.keys(plan.specs).map((group) => [group, workloadsOf(gate, specOf(plan, { group }), plan).length > 0]),
  );
  const nodes = activeNodes(plan).filter(
    ({ name, group }) => hasTests.get(group) && !exceptions.gateSkip(gate.id, name),
  );
  const units: Unit[] = [...groupBy(nodes, ({ unit }) => unit)].map(([name, own]) => ({
    name,
    members: own.map((node) => node.name),
  }));
  const networks = plan.nccl.acrossUnits ? byNetwork(plan, units).filter(({ length }) => length > 1) : [];
  const joined = networks.map((same) => ({ name: "all units", members: same.flatMap(({ members }) => members) }));
  // Units often end where their leaves do, and uplinks are tried only between leaves.
  const sets = gate.byRail
    ? [...without(units, networks.flat()), ...joined]
    : [...units, ...(gate.groups === "units" ? joined.map((set) => ({ ...set, across: true })) : [])];
  return sets.filter(({ members }) => members.length > 1);
}

/** NVLink does not join one unit to the next. */
export function runsOn({ across }: Pick<Unit, "across">, { path }: Workload): boolean {
  return !across || path === "rails";
}
