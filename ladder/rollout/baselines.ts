import { distinct, groupBy } from "../collections.ts";
import { recipeOf } from "../gates/catalogue.ts";
import { measuresSpeeds } from "../gates/gate.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { Plan } from "../inventory/plan.ts";
import { type Acceptance, narrowed } from "../judge/acceptance.ts";
import { isCurrent } from "../judge/cells.ts";
import { changesIn } from "../judge/changes.ts";
import { isComplete } from "../judge/check.ts";
import { snapshotOf } from "../judge/compare.ts";
import { difference } from "../judge/difference.ts";
import { Exceptions } from "../judge/exceptions.ts";
import type { Snapshot } from "../record/snapshot.ts";
import { batchGates, matesOf } from "./gates.ts";
import { isInTheWay } from "./looks.ts";
import type { Seen } from "./versions.ts";

/** One node's speeds at the gates that a batch climbs. */
export function baselineFrom(acceptance: Acceptance, plan: Plan, node: string): Snapshot {
  const ids = batchGates(plan).map(({ id }) => id);
  const own = narrowed(acceptance, [node]);
  return snapshotOf({ ...own, gates: own.gates.filter(({ gate }) => ids.includes(gate.id)) });
}

/** Whether an acceptance has every speed of this node, as the node is now and as it would be measured now. */
export function isBaselineCurrent(baseline: Acceptance, plan: Plan, { target, reading }: Seen, now: Date): boolean {
  const { name } = target;
  const versions = baseline.targets.has(name) ? baselineFrom(baseline, plan, name).nodes[name]?.versions : undefined;
  if (
    !versions ||
    changesIn(
      difference(
        groupBy(versions, ({ id }) => id),
        reading,
      ),
    ).length
  )
    return false;
  const exceptions = new Exceptions(plan, now);
  const oldest = now.getTime() - durationSeconds(plan.maxAge) * 1000;
  return batchGates(plan)
    .filter((gate) => measuresSpeeds(gate) && !exceptions.gateSkip(gate.id, name))
    .every((gate) => {
      const cell = baseline.gates.find((standing) => standing.gate.id === gate.id)?.cells.get(name);
      if (gate.kind === "group" && !matesOf(plan, name)) return true;
      if (!cell?.result || !isCurrent(cell) || !isComplete(cell.result) || cell.findings.some(isInTheWay)) return false;
      return cell.result.recipes[name] === recipeOf(gate, target) && Date.parse(cell.result.at) >= oldest;
    });
}

export function joinedBaselines(snapshots: Snapshot[]): Snapshot {
  return {
    name: distinct(snapshots.map(({ name }) => name)).join("; "),
    titles: Object.assign({}, ...snapshots.map(({ titles }) => titles)),
    nodes: Object.assign({}, ...snapshots.map(({ nodes }) => nodes)),
  };
}
