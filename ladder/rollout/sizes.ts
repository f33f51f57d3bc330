// Each platform has a canary of its own, and its batches grow from there.

import { distinct } from "../collections.ts";
import { nodeNamed, type Plan, specOf } from "../inventory/plan.ts";
import type { RolloutSettings } from "../inventory/rollout.ts";
import type { Journal } from "./journal.ts";
import { outcomeOf } from "./outcomes.ts";

export function platformOf(plan: Plan, name: string): string | undefined {
  const node = nodeNamed(plan, name);
  return node && specOf(plan, node).profile;
}

/** How many batches of this node's platform have had a node that passed. None counts until one is back in service. */
export function batchesPassed(journal: Journal, plan: Plan, like: string): number {
  const passed = journal.where(
    ({ name, upgrade, failed }) => upgrade?.passed && !failed && platformOf(plan, name) === platformOf(plan, like),
  );
  return passed.some((node) => outcomeOf(node) === "done") ? distinct(passed.map(({ turn }) => turn?.batch)).length : 0;
}

export function sizeAfter(passed: number, { batches }: RolloutSettings): number {
  return batches[Math.min(passed, batches.length - 1)] ?? 1;
}

/**
 * The next batch, from one unit, since pairs are made within a unit. If NCCL is upgraded, the size is adjusted so that
 * the last node is not left without a partner.
 */
export function firstOfOneUnit(plan: Plan, settings: RolloutSettings, pending: string[], size: number): string[] {
  const kindOf = (node = ""): string => `${nodeNamed(plan, node)?.unit} ${platformOf(plan, node)}`;
  const kind = kindOf(pending[0]);
  const own = pending.filter((node) => kindOf(node) === kind);
  if (!settings.versions.nccl || own.length !== size + 1) return own.slice(0, size);
  return own.slice(0, size > 2 ? size - 1 : Math.min(size + 1, settings.maxOut));
}
