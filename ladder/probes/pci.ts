import { firstLine, matchPaths, parseFiles } from "../../parsers/files.ts";
import { pciAddressesIn } from "../../parsers/pci.ts";
import { leadingNumber, unreadable } from "../../parsers/text.ts";
import { devicePart, type Port } from "./facts.ts";
import { type Getter, onBareMetal, type Probe, perRail, state } from "./probe.ts";

/** NVIDIA's and Mellanox's PCI functions, where each hangs in the tree, and every link's width and speed. */
const PCI_SCRIPT = `cd "$LADDER_ROOT/sys/bus/pci/devices" || exit
devices= files=
for file in $(grep -lE '0x(10de|15b3)' */vendor); do
  at=\${file%/*}; devices="$devices $at"; files="$files $file $at/class $at/numa_node"
done
grep -sH '' $files */current_link_width */current_link_speed
[ -z "$devices" ] || find $devices -maxdepth 0 -printf '%f/path:%l\\n'
echo listed:yes`;

/** The link of one device or bridge. */
export interface PciLink {
  pci: string;
  gen: number | null;
  width: number | null;
}

export interface PciDevice extends PciLink {
  isGpu: boolean;
  numaNode: number | null;
  /** The bridges above it, the root port first. */
  bridges: string[];
  /** Their links, but for the last one's, which is the device's own. A root port with nothing else below it stays. */
  uplinks: PciLink[];
}

/** Of these links, the one with the least of a measure. Ports inside a switch may show none. */
function weakest(links: PciLink[], measure: "gen" | "width"): PciLink | undefined {
  return links.filter((link) => link[measure]).sort((a, b) => Number(a[measure]) - Number(b[measure]))[0];
}

/** A root port and a switch's upstream port. */
const BRIDGES_OF_ONE_SWITCH = 2;

export function gpuOnSwitch(address: string, devices: PciDevice[]): Port["nearGpu"] {
  const own = devices.find((device) => device.pci === address)?.bridges ?? [];
  return devices
    .filter(({ isGpu }) => isGpu)
    .map((gpu) => ({ pci: gpu.pci, bridges: gpu.bridges.filter((bridge) => own.includes(bridge)).length }))
    .filter(({ bridges }) => bridges >= BRIDGES_OF_ONE_SWITCH)
    .sort((a, b) => b.bridges - a.bridges)[0];
}

const GEN_BY_GT_PER_S = [2.5, 5, 8, 16, 32, 64];

function readPci(text: string): PciDevice[] {
  const files = parseFiles(text);
  if (!files.has("listed")) throw unreadable("the PCI devices in /sys", text);
  const number = (path: string): number | null => leadingNumber(firstLine(files, path));
  const link = (pci: string): PciLink => ({
    pci,
    gen: GEN_BY_GT_PER_S.indexOf(number(`${pci}/current_link_speed`) ?? 0) + 1 || null,
    width: number(`${pci}/current_link_width`),
  });
  return matchPaths(files, /^(.+)\/vendor$/).map(([pci = ""]) => {
    const bridges = pciAddressesIn(firstLine(files, `${pci}/path`) ?? "").slice(0, -1);
    const numaNode = number(`${pci}/numa_node`);
    return {
      ...link(pci),
      isGpu:
        firstLine(files, `${pci}/vendor`) === "0x10de" && /^0x030[02]/.test(firstLine(files, `${pci}/class`) ?? ""),
      numaNode: numaNode === -1 ? null : numaNode,
      bridges,
      uplinks: bridges.slice(0, Math.max(1, bridges.length - 1)).map(link),
    };
  });
}

/** The weakest link between each rail and the processor. An adapter with a switch of its own hides a weak one above it. */
function ofEachRail(measure: "gen" | "width"): Getter<PciDevice[]> {
  return onBareMetal((devices, { rails }) =>
    perRail(rails, (port) => {
      const device = devices.find((one) => one.pci === (port.physical ?? port).pci);
      const link = device?.[measure] ? weakest([device, ...device.uplinks], measure) : undefined;
      const note = `The weak link is above the adapter, at ${link?.pci}. Reseat the riser or cables there, and check the slot in the BIOS.`;
      return { value: link?.[measure] ?? null, note: link && link !== device ? note : undefined };
    }),
  );
}

export const pci: Probe<PciDevice[]> = {
  name: "pci",
  area: "gpu",
  script: () => PCI_SCRIPT,
  parse: readPci,
  measurements: {
    "gpu.pci-count": state("GPUs on the PCI bus", (devices) => devices.filter(({ isGpu }) => isGpu).length, {
      compared: "between runs",
    }),
    "gpu.uplink-width": state(
      "PCIe width above the GPU",
      onBareMetal((devices, { facts }) =>
        devices
          .filter(({ isGpu }) => isGpu)
          .map((gpu) => ({
            value: weakest(gpu.bridges.length ? gpu.uplinks : [gpu], "width")?.width ?? null,
            part: devicePart(facts.gpus, gpu.pci),
          })),
      ),
      { unit: "lanes" },
    ),
    "rail.pcie-width": state("PCIe width on the way to the adapter", ofEachRail("width"), {
      area: "nic",
      unit: "lanes",
    }),
    "rail.pcie-gen": state("PCIe generation on the way to the adapter", ofEachRail("gen"), { area: "nic" }),
  },
};
