// What can force traffic between a GPU and its rail through the processor: ACS and the IOMMU.
import { parseAcsRedirects } from "../../parsers/lspci.ts";
import { lines } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import type { Port } from "./facts.ts";
import { type PciDevice, pci } from "./pci.ts";
import { type Found, isBareMetal, onBareMetal, type Probe, perRail, setting } from "./probe.ts";

/** The switch ports between a rail and the GPUs that share its switch. Elsewhere ACS does no harm. */
function bridgesToGpus(rail: PciDevice, devices: PciDevice[]): string[] {
  const near = devices.filter(
    ({ isGpu, bridges }) => isGpu && bridges[0] !== undefined && bridges[0] === rail.bridges[0],
  );
  const apart = (a: PciDevice, b: PciDevice): string[] => a.bridges.filter((bridge) => !b.bridges.includes(bridge));
  return distinct(near.flatMap((gpu) => [...apart(gpu, rail), ...apart(rail, gpu)]));
}

function acsOf(port: Port, redirects: Map<string, boolean>, devices: PciDevice[]): Found {
  const device = devices.find((one) => one.pci === port.pci);
  const bridges = device ? bridgesToGpus(device, devices) : [];
  const redirecting = bridges.filter((bridge) => redirects.get(bridge));
  if (redirecting.length) return { value: `redirects at ${redirecting.join(", ")}` };
  return device && bridges.every((bridge) => redirects.has(bridge))
    ? { value: "off" }
    : { value: null, note: "lspci does not show these bridges' extended capabilities" };
}

/** Class 0604 is the PCI bridges. */
export const LSPCI_ARGUMENTS = "-D -vvv -d ::0604";

export const acs: Probe<Map<string, boolean>> = {
  name: "lspci",
  area: "host",
  applies: isBareMetal,
  script: () => `$SUDO lspci ${LSPCI_ARGUMENTS}`,
  exits: "any",
  parse: parseAcsRedirects,
  measurements: {
    "topo.acs": setting(
      "ACS between rail and GPU",
      onBareMetal((redirects, node) => perRail(node.rails, (port) => acsOf(port, redirects, node.parsed(pci) ?? []))),
      { compared: "between runs" },
    ),
  },
};

const IOMMU_MODES: Record<string, string> = {
  off: "off",
  identity: "passthrough",
  DMA: "translating",
  "DMA-FQ": "translating",
};

/** The mode of each GPU's own IOMMU group. The kernel command line alone misses the distribution's default. */
export const iommu: Probe<string[]> = {
  name: "iommu",
  area: "host",
  applies: isBareMetal,
  needsFacts: true,
  script: ({ facts }) => `cd "$LADDER_ROOT/sys/bus/pci/devices" || exit
for file in ${facts.gpus.map((gpu) => `${gpu.pci}/iommu_group/type`).join(" ")}; do if [ -e "\${file%/*}" ]; then cat "$file" || exit; else echo off; fi; done`,
  parse: (_, { evidence }) => (evidence.exitCode ? undefined : lines(evidence.stdout)),
  measurements: {
    "host.iommu": setting(
      "IOMMU",
      onBareMetal((modes) => distinct(modes.map((mode) => IOMMU_MODES[mode] ?? mode)).map((value) => ({ value }))),
      { compared: "between runs" },
    ),
  },
};
