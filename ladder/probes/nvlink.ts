import { type NvlinkGpu, parseNvlinkErrors, parseNvlinkStatus } from "../../parsers/nvlink.ts";
import { hasNvlink } from "../inventory/plan.ts";
import { TOOL_FAULT } from "../model/events.ts";
import { smiPart } from "./facts.ts";
import { counter, FAILS_ELSEWHERE, type Probe, state } from "./probe.ts";
import { addSmiFailures, smiCall } from "./smi-failures.ts";

export const LINK_REMEDY = "Reset the GPUs, or power-cycle the node. If a link stays down, have the hardware replaced.";

function inactiveNote(down: number[]): string | undefined {
  const named = down.length > 1 ? `Links ${down.join(", ")} are` : `Link ${down[0]} is`;
  return down.length ? `${named} inactive. ${LINK_REMEDY}` : undefined;
}

export const nvlinks: Probe<NvlinkGpu[]> = {
  name: "nvlink",
  ...smiCall(() => "nvlink -s"),
  applies: ({ spec }) => hasNvlink(spec),
  parse(text, { sheet }) {
    // It lists the GPUs that answer beside its complaint about one that does not.
    if (addSmiFailures(sheet, text) && !/^GPU \d+:/m.test(text)) return undefined;
    const all = parseNvlinkStatus(text);
    for (const { index, message } of all)
      if (message && /inactive/i.test(message))
        sheet.add(TOOL_FAULT, message, { part: smiPart([], index), note: LINK_REMEDY });
    return all;
  },
  measurements: {
    "nvlink.count": state(
      "Active NVLinks",
      (all, { facts }) =>
        all.map(({ index, activeGBps, inactiveLinks }) => ({
          value: activeGBps.length,
          part: smiPart(facts.gpus, index),
          note: inactiveNote(inactiveLinks),
        })),
      { unit: "links" },
    ),
    "nvlink.rate": state(
      "Slowest NVLink",
      (all, { facts }) =>
        all.map(({ index, activeGBps }) => ({
          ...(activeGBps.length ? { value: Math.min(...activeGBps) } : FAILS_ELSEWHERE),
          part: smiPart(facts.gpus, index),
        })),
      { unit: "GB/s" },
    ),
  },
};

export const nvlinkErrors: Probe<ReturnType<typeof parseNvlinkErrors>> = {
  name: "nvlink errors",
  ...smiCall(() => "nvlink -e"),
  applies: ({ spec }) => hasNvlink(spec),
  exits: "any",
  parse: parseNvlinkErrors,
  measurements: {
    "nvlink.errors": counter("NVLink errors", (all, { facts }) =>
      [...all].map(([index, errors]) => ({ value: errors, part: smiPart(facts.gpus, index) })),
    ),
  },
};
