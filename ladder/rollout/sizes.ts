import { distinct } from "../collections.ts";
import type { Plan } from "../inventory/plan.ts";
import type { RolloutSettings } from "../inventory/rollout.ts";
import type { Journal } from "./journal.ts";
import { outcomeOf } from "./outcomes.ts";

/** Until a node is back in service with the new versions, each batch is a canary. */
export function hasCanaryPassed(journal: Journal): boolean {
  return journal.where((node) => outcomeOf(node) === "done").length > 0;
}

/** How many batches have had a node that passed. Only such a batch leads to the next size. */
export function batchesPassed(journal: Journal): number {
  const passed = journal.where(({ upgrade, failed }) => upgrade?.passed && !failed);
  return hasCanaryPassed(journal) ? distinct(passed.map(({ turn }) => turn?.batch)).length : 0;
}

export function sizeAfter(passed: number, { batches }: RolloutSettings): number {
  return batches[Math.min(passed, batches.length - 1)] ?? 1;
}

export function nextSize(journal: Journal, settings: RolloutSettings): number {
  return sizeAfter(batchesPassed(journal), settings);
}

/** Pairs are made within a unit. Where NCCL changes, no node is left over to be tested alone. */
export function firstOfOneUnit(plan: Plan, settings: RolloutSettings, pending: string[], size: number): string[] {
  const units = new Map(plan.nodes.map(({ name, unit }) => [name, unit]));
  const own = pending.filter((node) => units.get(node) === units.get(pending[0] ?? ""));
  if (!settings.versions.nccl || own.length !== size + 1) return own.slice(0, size);
  return own.slice(0, size > 2 ? size - 1 : Math.min(size + 1, settings.maxOut));
}
