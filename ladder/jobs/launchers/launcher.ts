import { randomBytes } from "node:crypto";
import { aborted } from "node:util";
import type { Plan } from "../../inventory/plan.ts";
import type { ToolName } from "../../inventory/schemas/inventory.ts";
import type { Measurement } from "../../model/measurement.ts";
import { Sheet } from "../../probes/sheet.ts";
import type { Target } from "../../probes/target.ts";
import type { Evidence } from "../../remote/batch.ts";
import type { JobOutput, Program } from "../workload.ts";

/** The programs that each kind of launcher needs. The first is the launcher itself. */
export const LAUNCHER_TOOLS: Record<Plan["launcher"]["type"], [ToolName, ...ToolName[]]> = {
  mpirun: ["mpirun"],
  srun: ["srun"],
  kubernetes: ["mpirun", "sshd"],
};

/** What to start on some hosts. */
export interface Order<What = Program | undefined> {
  id: string;
  hosts: Target[];
  /** Absent for a job that only prints each host's name, which tries the way to it. */
  program: What;
  processesPerHost: number;
  seconds: number;
}

/** Where a job's output goes as it is collected. */
export interface Collector {
  /** `name` is the launcher's own, or a host's log. */
  keep(name: string, evidence: Evidence[]): void;
  readLog(host: Target, text: string): void;
}

export interface RunningJob {
  /** Waits for its end or for the signal, and tells whether it has ended. */
  poll(until: AbortSignal): Promise<boolean>;
  cancel(): void;
  /** Ends whatever is left of it on every host. The sheet holds what kept it from being started or collected. */
  collect(collector: Collector): Promise<{ sheet: Sheet; output?: JobOutput }>;
}

/** A way to run any program on several hosts at once. */
export interface Launcher<What = Program | undefined> {
  start(order: Order<What>): Promise<RunningJob>;
}

/** A job that runs for as long as a promise is open. `work` is told when it is cancelled. */
export function runningWhile<Ended>(
  stop: AbortSignal,
  work: (cancelled: AbortSignal) => Promise<Ended>,
  collect: (ended: Ended, collector: Collector) => ReturnType<RunningJob["collect"]>,
): RunningJob {
  const cancelled = new AbortController();
  if (stop.aborted) cancelled.abort();
  const ended = work(cancelled.signal);
  return {
    poll: (until) => Promise.race([ended.then(() => true), aborted(until, ended).then(() => false)]),
    cancel: () => cancelled.abort(),
    collect: async (collector) => collect(await ended, collector),
  };
}

export function neverStarted(troubles: Measurement[]): RunningJob {
  return { poll: async () => true, cancel() {}, collect: async () => ({ sheet: new Sheet([], troubles) }) };
}

export function newJobId(): string {
  return randomBytes(6).toString("hex");
}
