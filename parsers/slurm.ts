import { lines, unreadable } from "./text.ts";

export interface SlurmNode {
  name: string;
  /** Its base state and its flags, such as IDLE, DRAIN and NOT_RESPONDING. */
  states: string[];
  /** Without the user and the time that Slurm adds. */
  reason?: string;
}

/** `scontrol show node`. Before release 21.08 a node that does not respond has a star in place of the flag. */
export function parseSlurmNodes(text: string): SlurmNode[] {
  return text
    .split(/^(?=NodeName=)/m)
    .filter((block) => block.startsWith("NodeName="))
    .map((block) => {
      const [name, state] = [/^NodeName=(\S+)/, /^\s+State=(\S+)/m].map((pattern) => pattern.exec(block)?.[1]);
      if (!name || !state) throw unreadable("a node's state", block);
      const reason = /^\s+Reason=(.*)/m.exec(block)?.[1]?.replace(/\s*\[[^\]]*@[^\]]*\]\s*$/, "");
      return { name, states: state.replace("*", "+NOT_RESPONDING").match(/[A-Z_]+/g) ?? [], reason };
    });
}

export const JOB_FORMAT = "%A|%u|%N";

export interface SlurmJob {
  id: string;
  user: string;
  hostlist: string;
}

/** `squeue -h -o` with that format. A job that is ending may have no node left. */
export function parseSlurmJobs(text: string): SlurmJob[] {
  return lines(text).map((line) => {
    const [, id, user, hostlist] = /^(\d+)\|([^|]*)\|(\S*)$/.exec(line.trim()) ?? [];
    if (!id) throw unreadable("a job", line);
    return { id, user: user ?? "", hostlist: hostlist ?? "" };
  });
}
