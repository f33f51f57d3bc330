import { distinct } from "../collections.ts";
import type { Fabric } from "../model/fabric.ts";
import { type FabricRail, fabricRailsOf, railKey } from "../probes/fabric.ts";
import { portLabel } from "../probes/facts.ts";
import type { Target } from "../probes/target.ts";

export interface FabricScans {
  fabrics: Fabric[];
  /** The nodes whose rails are all on those fabrics. */
  nodes: string[];
  /** The readers that have a rail which no scan saw, with why. */
  unseen: Map<string, { problem: string; evidence?: string }>;
}

export type Scanner = (
  from: FabricRail,
  unseen: Map<string, FabricRail>,
) => Promise<Fabric | { problem: string; evidence?: string }>;

/** What keeps this many nodes from scanning keeps all. */
const MOST_FAILED_READERS = 3;

/** One scan for each fabric that the readers' rails are on. It also covers every other known node on those. */
export async function scanFabrics(readers: Target[], known: Target[], scan: Scanner): Promise<FabricScans> {
  const railsOf = new Map(known.map((target) => [target.name, fabricRailsOf(target)]));
  const keyOf = ({ guid, port }: FabricRail): string => railKey(guid, port.number);
  const unseen = new Map([...railsOf.values()].flat().map((rail) => [keyOf(rail), rail]));
  const lacking = (node: string): FabricRail | undefined => railsOf.get(node)?.find((rail) => unseen.has(keyOf(rail)));
  const fabrics: Fabric[] = [];
  const failed = new Map<string, { problem: string; evidence?: string }>();
  for (const { name } of readers) {
    for (
      let rail = lacking(name);
      rail && !failed.has(name) && failed.size < MOST_FAILED_READERS;
      rail = lacking(name)
    ) {
      const found = await scan(rail, unseen);
      if ("problem" in found) failed.set(name, found);
      else if (unseen.has(keyOf(rail)))
        failed.set(name, { problem: `the scan does not list ${portLabel(rail.port)}`, evidence: found.evidence });
      else fabrics.push(found);
    }
  }
  const onThem = new Set(
    fabrics.flatMap(({ switches }) => switches.flatMap(({ rails }) => rails.map(([, node]) => node))),
  );
  const nodes = distinct(known.map(({ name }) => name)).filter((node) => onThem.has(node) && !lacking(node));
  const [anyFailure = { problem: "it has no active InfiniBand rail" }] = failed.values();
  const left = readers.filter(({ name }) => !onThem.has(name) || lacking(name));
  return { fabrics, nodes, unseen: new Map(left.map(({ name }) => [name, failed.get(name) ?? anyFailure])) };
}
