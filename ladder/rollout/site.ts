// All that a rollout does outside its journal.

import { truncateSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Clock, systemClock } from "../clock.ts";
import type { LoadedInventory } from "../inventory/load.ts";
import { nodeNamed, type Plan, type PlanNode, specOf } from "../inventory/plan.ts";
import type { RolloutSettings } from "../inventory/rollout.ts";
import type { Acceptance } from "../judge/acceptance.ts";
import type { Look } from "../judge/health.ts";
import { JOBS_QUERY, jobsIn } from "../probes/idle.ts";
import { located } from "../probes/tools.ts";
import type { Snapshot } from "../record/snapshot.ts";
import { withRecord } from "../record/write.ts";
import { THIS_MACHINE } from "../remote/logins.ts";
import { runAttempt } from "../run/attempt.ts";
import { lookAt } from "../run/look.ts";
import type { Progress } from "../run/progress.ts";
import type { Request } from "../run/request.ts";
import type { RolloutFolder } from "./folder.ts";
import type { Hosts } from "./hosts.ts";
import { Kubernetes } from "./schedulers/kubernetes.ts";
import { NO_SCHEDULER, type Scheduler } from "./schedulers/scheduler.ts";
import { Slurm } from "./schedulers/slurm.ts";
import { type CommandOrder, type CommandState, commandScript, READ_BOOT_ID, stateFrom } from "./site-command.ts";

export interface Site {
  scheduler: Scheduler;
  clock: Clock;
  /** Ctrl-C ends it. */
  pause(seconds: number): Promise<void>;
  look(plan: Plan, nodes: string[]): Promise<Map<string, Look>>;
  /** Undefined while the node does not answer. */
  bootId(node: string): Promise<string | undefined>;
  /** The processes on its GPUs, or why they are not known. */
  jobsOnGpus(node: string): Promise<{ jobs: string[]; problem?: string }>;
  command(order: Omit<CommandOrder, "folder">, isOnController: boolean): Promise<CommandState>;
  /** One attempt in the acceptance of this name. */
  test(name: string, plan: Plan, request: Request, progress: Progress): Promise<Acceptance>;
  keepBaseline(node: string, snapshot: Snapshot): void;
  baselineOf(node: string): Snapshot;
}

/** `schedulerPlan` is the one that names the scheduler's context. */
export function schedulerOf(schedulerPlan: Plan, settings: RolloutSettings, id: string, hosts: Hosts): Scheduler {
  if (settings.scheduler === "slurm") return new Slurm(schedulerPlan, settings, id, hosts);
  return settings.scheduler === "kubernetes" ? new Kubernetes(schedulerPlan, settings, id) : NO_SCHEDULER;
}

export function realSite(
  inventory: LoadedInventory,
  folder: RolloutFolder,
  { scheduler, hosts }: { scheduler: Scheduler; hosts: Hosts },
  stop: AbortSignal,
  mask: (text: string) => string,
): Site {
  const { plan } = inventory;
  return {
    scheduler,
    clock: systemClock,
    pause: (seconds) => sleep(seconds * 1000, undefined, { signal: stop }).catch(() => {}),
    look: (own, nodes) => lookAt(own, nodes, stop),

    async bootId(node) {
      const { stdout, problem } = await hosts.run(node, READ_BOOT_ID, stop);
      return (!problem && stdout.trim()) || undefined;
    },

    async jobsOnGpus(node) {
      const planned = nodeNamed(plan, node) as PlanNode;
      const { stdout, problem } = await hosts.run(node, located("nvidia-smi", specOf(plan, planned), JOBS_QUERY), stop);
      return { jobs: jobsIn(stdout), problem };
    },

    async command(order, isOnController) {
      const here = isOnController ? resolve(folder.path, "commands") : undefined;
      const script = commandScript({ ...order, folder: here }, plan);
      const state = stateFrom(await hosts.run(here ? THIS_MACHINE : order.node.name, script));
      if (state.is !== "ended" || !state.output) return state;
      folder.keepOutput(order.name, mask(state.output));
      if (here) truncateSync(join(here, order.node.name, order.name, "output"));
      return state;
    },

    test: (name, own, request, progress) =>
      withRecord(join(folder.path, "tests", name), plan.cluster, async (record) => {
        const attempted = await runAttempt(record, { ...inventory, plan: own }, request, { progress, interrupt: stop });
        return attempted.acceptance;
      }),

    keepBaseline: (node, snapshot) => folder.keepBaseline(node, snapshot),
    baselineOf: (node) => folder.baselineOf(node),
  };
}
