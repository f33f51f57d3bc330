import { durationSeconds } from "../../inventory/duration.ts";
import { CORRUPTION, TOOL_ERROR } from "../../model/events.ts";
import type { Measurement } from "../../model/measurement.ts";
import { type NodeAccess, unreachedSheet, wasInterrupted } from "../../probes/run-on.ts";
import type { Target } from "../../probes/target.ts";
import type { Ranks, Scripts, Workload } from "../workload.ts";
import { directLauncher } from "./direct.ts";
import { type Collector, type Launcher, newJobId, type Order, type RunningJob } from "./launcher.ts";
import { shellLauncher } from "./shell-launcher.ts";

export function orderFor<What extends Ranks | Scripts>(program: What, hosts: Target[], id = newJobId()): Order<What> {
  const planned = ("seconds" in program && Number(program.seconds)) || 0;
  const seconds = planned + durationSeconds((hosts[0] as Target).plan.deadlines.launch);
  return {
    id,
    hosts,
    program,
    processesPerHost: "processesPerHost" in program ? program.processesPerHost : 1,
    seconds,
  };
}

/** Sees a job to its end, which Ctrl-C brings about. */
export async function finishJob<What>(
  launcher: Launcher<What>,
  order: Order<What>,
  stop: AbortSignal,
  collector: Collector,
): ReturnType<RunningJob["collect"]> {
  const job = await launcher.start(order);
  if (!(await job.poll(stop))) job.cancel();
  return job.collect(collector);
}

/**
 * Corruption is blamed on every host that the job's errors name. So a host's mere error is turned into one that names
 * it only as a part.
 */
function withoutBlame(one: Measurement): Measurement {
  return one.id === TOOL_ERROR && one.node ? { ...one, node: undefined, part: one.node, subject: undefined } : one;
}

/** Runs one job and measures it. A job that was interrupted gives nothing, unless it showed corruption. */
export async function runJob(
  access: NodeAccess,
  order: Order<Workload>,
  keep: Collector["keep"],
): Promise<Measurement[] | undefined> {
  const { program, hosts } = order;
  const { readLog, measure } = program.reader(hosts);
  const watches = hosts.map(({ name }) => access.cluster.watchLoad(name));
  const { sheet, output } = await ("scriptOn" in program
    ? finishJob(directLauncher(access), { ...order, program }, access.stop, { keep, readLog })
    : finishJob(shellLauncher(access), { ...order, program }, access.stop, { keep, readLog }));
  if (!output) return access.stop.aborted ? undefined : sheet.measurements;
  measure(sheet, output);
  const measurements = sheet.measurements.map((one) => ({ ...one, from: one.from ?? output.ran.name }));
  // When a host's ranks are taken away, the others fail in ways that look like faults of their own.
  const losses = hosts.flatMap(({ name }, at) => {
    const loss = watches[at]?.();
    return loss ? unreachedSheet(loss).measurements.map((one) => ({ ...one, node: name })) : [];
  });
  const kept = losses.length ? [...losses, ...measurements.filter(({ id }) => id === CORRUPTION)] : measurements;
  if (sheet.has(CORRUPTION)) return kept.map(withoutBlame);
  return access.closing.aborted || wasInterrupted(sheet, access.stop) ? undefined : kept;
}
