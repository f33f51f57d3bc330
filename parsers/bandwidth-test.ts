import { type CudaError, findCudaError } from "./cuda-error.ts";
import { capture, lines, sections, unreadable } from "./text.ts";

export type Direction = "h2d" | "d2h" | "d2d";

export interface CopyPoint {
  bytes: number;
  /** In the run's own `unit`. */
  rate: number;
}

export interface BandwidthTest {
  /** An index out of range falls back to GPU 0 and passes, so this is the only word on what was measured. */
  devices: { index: number; name: string }[];
  /** `--device=all` prints the sum over GPUs. */
  cumulative: boolean;
  unit: "GB/s" | "MB/s";
  copies: Record<Direction, CopyPoint[]>;
  /** Null when the output is cut off. PASS says nothing about speed. */
  result: string | null;
  error: CudaError | null;
}

const HEADINGS: Record<string, Direction> = {
  "Host to Device": "h2d",
  "Device to Host": "d2h",
  "Device to Device": "d2d",
};

/** One or more runs of bandwidthTest, as tables or with `--csv`. */
export function parseBandwidthTest(text: string): BandwidthTest[] {
  const runs = sections(lines(text), /^\[CUDA Bandwidth Test\]/).map(({ body }) => readRun(body));
  if (!runs.length) throw unreadable("bandwidthTest", text);
  return runs;
}

function readRun(all: string[]): BandwidthTest {
  const copies: BandwidthTest["copies"] = { h2d: [], d2h: [], d2d: [] };
  const devices: BandwidthTest["devices"] = [];
  let direction: Direction | undefined;
  for (const line of all) {
    const device = /^Device (\d+): (.+)/.exec(line);
    const heading = /^(\w+ to \w+) Bandwidth, /.exec(line);
    const row = /^(\d+)\s+(\d+\.\d+)$/.exec(line);
    const csv = /^bandwidthTest-(H2D|D2H|D2D)\S* Bandwidth = ([\d.]+) [GM]B\/s,.* Size = (\d+) bytes/.exec(line);
    if (device) devices.push({ index: Number(device[1]), name: device[2] ?? "" });
    if (heading) direction = HEADINGS[heading[1] ?? ""];
    if (row && direction) copies[direction].push({ bytes: Number(row[1]), rate: Number(row[2]) });
    if (csv) copies[csv[1]?.toLowerCase() as Direction].push({ bytes: Number(csv[3]), rate: Number(csv[2]) });
  }
  return {
    devices,
    cumulative: devices.length > 1 || all.some((line) => line.includes("Cumulative Bandwidth")),
    unit: all.some((line) => line.includes("MB/s")) ? "MB/s" : "GB/s",
    copies,
    result: capture(all, /^Result = (PASS|FAIL)$/),
    error: findCudaError(all),
  };
}

/** The rate of the largest copy in GB/s. The builds that print MB/s divide by 2^20. */
export function largestCopyGBps(run: BandwidthTest, direction: Direction): number | null {
  const largest = run.copies[direction].toSorted((a, b) => a.bytes - b.bytes).at(-1);
  if (!largest) return null;
  return run.unit === "GB/s" ? largest.rate : Math.round((largest.rate * 2 ** 20) / 1e8) / 10;
}
