// What one invocation of a rollout is asked to do.

import { isDeepStrictEqual } from "node:util";
import { without } from "../collections.ts";
import { ladderOf } from "../gates/catalogue.ts";
import { InputError } from "../input-error.ts";
import { exceptionsOf } from "../inventory/edits.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { LoadedInventory } from "../inventory/load.ts";
import { selectNodes } from "../inventory/nodes.ts";
import type { RolloutSettings } from "../inventory/rollout.ts";
import { operator } from "../record/write.ts";
import { batchGates, batchPlan } from "./gates.ts";
import type { Journal, Terms } from "./journal.ts";

export function termsOf(
  { plan, path }: LoadedInventory,
  { versions, scheduler, watch, budget, maxOut }: RolloutSettings,
  asked: { nodes?: string; baseline?: string; command: string[] },
): Terms {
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
    exceptions: exceptionsOf({ ...plan, nodes: [] }).map((pair) => pair.join(": ")),
  };
}

/** Refuses what the folder's journal cannot be carried on with. Returns the nodes of `--again`. */
export function checkAgainst(journal: Journal, terms: Terms, inventory: LoadedInventory, againList?: string): string[] {
  const { plan } = inventory;
  const again = againList === undefined ? [] : selectNodes(againList, plan.nodes).map(({ name }) => name);
  const refuse = (nodes: string[], message: (hostlist: string) => string): void => {
    if (nodes.length) throw new InputError(message(toHostlist(nodes)));
  };
  const namesWhere = (fits: Parameters<Journal["where"]>[0]): string[] => journal.where(fits).map(({ name }) => name);
  const isUnderWay = namesWhere(({ failed, hold }) => failed && hold);
  const isOver = namesWhere(({ failed, hold, upgrade }) => (failed ? !hold : upgrade?.lost));
  refuse(
    without(again, without(again, isUnderWay)),
    (nodes) => `--again: ${nodes} is still being rolled back. Let the rollout finish that first.`,
  );
  refuse(without(again, isOver), (nodes) => `--again: ${nodes} has not failed in this rollout.`);
  refuse(without(again, terms.nodes), (nodes) => `--again: --nodes leaves out ${nodes}.`);

  const active = plan.nodes.flatMap(({ name, excluded }) => (excluded ? [] : name));
  const held = namesWhere(({ hold }) => hold);
  refuse(
    without(held, active),
    (nodes) =>
      `${nodes} is under way in this rollout, and the inventory now lacks or excludes it. Put it back until it is through.`,
  );
  const earlier = journal.terms;
  if (earlier && earlier.scheduler !== terms.scheduler)
    refuse(held, (nodes) => `${nodes} is drained in ${earlier.scheduler}, so rollout.scheduler cannot change now.`);
  if (earlier && !isDeepStrictEqual(earlier.versions, JSON.parse(JSON.stringify(terms.versions))))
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
