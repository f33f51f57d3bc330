import { cached } from "../collections.ts";
import { activeNodes, type Plan, specOf } from "../inventory/plan.ts";
import type { Measurement } from "../model/measurement.ts";
import { type Facts, noFacts } from "./facts.ts";
import { chooseRails, findRails, type RailChoice } from "./rails.ts";
import type { Setup, Target } from "./target.ts";

/** What is known of a node from its latest reading. */
export interface Known {
  facts: Facts;
  measurements?: Measurement[];
}

/** Each node as the gates see it. Undeclared rails are inferred from the facts of its whole group. */
export function targetsOf(plan: Plan, known: Map<string, Known>): Map<string, Target> {
  const nodes = activeNodes(plan);
  const choices = new Map<string, RailChoice>();
  return new Map(
    nodes.map(({ name, group, unit, bmc }) => {
      const spec = specOf(plan, { group });
      const fleet = (): Facts[] => nodes.flatMap((node) => (node.group === group && known.get(node.name)?.facts) || []);
      const railChoice = cached(choices, group, () => chooseRails(spec, fleet()));
      const { facts = noFacts(), measurements = [] } = known.get(name) ?? {};
      const rails = findRails(railChoice.names, facts);
      return [name, { name, unit, plan, spec, hasBmc: !!bmc, facts, railChoice, rails, measurements }];
    }),
  );
}

/** A node with its facts, and with the rails that it shows by itself. */
export function withFacts(unread: Target, facts: Facts): Target {
  const railChoice = chooseRails(unread.spec, [facts]);
  return { ...unread, facts, railChoice, rails: findRails(railChoice.names, facts) };
}

/** Each node's setup. Nodes that are set up alike share one object, so a recipe is worked out once for them all. */
export function setupsOf(plan: Plan, targets: Map<string, Target>): Map<string, Setup> {
  const known = new Map<string, Setup>();
  return new Map(
    activeNodes(plan).map(({ name, group }) => {
      const { spec, railChoice, hasBmc, facts } = targets.get(name) as Target;
      const own = {
        hasBmc,
        facts: { tools: facts.tools, ncclSettings: facts.ncclSettings, imageDigest: facts.imageDigest },
      };
      return [name, cached(known, JSON.stringify([group, own]), () => ({ plan, spec, railChoice, ...own }))];
    }),
  );
}
