// What a launcher that is a program on a host is told, and the commands that it answers with.

import type { Target } from "../../probes/target.ts";
import { LOCATE, locate } from "../../probes/tools.ts";
import type { Command } from "../../remote/batch-script.ts";

export interface ShellJob {
  id: string;
  /** Any of its hosts: they share the plan and their shape. */
  like: Target;
  /** The hosts as the launcher knows them, in rank order. */
  hosts: string[];
  /** The names of the interfaces that they start up over. */
  interfaces: string[];
  processesPerHost: number;
  /** The words that start one rank. */
  rank: string[];
  /** Folders that the ranks must see, should they run in a container. */
  folders: string[];
  seconds: number;
}

/** What runs a job from the launcher's host. */
export interface ShellLaunch {
  /** The last one is the job; any before it are guards. */
  commands: Command[];
  /** Where the job's end may kill the user's logins: prints the job's output, if `patient` once that danger is over. */
  output?(patient: boolean): Command;
}

/** For 8,192 ranks that all complain. */
export const MOST_JOB_OUTPUT = 64_000_000;

export function findLauncher(name: "mpirun" | "srun", { like }: ShellJob): string {
  return `${LOCATE}\n${locate(name, like.spec)} || { echo "ladder: no ${name} on $(uname -n)"; exit 1; }`;
}
