import { randomBytes } from "node:crypto";
import type { Sheet } from "../../probes/sheet.ts";
import type { Target } from "../../probes/target.ts";
import type { Evidence } from "../../remote/batch.ts";
import type { JobOutput, Program } from "../workload.ts";

/** What to start on some hosts. */
export interface Order {
  id: string;
  hosts: Target[];
  /** Absent for a job that only prints each host's name, which tries the way to it. */
  program?: Program;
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
export interface Launcher {
  start(order: Order): Promise<RunningJob>;
}

export function newJobId(): string {
  return randomBytes(6).toString("hex");
}
