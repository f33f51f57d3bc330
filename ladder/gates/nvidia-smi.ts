import { gpuCount, runsAsTenant } from "../inventory/plan.ts";
import { atMost, none, oneOf } from "../model/rule.ts";
import { gpus } from "../probes/gpus.ts";
import { kernelLog } from "../probes/kernel-log.ts";
import { offer } from "../probes/offer.ts";
import { pci } from "../probes/pci.ts";
import { GPU_STATE } from "../rules/gate-rule.ts";
import { kernelErrorRule } from "../rules/kernel-log.ts";
import { floor, ordered } from "../rules/ordered.ts";
import { xidLimit } from "../rules/xid.ts";
import type { ReadingGate } from "./gate.ts";

const RESEAT = "Reseat the GPU's board and its riser or cables, and check the slot's settings in the BIOS.";

/** nvidia-smi lists only what the driver bound, so its count is held against the order and against the PCI bus. */
export const nvidiaSmi: ReadingGate = {
  kind: "reading",
  id: "nvidia-smi",
  title: "GPU health",
  needs: [gpus, pci],
  reads: [kernelLog, offer],
  dependsOn: ["gpu", "bmc", "host", "software"],
  tools: () => [["nvidia-smi"]],
  method: () => ["nvidia-smi -q -x"],

  rules(spec, policy) {
    const parts = gpuCount(spec);
    return [
      {
        ...ordered(spec, "gpu.count"),
        headline: true,
        remedy: "Read the kernel log, and power-cycle the node. If the GPU stays away, reseat or replace it.",
      },
      {
        ...ordered(spec, "gpu.count"),
        id: "gpu.pci-count",
        remedy: "Power-cycle the node. If the GPU stays away, reseat or replace it.",
      },
      {
        id: "gpu.allocatable",
        limit: runsAsTenant(policy) ? ordered(spec, "gpu.count").limit : null,
        remedy: "Read the log of the GPU device plugin on this node, and restart it. It leaves out a GPU after an Xid.",
      },
      {
        ...ordered(spec, "gpu.model"),
        parts,
        remedy: "Check the delivery against the order, and the node's profile.",
      },
      {
        ...floor(spec, "gpu.memory", "MiB"),
        parts,
        peers: { percent: 5, outcome: "fail" },
        remedy: "Check the delivery against the order.",
      },
      {
        ...ordered(spec, "gpu.persistence"),
        parts,
        remedy: "Enable and start nvidia-persistenced.",
      },
      {
        ...ordered(spec, "gpu.compute-mode"),
        parts,
        remedy: "Stop MPS, and run `nvidia-smi -c DEFAULT`.",
      },
      { ...ordered(spec, "gpu.mig"), parts, remedy: "Run `nvidia-smi -mig 0`, and reset the GPU." },
      { ...ordered(spec, "gpu.ecc-mode"), parts, remedy: "Run `nvidia-smi -e 1`, and reboot." },
      {
        id: "gpu.ecc-errors",
        universal: true,
        title: "Uncorrectable ECC errors since the driver loaded",
        parts,
        limit: atMost(0, undefined, "nvidia-smi manual"),
        remedy: "Reset the GPU so that it remaps the rows. If errors return, replace it.",
      },
      {
        id: "gpu.memory-repair",
        universal: true,
        underLoad: GPU_STATE,
        parts,
        limit: oneOf(["none"], "nvidia-smi manual; a completed remap is a repair, not a fault"),
        remedy:
          "A pending repair needs a GPU reset. A failed remap, unrepairable memory or an exceeded threshold needs a new GPU.",
      },
      {
        id: "gpu.recovery",
        universal: true,
        underLoad: GPU_STATE,
        parts: 0,
        limit: none("nvidia-smi manual"),
        remedy: "Reset the GPU or reboot the node, as the driver asks.",
      },
      { ...floor(spec, "gpu.pcie-gen"), parts, remedy: RESEAT },
      { ...floor(spec, "gpu.pcie-width", "lanes"), parts, underLoad: GPU_STATE, remedy: RESEAT },
      {
        ...floor(spec, "gpu.uplink-width", "lanes"),
        parts,
        side: true,
        bareMetal: true,
        remedy: "Reseat the cables between the CPU and this GPU's PCIe switch.",
      },
      {
        ...floor(spec, "gpu.temperature-margin", "°C"),
        parts,
        side: true,
        remedy: "Check airflow or coolant flow, and the heat sink's contact.",
      },
      {
        ...floor(spec, "gpu.power-limit", "%"),
        parts,
        remedy: "Restore the default with `nvidia-smi -pl`, and look for a cap set by the BMC.",
      },
      {
        id: "gpu.slowdown",
        universal: true,
        underLoad: GPU_STATE,
        parts,
        limit: oneOf(["none"], "nvidia-smi manual; idling and power capping are normal"),
        remedy: "Check cooling and the power supplies.",
      },
      {
        id: "gpu.xid",
        universal: true,
        title: "Xid and SXid since boot",
        side: true,
        limit: xidLimit(policy),
        remedy:
          "Find the cause in the kernel log, repair it, and reboot the node. Replace the part if the error returns.",
      },
      kernelErrorRule,
    ];
  },
};
