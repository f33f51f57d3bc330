import { type Neighbour, type Neighbours, parseNeighbours } from "../../parsers/smpquery.ts";
import { firstComplaint, lastLine } from "../../parsers/text.ts";
import { physicalPort, portPart } from "./facts.ts";
import { lldp } from "./lldp.ts";
import { type Found, type Getter, identity, isBareMetal, MOOT, onBareMetal, type Probe, perRail } from "./probe.ts";
import type { Rail } from "./rails.ts";

/** The switch port at the far end of each InfiniBand link, which ibstat cannot see. */
const LEAVES_SCRIPT = `cd "$LADDER_ROOT/sys/class/infiniband" 2>/dev/null || exit 0
for file in $(grep -sl InfiniBand */ports/*/link_layer); do
  at=\${file%/*}; adapter=\${at%%/*}; port=\${at##*/}
  case $adapter in smi*) continue ;; esac
  read -r state <"$at/state"
  [ "$state" = "4: ACTIVE" ] && [ ! -e "$adapter/device/physfn" ] || continue
  echo "port $adapter:$port"
  $SUDO smpquery -C "$adapter" -P "$port" -D nodeinfo "0,$port"
  # 255 is one port's refusal. 1 and 127 are sudo's or the shell's, and would only repeat.
  case $? in 0) $SUDO smpquery -C "$adapter" -P "$port" -D nodedesc "0,$port" ;; 1 | 127) exit 1 ;; esac
done`;

/** Many sites run no lldpd. Only with the gate `links` is its answer due. */
export const NO_LLDP = "not heard through LLDP";

type Leaves = Neighbours & { whyUnread: string };

function placeOf({ name, guid, port }: Neighbour): string {
  return `${name} (${guid}) port ${port}`;
}

function ofEachCable(get: (leaf: Neighbour, rails: Rail[]) => Found): Getter<Leaves> {
  return onBareMetal(({ refusals, whyUnread }, { rails, plan, parsed }) =>
    perRail(rails, (port) => {
      if (!port.active) return MOOT;
      if (port.leaf) return get(port.leaf, rails);
      if (port.linkLayer === "InfiniBand") return { value: null, note: refusals.get(physicalPort(port)) ?? whyUnread };
      return plan.links ? { value: null, note: parsed(lldp)?.whyUnread } : { value: NO_LLDP };
    }),
  );
}

/** Rails are numbered as they are declared, so a number means the same on every node of a group. */
function railsOnLeaf(leaf: Neighbour, rails: Rail[]): Found {
  const sharing = rails.flatMap(({ port }, index) => (port?.leaf?.guid === leaf.guid ? index + 1 : []));
  const about = { like: leaf.guid, farEnd: { rails: sharing.length, isAdapter: !!leaf.isAdapter } };
  return leaf.isAdapter
    ? { ...about, value: `cabled to another adapter, ${leaf.name}`, quote: leaf.guid }
    : { ...about, value: `rail ${sharing.join("+")}`, quote: placeOf(leaf) };
}

/** Each rail's leaf, as like those of the nodes whose next rail shares a leaf with this one's. */
function besideNextRail(rails: Rail[]): Found[] {
  const cables = rails.flatMap(({ port }, index) => (port ? { port, number: index + 1 } : []));
  return cables.flatMap(({ port, number }, index) => {
    const [{ leaf }, next] = [port, cables[(index + 1) % cables.length]?.port.leaf];
    return leaf && !leaf.isAdapter && next
      ? { value: leaf.guid, part: portPart(port), like: `${number} ${next.guid}` }
      : [];
  });
}

const restated = { compared: "never" } as const;

export const leaves: Probe<Leaves> = {
  name: "smpquery",
  area: "nic",
  applies: isBareMetal,
  script: () => LEAVES_SCRIPT,
  exits: "any",
  parse: (_, { evidence: { stdout, stderr } }) => ({
    ...parseNeighbours(stdout),
    whyUnread: firstComplaint(stderr) ?? lastLine(stderr) ?? "the leaf did not answer",
  }),
  measurements: {
    "port.leaf": identity("Leaf port", (_, { facts }) =>
      facts.ports.flatMap((port) =>
        port.leaf ? { value: `${port.leaf.guid} port ${port.leaf.port}`, part: portPart(port) } : [],
      ),
    ),
    "rail.leaf": identity("Rail on its leaf", ofEachCable(railsOnLeaf), restated),
    "rail.cable": identity(
      "Leaf and port",
      ofEachCable((leaf) => ({ value: placeOf(leaf) })),
      restated,
    ),
    "rail.stray": identity(
      "Switch that the rail reaches",
      (_, { rails, facts }) => (facts.hypervisor ? undefined : besideNextRail(rails)),
      {
        ...restated,
        occasional: true,
      },
    ),
  },
};
