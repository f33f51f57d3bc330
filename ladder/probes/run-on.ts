import type { Plan } from "../inventory/plan.ts";
import { TOOL_ERROR } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Command } from "../remote/batch-script.ts";
import type { Cluster } from "../remote/cluster.ts";
import { ConnectError } from "../remote/connection.ts";
import { Sheet } from "./sheet.ts";
import type { Target } from "./target.ts";
import { toolsEnv } from "./tools.ts";

/** The way to the nodes, for the length of one command of the ladder. */
export interface NodeAccess {
  plan: Plan;
  cluster: Cluster;
  /** Aborted by Ctrl-C, and by a failure to store results. */
  stop: AbortSignal;
  /** Aborted a little after `stop`. Until then, ranks are ended and load windows closed. */
  closing: AbortSignal;
  abort(): void;
}

/** Works on all items at once. If one throws, remote work is stopped and waited for before the error goes on. */
export async function forEach<T, R>(
  { abort }: Pick<NodeAccess, "abort">,
  items: T[],
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  const settled = await Promise.allSettled(
    items.map((item) =>
      work(item).catch((error: unknown) => {
        abort();
        throw error;
      }),
    ),
  );
  return settled.map((outcome) => {
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  });
}

/** Works on all hosts at once, and gathers what went wrong, each with its host. */
export async function troublesOn(
  access: Pick<NodeAccess, "abort">,
  hosts: Target[],
  work: (host: Target) => Promise<Measurement[]>,
): Promise<Measurement[]> {
  const all = await forEach(access, hosts, async (host) =>
    (await work(host)).map((one) => ({ ...one, node: host.name })),
  );
  return all.flat();
}

export function unreachedSheet(error: unknown): Sheet {
  if (!(error instanceof ConnectError)) throw error;
  const sheet = new Sheet([]);
  sheet.add(TOOL_ERROR, error.message, { part: error.part, note: error.advice });
  return sheet;
}

/** Runs a batch on a node. If the node cannot be reached, the sheet says so and holds no evidence. */
export async function runOn(
  { cluster }: Pick<NodeAccess, "cluster">,
  { name, facts }: Pick<Target, "name" | "facts">,
  commands: Command[],
  signal?: AbortSignal,
): Promise<Sheet> {
  return cluster
    .run(name, commands, { signal, env: toolsEnv(facts.toolsFolder) })
    .then((evidence) => new Sheet(evidence), unreachedSheet);
}

export function wasInterrupted({ evidence }: Sheet, stop: AbortSignal): boolean {
  return evidence.length ? evidence.some(({ ending }) => ending === "interrupted") : stop.aborted;
}
