import { hash } from "node:crypto";
import { cached, distinct } from "../collections.ts";
import {
  EVERY_OPTIONAL_GATE,
  type NetworkGateId,
  type Plan,
  type Policy,
  type Spec,
  soakOf,
  tenancyOf,
} from "../inventory/plan.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import { SOAK } from "../jobs/soak/checks.ts";
import type { Workload } from "../jobs/workload.ts";
import { BUSY, CORRUPTION, EVENT_RULES, TOOL_ERROR } from "../model/events.ts";
import type { Rule } from "../model/rule.ts";
import { DECLARED, isWatchedBetweenRuns } from "../probes/catalogue.ts";
import type { Probe } from "../probes/probe.ts";
import type { Setup } from "../probes/target.ts";
import { absentPartsOf } from "../rules/advice.ts";
import { differenceRules } from "../rules/differences.ts";
import { completed, type GateRule } from "../rules/gate-rule.ts";
import { bandwidth } from "./bandwidth.ts";
import { baseline } from "./baseline.ts";
import { dcgm } from "./dcgm.ts";
import { deviceQuery } from "./device-query.ts";
import { fabric } from "./fabric.ts";
import { firmware } from "./firmware.ts";
import { type Gate, type GroupGate, runsLikeAJob } from "./gate.ts";
import { host } from "./host.ts";
import { ibstat } from "./ibstat.ts";
import { links } from "./links.ts";
import { nccl1node } from "./nccl-1node.ts";
import { nccl2node } from "./nccl-2node.ts";
import { ncclUnit, REDUCED_UNIT } from "./nccl-unit.ts";
import { nvidiaSmi } from "./nvidia-smi.ts";
import { p2p } from "./p2p.ts";
import { rdma } from "./rdma.ts";
import { recheckAfter } from "./recheck.ts";
import { siteCheck } from "./site-check.ts";
import { soak } from "./soak.ts";
import { topo } from "./topo.ts";

const READING_GATES = [firmware, host, nvidiaSmi, ibstat, links, topo];

export const recheck = recheckAfter(READING_GATES);

type OptionalGates = Pick<Plan, "dcgm" | "soak" | "siteChecks" | NetworkGateId>;

const LADDERS = new WeakMap<OptionalGates, Gate[]>();

/** The gates in the order in which they are climbed. */
export function ladderOf(plan: OptionalGates): Gate[] {
  return cached(LADDERS, plan, () => {
    const gates = [
      // A stored acceptance may hold a site check from before a gate had its name.
      ...[firmware, !plan.siteChecks.some(({ id }) => id === host.id) && host],
      ...[nvidiaSmi, ibstat, plan.links && links, plan.fabric && fabric, topo],
      ...[deviceQuery, bandwidth, p2p, plan.dcgm && dcgm(plan.dcgm), nccl1node, plan.rdma && rdma, nccl2node, ncclUnit],
    ].filter((gate): gate is NonNullable<typeof gate> => !!gate) as Gate[];
    for (const check of plan.siteChecks) {
      let at = gates.findIndex(({ id }) => id === check.after) + 1;
      while (gates[at]?.ofTheSite) at++;
      gates.splice(at, 0, siteCheck(check));
    }
    return [...gates, ...(plan.soak ? [soak] : []), recheck];
  });
}

/** Every gate of this release, the optional ones too. */
export const SHIPPED_GATES: Gate[] = [
  ...ladderOf({ ...EVERY_OPTIONAL_GATE, dcgm: { level: 1, deadline: "1h" }, soak: soakOf("1h"), siteChecks: [] }),
  baseline,
];

/** No waiver or skip reaches these. */
export const UNWAIVABLE = [CORRUPTION, TOOL_ERROR, BUSY, REDUCED_UNIT, SOAK.time, SOAK.landed];

/** The gate at which a probe's counters are judged between runs. */
function ownerOf(probe: Probe): Gate | undefined {
  return (
    READING_GATES.find(({ needs }) => needs.includes(probe)) ?? READING_GATES.find(({ reads }) => reads.includes(probe))
  );
}

/** For the growth of the gate's counters since the last run. One that it holds to a limit of its own needs none. */
function growthRules(gate: Gate, own: GateRule[], spec: Spec, policy: Policy): GateRule[] {
  const counters = [...DECLARED.values()].filter(
    (one) =>
      one.kind === "counter" &&
      isWatchedBetweenRuns(one) &&
      ownerOf(one.probe) === gate &&
      !own.some(({ id }) => id === one.id),
  );
  return differenceRules(counters, [], spec, policy).map((rule) => ({
    ...rule,
    title: `${rule.title} since the last run`,
    parts: 0,
  }));
}

const RULES = new WeakMap<Spec, WeakMap<Policy, WeakMap<Gate, Rule[]>>>();

export function rulesOf(gate: Gate, spec: Spec, policy: Policy): Rule[] {
  const byGate = cached(
    cached(RULES, spec, () => new WeakMap()),
    policy,
    () => new WeakMap(),
  );
  return cached(byGate, gate, () => {
    const own = gate.rules(spec, policy);
    const absentParts = absentPartsOf(spec);
    return [...EVENT_RULES, ...own, ...growthRules(gate, own, spec, policy)].map((rule) => ({
      ...completed(rule),
      limit: rule.bareMetal && spec.virtual ? null : rule.limit,
      absentParts,
    }));
  });
}

/** A gate's rules for each group of the plan, one after the other. */
export function rulesOfAllGroups(gate: Gate, plan: Plan): Rule[] {
  return Object.values(plan.specs).flatMap((spec) => rulesOf(gate, spec, plan));
}

const WORKLOADS = new WeakMap<Spec, WeakMap<Gate, Workload[]>>();

/** `spec` is one of the plan's own. */
export function workloadsOf(gate: GroupGate, spec: Spec, plan: Plan): Workload[] {
  return cached(
    cached(WORKLOADS, spec, () => new WeakMap()),
    gate,
    () => gate.workloads(spec, plan),
  );
}

/** The ids of each shipped gate's checks. Every profile has the same, though some do not apply to it. */
export type Catalogue = Record<string, string[]>;

export function catalogueOf(plan: Plan): Catalogue {
  const spec = Object.values(plan.specs)[0] as Spec;
  const own = (gate: Gate): Rule[] => rulesOf(gate, spec, plan).slice(EVENT_RULES.length);
  return Object.fromEntries(SHIPPED_GATES.map((gate) => [gate.id, distinct(own(gate).map(({ id }) => id))]));
}

/** The programs that a gate would use on this node: of each set of alternatives, the first that is there. */
export function toolsInUse(
  gate: Gate,
  { spec, plan, facts }: Setup,
): { name: string; path?: string; sha256?: string }[] {
  return (gate.tools?.(spec, plan) ?? []).map((choices) => {
    const name = choices.find((choice) => facts.tools[choice]);
    return name ? { name, ...facts.tools[name] } : { name: choices.join(" or ") };
  });
}

/** These only ask or launch, and add nothing to a result. */
const NOT_MEASURING: string[] = [
  "nvidia-smi",
  "ibstat",
  "mlxlink",
  "mstlink",
  "mpirun",
  "srun",
  "sshd",
] satisfies ToolName[];

const RECIPES = new WeakMap<Setup, Map<Gate, string>>();

/** A digest of what a gate's result depends on besides the hardware: its settings, and the binary that it measures with. */
export function recipeOf(gate: Gate, setup: Setup): string {
  return cached(
    cached(RECIPES, setup, () => new Map()),
    gate,
    () => {
      // A week of load is not voided by another release of the program that gave it.
      const tools = gate.kind === "soak" ? [] : toolsInUse(gate, setup);
      const measuring = tools.filter(({ name }) => !NOT_MEASURING.includes(name));
      const tenancy = gate.kind !== "soak" && runsLikeAJob(gate) && tenancyOf(setup.plan);
      const where = tenancy ? [tenancy, setup.facts.imageDigest] : [];
      const recipe = JSON.stringify([
        gate.recipe?.(setup),
        measuring.map(({ name, sha256 }) => [name, sha256]),
        ...where,
      ]);
      return hash("sha256", recipe).slice(0, 16);
    },
  );
}
