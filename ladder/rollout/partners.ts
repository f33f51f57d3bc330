import type { Rollout } from "./context.ts";
import { namesOf, release, secure, whyLeftAlone } from "./drains.ts";
import { matesOf } from "./gates.ts";
import type { NodeState } from "./journal.ts";
import { lookAtNodes } from "./looks.ts";
import { changeInForce, isOut, isUpgraded } from "./outcomes.ts";

const MOST_CANDIDATES = 8;

export function room({ journal, settings }: Rollout): number {
  const { excluded = {} } = journal.terms ?? {};
  return settings.maxOut - journal.where((node) => isOut(node) && !Object.hasOwn(excluded, node.name)).length;
}

/** Nothing speaks against it, and nothing is half done on it. */
function isSound(node: NodeState): boolean {
  const hasPassed = node.upgrade || node.failed ? !!changeInForce(node)?.passed : !node.isInDoubt;
  return hasPassed && !node.waiting && (!node.skipped || !!node.skipped.isOnTarget);
}

/**
 * A second node for the pair tests of one that has none: of its own batch if there is a sound one, or else one that is
 * drained for it. Null if no gate pairs it, and undefined if none is to be had.
 */
export async function partnerFor(
  rollout: Rollout,
  batch: number,
  node: NodeState,
  hasTarget = isUpgraded(node),
): Promise<NodeState | null | undefined> {
  const { journal, site, settings, plan } = rollout;
  const mates = matesOf(plan, node.name)?.map((name) => journal.of(name));
  if (!mates) return null;
  const canJoin = (mate: NodeState): boolean =>
    isSound(mate) && (!settings.versions.nccl || (isUpgraded(mate) || !!mate.skipped) === hasTarget);
  const held = mates.find((mate) => mate.hold?.batch === batch && !mate.hold.isEnding && mate.now && canJoin(mate));
  if (held) return held;

  const isFree = (mate: NodeState): boolean => !isOut(mate) && !mate.failed && canJoin(mate);
  const asked = new Set(journal.terms?.nodes);
  const nearest = mates.filter(isFree).sort((a, b) => Number(asked.has(b.name)) - Number(asked.has(a.name)));
  const standing = await site.scheduler.standing(namesOf(nearest));
  const candidates = nearest.filter(({ name }) => !whyLeftAlone(standing.get(name) ?? { isOurs: false }));
  for (const mate of candidates.slice(0, MOST_CANDIDATES)) {
    const first = (await lookAtNodes(rollout, [mate])).get(mate);
    if (room(rollout) < 1) return undefined;
    if (!first?.seen || first.trouble || !isFree(mate)) continue;
    journal.write(
      { step: "drain", node: mate.name, batch, isPartner: true },
      { step: "read", node: mate.name, ...first.boot },
    );
    if (!(await secure(rollout, batch, [mate])).length) continue;
    const sight = (await lookAtNodes(rollout, [mate])).get(mate);
    if (sight?.seen && !sight.trouble) {
      journal.write({ step: "read", node: mate.name, ...sight.boot });
      return mate;
    }
    await release(rollout, [mate]);
  }
  return undefined;
}

export const NO_PARTNER = "no healthy node of its unit is free to be its partner, within rollout.maxOut";
