import { parseSmi, type SmiGpu, type SmiReport } from "../../parsers/nvidia-smi.ts";
import { BUSY, TOOL_FAULT } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import { gpuPart } from "./facts.ts";
import { pci } from "./pci.ts";
import { counter, type Found, type Getter, identity, type Probe, type ReadNode, setting, state } from "./probe.ts";
import {
  POWER_CAP_TIME,
  SLOWDOWN_TIME,
  SOFT_THERMAL_TIME,
  slowdownState,
  TEMPERATURE_MARGIN,
  withSoftThermal,
} from "./slowdown.ts";
import { addSmiFailures, GPU_LOST } from "./smi-failures.ts";
import { LOCATE, locate } from "./tools.ts";

export const FABRIC_READY = "Completed/Success";
const GPU_UUID = "gpu.uuid";

/** A mode that will change at the next reset is as wrong as one that is wrong now. */
function withPending(current: string | null, pending: string | null): string | null {
  return current && pending && pending !== current ? `${current}, ${pending} pending` : current;
}

function repairState(gpu: SmiGpu): string | null {
  if (gpu.remapFailure === "Yes") return "remap failed";
  if (gpu.unrepairableMemory) return "unrepairable memory";
  if (gpu.sramThresholdExceeded === "Yes") return "SRAM error threshold exceeded";
  if (gpu.remapPending === "Yes") return "remap pending";
  if (gpu.repairPending) return "channel or TPC repair pending";
  // NVML cannot tell while MIG instances exist, and MIG has a rule of its own.
  if (gpu.migMode === "Enabled") return "none";
  return gpu.remapPending && gpu.remapFailure && "none";
}

/** Many healthy GPUs report none of these. */
function fabricTroubles({ fabricSummary, fabricBandwidth, fabricRouteUnhealthy }: SmiGpu): string[] {
  return [
    ...(fabricSummary && fabricSummary !== "Healthy" ? [`fabric health ${fabricSummary}`] : []),
    ...(fabricBandwidth && fabricBandwidth !== "Full" ? [`fabric bandwidth ${fabricBandwidth}`] : []),
    ...(fabricRouteUnhealthy ? ["an unhealthy fabric route"] : []),
  ];
}

function powerLimitPercent({ powerLimitW, defaultPowerLimitW }: SmiGpu): number | null {
  return powerLimitW && defaultPowerLimitW && Math.round((1000 * powerLimitW) / defaultPowerLimitW) / 10;
}

function fabricStateOf(gpu: SmiGpu): string {
  return [`${gpu.fabricState ?? "N/A"}/${gpu.fabricStatus ?? "N/A"}`, ...fabricTroubles(gpu)].join(", ");
}

/** A lost GPU is a fault of its own, and has no values. */
function ofEachGpu(get: (gpu: SmiGpu, node: ReadNode) => Measurement["value"] | Found | undefined): Getter<SmiReport> {
  return (report, node) =>
    report.gpus.flatMap((gpu, index) => {
      const got = gpu.lost ? undefined : get(gpu, node);
      const found = typeof got === "object" && got ? got : { value: got as Measurement["value"] };
      return got === undefined ? [] : { ...found, part: gpuPart({ index, pci: gpu.pci }) };
    });
}

/** Older drivers have none of these counters. */
function timeIn(get: (gpu: SmiGpu) => number | null): Getter<SmiReport> {
  return ofEachGpu((gpu) => {
    const us = get(gpu);
    return gpu.slowdownUs === null || us === null ? undefined : us / 1000;
  });
}

/** nvidia-smi lists only what the driver bound. */
function countOf(report: SmiReport, node: ReadNode): Found {
  const unbound = (node.parsed(pci) ?? []).filter(
    (one) => one.isGpu && !report.gpus.some((gpu) => gpu.pci === one.pci),
  );
  if (!unbound.length || !report.gpus.length) return { value: report.gpus.length };
  return {
    value: report.gpus.length,
    part: unbound.map((one) => `GPU ${one.pci}`).join(", "),
    note: "This GPU is on the PCI bus, but the driver did not bind it. Read the kernel log, and power-cycle the node.",
  };
}

/** A cluster UUID stands for a rack, and a clique for one partition of it. */
function cliqueOf({ nvlinkDomain }: SmiGpu): Found | undefined {
  const [rack, clique] = nvlinkDomain?.split("/") ?? [];
  return clique ? { value: clique, like: rack } : undefined;
}

/** A card in a PCIe slot gives a module id too, which is the same on all. */
function socketsOf(report: SmiReport, node: ReadNode): ReturnType<Getter<SmiReport>> {
  const areSockets = new Set(report.gpus.map(({ moduleId }) => moduleId)).size > 1;
  return ofEachGpu(({ moduleId }) => (areSockets && moduleId !== null ? `module ${moduleId}` : undefined))(
    report,
    node,
  );
}

const label = { compared: "never", occasional: true } as const;
const inMs = { unit: "ms", occasional: true } as const;

export const gpus: Probe<SmiReport> = {
  name: "nvidia-smi",
  area: "gpu",
  gpu: true,
  // The supported clocks are more than half of the output, and nothing reads them. What comes before the XML is passed on
  // at once, since it may name the GPU that the tool then hangs on.
  script: ({ spec }) => `${LOCATE}\n${locate("nvidia-smi", spec)} || exit 127
trim() {
  while IFS= read -r line || [ -n "$line" ]; do printf '%s\\n' "$line"; case $line in "<"*) break ;; esac; done
  grep -av '^[[:space:]]*<supported_graphics_clock>[0-9]* MHz</supported_graphics_clock>$'
}
{ code=$({ { "$found" -q -x 3>&- 4>&-; echo $? >&3; } | trim >&4; } 3>&1); } 4>&1
exit "\${code:-1}"`,
  parse(text, { sheet }) {
    if (addSmiFailures(sheet, text) && !text.includes("</nvidia_smi_log>")) return undefined;
    const report = parseSmi(text);
    for (const [index, gpu] of report.gpus.entries())
      if (gpu.lost) sheet.add(TOOL_FAULT, gpu.lost, { part: gpuPart({ index, pci: gpu.pci }), note: GPU_LOST });
    return report;
  },
  facts: (report, node) => ({
    gpus: report.gpus.map((gpu, index) => ({
      index,
      pci: gpu.pci,
      numaNode: node.parsed(pci)?.find((device) => device.pci === gpu.pci)?.numaNode ?? null,
    })),
    nvlinkDomain: report.gpus.find((gpu) => gpu.nvlinkDomain)?.nvlinkDomain ?? undefined,
  }),
  explainGrowth: withSoftThermal,
  measurements: {
    "gpu.count": state("GPUs in nvidia-smi", countOf, { compared: "between runs" }),
    "gpu.serial": identity(
      "GPU serial",
      ofEachGpu((gpu) => gpu.serial),
      { unique: true },
    ),
    [GPU_UUID]: identity(
      "GPU UUID",
      ofEachGpu((gpu) => gpu.uuid),
      { listsParts: true, unique: true },
    ),
    "gpu.model": identity(
      "GPU model",
      ofEachGpu((gpu) => gpu.name),
      { compared: "never" },
    ),
    "gpu.part-number": identity(
      "GPU part number",
      ofEachGpu((gpu) => gpu.partNumber ?? undefined),
      label,
    ),
    "gpu.slot": identity("GPU's socket", socketsOf, label),
    "gpu.memory": identity(
      "GPU memory",
      ofEachGpu((gpu) => gpu.memoryTotalMiB),
      { unit: "MiB", compared: "never" },
    ),
    "gpu.vbios": identity(
      "VBIOS",
      ofEachGpu((gpu) => gpu.vbios),
    ),
    "gpu.inforom": identity(
      "InfoROM",
      ofEachGpu((gpu) => gpu.inforom),
    ),
    "gpu.gsp": identity(
      "GSP firmware",
      ofEachGpu((gpu) => gpu.gsp ?? "not in use"),
    ),
    "gpu.persistence": setting(
      "Persistence mode",
      ofEachGpu((gpu) => gpu.persistence),
    ),
    "gpu.compute-mode": setting(
      "Compute mode",
      ofEachGpu((gpu) => gpu.computeMode),
    ),
    "gpu.mig": setting(
      "MIG mode",
      ofEachGpu((gpu) => withPending(gpu.migMode, gpu.migPending)),
    ),
    "gpu.ecc-mode": setting(
      "ECC mode",
      ofEachGpu((gpu) => withPending(gpu.eccMode, gpu.eccPending)),
    ),
    "gpu.power-limit": setting("Power limit, of the default", ofEachGpu(powerLimitPercent), { unit: "%" }),
    "gpu.pcie-gen": state(
      "PCIe generation that the link can reach",
      ofEachGpu((gpu) => gpu.pcieGenMax),
    ),
    "gpu.pcie-width": state(
      "GPU PCIe width",
      ofEachGpu((gpu) => gpu.pcieWidth),
      { unit: "lanes" },
    ),
    "gpu.memory-repair": state("Memory repair outstanding", ofEachGpu(repairState)),
    "gpu.slowdown": state("Thermal or hardware slowdown", ofEachGpu(slowdownState)),
    "gpu.recovery": state(
      "Recovery action due",
      ofEachGpu(({ recoveryAction }) => (recoveryAction && recoveryAction !== "None" ? recoveryAction : undefined)),
      { occasional: true },
    ),
    [TEMPERATURE_MARGIN]: state(
      "Margin to the maximum temperature",
      ofEachGpu((gpu) => gpu.tempMarginC),
      {
        unit: "°C",
        compared: "between runs",
        drifts: true,
      },
    ),
    [BUSY]: state(
      "A job is using the GPUs",
      ofEachGpu((gpu) => gpu.computeProcesses?.join(", ") || undefined),
      {
        compared: "never",
        occasional: true,
      },
    ),
    "fabric.state": state(
      "NVLink fabric registration",
      ofEachGpu((gpu, { spec }) => (spec.traits.fabricState || gpu.fabricState ? fabricStateOf(gpu) : undefined)),
    ),
    "fabric.clique": setting("NVLink clique", ofEachGpu(cliqueOf), { occasional: true }),
    "gpu.ecc-errors": counter(
      "Uncorrectable ECC errors",
      ofEachGpu((gpu) => gpu.eccUncorrectableVolatile),
    ),
    "gpu.corrected-ecc": counter(
      "Corrected ECC errors",
      ofEachGpu((gpu) => gpu.eccCorrectableVolatile),
    ),
    [SLOWDOWN_TIME]: counter(
      "Time in thermal or power-brake slowdown",
      timeIn((gpu) => gpu.slowdownUs),
      inMs,
    ),
    [SOFT_THERMAL_TIME]: counter(
      "Time in software thermal slowdown",
      timeIn((gpu) => gpu.softThermalUs),
      inMs,
    ),
    [POWER_CAP_TIME]: counter(
      "Time at the power cap",
      timeIn((gpu) => gpu.powerCapUs),
      inMs,
    ),
  },
};
