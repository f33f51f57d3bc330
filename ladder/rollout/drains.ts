// Taking nodes out of service, and giving them back.

import { durationSeconds } from "../inventory/duration.ts";
import { some } from "../wording.ts";
import { type Rollout, waitFor } from "./context.ts";
import type { NodeState } from "./journal.ts";
import { mayReturn } from "./outcomes.ts";
import { BEING_UPGRADED, type Standing } from "./schedulers/scheduler.ts";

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
    nodes.map((node) => ({ node: node.name, reason: reasonFor(node), isFailed: !!node.failed })),
  );
}

/** Why the scheduler's word keeps the rollout away from a node. */
export function whyLeftAlone({ isOurs, heldByOther, isReserved, whyDown }: Standing): string | undefined {
  if (heldByOther) return `someone else drained it (${heldByOther})`;
  if (isOurs) return undefined;
  return whyDown ?? (isReserved ? "it is in someone else's maintenance reservation" : undefined);
}

/** Gives back those of these nodes that may go. Someone else's drain stays on. */
export async function release({ journal, site }: Rollout, nodes: NodeState[]): Promise<void> {
  const going = nodes.filter(mayReturn);
  if (!going.length) return;
  journal.write(...going.flatMap(({ name, hold }) => (hold?.isEnding ? [] : { step: "release" as const, node: name })));
  const standing = await site.scheduler.standing(namesOf(going));
  await site.scheduler.release(standing);
  journal.write(
    ...namesOf(going).map((node) => ({ step: "returned" as const, node, reason: standing.get(node)?.heldByOther })),
  );
}

/** Nothing has been done to it yet. */
export function isUntouched(node: NodeState): boolean {
  return !!node.hold && !node.hold.wasTested && mayReturn(node) && (!node.upgrade || !!node.hold.isPartner);
}

/**
 * Drains these nodes, whether or not that was done before, and waits until nothing runs on them. It goes before every
 * step that would harm a job. Returns those that are empty. The others are set aside, and go back if they are untouched.
 */
export async function secure(rollout: Rollout, batch: number, nodes: NodeState[]): Promise<NodeState[]> {
  const { journal, site, settings } = rollout;
  if (!nodes.length) return [];
  await drain(rollout, nodes);
  const fresh = nodes.filter(isUntouched);
  const taken = [...(await site.scheduler.standing(namesOf(fresh)))].filter(([, { heldByOther }]) => heldByOther);
  for (const [node, standing] of taken) journal.write({ step: "skipped", node, reason: whyLeftAlone(standing) ?? "" });

  const deadline = durationSeconds(settings.deadlines.drain);
  const mayForce = settings.allow.includes("kill-jobs") || settings.allow.includes("force-eviction");
  const ours = nodes.filter(({ name }) => !taken.some(([node]) => node === name));
  const busy = await waitFor(rollout, async (spent) => {
    const occupants = ours.length ? await site.scheduler.occupants(namesOf(ours), spent > deadline) : new Map();
    const each = ours.map(async ({ name }) => {
      const listed: string[] = occupants.get(name) ?? [];
      // A process that no scheduler knows of would be killed by the reboot all the same.
      const all = listed.length ? listed : (await site.jobsOnGpus(name)).map((job) => `GPU process ${job}`);
      return all.length ? [{ node: name, what: some(all, 2) }] : [];
    });
    const found = (await Promise.all(each)).flat();
    if (found[0]) rollout.tell(batch, `waiting for ${found[0].what} on ${found[0].node}`);
    return !found.length || spent > deadline + (mayForce ? AFTER_FORCE_SECONDS : 0) ? found : undefined;
  });
  for (const { node, what } of busy)
    journal.write({
      step: "waiting",
      node,
      reason: `not empty after ${settings.deadlines.drain}: ${rollout.mask(what)}`,
    });
  const empty = ours.filter(({ name }) => !busy.some(({ node }) => node === name));
  journal.write(...empty.flatMap(({ name, hold }) => (hold?.wasEmpty ? [] : { step: "empty" as const, node: name })));
  await release(
    rollout,
    fresh.filter((node) => !empty.includes(node)),
  );
  const stuck = nodes.find((node) => node.hold && !empty.includes(node));
  if (stuck) rollout.halt(`${stuck.name} is ${stuck.waiting?.reason}`);
  return empty;
}
