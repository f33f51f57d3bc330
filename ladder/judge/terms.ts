import { hash } from "node:crypto";
import { cached, sameMembers } from "../collections.ts";
import { baseline } from "../gates/baseline.ts";
import { ladderOf } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { activeNodes, type Plan } from "../inventory/plan.ts";
import type { Mask } from "../inventory/private-text.ts";
import { EVENT_RULES } from "../model/events.ts";
import type { Attempt } from "../record/entries.ts";
import type { Snapshot } from "../record/snapshot.ts";
import type { Check } from "./check.ts";
import type { Before } from "./consequences.ts";
import type { Exceptions } from "./exceptions.ts";
import type { Roster } from "./roster.ts";

/** What stored measurements are judged by: one inventory, on one day, and the baseline if there is one. */
export interface Terms {
  plan: Plan;
  exceptions: Exceptions;
  baseline?: Snapshot;
  /** Hides what the inventories keep from the reports. Absent where they hold nothing of the kind. */
  mask?: Mask;
  /** Whether a check existed when this attempt measured. If not, its results are not expected to have it. */
  existed?(attempt: number, gate: Gate, check: string): boolean;
  /** A node as it was at a place in the record, for a result of this gate, and judged by these terms. */
  before?(terms: Terms, gate: string, node: string, seq: number): Before | undefined;
}

/** Applies the waivers to the checks of one result, which is at this place in the record. */
export function waived(checks: Check[], terms: Terms, seq: number): Check[] {
  return terms.exceptions.waiveAll(checks, (node) => terms.before?.(terms, checks[0]?.gate ?? "", node, seq));
}

const KEYS = new WeakMap<Plan, string>();

/** Equal for terms that judge alike. How the nodes are reached, and what the report calls them, plays no part. */
export function termsKey({ plan, baseline }: Pick<Terms, "plan" | "baseline">): string {
  const own = cached(KEYS, plan, () => {
    const { nodes, ssh, deadlines, customer, supplier, ticket, paper, ...rest } = plan;
    const placed = nodes.map(({ name, group, unit, excluded, bmc }) => [name, group, unit, excluded, !!bmc]);
    return hash("sha256", JSON.stringify([placed, rest]));
  });
  return baseline ? `${own} ${baseline.name}` : own;
}

export function gateOf({ plan, baseline: snapshot }: Terms, id: string): Gate | undefined {
  return snapshot && id === baseline.id ? baseline : ladderOf(plan).find((gate) => gate.id === id);
}

export function existedIn({ catalogue }: Attempt, gate: Gate, check?: string): boolean {
  const checks = catalogue[gate.id];
  return (
    !!gate.ofTheSite || (!!checks && (!check || checks.includes(check) || EVENT_RULES.some(({ id }) => id === check)))
  );
}

/** Earlier terms for today's nodes. A node that has left since must not tip a majority, and a spare is judged as the node whose place it has. */
export function forTodaysNodes(earlier: Terms, { plan: today, namesOf }: Roster): Terms {
  const then = new Map(earlier.plan.nodes.map((node) => [node.name, node]));
  const nodes = activeNodes(today).flatMap((node) => {
    const { group, unit, bmc } = [node.name, ...namesOf(node.name)].map((name) => then.get(name)).find(Boolean) ?? node;
    return Object.hasOwn(earlier.plan.specs, group) ? { ...node, group, unit, bmc } : [];
  });
  const isSame = sameMembers(
    nodes.map(({ name }) => name),
    activeNodes(earlier.plan).map(({ name }) => name),
  );
  if (isSame) return earlier;
  const successors = new Map(
    nodes.flatMap(({ name }) => (then.has(name) ? [] : namesOf(name).map((old) => [old, name]))),
  );
  const cables = earlier.plan.cables?.map((cable) => ({ ...cable, node: successors.get(cable.node) ?? cable.node }));
  return { ...earlier, plan: { ...earlier.plan, nodes, cables: cables ?? null } };
}
