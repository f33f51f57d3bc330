// What the journal says of a node and of the whole.

import { distinct, groupBy } from "../collections.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { count } from "../wording.ts";
import type { Journal } from "./journal.ts";
import type { NodeState, Procedure, Round } from "./node-state.ts";

export const NODE_OUTCOMES = ["done", "failed", "rolledBack", "waiting", "skipped"] as const;
export type NodeOutcome = (typeof NODE_OUTCOMES)[number];

/** Its upgrade, or after a failure its rollback. Undefined if the rollback failed too, or the node corrupted data. */
export function changeInForce({ upgrade, rollback, failed, hasCorrupted }: NodeState): Procedure | undefined {
  if (!failed) return upgrade;
  return rollback?.failed || hasCorrupted ? undefined : rollback;
}

/** This alone decides whether a node that the rollout has drained may go back. */
export function mayReturn(node: NodeState): boolean {
  const { passed, watched } = changeInForce(node) ?? {};
  if (node.suspected) return false;
  return node.upgrade || node.failed ? !!passed && !!watched : !node.isInDoubt;
}

/** The node's state for reports. After --again it is still that of the last upgrade, until the new one begins. */
export function lastRound(node: NodeState): NodeState {
  return (!node.upgrade && node.earlier) || node;
}

export function outcomeOf(node: NodeState): NodeOutcome {
  const { upgrade, failed, returned, skipped } = lastRound(node);
  if (failed) return returned ? "rolledBack" : "failed";
  if (upgrade && returned) return "done";
  return skipped ? "skipped" : "waiting";
}

/** Whether its turn is still to come. */
export function isPending({ upgrade, failed, hold, waiting, skipped }: NodeState): boolean {
  return !upgrade && !failed && !hold && !waiting && !skipped;
}

export function isOut({ hold, left, isInDoubt, returned, freed }: NodeState): boolean {
  return !!hold || (!freed && (!!left || (!!isInDoubt && !returned)));
}

/** Whether it runs the target versions, as far as the journal knows. */
export function isUpgraded({ upgrade, rollback }: NodeState): boolean {
  return !!upgrade && !rollback;
}

/**
 * Why the rollout is halted, if it is. Then only nodes named by --again are upgraded. A failure counts until its node
 * has passed, or is excluded.
 */
export function whyHalted(journal: Journal): { reason: string; isOfTheBudget?: true } | undefined {
  const { budget = 0, excluded = {} } = journal.request ?? {};
  const rounds = journal
    .where(() => true)
    .flatMap((node) =>
      [...node.earlierRounds, node].map(({ turn, upgrade, failed, isMended }: Round) => {
        const counts = !!failed && !isMended && !Object.hasOwn(excluded, node.name);
        return { name: node.name, turn, upgrade, failed, counts };
      }),
    );
  const hostlist = (some: { name: string }[]): string => toHostlist(distinct(some.map(({ name }) => name)));
  const upgrades = rounds.filter(({ upgrade }) => upgrade);
  for (const [number, batch] of groupBy(upgrades, ({ turn }) => turn?.batch)) {
    // A node whose upgrade was lost has its next round in the same batch.
    const ofEachNode = [...groupBy(batch, ({ name }) => name).values()];
    const isShared = ofEachNode.length > 1 && ofEachNode.every((own) => own.some(({ failed }) => failed));
    if (isShared && batch.some(({ counts }) => counts))
      return { reason: `${hostlist(batch)}, the whole of batch ${number}, failed` };
    const slower = batch.filter(({ turn, failed, counts }) => turn?.isCanary && failed?.isOfSpeed && counts);
    if (slower.length) return { reason: `the canary, ${hostlist(slower)}, got slower` };
  }
  const failed = distinct(rounds.flatMap(({ name, counts }) => (counts ? name : [])));
  if (failed.length <= budget) return undefined;
  return { reason: `${toHostlist(failed)} failed, and the budget is ${count(budget, "node")}`, isOfTheBudget: true };
}

/** The nodes that the rollout is about, in the inventory's order, by what became of them. */
export function tally(journal: Journal): Record<NodeOutcome, string[]> {
  const { nodes = [], excluded = {} } = journal.request ?? {};
  const touched = journal.where(({ turn, failed, earlier }) => turn || failed || earlier).map(({ name }) => name);
  const groups = groupBy(distinct([...nodes, ...touched]), (name) => {
    const outcome = outcomeOf(journal.of(name));
    return outcome === "waiting" && Object.hasOwn(excluded, name) ? "skipped" : outcome;
  });
  return Object.fromEntries(NODE_OUTCOMES.map((outcome) => [outcome, groups.get(outcome) ?? []])) as Record<
    NodeOutcome,
    string[]
  >;
}

export function rolloutVerdictOf(journal: Journal): "done" | "halted" {
  return journal.ended && !journal.ended.halt ? "done" : "halted";
}
