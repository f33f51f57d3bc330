// Taking nodes out of service, and giving them back.

import { cached } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { some } from "../wording.ts";
import { type Rollout, waitFor } from "./context.ts";
import type { NodeState } from "./node-state.ts";
import { isOut, mayReturn } from "./outcomes.ts";
import { BEING_UPGRADED, type SchedulerView } from "./schedulers/scheduler.ts";
import type { NewJournalLine } from "./steps.ts";

/** How long what was ended by force has to go. */
const AFTER_FORCE_SECONDS = 600;

export function namesOf(nodes: NodeState[]): string[] {
  return nodes.map(({ name }) => name);
}

function reasonFor({ failed, rollback, waiting, hold }: NodeState): string {
  if (failed)
    return rollback?.failed ? `${failed.reason}; after its rollback: ${rollback.failed.reason}` : failed.reason;
  return waiting?.reason ?? (hold?.isPartner ? "the partner of a node that is being upgraded" : BEING_UPGRADED);
}

export function drain({ site }: Rollout, nodes: NodeState[]): Promise<void> {
  return site.scheduler.drain(
    nodes.map((node) => ({ node: node.name, reason: reasonFor(node), mustStay: !mayReturn(node) })),
  );
}

/** Why the rollout must leave a node alone, going by the scheduler. */
export function whyLeftAlone({ isOurs, heldByOther, isReserved, whyDown }: SchedulerView): string | undefined {
  if (heldByOther) return `someone else drained it (${heldByOther})`;
  if (isOurs) return undefined;
  return whyDown ?? (isReserved ? "it is in someone else's maintenance reservation" : undefined);
}

/** Gives back those of these nodes that may go. Someone else's drain stays on. */
export async function release({ journal, site }: Rollout, nodes: NodeState[]): Promise<void> {
  const going = nodes.filter(mayReturn);
  if (!going.length) return;
  journal.write(...going.flatMap(({ name, hold }) => (hold?.isEnding ? [] : { step: "release" as const, node: name })));
  const standing = await site.scheduler.viewOf(namesOf(going));
  await site.scheduler.release(standing);
  journal.write(
    ...namesOf(going).map((node) => ({ step: "returned" as const, node, reason: standing.get(node)?.heldByOther })),
  );
}

/** Nothing has been done to it yet. */
export function isUntouched(node: NodeState): boolean {
  return !!node.hold && !node.hold.wasTested && mayReturn(node) && (!node.upgrade || !!node.hold.isPartner);
}

/** Returns the nodes that were not empty in time, and why. */
function untilEmpty(rollout: Rollout, batch: number, nodes: NodeState[]): Promise<{ node: string; reason: string }[]> {
  const { site, settings, plan } = rollout;
  const deadline = durationSeconds(settings.deadlines.drain);
  const mayForce = settings.allow.includes("kill-jobs") || settings.allow.includes("force-eviction");
  // Nothing is ended for the sake of a partner.
  const forced = namesOf(nodes.filter(({ hold }) => mayForce && !hold?.isPartner));
  const unknownSince = new Map<string, number>();
  return waitFor(rollout, async (spent) => {
    const occupants = nodes.length
      ? await site.scheduler.occupants(namesOf(nodes), spent > deadline ? forced : [])
      : new Map();
    const each = nodes.map(async ({ name: node, upgrade, failed, isInDoubt }) => {
      const listed: string[] = occupants.get(node) ?? [];
      // A process that no scheduler knows of would be killed by the reboot all the same.
      const { jobs = [], problem } = listed.length ? {} : await site.jobsOnGpus(node);
      const all = [...listed, ...jobs.map((job) => `GPU process ${job}`)];
      // Once its driver is replaced, nvidia-smi need not work until the reboot.
      if (problem && !all.length && !upgrade && !failed && !isInDoubt) {
        const isLate = spent - cached(unknownSince, node, () => spent) > durationSeconds(plan.deadlines.reconnect);
        return [{ node, what: "nvidia-smi", reason: `whether its GPUs are idle is not known: ${problem}`, isLate }];
      }
      unknownSince.delete(node);
      const [what, isLate] = [some(all, 2), spent > deadline + (forced.includes(node) ? AFTER_FORCE_SECONDS : 0)];
      return all.length ? [{ node, what, reason: `not empty after ${settings.deadlines.drain}: ${what}`, isLate }] : [];
    });
    const found = (await Promise.all(each)).flat();
    if (found[0]) rollout.tell(batch, `waiting for ${found[0].what} on ${found[0].node}`);
    return found.every(({ isLate }) => isLate) ? found : undefined;
  });
}

/**
 * Drains these nodes, whether or not that was done before, and waits until nothing runs on them. It goes before every
 * step that would harm a job. Returns those that are empty. The others are set aside, and go back if they are untouched.
 */
export async function drainUntilEmpty(rollout: Rollout, batch: number, nodes: NodeState[]): Promise<NodeState[]> {
  const { journal, site } = rollout;
  if (!nodes.length) return [];
  await drain(rollout, nodes);
  const fresh = nodes.filter(isUntouched);
  const taken = [...(await site.scheduler.viewOf(namesOf(fresh)))].filter(([, { heldByOther }]) => heldByOther);
  for (const [node, standing] of taken) journal.write({ step: "skipped", node, reason: whyLeftAlone(standing) ?? "" });

  const ours = nodes.filter(({ name }) => !taken.some(([node]) => node === name));
  const busy = await untilEmpty(rollout, batch, ours);
  journal.write(
    ...busy.map(({ node, reason }): NewJournalLine => ({ step: "waiting", node, reason: rollout.mask(reason) })),
  );
  const empty = ours.filter(({ name }) => !busy.some(({ node }) => node === name));
  journal.write(...empty.flatMap(({ name, hold }) => (hold?.wasEmpty ? [] : { step: "empty" as const, node: name })));
  await release(
    rollout,
    fresh.filter((node) => !empty.includes(node)),
  );
  const stuck = nodes.find((node) => node.hold && !empty.includes(node));
  if (stuck) rollout.halt(`${stuck.name} is waiting: ${stuck.waiting?.reason}`);
  return empty;
}

/** Notes the nodes that were left drained and no longer are, as when someone has repaired and resumed them. */
export async function noteFreed({ journal, site }: Rollout): Promise<void> {
  const standing = await site.scheduler.viewOf(namesOf(journal.where((node) => !node.hold && isOut(node))));
  for (const [node, { isOurs, heldByOther }] of standing)
    if (!isOurs && !heldByOther) journal.write({ step: "freed", node });
}

/** Sets these nodes aside until the command is given again. */
export function setAside(rollout: Rollout, nodes: NodeState[], reason: string, halts = true): void {
  rollout.journal.write(...nodes.map(({ name }): NewJournalLine => ({ step: "waiting", node: name, reason })));
  if (nodes.length && halts) rollout.halt(`${toHostlist(namesOf(nodes))} is waiting: ${reason}`);
}
