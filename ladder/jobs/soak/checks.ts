// The soak's measurements, and how each adds up over its segments.

import { BUSY, TOOL_ERROR } from "../../model/events.ts";
import { type Measurement, NO_EVENT } from "../../model/measurement.ts";
import { subjectKey } from "../../model/subject.ts";

export const SOAK = {
  time: "soak.time",
  segments: "soak.segments",
  lost: "soak.lost-segments",
  load: "soak.load",
  exit: "soak.exit",
  landed: "soak.landed",
  gap: "soak.gap",
  gemm: "gemm.speed",
  /** A node's median in its latest segment, and the best median of its all-reduce. No rule holds these: later segments are held to them. */
  usualGemm: "soak.usual-gemm",
  usualBusbw: "soak.usual-busbw",
  slowdown: "soak.slowdown",
  temperature: "soak.temperature",
  pcieGen: "soak.pcie-gen",
  pcieWidth: "soak.pcie-width",
  busbw: "soak.busbw",
  fall: "soak.busbw-fall",
} as const;

type Fold = (earlier: Measurement, later: Measurement) => Measurement;

const sum: Fold = (earlier, later) => ({ ...later, value: Number(earlier.value) + Number(later.value) });

const latest: Fold = (_, later) => later;

/** The higher rank is kept, and in a tie the earlier, which tells when it began. */
function keeping(rank: (value: Measurement["value"]) => number): Fold {
  return (earlier, later) => (rank(later.value) > rank(earlier.value) ? later : earlier);
}

const lowest = keeping((value) => (value === null ? Number.NEGATIVE_INFINITY : -value));
const highest = keeping((value) => (value === null ? Number.NEGATIVE_INFINITY : +value));
const firstEvent = keeping((value) => (value === NO_EVENT ? 0 : value === null ? 1 : 2));

const FOLDS: Record<string, Fold> = {
  [SOAK.time]: sum,
  [SOAK.segments]: sum,
  [SOAK.lost]: sum,
  [SOAK.load]: latest,
  [SOAK.usualGemm]: latest,
  [SOAK.usualBusbw]: latest,
  [SOAK.exit]: highest,
  [SOAK.landed]: lowest,
  [SOAK.gap]: highest,
  [SOAK.gemm]: lowest,
  [SOAK.temperature]: highest,
  [SOAK.pcieGen]: lowest,
  [SOAK.pcieWidth]: lowest,
  [SOAK.busbw]: lowest,
  [SOAK.fall]: highest,
};

/** A node's soak so far with more added: the worst of each part, so that it takes the same room at any length. */
export function totalOf(earlier: Measurement[], later: Measurement[]): Measurement[] {
  const totals = new Map<string, Measurement>();
  for (const one of [...earlier, ...later]) {
    const fold = FOLDS[one.id];
    const key = fold && !one.subject?.label ? `${one.id} ${one.like}` : `${one.id} ${one.like} ${subjectKey(one)}`;
    const known = totals.get(key);
    totals.set(key, known ? (fold ?? firstEvent)(known, one) : one);
  }
  return [...totals.values()];
}

/** These say that one segment could not be measured, and nothing of those before it. */
export const OF_ONE_SEGMENT: string[] = [TOOL_ERROR, BUSY, SOAK.landed, SOAK.gap];

export function totalIn(measurements: Measurement[], id: string): number {
  return Number(measurements.find((one) => one.id === id)?.value ?? 0);
}
