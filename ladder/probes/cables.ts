import type { Neighbour } from "../../parsers/smpquery.ts";
import { portPart } from "./facts.ts";
import { type Found, identity, onBareMetal, type Probe, type ReadNode } from "./probe.ts";
import type { Rail } from "./rails.ts";

/** What the ids of the cabling checks begin with. */
export const CABLING = { InfiniBand: "rail", Ethernet: "roce" } as const;
export type LinkLayer = keyof typeof CABLING;

type OfCable = (leaf: Neighbour, rails: Rail[]) => Found;

function placeOf({ name, guid, port }: Neighbour): string {
  return `${name} (${guid}) port ${port}`;
}

/** Rails are numbered as they are declared, so a number means the same on every node of a group. */
function railsOnLeaf(leaf: Neighbour, rails: Rail[]): Found {
  const sharing = rails.flatMap(({ port }, index) => (port?.leaf?.guid === leaf.guid ? index + 1 : []));
  const about = { like: leaf.guid, farEnd: { rails: sharing.length, isAdapter: !!leaf.isAdapter } };
  return leaf.isAdapter
    ? { ...about, value: `cabled to another adapter, ${leaf.name}` }
    : { ...about, value: `rail ${sharing.join("+")}` };
}

/** Each rail's leaf, as like those of the nodes whose next rail shares a leaf with this one's. */
function besideNextRail(rails: Rail[], layer: LinkLayer): Found[] {
  const cables = rails.flatMap(({ port }, index) => (port?.linkLayer === layer ? { port, number: index + 1 } : []));
  return cables.flatMap(({ port, number }, index) => {
    const [{ leaf }, next] = [port, cables[(index + 1) % cables.length]?.port.leaf];
    return leaf && !leaf.isAdapter && next
      ? { value: leaf.guid, part: portPart(port), like: `${number} ${next.guid}` }
      : [];
  });
}

/** Where each rail's cable ends. They only restate the identity `port.leaf`, in the forms that the rules need. */
export function cableMeasurements<Parsed>(
  layer: LinkLayer,
  ofEachCable: (get: OfCable, parsed: Parsed, node: ReadNode) => Found[],
): Probe<Parsed>["measurements"] {
  const ofEach = (title: string, get: OfCable) =>
    identity<Parsed>(
      title,
      onBareMetal((parsed, node) => ofEachCable(get, parsed, node)),
      { compared: "never" },
    );
  return {
    [`${CABLING[layer]}.leaf`]: ofEach("Rail on its leaf", railsOnLeaf),
    [`${CABLING[layer]}.cable`]: ofEach("Leaf and port", (leaf) => ({ value: placeOf(leaf) })),
    [`${CABLING[layer]}.stray`]: identity<Parsed>(
      "Switch that the rail reaches",
      (_, { rails, facts }) => (facts.hypervisor ? undefined : besideNextRail(rails, layer)),
      { compared: "never", occasional: true },
    ),
  };
}
