import { capture, lines, unreadable } from "./text.ts";

export interface BurntGpu {
  /** Null without a progress line that shows it at work. */
  gflops: number | null;
  /** Its results differed. The count is of no use: it is reset every 10%, and overflows. */
  wasWrong: boolean;
  died: boolean;
}

export interface GpuBurn {
  /** In CUDA's order. */
  gpus: BurntGpu[];
  /** It got as far as its verdict on each GPU. */
  complete: boolean;
}

interface Progress {
  percent: number;
  gpus: { done: number; gflops: number; errors: number }[];
}

const STEP_PERCENT = 5;
const WARM_UP_PERCENT = 20;

function progressIn(line: string): Progress | [] {
  const [, percent, work = "", errors = ""] = /(\d+\.\d)% +proc'd: (.*?) errors: (.*?) temps:/.exec(line) ?? [];
  const counts = errors.match(/-?\d+/g) ?? [];
  const gpus = [...work.matchAll(/(-?\d+)K? \((\d+) Gflop\/s\)/g)].map(([, done, gflops], index) => ({
    done: Number(done),
    gflops: Number(gflops),
    errors: Number(counts[index]),
  }));
  return gpus.length && gpus.length === counts.length ? { percent: Number(percent), gpus } : [];
}

/** The last line of each step, since one is printed whenever any GPU reports. */
function thinned(all: Progress[]): Progress[] {
  return [...new Map(all.map((line) => [Math.floor(line.percent / STEP_PERCENT), line])).values()];
}

/** No batch of work takes so long. */
const STALL_SECONDS = 60;

/** A GPU that hangs keeps its last speed on the screen, and ends as OK. It counts as 0 while its work stands still. */
function speedOf(index: number, steps: Progress[], seconds: number): number | null {
  const grew = (gpu: number, at: number): boolean => steps[at]?.gpus[gpu]?.done !== steps[at - 1]?.gpus[gpu]?.done;
  const speeds = steps.flatMap(({ percent, gpus }, at) => {
    const own = gpus[index];
    if (!own || own.done <= 0 || (percent < WARM_UP_PERCENT && at < steps.length - 1)) return [];
    const goesOn = gpus.some((_, other) => grew(other, at) && grew(other, at - 1));
    const since = steps.find((step) => step.gpus[index]?.done === own.done)?.percent ?? percent;
    const isLeftBehind = at > 1 && goesOn && !grew(index, at) && !grew(index, at - 1);
    return isLeftBehind || ((percent - since) / 100) * seconds >= STALL_SECONDS ? 0 : own.gflops;
  });
  return speeds.length ? speeds.reduce((sum, speed) => sum + speed) / speeds.length : null;
}

/** gpu-burn exits 0 on FAULTY, prints OK after no work, and calls a GPU whose worker died FAULTY too. */
export function parseGpuBurn(text: string): GpuBurn {
  const all = lines(text);
  const progress = all.flatMap(progressIn);
  const verdicts = all.flatMap((line) => /^GPU \d+: (OK|FAULTY)$/.exec(line)?.[1] ?? []);
  const tested = all.flatMap((line) => /^Tested (\d+) GPUs:/.exec(line)?.[1] ?? []);
  if (tested.length > 1) throw unreadable("gpu-burn's output (a second run follows the first)", text);
  const count = Math.max(verdicts.length, progress[0]?.gpus.length ?? 0);
  if (!count) throw unreadable("gpu-burn's output", text);
  const steps = thinned(progress);
  const seconds = Number(capture(all, /Burning for (\d+) seconds/));
  const gpus = Array.from({ length: count }, (_, index) => {
    const own = progress.flatMap((line) => line.gpus[index] ?? []);
    const died = own.some(({ done }) => done === -1);
    const wasWrong = own.some(({ done, errors }) => done >= 0 && errors) || (verdicts[index] === "FAULTY" && !died);
    return { died, wasWrong, gflops: speedOf(index, steps, seconds) };
  });
  return { gpus, complete: verdicts.length === count && Number(tested[0]) === count };
}
