import { parseSmiFailures, type SmiFailure } from "../../parsers/nvidia-smi-failure.ts";
import type { Spec } from "../inventory/plan.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import { devicePart } from "./facts.ts";
import type { Probe } from "./probe.ts";
import { INSTALL_IT, type Sheet } from "./sheet.ts";
import { located } from "./tools.ts";

export const GPU_LOST = "Power-cycle the node. If the GPU is lost again, reseat or replace it.";

const CAUSES: Record<SmiFailure["kind"], string> = {
  "driver-library-mismatch": "The driver was upgraded without a reboot. Reboot the node.",
  "driver-not-loaded": "Load the NVIDIA kernel module; check that it is built for the running kernel.",
  "gpu-unreachable": GPU_LOST,
  "no-devices": "The driver found no GPU. Read the kernel log for the reason.",
  "no-permission": "Give this user access to /dev/nvidia*.",
  "nvml-init-failed": "Check the /dev/nvidia* files and the kernel log, then reboot the node.",
  "no-topology": "nvidia-smi says this when a GPU does not answer. Read the kernel log, and power-cycle the node.",
  "inforom-corrupt": "Have the vendor reflash or replace the GPU.",
};

/** Adds what nvidia-smi said in place of its answer or beside it, and tells whether it said any such thing. */
export function addSmiFailures(sheet: Sheet, text: string): boolean {
  const failures = parseSmiFailures(text);
  for (const { kind, message, pci } of failures) {
    sheet.add(kind === "no-permission" ? TOOL_ERROR : TOOL_FAULT, message, {
      part: pci ? devicePart([], pci) : undefined,
      note: CAUSES[kind],
      quote: message,
    });
  }
  return failures.length > 0;
}

/** Whether an error is only a program or a right that is missing, which says nothing of a GPU. */
export function isOfSetUp({ note }: Measurement): boolean {
  return note === INSTALL_IT || note === CAUSES["no-permission"];
}

/** How a probe runs nvidia-smi with these arguments. */
export function smiCall(words: (spec: Spec) => string): Pick<Probe, "area" | "gpu" | "script"> {
  return { area: "gpu", gpu: true, script: ({ spec }) => located("nvidia-smi", spec, words(spec)) };
}
