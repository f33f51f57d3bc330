import type { Plan, Policy } from "../inventory/plan.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import type { Sheet } from "../probes/sheet.ts";
import type { Target } from "../probes/target.ts";
import type { Evidence } from "../remote/batch.ts";

/** What one rank runs. */
export interface Program {
  binary: ToolName;
  arguments: (string | number)[];
  /** Shell lines for every rank. `named` is the interface for start-up traffic, if the inventory names one. */
  setUp(plan: Plan, named: string | undefined): string[];
  /** Shell lines for one host's ranks. `$LADDER_INTERFACE` is its start-up interface, and `$folder/*.log` is collected. */
  setUpOn(host: Target): string[];
}

/** A program that needs no MPI. Each host runs a script of its own, and they find each other. */
export interface Scripts {
  scriptOn(host: Target, hosts: Target[]): string;
}

export interface NamedHost {
  /** Absent in a single-node job. */
  node?: string;
  /** All the names that a job's output may call it by. */
  names: string[];
}

/** The lines of a job's output in which its launcher says that it could not start. */
export type WhyNotLaunched = (text: string, hosts: NamedHost[]) => { node?: string; line: string; remedy: string }[];

/** How a job ended, and all that its ranks printed. */
export interface JobOutput {
  /** The launcher's command, or with no launcher the first host's. */
  ran: Evidence;
  named: NamedHost[];
  whyNotLaunched: WhyNotLaunched;
}

/** Reads one job. Each host's log comes as it is collected, so that a large job's are never all in memory. */
export interface JobReader {
  readLog(host: Target, text: string): void;
  measure(sheet: Sheet, output: JobOutput): void;
}

/** In a job that measures parts of each host apart: one such part. */
export const PART_UNDER_TEST = "job.part";

/** Something to run on several hosts at once. It knows nothing of what launches it, or of the search that asks for it. */
export type Workload = Described & (Ranks | Scripts);

export interface Ranks extends Program {
  processesPerHost: number;
}

export interface Described {
  id: string;
  title: string;
  /** The check of its speed. */
  check: string;
  /** What its traffic between hosts must cross. */
  path: "local" | "rails" | "nvlink";
  /** Neighbours in its order of hosts are put on different leaves, so that it crosses the spine. */
  interleaved?: boolean;
  /** The same for each part alone. They are run on a host that was only slow, to name the part. */
  byPart?: Workload[];
  /** How long it is meant to run, on top of the deadline for a job. */
  seconds?: number;
  /** All of it that a result depends on. */
  recipe: unknown;
  /** Its command, as a report shows it. */
  method(policy: Policy): string;
  /** How many measurements of each check a job on this many hosts must give. */
  expectedCounts(hosts: number): Record<string, number>;
  reader(hosts: Target[]): JobReader;
}

export interface Job {
  workload: Workload;
  hosts: string[];
}
