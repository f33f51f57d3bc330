import { groupBy } from "../collections.ts";
import type { Plan } from "../inventory/plan.ts";
import { readSources } from "../inventory/private-text.ts";
import { type Evidence, runBatch, unsent } from "./batch.ts";
import type { Command, Place } from "./batch-script.ts";
import { ConnectError, type Connection, isOutOfTime, type Offer } from "./connection.ts";
import { Pods } from "./kubernetes/pods.ts";
import { type Host, Logins, type Onlooker } from "./logins.ts";
import { onAbort } from "./on-abort.ts";
import { withSession } from "./sessions.ts";
import { carrierOf } from "./shell.ts";

function untilAborted<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void =>
      reject(new ConnectError("unreachable", isOutOfTime(signal) ? "no answer in time" : "the run was interrupted"));
    if (signal?.aborted) return giveUp();
    const stopListening = onAbort(signal, giveUp);
    work().then(resolve, reject).finally(stopListening);
  });
}

interface Reach {
  signal?: AbortSignal;
  place?: Place;
}

interface CommandOptions {
  signal?: AbortSignal;
  forwardAgent?: boolean;
  /** It is set after the inventory's variables. */
  env?: Record<string, string>;
}

/** Runs commands on the hosts of one plan. */
export class Cluster {
  private readonly logins: Logins;
  private readonly pods?: Pods;
  /** The values that the inventory takes from this machine's environment, under the names that carry them. */
  private readonly fromEnvironment: Record<string, string>;

  /** A plan that uses Kubernetes has been through `withContext`. */
  constructor(
    private readonly plan: Plan,
    private readonly onlooker: Onlooker = {},
  ) {
    const sources = Object.entries(readSources(plan));
    this.fromEnvironment = Object.fromEntries(sources.map(([name, value]) => [carrierOf(name), value]));
    this.pods = plan.kubernetes && new Pods(plan, (text) => onlooker.notice?.(text));
    this.logins = new Logins(plan, this.pods, onlooker);
  }

  /** Rejects with a ConnectError, and at once when the signal is aborted. */
  connect(name: string, { signal, place }: Reach = {}): Promise<Connection> {
    return untilAborted(signal, () => this.logins.connection(this.logins.host(name, place), 0));
  }

  /** What the scheduler would give a job on this node now. Rejects like `connect`. */
  offer(name: string, signal: AbortSignal): Promise<Offer> {
    return untilAborted(signal, () => (this.pods as Pods).offer(name));
  }

  /** Lets the load on this node see a folder of its host. */
  share(name: string, folder: string): void {
    this.pods?.share(name, folder);
  }

  /** Returns a function that tells whether the pod for this node's load has been lost since this call, and why. */
  watchLoad(name: string): () => ConnectError | undefined {
    const host = this.logins.host(name, "load");
    const earlier = new Set(host.connections.filter((one) => !one.alive()));
    return () => host.connections.flatMap((one) => (earlier.has(one) ? [] : (one.loss?.() ?? [])))[0];
  }

  /**
   * Runs commands in one round trip to each place that they name. A login is retried, but never a command that has
   * begun. If the first command's place cannot be reached, it rejects with a ConnectError. For any other place the
   * evidence says so.
   */
  async run(name: string, commands: Command[], options: CommandOptions = {}): Promise<Evidence[]> {
    const [[host, own] = [this.logins.host(name), []], ...others] = groupBy(commands, ({ place }) =>
      this.logins.host(name, place),
    );
    const { pods } = this;
    if (pods) await untilAborted(options.signal, () => pods.sweep(name));
    const first = this.runAt(host, own, options);
    const rest = others.map(async ([other, its]) => {
      const guard = own[0]?.guard ? (await first)[0] : undefined;
      if (guard && (guard.exitCode !== 0 || guard.stdout)) return its.map((command) => unsent(command));
      return this.runAt(other, its, options).catch((error: unknown) => {
        if (!(error instanceof ConnectError)) throw error;
        return its.map((command) =>
          options.signal?.aborted ? { ...unsent(command), ending: "interrupted" as const } : unsent(command, error),
        );
      });
    });
    const inOrder = [own, ...others.map(([, its]) => its)].flat();
    const evidence = (await Promise.all([first, ...rest])).flat();
    return commands.map((command) => evidence[inOrder.indexOf(command)] as Evidence);
  }

  async close(): Promise<void> {
    await this.logins.close();
    await this.pods?.close().catch(({ message }: ConnectError) => {
      this.onlooker.notice?.(`The run's pods could not be deleted, and will end by themselves: ${message}`);
    });
  }

  private runAt(host: Host, commands: Command[], options: CommandOptions): Promise<Evidence[]> {
    const env = [this.fromEnvironment, this.plan.env, options.env ?? {}];
    const runOver = (connection: Connection): Promise<Evidence[]> =>
      withSession(() => runBatch(connection, commands, { ...options, env }));
    return this.logins.withLane(host, async (lane) => {
      const connect = (): Promise<Connection> => untilAborted(options.signal, () => this.logins.connection(host, lane));
      const first = await connect();
      // A pod that a restart took is found gone only once its node is back. No command began, so they are sent again.
      return runOver(first).catch(async (error: unknown) =>
        first.loss?.() ? runOver(await connect()) : Promise.reject(error),
      );
    });
  }
}
