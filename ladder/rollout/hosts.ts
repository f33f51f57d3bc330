import { setTimeout as sleep } from "node:timers/promises";
import { cached } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { Plan } from "../inventory/plan.ts";
import { endingProblem, exitProblem } from "../probes/sheet.ts";
import { query } from "../probes/target.ts";
import { pauseMs } from "../remote/back-off.ts";
import { Cluster } from "../remote/cluster.ts";
import { ConnectError } from "../remote/connection.ts";
import { THIS_MACHINE } from "../remote/logins.ts";

export interface HostAnswer {
  stdout: string;
  /** Why the command did not end with 0. */
  problem?: string;
  /** The host could not be reached, or was lost. */
  isLost?: boolean;
  /** It was reached, and did not let us in. */
  isRefused?: boolean;
}

interface Way {
  cluster: Cluster;
  /** How many commands are using it. */
  users: number;
  timer?: NodeJS.Timeout;
}

const IDLE_MS = 30_000;

/**
 * Short commands on hosts that come and go. A run remembers that a login was refused, and a host that is booting refuses
 * many. So each host has connections of its own, which are given up at the first trouble.
 */
export class Hosts {
  private readonly open = new Map<string, Way>();
  private readonly closing = new Set<Promise<void>>();

  /** The plan has been through `withContext`. */
  constructor(private readonly plan: Plan) {}

  async run(host: string, script: string, signal?: AbortSignal): Promise<HostAnswer> {
    const { plan } = this;
    const own = cached(this.open, host, (): Way => {
      const deadlines = { ...plan.deadlines, reconnect: plan.deadlines.connect };
      // Only a node can be reached through a pod.
      const isInPod = plan.transport === "kubernetes" && plan.nodes.some(({ name }) => name === host);
      const way = host === THIS_MACHINE ? "local" : plan.transport === "kubernetes" ? "ssh" : plan.transport;
      const reach = isInPod ? plan : { ...plan, kubernetes: undefined, transport: way };
      return { cluster: new Cluster({ ...reach, deadlines }), users: 0 };
    });
    clearTimeout(own.timer);
    own.users++;
    const answer = await own.cluster
      .run(host, [{ ...query({ plan }, "rollout", script), leavesNothing: false }], { signal })
      .then(
        ([evidence]): HostAnswer => {
          if (!evidence) throw new Error("a command left no evidence");
          const problem = evidence.exitCode === 0 ? undefined : (endingProblem(evidence) ?? exitProblem(evidence));
          return { stdout: evidence.stdout, problem, isLost: evidence.ending !== "exit" };
        },
        (error: unknown): HostAnswer => {
          if (!(error instanceof ConnectError)) throw error;
          return { stdout: "", problem: error.message, isLost: true, isRefused: error.kind !== "unreachable" };
        },
      );
    if (answer.isLost && this.open.get(host) === own) this.open.delete(host);
    if (--own.users) return answer;
    const close = (): void => {
      if (this.open.get(host) === own) this.open.delete(host);
      this.closeLater(own.cluster);
    };
    if (this.open.get(host) === own) own.timer = setTimeout(close, IDLE_MS).unref();
    else close();
    return answer;
  }

  /** Tries again for `deadlines.reconnect` while the host is lost, or says something that will pass. */
  async runPatiently(host: string, script: string, passing: RegExp): Promise<HostAnswer> {
    const until = Date.now() + durationSeconds(this.plan.deadlines.reconnect) * 1000;
    for (let tries = 0; ; tries++) {
      const answer = await this.run(host, script);
      const mayPass = answer.isLost ? !answer.isRefused : passing.test(answer.problem ?? "");
      if (!mayPass || Date.now() > until) return answer;
      await sleep(pauseMs(tries));
    }
  }

  async close(): Promise<void> {
    for (const { cluster, timer } of this.open.values()) {
      clearTimeout(timer);
      this.closeLater(cluster);
    }
    this.open.clear();
    await Promise.all(this.closing);
  }

  private closeLater(cluster: Cluster): void {
    const closed = cluster.close().finally(() => this.closing.delete(closed));
    this.closing.add(closed);
  }
}
