// What one invocation of a rollout is asked to do.

import { isDeepStrictEqual } from "node:util";
import { without } from "../collections.ts";
import { ladderOf } from "../gates/catalogue.ts";
import { InputError } from "../input-error.ts";
import { exceptionTermsOf } from "../inventory/edits.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { LoadedInventory } from "../inventory/load.ts";
import { selectedNames, selectNodes } from "../inventory/nodes.ts";
import type { RolloutSettings } from "../inventory/rollout.ts";
import { operator } from "../record/write.ts";
import { batchGates, batchPlan } from "./gates.ts";
import type { Journal } from "./journal.ts";
import type { RolloutRequest } from "./steps.ts";

export function rolloutRequestOf(
  { plan, path }: LoadedInventory,
  { versions, scheduler, watch, budget, maxOut }: RolloutSettings,
  asked: { nodes?: string; baseline?: string; command: string[] },
): RolloutRequest {
  const selected = asked.nodes === undefined ? plan.nodes : selectNodes(asked.nodes, plan.nodes);
  const gates = batchGates(batchPlan(plan)).map(({ id }) => id);
  const { ticket, watermark, paper } = plan;
  return {
    ...{ versions, scheduler, watch, budget, maxOut, ticket, watermark, paper, gates },
    operator: operator(),
    inventoryPath: path,
    command: asked.command,
    baseline: asked.baseline,
    nodes: selected.map(({ name }) => name),
    excluded: Object.fromEntries(plan.nodes.flatMap(({ name, excluded }) => (excluded ? [[name, excluded]] : []))),
    others: without(plan.nodes, selected).map(({ name }) => name),
    gatesLeft: without(
      ladderOf(plan).map(({ id }) => id),
      gates,
    ),
    tolerancePercent: plan.regressionTolerance,
    exceptions: exceptionTermsOf({ ...plan, nodes: [] }).map((pair) => pair.join(": ")),
  };
}

/** Refuses what the folder's journal cannot be carried on with. Returns the nodes of `--again`. */
export function checkAgainst(
  journal: Journal,
  request: RolloutRequest,
  inventory: LoadedInventory,
  againList?: string,
): string[] {
  const { plan } = inventory;
  const named = selectedNames(againList, plan.nodes) ?? [];
  const refuse = (nodes: string[], message: (hostlist: string) => string): void => {
    if (nodes.length) throw new InputError(message(toHostlist(nodes)));
  };
  const namesWhere = (fits: Parameters<Journal["where"]>[0]): string[] => journal.where(fits).map(({ name }) => name);
  // The command that asked for it may be given again, to carry on.
  const again = without(
    named,
    namesWhere(({ round, failed, upgrade }) => round > 1 && !failed && !upgrade?.lost),
  );
  refuse(
    namesWhere(({ name, failed, hold }) => failed && hold && again.includes(name)),
    (nodes) =>
      `--again: ${nodes} is still being rolled back. Let the rollout finish that first, or exclude it for one run.`,
  );
  refuse(
    without(
      again,
      namesWhere(({ failed, upgrade }) => failed || upgrade?.lost),
    ),
    (nodes) => `--again: ${nodes} has not failed in this rollout.`,
  );
  refuse(
    without(again, without(request.nodes, Object.keys(request.excluded))),
    (nodes) => `--again: ${nodes} is excluded, or --nodes leaves it out.`,
  );
  const held = namesWhere(({ hold }) => hold);
  refuse(
    without(
      held,
      plan.nodes.map(({ name }) => name),
    ),
    (nodes) => `${nodes} is drained by this rollout, and the inventory now lacks it. Put it back, and exclude it.`,
  );
  const earlier = journal.request;
  if (earlier && earlier.scheduler !== request.scheduler)
    refuse(held, (nodes) => `${nodes} is drained in ${earlier.scheduler}, so rollout.scheduler cannot change now.`);
  if (earlier && !isDeepStrictEqual(earlier.versions, JSON.parse(JSON.stringify(request.versions))))
    refuse(
      without(
        namesWhere(({ upgrade, failed }) => upgrade && !failed),
        again,
      ),
      (nodes) =>
        `rollout.versions has changed since ${nodes} was upgraded. Other versions are another rollout: use another --out.`,
    );
  return again;
}
