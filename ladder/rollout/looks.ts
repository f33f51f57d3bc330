// Reading a node between its tests.

import type { Plan } from "../inventory/plan.ts";
import { type Check, isFailure, isOpen } from "../judge/check.ts";
import { lacksLimit } from "../judge/findings.ts";
import { judgeHealth, type Look } from "../judge/health.ts";
import { type Rollout, throwIfStopped } from "./context.ts";
import type { NodeState } from "./node-state.ts";
import { isUpgraded } from "./outcomes.ts";
import type { Boot } from "./steps.ts";
import { heldTo, type Seen, versionsSeen } from "./versions.ts";

export type Sight =
  | { seen?: undefined; whyUnread: string }
  | {
      seen: Seen;
      boot: Boot;
      /** The first that fails, or else the first that could not be judged. */
      trouble?: { reason: string; isFault: boolean };
    };

/** The plan that these nodes are judged by now. */
export function planFor({ plan, settings }: Rollout, nodes: NodeState[]): Plan {
  const held = nodes.map((node) => ({
    node: node.name,
    isUpgraded: isUpgraded(node),
    before: (node.before ?? node.now)?.versions ?? [],
  }));
  return heldTo(plan, settings.versions, held);
}

/** A speed with no floor is still held to its baseline, so it does not stand in a rollout's way. */
export function isInTheWay(check: Check): boolean {
  return isOpen(check) && !lacksLimit(check);
}

/** Each node is judged by itself, as `ladder check` would. */
export async function lookAtNodes(rollout: Rollout, nodes: NodeState[]): Promise<Map<NodeState, Sight>> {
  const { site, plan } = rollout;
  const looks = nodes.length
    ? await site.look(
        plan,
        nodes.map(({ name }) => name),
      )
    : new Map<string, Look>();
  throwIfStopped(rollout);
  return new Map(
    nodes.map((node): [NodeState, Sight] => {
      const look = looks.get(node.name) as Look;
      if (!look.target) return [node, { whyUnread: rollout.mask(String(look.troubles[0]?.value)) }];
      const { findings } = judgeHealth(planFor(rollout, [node]), new Map([[node.name, look]]), site.clock());
      const first = findings.find(isFailure) ?? findings.find(isInTheWay);
      const trouble = first && { reason: rollout.reasonOf(first), isFault: isFailure(first) };
      return [node, { seen: look, boot: { bootId: look.target.facts.bootId, versions: versionsSeen(look) }, trouble }];
    }),
  );
}

export const RESTARTED = "it restarted, and the rollout had not asked it to";
