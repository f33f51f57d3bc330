import { type Neighbours, parseNeighbours } from "../../parsers/smpquery.ts";
import { firstComplaint, lastLine } from "../../parsers/text.ts";
import { cableMeasurements } from "./cables.ts";
import { physicalPort, portPart } from "./facts.ts";
import { FAILS_ELSEWHERE, identity, isBareMetal, type Probe, perRail } from "./probe.ts";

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

/** What `ibstat` has for the cable of such a rail. The gate `links` judges it. */
export const OVER_ETHERNET = "an Ethernet link";

type Leaves = Neighbours & { whyUnread: string };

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
    ...cableMeasurements<Leaves>("InfiniBand", (get, { refusals, whyUnread }, { rails }) =>
      perRail(rails, (port) => {
        if (!port.active) return FAILS_ELSEWHERE;
        if (port.linkLayer !== "InfiniBand") return { value: OVER_ETHERNET };
        return port.leaf ? get(port.leaf, rails) : { value: null, note: refusals.get(physicalPort(port)) ?? whyUnread };
      }),
    ),
  },
};
