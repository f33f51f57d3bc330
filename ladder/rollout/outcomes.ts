// What the journal says of a node and of the whole.

import { distinct, groupBy } from "../collections.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { count } from "../wording.ts";
import type { Change, Journal, NodeState } from "./journal.ts";

export const OUTCOMES = ["done", "failed", "rolledBack", "waiting", "skipped"] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** Its upgrade or else its rollback, as long as nothing speaks against that. */
export function changeInForce({ upgrade, rollback, failed }: NodeState): Change | undefined {
  if (!failed) return upgrade;
  return rollback?.failed || failed.staysOut ? undefined : rollback;
}

/** This alone decides whether a node that the rollout has drained may go back. */
export function mayReturn(node: NodeState): boolean {
  const { passed, watched } = changeInForce(node) ?? {};
  return node.upgrade || node.failed ? !!passed && !!watched : !node.isInDoubt;
}

export function outcomeOf({ upgrade, failed, returned, skipped }: NodeState): Outcome {
  if (failed) return returned ? "rolledBack" : "failed";
  if (upgrade && returned) return "done";
  return skipped ? "skipped" : "waiting";
}

/** Whether its turn is still to come. */
export function isPending({ upgrade, failed, hold, waiting, skipped }: NodeState): boolean {
  return !upgrade && !failed && !hold && !waiting && !skipped;
}

export function isOut({ hold, left, isInDoubt, returned }: NodeState): boolean {
  return !!hold || !!left || (!!isInDoubt && !returned);
}

/** Whether it runs the target versions, as far as the journal knows. */
export function isUpgraded({ upgrade, rollback }: NodeState): boolean {
  return !!upgrade && !rollback;
}

/** Why no other node may be upgraded. An excluded node no longer counts. */
export function whyHalted(journal: Journal): string | undefined {
  const { budget = 0, excluded = {} } = journal.terms ?? {};
  const counted = journal.where(({ name }) => !Object.hasOwn(excluded, name));
  const hostlist = (nodes: NodeState[]): string => toHostlist(nodes.map(({ name }) => name));
  const upgraded = counted.filter(({ upgrade }) => upgrade);
  for (const batch of groupBy(upgraded, ({ turn }) => turn?.batch).values()) {
    const [{ turn, failed }] = batch as [NodeState];
    if (batch.length > 1 && batch.every((node) => node.failed))
      return `${hostlist(batch)}, the whole of batch ${turn?.batch}, failed, which points at the upgrade itself`;
    if (batch.length === 1 && turn?.isCanary && failed?.isRegression)
      return `the canary, ${hostlist(batch)}, got slower`;
  }
  const failed = counted.filter((node) => node.failed);
  return failed.length > budget ? `${hostlist(failed)} failed, and the budget is ${count(budget, "node")}` : undefined;
}

/** The nodes that the rollout is about, in the inventory's order, by what became of them. */
export function tally(journal: Journal): Record<Outcome, string[]> {
  const { nodes = [], excluded = {} } = journal.terms ?? {};
  const touched = journal.where(({ turn, failed, isInDoubt }) => turn || failed || isInDoubt).map(({ name }) => name);
  const groups = groupBy(distinct([...nodes, ...touched]), (name) => {
    const node = journal.of(name);
    return Object.hasOwn(excluded, name) && !node.upgrade && !node.failed ? "skipped" : outcomeOf(node);
  });
  return Object.fromEntries(OUTCOMES.map((outcome) => [outcome, groups.get(outcome) ?? []])) as Record<
    Outcome,
    string[]
  >;
}

export function verdictOf(journal: Journal): "done" | "halted" {
  return journal.ended && !journal.ended.halt ? "done" : "halted";
}
