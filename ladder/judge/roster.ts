// A node that a run was ordered to test stays in the count, whatever becomes of the inventory.

import { distinct, without } from "../collections.ts";
import { DEFAULT_GROUP, type Plan } from "../inventory/plan.ts";
import type { Attempt } from "../record/entries.ts";

export const TAKEN_OUT = "taken out of the inventory";

export interface Roster {
  /** The plan, with the nodes that were taken out of it put back as excluded. */
  plan: Plan;
  /** The spares in use, each with the node whose place it has. */
  swaps: { spare: string; replaces: string }[];
}

function namesOf({ nodes }: Plan): Set<string> {
  return new Set(nodes.map(({ name }) => name));
}

/** Names that no node ever answered to, and that an edit with a note exchanged for others. */
function mistypedNames(attempts: Attempt[], hasAnswered: (node: string) => boolean): Set<string> {
  const mistyped = new Set<string>();
  for (const [index, { plan, note }] of attempts.entries()) {
    const before = attempts[index - 1]?.plan ?? plan;
    if (before === plan) continue;
    const [then, now] = [namesOf(before), namesOf(plan)];
    const dropped = without([...then], now);
    const spares = new Set(plan.nodes.flatMap(({ replaces }) => replaces ?? []));
    const added = plan.nodes.filter(({ name, replaces }) => !then.has(name) && !replaces);
    const silent = without(dropped, spares).filter((name) => !hasAnswered(name));
    for (const name of dropped) mistyped.delete(name);
    for (const name of note ? silent.slice(0, added.length) : []) mistyped.add(name);
  }
  return mistyped;
}

export function rosterOf(attempts: Attempt[], plan: Plan, hasAnswered: (node: string) => boolean): Roster {
  const runs = distinct(attempts.flatMap((attempt) => (attempt.kind === "run" ? attempt.plan : [])));
  const listed = namesOf(plan);
  const missing = new Map(
    runs.flatMap(({ nodes }) => nodes.flatMap((node) => (listed.has(node.name) ? [] : [[node.name, node]]))),
  );
  const swaps = plan.nodes.flatMap(({ name, replaces }) => (replaces ? { spare: name, replaces } : []));
  if (!missing.size) return { plan, swaps };

  const ordered = runs.map(namesOf);
  const replacedBy = new Map(
    [...runs, plan].flatMap(({ nodes }) => nodes.flatMap(({ name, replaces }) => (replaces ? [[name, replaces]] : []))),
  );
  for (const swap of swaps) {
    // A spare may have replaced another. A node that was ordered beside the one that it names is no spare.
    let old: string | undefined = swap.replaces;
    while (old && !ordered.some((names) => names.has(swap.spare) && names.has(old ?? "")) && missing.delete(old))
      old = replacedBy.get(old);
  }
  for (const name of mistypedNames(attempts, hasAnswered)) missing.delete(name);
  const [anyGroup = DEFAULT_GROUP] = Object.keys(plan.specs);
  const takenOut = [...missing.values()].map((node) => ({
    ...node,
    group: Object.hasOwn(plan.specs, node.group) ? node.group : anyGroup,
    excluded: node.excluded ?? TAKEN_OUT,
  }));
  return { plan: takenOut.length ? { ...plan, nodes: [...plan.nodes, ...takenOut] } : plan, swaps };
}
