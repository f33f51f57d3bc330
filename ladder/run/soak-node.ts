// One node's part in a soak: its totals so far, and what each segment adds to them.

import { median } from "../collections.ts";
import { soak } from "../gates/soak.ts";
import { gpuCount } from "../inventory/plan.ts";
import { OF_ONE_SEGMENT, SOAK, totalIn, totalOf } from "../jobs/soak/checks.ts";
import type { Summary } from "../jobs/soak/telemetry.ts";
import { type Judged, stops } from "../judge/check.ts";
import { Fleet } from "../judge/fleet.ts";
import { CORRUPTION, TOOL_FAULT } from "../model/events.ts";
import { type Measurement, NO_EVENT } from "../model/measurement.ts";
import { USUAL_QUANTILE } from "../model/rule.ts";
import { subjectKey } from "../model/subject.ts";
import { cudaOrder } from "../probes/facts.ts";
import type { Target } from "../probes/target.ts";
import type { Segment } from "../record/segments.ts";
import { lags } from "../rules/gemm.ts";
import type { Burn } from "./measurer.ts";

/** After so many lost segments in a row, the cause is the node's error. */
const MOST_LOST = 3;

function isFault({ id, value }: Measurement): boolean {
  return id === CORRUPTION || id === TOOL_FAULT || (id === SOAK.slowdown && value !== NO_EVENT && value !== null);
}

/**
 * Clocks take minutes to settle, so the speeds of a run's first segment are left out. One below half of the best is
 * kept: no warm-up is that slow.
 */
function withoutWarmUp(measurements: Measurement[]): Measurement[] {
  const best = Math.max(...measurements.map(({ id, value }) => (id === SOAK.gemm ? Number(value) : 0)));
  return measurements.filter(({ id, value }) => id !== SOAK.gemm || Number(value) < best / 2);
}

/**
 * Holds each GPU against like GPUs in the same segment, and keeps that reference with any that lags: the worst segments of
 * a whole soak are no yardstick for it. `others` are the totals of the group's nodes that are not soaking.
 */
export function addLaggards(nodes: SoakingNode[], others: Measurement[][], when: string): void {
  const each = gpuCount((nodes[0] as SoakingNode).target.spec);
  const earlier = others
    .flat()
    .flatMap((one) => (one.id === SOAK.usualGemm ? Array(each).fill({ ...one, id: SOAK.gemm }) : []));
  const fleet = new Fleet([{ node: "", measurements: [...nodes.flatMap(({ speeds }) => speeds), ...earlier] }]);
  for (const node of nodes) {
    const { speeds } = node;
    if (!speeds[0]) continue;
    const { like } = speeds[0];
    const usual = fleet.quantile(speeds[0], USUAL_QUANTILE);
    const lagging = speeds.filter(({ value }) => lags(Number(value), usual));
    const own = { id: SOAK.usualGemm, value: median(speeds.map(({ value }) => Number(value))), like };
    node.add([own, ...lagging.map((one) => ({ ...one, usual, like: `${like}, in one segment` }))], when);
  }
}

/** What a soak goes on from: an earlier result's totals, without what stopped it and is now measured again. */
export function totalsToResume(measurements: Measurement[], { findings }: Judged): Measurement[] {
  const ofJobs = findings.flatMap((check) => (!check.node && stops(check) ? check.check : []));
  return measurements.filter(({ id }) => !OF_ONE_SEGMENT.includes(id) && !ofJobs.includes(id));
}

export class SoakingNode {
  totals: Measurement[];
  /** The last output that was kept. */
  evidence?: string;
  /** When it was last read with no fault. */
  cleanAt?: string;
  /** This run has something to store: a finished segment, or a reason why there is none. */
  hasNews = false;
  /** The segment under way. `isSound` until something keeps it from being counted. */
  segment?: { burn: Burn; isSound: boolean; seconds: number; busbwGBps?: number; isLost?: true; evidence?: string };
  /** The totals that the log has. */
  stored?: Measurement[];
  private lostInARow = 0;
  /** The segments that this run has counted. */
  private counted = 0;

  constructor(
    readonly target: Target,
    earlier: Measurement[],
    readonly course: NonNullable<Judged["soak"]>,
  ) {
    this.totals = totalOf([{ id: SOAK.time, value: 0 }], earlier);
  }

  get seconds(): number {
    return totalIn(this.totals, SOAK.time);
  }

  get segmentNumber(): number {
    return totalIn(this.totals, SOAK.segments) + 1;
  }

  /**
   * Whether the soak is finished: its time is up, and it has a burn after the warm-up and, with several GPUs, an all-
   * reduce. After three segments it stops waiting for those.
   */
  hasHad(seconds: number): boolean {
    const { plan, spec } = this.target;
    const due = [plan.soak?.command ? SOAK.exit : SOAK.gemm, ...(gpuCount(spec) > 1 ? [SOAK.busbw] : [])];
    return this.seconds >= seconds && (this.counted > 2 || due.every((id) => this.totals.some((one) => one.id === id)));
  }

  /** Its GPUs' speeds in the segment under way, if that counts. */
  get speeds(): Measurement[] {
    return this.segment?.isSound ? this.segment.burn.measurements.filter(({ id }) => id === SOAK.gemm) : [];
  }

  /** The best median of this test so far, unless that job was of quite another size. */
  usualBusbw(path: string, hosts: number): number | undefined {
    const { value, usual: size = 0 } =
      this.totals.find(({ id, like }) => id === SOAK.usualBusbw && like === path) ?? {};
    return size <= hosts * 2 && hosts <= size * 2 ? Number(value) : undefined;
  }

  add(measurements: Measurement[], when: string): void {
    this.totals = totalOf(
      this.totals,
      measurements.map((one) => ({ when, ...one })),
    );
    this.hasNews ||= measurements.length > 0;
  }

  /** A burn that could not be measured adds its faults and its errors, and no value. */
  addBurn(burn: Burn, { isWarmUp, isMeasured }: { isWarmUp: boolean; isMeasured: boolean }, when: string): void {
    const { measurements, isLost, seconds } = burn;
    const isSound = isMeasured && !isLost;
    this.segment = { burn, isSound, seconds };
    // A resumed soak must be stored again, so that its result also depends on this run's load window.
    this.hasNews ||= this.segmentNumber > 1;
    const errors = isLost ? [] : measurements.filter(({ id }) => OF_ONE_SEGMENT.includes(id));
    const exit = measurements.filter(({ id }) => id === SOAK.exit);
    if (isSound) this.add(isWarmUp ? withoutWarmUp(measurements) : measurements, when);
    else this.add([...measurements.filter(isFault), ...errors, ...exit], when);
  }

  /** The segment is repeated. `causes` stop the node if that happens again and again. */
  lose(causes: Measurement[], when: string): void {
    if (this.segment?.isLost) return;
    if (this.segment) Object.assign(this.segment, { isSound: false, isLost: true });
    const errors = causes.filter(({ id }) => OF_ONE_SEGMENT.includes(id));
    const note = `That time is not counted. The last cause: ${errors[0]?.value}.`;
    this.add([{ id: SOAK.lost, value: 1, note }, ...(++this.lostInARow < MOST_LOST ? [] : errors)], when);
  }

  /** Counts the segment, once the node has been read after it with no fault. */
  count(): void {
    if (!this.segment?.isSound) return;
    this.lostInARow = 0;
    this.counted++;
    this.totals = totalOf(this.totals, [
      { id: SOAK.time, value: Math.round(this.segment.seconds * 10) / 10 },
      { id: SOAK.segments, value: 1 },
    ]);
    this.segment = undefined;
  }

  /** Undefined for a segment that gave no sample. */
  summary(at: string): Segment | undefined {
    const { burn, seconds = 0, busbwGBps } = this.segment ?? {};
    const some = burn?.gpus.find(Boolean);
    if (!burn || !some) return undefined;
    const columns = (Object.keys(some) as (keyof Summary)[]).map((key) => [
      key,
      burn.gpus.map((gpu) => gpu?.[key] ?? null),
    ]);
    const tflops = cudaOrder(this.target.facts.gpus).map(
      ({ pci }) => burn.measurements.find((one) => one.id === SOAK.gemm && subjectKey(one) === pci)?.value ?? null,
    );
    const [number, totalSeconds] = [this.segmentNumber, Math.round((this.seconds + seconds) * 10) / 10];
    return { number, at, totalSeconds, busbwGBps, gpus: { tflops, ...Object.fromEntries(columns) } };
  }

  keepOutput(): void {
    const name = `${soak.id}/segment-${String(this.segmentNumber).padStart(4, "0")}/${this.target.name}`;
    if (this.segment) this.segment.evidence ??= this.segment.burn.keep(name);
    this.evidence = this.segment?.evidence ?? this.evidence;
  }
}
