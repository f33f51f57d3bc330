import type { Versions } from "../inventory/schemas/versions.ts";
import { BUSY } from "../model/events.ts";
import type { Rollout } from "./context.ts";
import { drainUntilEmpty, namesOf, release, whyLeftAlone } from "./drains.ts";
import { matesOf } from "./gates.ts";
import { lookAtNodes } from "./looks.ts";
import type { NodeState } from "./node-state.ts";
import { changeInForce, isOut, isUpgraded } from "./outcomes.ts";
import { whyOffTarget } from "./versions.ts";

const MOST_CANDIDATES = 8;

export function drainsLeft({ journal, settings }: Rollout): number {
  const { excluded = {} } = journal.request ?? {};
  return settings.maxOut - journal.where((node) => isOut(node) && !Object.hasOwn(excluded, node.name)).length;
}

/** Whether it may be a partner: it has no failure or suspicion, and no unfinished upgrade. */
export function isSound(node: NodeState): boolean {
  const hasPassed = node.upgrade || node.failed ? !!changeInForce(node)?.passed : !node.isInDoubt;
  return hasPassed && !node.suspected && !node.waiting && (!node.skipped || !!node.skipped.isOnTarget);
}

/**
 * The nearest healthy nodes, best first: idle ones; then with `isWitness`, for a suspect's second test, upgraded ones;
 * then those in this rollout.
 */
async function candidatesAmong(rollout: Rollout, mates: NodeState[], isWitness: boolean): Promise<NodeState[]> {
  const { journal, site } = rollout;
  const asked = new Set(journal.request?.nodes);
  const standing = await site.scheduler.viewOf(namesOf(mates));
  const cost = ({ name, upgrade }: NodeState): number =>
    4 * Number(!!standing.get(name)?.isBusy) + 2 * Number(isWitness && !upgrade) + Number(!asked.has(name));
  const usable = mates.filter(({ name }) => !whyLeftAlone(standing.get(name) ?? { isOurs: false }));
  const sights = await lookAtNodes(rollout, usable.sort((a, b) => cost(a) - cost(b)).slice(0, MOST_CANDIDATES));
  const healthy = [...sights].flatMap(([mate, sight]) => {
    const isBusy = sight.seen?.reading.measurements.some(({ id }) => id === BUSY);
    return sight.seen && !sight.trouble ? { mate, cost: cost(mate) + 4 * Number(isBusy) } : [];
  });
  return healthy.sort((a, b) => a.cost - b.cost).map(({ mate }) => mate);
}

/** Drains a node as a partner, and tells whether it is fit to be one. */
async function engage(rollout: Rollout, batch: number, mate: NodeState): Promise<boolean> {
  const { journal } = rollout;
  journal.write({ step: "drain", node: mate.name, batch, isPartner: true });
  return (await drainUntilEmpty(rollout, batch, [mate])).length > 0 && readPartner(rollout, mate);
}

async function readPartner(rollout: Rollout, mate: NodeState): Promise<boolean> {
  const sight = (await lookAtNodes(rollout, [mate])).get(mate);
  if (sight?.seen && !sight.trouble) rollout.journal.write({ step: "read", node: mate.name, ...sight.boot });
  else await release(rollout, [mate]);
  return !!mate.hold;
}

/** A node that has not been read is taken to have an earlier release. */
function hasTargetNccl({ settings }: Rollout, { now }: NodeState): boolean {
  const { nccl } = settings.versions;
  return !!nccl && !!now && !whyOffTarget({ nccl } as Versions, now.versions);
}

/** Why a node can have no partner. With `isFinal`, no wait would bring one. */
export interface NoPartner {
  whyNone: string;
  isFinal?: true;
}

const NONE_FREE = {
  whyNone: "no other node of its unit is healthy, idle and within rollout.maxOut, to be its partner",
};
const NONE_ALIKE = {
  whyNone: "no other node of its unit has its release of NCCL, to be its partner",
  isFinal: true,
} as const;

/**
 * A second node for the pair tests of one that has none: of its own batch if there is a sound one, or else one that is
 * drained for it. Null if no gate pairs it.
 */
export async function partnerFor(
  rollout: Rollout,
  batch: number,
  node: NodeState,
  { unfit = [], isForUpgrade = false }: { unfit?: string[]; isForUpgrade?: boolean },
): Promise<NodeState | NoPartner | null> {
  const { journal, settings, plan } = rollout;
  const hasTarget = isForUpgrade || hasTargetNccl(rollout, node);
  const hasItsNccl = (mate: NodeState): boolean =>
    !settings.versions.nccl ||
    (mate.failed && isUpgraded(mate) ? !hasTarget : hasTargetNccl(rollout, mate) === hasTarget);
  const all = matesOf(plan, node.name)?.map((name) => journal.of(name));
  if (!all) return null;
  // One that the rollout has not come to may have the target already.
  const unread = all.some(hasItsNccl) ? [] : all.filter(({ now }) => !now);
  for (const [mate, sight] of await lookAtNodes(rollout, unread))
    if (sight.seen) journal.write({ step: "read", node: mate.name, ...sight.boot });
  if (!all.some(hasItsNccl)) return NONE_ALIKE;
  const mates = (): NodeState[] =>
    all.filter((mate) => isSound(mate) && hasItsNccl(mate) && !unfit.includes(mate.name));
  for (const mate of mates().filter(({ hold }) => hold?.batch === batch && !hold.isEnding))
    if (!mate.hold?.isPartner || mate.hold.wasTested || (await readPartner(rollout, mate))) return mate;

  const isFree = (mate: NodeState): boolean => !isOut(mate) && !mate.failed && isSound(mate);
  do {
    for (const mate of drainsLeft(rollout) > 0
      ? await candidatesAmong(rollout, mates().filter(isFree), unfit.length > 0)
      : []) {
      if (drainsLeft(rollout) < 1 || !isFree(mate)) continue;
      if (await engage(rollout, batch, mate)) {
        if (hasItsNccl(mate)) return mate;
        await release(rollout, [mate]);
      }
      // One wait for a job is enough.
      if (mate.waiting) return NONE_FREE;
    }
  } while (await rollout.awaitAnother(batch));
  return NONE_FREE;
}
