// One segment's burn on one node: its load, with the GPUs sampled meanwhile.

import { firstComplaint, lastLine, lines, Unreadable } from "../../../parsers/text.ts";
import { distinct } from "../../collections.ts";
import { durationSeconds } from "../../inventory/duration.ts";
import { TOOL_ERROR } from "../../model/events.ts";
import { NO_EVENT } from "../../model/measurement.ts";
import { cudaOrder, gpuPart } from "../../probes/facts.ts";
import type { Sheet } from "../../probes/sheet.ts";
import type { Target } from "../../probes/target.ts";
import type { Evidence } from "../../remote/batch.ts";
import type { Command } from "../../remote/batch-script.ts";
import { utcSecond } from "../../wording.ts";
import { SOAK } from "./checks.ts";
import { loadOn } from "./loads.ts";
import {
  LONGEST_GAP_SECONDS,
  OUTLAST_TERM,
  readTelemetry,
  type Summary,
  untilItsInputEnds,
  withTelemetry,
} from "./telemetry.ts";

export const BURN = "burn";

export function burnCommand(node: Target, seconds: number): Command {
  const { script, filter } = loadOn(node);
  const load = `{ ${OUTLAST_TERM}; (\n${script(node, seconds)}\n) 2>&1; printf '\\nladder: exit %s\\n' $?; } | ${untilItsInputEnds(filter)}`;
  return {
    name: BURN,
    place: "load",
    script: withTelemetry(node, load, seconds),
    seconds: seconds + durationSeconds(node.plan.deadlines.benchmark),
    gpu: true,
  };
}

export interface Burnt {
  /** For how long every GPU was busy. */
  seconds: number;
  /** In the order of their addresses. */
  gpus: (Summary | undefined)[];
}

function addTelemetry(sheet: Sheet, { facts }: Target, seconds: number, evidence: Evidence): Burnt {
  const { gpus: summaries, slowdowns } = readTelemetry(evidence.stderr);
  const gpus = cudaOrder(facts.gpus).map((gpu, position) => {
    const [part, summary] = [gpuPart(gpu), summaries.get(gpu.pci)];
    const about = { part, from: BURN };
    const own = slowdowns.filter(({ pci }) => pci === gpu.pci);
    const when = own[0] && `at ${utcSecond(Date.parse(evidence.startedAt) + own[0].afterSeconds * 1000)}`;
    if (when) sheet.add(SOAK.slowdown, distinct(own.map(({ reason }) => reason)).join(", "), { ...about, when });
    if (!summary) return { part };
    if (!when) sheet.add(SOAK.slowdown, summary.slowedSeconds === null ? null : NO_EVENT, about);
    // GPUs at the back of a chassis are warmer than those at the front.
    if (summary.hottestC !== null) sheet.add(SOAK.temperature, summary.hottestC, { ...about, like: `${position}` });
    sheet.add(SOAK.pcieGen, summary.pcieGen, about);
    sheet.add(SOAK.pcieWidth, summary.pcieWidth, about);
    return { part, summary };
  });
  const wall = evidence.ms / 1000;
  const worst = (rank: (summary: Summary | undefined) => number): { value: number; part?: string } => {
    const [first] = gpus.toSorted((a, b) => rank(b.summary) - rank(a.summary));
    return { value: Math.abs(rank(first?.summary)), part: first?.part.label };
  };
  const busy = worst((summary) => -(summary?.busySeconds ?? 0));
  const gap = worst((summary) => summary?.gapSeconds ?? wall);
  if (evidence.ending === "exit") {
    const unsampled = gpus.find(({ summary }) => !summary)?.part.label;
    const said = lines(evidence.stderr).find((line) => !line.startsWith("telemetry "));
    if (unsampled)
      sheet.add(TOOL_ERROR, `nvidia-smi gave no sample of it${said ? `: ${said}` : ""}`, {
        part: unsampled,
        from: BURN,
      });
    else {
      const mishap = gap.value > LONGEST_GAP_SECONDS ? "hung" : undefined;
      sheet.add(SOAK.gap, gap.value, { part: gap.part, from: BURN, mishap });
      sheet.add(SOAK.landed, Math.min(100, Math.round((100 * busy.value) / seconds)), { part: busy.part, from: BURN });
    }
  }
  return { seconds: Math.min(busy.value, wall), gpus: gpus.map(({ summary }) => summary) };
}

/** Adds what a burn showed. One that was cut off keeps only its faults. */
export function measureBurn(sheet: Sheet, node: Target, seconds: number): Burnt {
  const load = loadOn(node);
  sheet.read(
    BURN,
    (_, { stdout }) => {
      const [text = "", exit] = stdout.split(/\nladder: exit (\d+)\s*$/);
      try {
        load.measure(sheet, text, node.facts.gpus, Number(exit ?? 0));
      } catch (error) {
        if (!(error instanceof Unreadable) || !Number(exit)) throw error;
        throw new Unreadable(`${load.name}: exit ${exit}: ${firstComplaint(text) ?? lastLine(text) ?? error.message}`);
      }
      if (exit === undefined) throw new Unreadable("its output is cut off");
      sheet.add(SOAK.load, load.name);
    },
    "any",
  );
  return addTelemetry(sheet, node, seconds, sheet.find(BURN));
}
