import { type Files, firstLine, matchPaths, parseFiles } from "../../parsers/files.ts";
import { pciAddressesIn } from "../../parsers/pci.ts";
import { leadingNumber, unreadable } from "../../parsers/text.ts";
import type { Port } from "./facts.ts";

/** NVIDIA's and Mellanox's PCI functions, where each hangs in the tree, and every link's width. */
export const PCI_SCRIPT = `cd "$LADDER_ROOT/sys/bus/pci/devices" || exit
devices= files=
for file in $(grep -lE '0x(10de|15b3)' */vendor); do
  at=\${file%/*}; devices="$devices $at"; files="$files $file $at/class $at/numa_node $at/current_link_speed"
done
grep -sH '' $files */current_link_width
[ -z "$devices" ] || find $devices -maxdepth 0 -printf '%f/path:%l\\n'
echo listed:yes`;

export interface PciDevice {
  pci: string;
  isGpu: boolean;
  numaNode: number | null;
  gen: number | null;
  width: number | null;
  /** The bridges above it, the root port first. */
  bridges: string[];
  /** The width of the link below its root port. */
  uplinkWidth: number | null;
}

const GEN_BY_GT_PER_S = [2.5, 5, 8, 16, 32, 64];

export function readPci(text: string): PciDevice[] {
  const files = parseFiles(text);
  if (!files.has("listed")) throw unreadable("the PCI devices in /sys", text);
  const number = (path: string): number | null => leadingNumber(firstLine(files, path));
  return matchPaths(files, /^(.+)\/vendor$/).map(([pci = ""]) => {
    const bridges = pciAddressesIn(firstLine(files, `${pci}/path`) ?? "").slice(0, -1);
    const numaNode = number(`${pci}/numa_node`);
    return {
      pci,
      isGpu:
        firstLine(files, `${pci}/vendor`) === "0x10de" && /^0x030[02]/.test(firstLine(files, `${pci}/class`) ?? ""),
      numaNode: numaNode === -1 ? null : numaNode,
      gen: GEN_BY_GT_PER_S.indexOf(number(`${pci}/current_link_speed`) ?? 0) + 1 || null,
      width: number(`${pci}/current_link_width`),
      bridges,
      uplinkWidth: number(`${bridges[0] ?? pci}/current_link_width`),
    };
  });
}

/** Counters are left alone here: reading them on an NVSwitch bridge writes errors to the kernel log. */
export const ADAPTERS_SCRIPT = `cd "$LADDER_ROOT/sys/class/infiniband" 2>/dev/null || exit 0
grep -sH '' */fw_ver */board_id */node_guid */ports/*/state */ports/*/rate */ports/*/link_layer
grep -sH PCI_SLOT_NAME */device/uevent
for link in */device/physfn; do [ -e "$link" ] && echo "$link:yes"; done
for verbs in */device/infiniband_verbs/*; do [ -e "$LADDER_ROOT/dev/infiniband/\${verbs##*/}" ] && echo "\${verbs%%/*}/verbs:yes"; done
exit 0`;

export interface Adapter {
  name: string;
  pci: string;
  psid: string | null;
  firmware: string | null;
  guid: string | null;
  /** Whether its device file is there for programs to open. */
  hasVerbs: boolean;
  ports: Port[];
}

/** The physical adapters. A host's own virtual functions are left out. */
export function readAdapters(text: string): Adapter[] {
  const files = parseFiles(text);
  return matchPaths(files, /^([^/]+)\/device\/uevent$/).flatMap(([name = ""]) => {
    const [pci] = pciAddressesIn(firstLine(files, `${name}/device/uevent`) ?? "");
    if (!pci || files.has(`${name}/device/physfn`)) return [];
    const psid = firstLine(files, `${name}/board_id`);
    const ports = readPorts(files, { pci, adapter: name, psid });
    return {
      name,
      pci,
      psid,
      ports,
      firmware: firstLine(files, `${name}/fw_ver`),
      guid: firstLine(files, `${name}/node_guid`),
      hasVerbs: files.has(`${name}/verbs`),
    };
  });
}

function readPorts(files: Files, of: Pick<Port, "pci" | "adapter" | "psid">): Port[] {
  return matchPaths(files, /^([^/]+)\/ports\/(\d+)\/state$/)
    .filter(([adapter]) => adapter === of.adapter)
    .map(([, number]) => {
      const read = (file: string): string | null => firstLine(files, `${of.adapter}/ports/${number}/${file}`);
      return {
        ...of,
        number: Number(number),
        active: read("state") === "4: ACTIVE",
        rateGbps: leadingNumber(read("rate")),
        linkLayer: read("link_layer"),
      };
    });
}

/** The switch port at the far end of each InfiniBand link, which ibstat cannot see. */
export const LEAVES_SCRIPT = `cd "$LADDER_ROOT/sys/class/infiniband" 2>/dev/null || exit 0
for file in $(grep -sl InfiniBand */ports/*/link_layer); do
  at=\${file%/*}; adapter=\${at%%/*}; port=\${at##*/}
  read -r state <"$at/state"
  [ "$state" = "4: ACTIVE" ] && [ ! -e "$adapter/device/physfn" ] || continue
  echo "port $adapter:$port"
  $SUDO smpquery -C "$adapter" -P "$port" -D nodeinfo "0,$port"
  # 255 is one port's refusal. 1 and 127 are sudo's or the shell's, and would only repeat.
  case $? in 0) $SUDO smpquery -C "$adapter" -P "$port" -D nodedesc "0,$port" ;; 1 | 127) exit 1 ;; esac
done`;
