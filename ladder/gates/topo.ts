import { gpuCount, hasNvlink, railCount } from "../inventory/plan.ts";
import { oneOf } from "../model/rule.ts";
import { pairsBelow } from "../model/subject.ts";
import { gpus } from "../probes/gpus.ts";
import { acs, iommu, LSPCI_ARGUMENTS } from "../probes/isolation.ts";
import { nvlinkErrors, nvlinks } from "../probes/nvlink.ts";
import { imex, services } from "../probes/services.ts";
import { gpuPaths, peerSupport } from "../probes/topo.ts";
import { nvlinkRules, peerPathRemedy } from "../rules/nvlink.ts";
import { ordered } from "../rules/ordered.ts";
import type { ReadingGate } from "./gate.ts";

export const topo: ReadingGate = {
  kind: "reading",
  id: "topo",
  title: "NVLink and topology",
  // From H100 on, links train and the fabric state stays "Completed" without the fabric manager, so all are checked.
  needs: [gpuPaths, peerSupport, nvlinks, services, imex],
  reads: [gpus, nvlinkErrors, acs, iommu],
  dependsOn: ["gpu", "nic", "host", "software"],
  tools: () => [["nvidia-smi"]],
  recipe: ({ railChoice, spec }) => [railChoice.names, spec.virtual],
  method: ({ spec }) => [
    "nvidia-smi topo -m",
    ...(hasNvlink(spec) ? ["nvidia-smi topo -p2p n", "nvidia-smi nvlink -s"] : ["nvidia-smi topo -p2p r"]),
    ...(spec.virtual ? [] : [`lspci ${LSPCI_ARGUMENTS}`]),
  ],

  rules(spec) {
    const pairs = pairsBelow(gpuCount(spec)).length;
    const rails = railCount(spec) ?? 1;
    const bare = { side: true, bareMetal: true };
    return [
      ...nvlinkRules(spec),
      {
        ...ordered(spec, "topo.gpu-path"),
        parts: pairs,
        remedy: `${peerPathRemedy(spec)} Power-cycle the node, and if the path stays wrong, have the hardware replaced.`,
      },
      {
        id: "topo.p2p",
        parts: pairs,
        limit: oneOf(["OK"], "NCCL troubleshooting guide"),
        remedy: peerPathRemedy(spec),
      },
      {
        ...ordered(spec, "topo.nic-path"),
        ...bare,
        parts: rails,
        remedy: "Move the adapter to its GPU's PCIe switch, and check that `rails` lists only compute adapters.",
      },
      {
        id: "topo.acs",
        ...bare,
        parts: rails,
        limit: spec.traits.pciePeers ? oneOf(["off"], "NCCL troubleshooting guide") : null,
        remedy: "Turn ACS off in the BIOS. A fix with setpci is lost at the next boot.",
      },
      {
        ...ordered(spec, "host.iommu"),
        ...bare,
        remedy: "Boot with iommu=pt, or turn the IOMMU off in the BIOS.",
      },
    ];
  },
};
