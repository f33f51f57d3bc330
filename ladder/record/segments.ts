// A soak's segments, one line each in a file for each node. No verdict rests on them: the log holds their totals.

import type { Summary } from "../jobs/soak/telemetry.ts";
import { type AcceptanceRecord, attemptFolder } from "./entries.ts";
import { ifThere } from "./files.ts";

export interface Segment {
  /** From 1, in the soak that it belongs to. */
  number: number;
  at: string;
  /** The node's time under load at its end, this one included if it was counted. */
  totalSeconds: number;
  /** Of all-reduce's worst window. */
  busbwGBps?: number;
  /** Each with one value for each GPU, in the order of their addresses. */
  gpus: Partial<Record<keyof Summary | "tflops", (number | null)[]>>;
}

export function segmentsPath(attempt: number, node: string): string {
  return `${attemptFolder(attempt)}/evidence/soak/${node}.jsonl`;
}

/** Those of the node's latest soak, through all the attempts that added to it. A last line that was cut off is left out. */
export function readSegments({ folder, attempts }: AcceptanceRecord, node: string): Segment[] {
  let segments: Segment[] = [];
  for (const { number } of attempts) {
    const lines = ifThere(folder, segmentsPath(number, node))?.toString().split("\n").slice(0, -1) ?? [];
    const own: Segment[] = lines.filter((line) => /^\{[^\0]*\}$/.test(line)).map((line) => JSON.parse(line));
    const [first] = own;
    if (first) segments = [...segments.filter((earlier) => earlier.number < first.number), ...own];
  }
  return segments;
}
