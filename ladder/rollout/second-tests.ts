// A drop in speed counts only if it repeats. If a pair fails, both nodes are suspects until each has run with a third
// node.

import type { Rollout } from "./context.ts";
import type { NodeState } from "./node-state.ts";
import { partnerFor } from "./partners.ts";
import type { NewJournalLine } from "./steps.ts";
import { testNodes } from "./tests.ts";

/**
 * Decides on a suspect that has passed its second test. A drop that did not repeat is cleared. After a failed job it is
 * cleared if another host has failed, or if it was only a partner. Otherwise it fails: a retry alone explains nothing.
 */
function verdictAfterDoubt({ journal }: Rollout, { name: node, suspected }: NodeState): NewJournalLine[] {
  if (!suspected?.hasPassed) return [];
  const { test, reason, isFault, isOfSpeed, hosts = [] } = suspected;
  const others = hosts.map((host) => journal.of(host));
  if (!isFault || others.some(({ blamedIn }) => blamedIn === test)) return [{ step: "cleared", node }];
  if (others.some((other) => other.suspected?.test === test && !other.suspected.hasPassed)) return [];
  return [
    suspected.isBystander
      ? { step: "cleared", node }
      : { step: "failed", node, test, isOfSpeed, reason: `${reason}; it passed with another partner` },
  ];
}

/**
 * With no third node to test with, the hosts of a failed job all fail. The partner of an upgraded node is cleared for
 * now: the test after the rollback runs with it again.
 */
function unsettled({ name: node, suspected }: NodeState): NewJournalLine[] {
  if (!suspected?.isFault) return [];
  return [
    suspected.isBystander
      ? { step: "cleared", node }
      : {
          step: "failed",
          node,
          test: suspected.test,
          isOfSpeed: suspected.isOfSpeed,
          reason: `${suspected.reason}; no third node was free to tell which`,
        },
  ];
}

/** Takes each suspected node of a batch to a verdict. */
export async function testAgain(rollout: Rollout, batch: number, held: () => NodeState[]): Promise<void> {
  const { journal } = rollout;
  const due = (): NodeState[] =>
    held().filter(({ suspected, waiting }) => suspected && !suspected.hasPassed && !waiting);
  const close = (): void => journal.write(...held().flatMap((node) => verdictAfterDoubt(rollout, node)));
  // A drop that a second test is the first to show gets a second test of its own.
  const retest = async (nodes: NodeState[], unfit?: string[]): Promise<void> => {
    const doubts = nodes.map(({ suspected }) => suspected);
    await testNodes(rollout, batch, nodes, "second", unfit);
    const withNewDoubt = due().filter((node) => nodes.includes(node) && !doubts.includes(node.suspected));
    if (withNewDoubt.length) await retest(withNewDoubt, unfit);
  };
  const ofTheirOwn = due().filter(({ suspected }) => !suspected?.hosts);
  if (ofTheirOwn.length > 1) await retest(ofTheirOwn);
  close();
  for (const node of due()) {
    const unfit = node.suspected?.hosts ?? [];
    const partner = due().includes(node) && (await partnerFor(rollout, batch, node, { unfit }));
    if (partner === false || (partner && "whyNone" in partner)) continue;
    await retest([node], unfit);
    close();
  }
  journal.write(...due().flatMap(unsettled));
  await retest(due());
  close();
}
