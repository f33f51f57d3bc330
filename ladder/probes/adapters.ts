import { type Files, firstLine, matchPaths, parseFiles } from "../../parsers/files.ts";
import { pciAddressesIn } from "../../parsers/pci.ts";
import { leadingNumber } from "../../parsers/text.ts";
import { partAt } from "../model/subject.ts";
import { type Port, physicalAdapter, physicalPort, portNames } from "./facts.ts";
import { leaves } from "./leaves.ts";
import { lldp, neighbourOn } from "./lldp.ts";
import { gpuOnSwitch, pci } from "./pci.ts";
import { type Found, type Getter, identity, type Probe, perRail, type ReadNode, state } from "./probe.ts";
import { interfaceOf, rocePorts, routableGids } from "./roce-ports.ts";

/** Counters are left alone here: reading them on an NVSwitch bridge writes errors to the kernel log. */
const ADAPTERS_SCRIPT = `cd "$LADDER_ROOT/sys/class/infiniband" 2>/dev/null || exit 0
grep -sH '' */fw_ver */board_id */node_guid */ports/*/state */ports/*/rate */ports/*/link_layer
grep -sH PCI_SLOT_NAME */device/uevent
for link in */device/physfn; do [ -e "$link" ] && echo "$link:$(readlink "$link")"; done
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

/**
 * The physical adapters, and the virtual functions that are declared as rails. ConnectX-8 also lists `smi` devices at
 * their parent's address, which carry only management traffic.
 */
export function readAdapters(text: string, declaredRails: string[] | null): Adapter[] {
  const files = parseFiles(text);
  const addressIn = (path: string): string | undefined => pciAddressesIn(firstLine(files, path) ?? "").at(-1);
  const names = matchPaths(files, /^(?!smi)([^/]+)\/device\/uevent$/).flat();
  return names.flatMap((name) => {
    const pci = addressIn(`${name}/device/uevent`);
    if (!pci) return [];
    const psid = firstLine(files, `${name}/board_id`);
    const parent = addressIn(`${name}/device/physfn`);
    const physical = parent && {
      pci: parent,
      adapter: names.find((one) => addressIn(`${one}/device/uevent`) === parent),
    };
    const ports = readPorts(files, { pci, adapter: name, psid, ...(physical && { physical }) });
    const isRail = ports.flatMap(portNames).some((spelling) => declaredRails?.includes(spelling));
    if (files.has(`${name}/device/physfn`) && !isRail) return [];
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

function readPorts(files: Files, of: Pick<Port, "pci" | "adapter" | "psid" | "physical">): Port[] {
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

function ofEachAdapter(get: (adapter: Adapter) => Found): Getter<Adapter[]> {
  return (all) => all.map((one) => ({ ...get(one), part: partAt(one.pci, `${one.name} (${one.pci})`) }));
}

/** A port with what the other probes know of it. */
function placed(port: Port, { facts, parsed }: ReadNode): Port {
  const nearGpu = facts.hypervisor ? undefined : gpuOnSwitch(port.pci, parsed(pci) ?? []);
  if (port.linkLayer !== "Ethernet")
    return { ...port, nearGpu, leaf: parsed(leaves)?.neighbours.get(physicalPort(port)) };
  const files = parsed(rocePorts) ?? new Map();
  const roce = {
    interface: interfaceOf(files, physicalAdapter(port)),
    gids: routableGids(files, port).map(({ index }) => index),
  };
  // lldpd remembers a neighbour for minutes after its link is gone.
  return { ...port, nearGpu, roce, leaf: port.active ? neighbourOn(parsed(lldp), roce.interface) : undefined };
}

export const adapters: Probe<Adapter[]> = {
  name: "adapters",
  area: "nic",
  script: () => ADAPTERS_SCRIPT,
  parse: (text, { spec }) => readAdapters(text, spec.rails),
  facts: (all, node) => ({ ports: all.flatMap(({ ports }) => ports).map((port) => placed(port, node)) }),
  measurements: {
    "nic.firmware": identity(
      "NIC firmware",
      ofEachAdapter(({ firmware, psid }) => ({ value: firmware, like: psid ?? "no PSID" })),
    ),
    "nic.guid": identity(
      "NIC GUID",
      ofEachAdapter(({ guid }) => ({ value: guid })),
      { listsParts: true, unique: true },
    ),
    "port.names": identity(
      "Ports that the cable plan names",
      (all) => all.flatMap(({ ports }) => ports.flatMap(portNames)).join(" "),
      {
        compared: "never",
      },
    ),
    "rail.device-file": state("Verbs device file", (all, { rails }) =>
      perRail(rails, (port) => ({ value: all.find((one) => one.pci === port.pci)?.hasVerbs ? "present" : "missing" })),
    ),
  },
};
