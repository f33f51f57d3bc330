import type { Neighbour } from "../../parsers/smpquery.ts";
import { groupBy } from "../collections.ts";
import { portLabel } from "./facts.ts";
import type { Policy } from "./gate.ts";
import type { Rail } from "./rails.ts";
import type { Limit, Rule } from "./rule.ts";
import type { Sheet } from "./sheet.ts";
import { byMajority } from "./version-limit.ts";

export const CABLING_IDS = ["rail.leaf", "rail.cable"];

/** Rails are numbered as they are declared, so a number means the same on every node of a group. */
export function measureCabling(
  sheet: Sheet,
  rails: Rail[],
  neighbours: Map<string, Neighbour>,
  whyUnread: string,
): void {
  const cables = rails.flatMap(({ port }, index) =>
    port ? { port, number: index + 1, leaf: neighbours.get(`${port.adapter}:${port.number}`) } : [],
  );
  for (const { port, leaf } of cables) {
    const part = portLabel(port);
    if (port.linkLayer !== "InfiniBand") {
      for (const id of CABLING_IDS) sheet.add(id, NO_SMP, { part });
    } else if (!port.active) {
      sheet.moot(CABLING_IDS, part);
    } else if (!leaf) {
      for (const id of CABLING_IDS) sheet.add(id, null, { part, note: whyUnread });
    } else {
      const sharing = cables.filter((other) => other.leaf?.guid === leaf.guid).map(({ number }) => number);
      sheet.add("rail.leaf", `rail ${sharing.join("+")}`, {
        part,
        like: leaf.guid,
        quote: `${leaf.name} (${leaf.guid}) port ${leaf.port}`,
      });
      sheet.add("rail.cable", `${leaf.name} (${leaf.guid}) port ${leaf.port}`, { part });
    }
  }
}

/** RoCE switches do not answer subnet management queries. */
export const NO_SMP = "not visible on RoCE";

function leafLimit(railOptimised: boolean | undefined): Limit {
  return {
    text: railOptimised ? "one rail on each leaf" : "the same rails as the leaf's other nodes",
    origin: "on a rail-optimised fabric a leaf serves one rail",
    judge(measurement, peers) {
      if (measurement.value === NO_SMP) return { met: "not-applicable" };
      if (railOptimised && String(measurement.value).includes("+")) return false;
      const { met, text } = byMajority(measurement, peers);
      return { met, text: `${text} ports of leaf ${measurement.like}` };
    },
  };
}

function planLimit(cables: NonNullable<Policy["cables"]>): Limit {
  const byNode = groupBy(cables, ({ node }) => node);
  return {
    text: "as in the cable plan",
    origin: "the cable plan",
    judge({ value, part = "" }, _, node) {
      if (value === NO_SMP) return { met: "unjudged", text: "as in the cable plan, which RoCE cannot show" };
      const cable = byNode.get(node)?.find(({ rail }) => part.split(/[ ()]+/).includes(rail));
      if (!cable) return { met: "unjudged", text: "a row in the cable plan, which has none for this rail" };
      const [, name = "", guid = "", port] = /^(.*) \((0x\w+)\) port (\d+)$/.exec(String(value)) ?? [];
      const digits = (text: string): string => text.replace(/^0x|:/gi, "").replace(/^0+/, "").toLowerCase();
      // A managed switch describes itself as "MF0;NAME:MODEL/U1".
      const names = [name, /;(.+):/.exec(name)?.[1] ?? name].map((spelling) => spelling.toLowerCase());
      const sameLeaf = names.includes(cable.leaf.toLowerCase()) || digits(cable.leaf) === digits(guid);
      return { met: sameLeaf && Number(port) === cable.port, text: `${cable.leaf} port ${cable.port}` };
    },
  };
}

export function cablingRules({ cabling, cables }: Policy, parts: number): Rule[] {
  const shared = { parts, side: true, bareMetal: true };
  return [
    {
      ...shared,
      id: "rail.leaf",
      title: "Rail on its leaf",
      limit: cabling.railOptimised === false ? null : leafLimit(cabling.railOptimised),
      remedy: "This cable sits in another rail's leaf. Move it; two on one node are usually swapped.",
    },
    {
      ...shared,
      id: "rail.cable",
      title: "Leaf and port",
      limit: cables && planLimit(cables),
      remedy: "Move the cable to the planned port, or correct the plan.",
    },
  ];
}
