import { durationSeconds } from "../../inventory/duration.ts";
import { CORRUPTION } from "../../model/events.ts";
import type { Measurement } from "../../model/measurement.ts";
import { type NodeAccess, wasInterrupted } from "../../probes/run-on.ts";
import type { Target } from "../../probes/target.ts";
import type { Workload } from "../workload.ts";
import { type Collector, type Launcher, newJobId, type Order, type RunningJob } from "./launcher.ts";
import { shellLauncher } from "./shell-launcher.ts";

export function orderFor(workload: Workload, hosts: Target[], id = newJobId()): Order {
  const seconds = durationSeconds((hosts[0] as Target).plan.deadlines.launch);
  return { id, hosts, program: workload, processesPerHost: workload.processesPerHost, seconds };
}

/** Sees a job to its end, which Ctrl-C brings about. */
export async function finishJob(
  launcher: Launcher,
  order: Order,
  stop: AbortSignal,
  collector: Collector,
): ReturnType<RunningJob["collect"]> {
  const job = await launcher.start(order);
  if (!(await job.poll(stop))) job.cancel();
  return job.collect(collector);
}

/** Runs one job and measures it. A job that was interrupted gives nothing, unless it showed corruption. */
export async function runJob(
  access: NodeAccess,
  workload: Workload,
  order: Order,
  keep: Collector["keep"],
): Promise<Measurement[] | undefined> {
  const { readLog, measure } = workload.reader(order.hosts);
  const { sheet, output } = await finishJob(shellLauncher(access), order, access.stop, { keep, readLog });
  if (!output) return access.stop.aborted ? undefined : sheet.measurements;
  measure(sheet, output);
  const measurements = sheet.measurements.map((one) => ({ ...one, from: one.from ?? output.ran.name }));
  if (!access.closing.aborted && !wasInterrupted(sheet, access.stop)) return measurements;
  return sheet.has(CORRUPTION) ? measurements : undefined;
}
