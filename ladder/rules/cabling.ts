import { guidOf, switchName } from "../../parsers/ibnetdiscover.ts";
import { groupBy, without } from "../collections.ts";
import type { Cable, Policy } from "../inventory/plan.ts";
import type { Limit } from "../model/rule.ts";
import { byMajority } from "../model/version-limit.ts";
import { CABLING, type LinkLayer } from "../probes/cables.ts";
import { OVER_ETHERNET } from "../probes/leaves.ts";
import type { GateRule } from "./gate-rule.ts";

function leafLimit(railOptimised: boolean | undefined): Limit {
  return {
    text: railOptimised ? "one rail on each leaf" : "the same rails as the leaf's other nodes",
    origin: "on a rail-optimised fabric a leaf serves one rail",
    judge(measurement, peers) {
      if (measurement.value === OVER_ETHERNET) return { met: "not-applicable" };
      const { rails = 1, isAdapter } = measurement.farEnd ?? {};
      if (isAdapter) {
        const remedy =
          "Move the cable to its leaf. For nodes that are joined with no switch, set cabling.railOptimised to false.";
        return { met: false, text: "a switch", remedy };
      }
      if (railOptimised && rails > 1) return false;
      if (!peers.majority(measurement))
        return { met: false, text: `one rail on leaf ${measurement.like}, where no rail has the most ports` };
      const { met, text } = byMajority(measurement, peers);
      return { met, text: `${text} ports of leaf ${measurement.like}` };
    },
  };
}

const MOST_STRAYS = 3;

/**
 * Finds a cable in a switch where no other cable disagrees with it. Nodes that share the next rail's leaf must share this
 * rail's too. A leaf that many other ports use passes, since leaves need not all divide the nodes at the same place.
 */
function withItsNeighbours(leafId: string): Limit {
  return {
    text: "the leaf that its neighbours use",
    origin: "nodes that share one rail's leaf share the others'",
    judge(measurement, peers) {
      const most = peers.majority(measurement);
      if (!most || most.value === measurement.value) return true;
      const ports = peers.count({ id: leafId, like: String(measurement.value), value: null });
      return {
        met: ports === 1 ? false : ports > MOST_STRAYS || ports * 2 > most.count || "warn",
        text: `${most.value}, as on ${most.count} neighbours`,
      };
    },
  };
}

/** Whether a plan's cell means this switch: by its GUID, its description, or its name with or without a domain. */
function namesSwitch(written: string, { name, guid }: { name: string; guid: string }): boolean {
  return spellingsOf({ name, guid }).some((one) => one === written.toLowerCase() || one === guidOf(written));
}

export function spellingsOf({ name, guid }: { name: string; guid: string }): string[] {
  return [name, switchName(name), switchName(name).replace(/\..*/, ""), guidOf(guid)].map((one) => one.toLowerCase());
}

function planLimit(cables: Cable[], hasLinksGate: boolean): Limit {
  const byNode = groupBy(cables, ({ node }) => node);
  return {
    text: "as in the cable plan",
    origin: "the cable plan",
    judge({ value, part = "" }, _, node) {
      if (value === OVER_ETHERNET)
        return hasLinksGate
          ? { met: "not-applicable" }
          : {
              met: "unjudged",
              remedy: "Add `links: true` to the inventory. That gate checks such cables through LLDP.",
            };
      // A rail may be listed by its name and again by its address.
      const rows = byNode.get(node())?.filter(({ rail }) => part.split(/[ ()]+/).includes(rail)) ?? [];
      if (!rows.length)
        return { met: "unjudged", text: "a row in the cable plan", remedy: "Add this rail to the cable plan." };
      const [, name = "", guid = "", port = ""] = /^(.*) \((\S+)\) port (.+)$/.exec(String(value)) ?? [];
      const isMet = (row: Cable): boolean =>
        namesSwitch(row.leaf, { name, guid }) && port.toLowerCase() === String(row.port).toLowerCase();
      const cable = rows.find((row) => !isMet(row)) ?? (rows[0] as Cable);
      return { met: isMet(cable), text: `${cable.leaf} port ${cable.port}`, typed: true };
    },
  };
}

/** A row for a port that the node does not have would never be checked. */
function rowsLimit(cables: Cable[]): Limit {
  const byNode = groupBy(cables, ({ node }) => node);
  return {
    text: "each one a port of its node",
    origin: "the cable plan",
    judge({ value }, _, node) {
      const unknown = without(byNode.get(node())?.map(({ rail }) => rail) ?? [], String(value).split(" "));
      const remedy = "The node has no such port. Correct this row of the cable plan, or find the adapter.";
      return !unknown.length || { met: "unjudged", part: unknown.join(", "), remedy };
    },
  };
}

/** The same rules hold for both kinds of link. */
export function cablingRules({ cabling, cables, links }: Policy, layer: LinkLayer, parts: number): GateRule[] {
  const shared = { parts, side: true, bareMetal: true };
  const leafId = `${CABLING[layer]}.leaf`;
  return [
    {
      ...shared,
      id: leafId,
      limit: cabling.railOptimised === false ? null : leafLimit(cabling.railOptimised),
      remedy: "This cable sits in another rail's leaf. Move it; two on one node are usually swapped.",
    },
    {
      ...shared,
      id: `${CABLING[layer]}.stray`,
      parts: 0,
      limit: cabling.railOptimised === false || cables ? null : withItsNeighbours(leafId),
      remedy: "This cable sits in a switch that hardly any other rail uses. Move it to its rail's leaf.",
    },
    {
      ...shared,
      id: `${CABLING[layer]}.cable`,
      limit: cables && planLimit(cables, !!links),
      remedy: "Move the cable to the planned port, or correct the plan.",
    },
  ];
}

export function planRowsRule({ cables }: Policy): GateRule {
  const limit = cables && rowsLimit(cables);
  return { id: "port.names", parts: 0, side: true, bareMetal: true, limit, remedy: "Correct the cable plan." };
}
