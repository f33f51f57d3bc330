import { setTimeout as sleep } from "node:timers/promises";
import { cached, groupBy } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { loadImageOf, type Plan } from "../inventory/plan.ts";
import { readSources } from "../inventory/private-text.ts";
import { pauseMs } from "./back-off.ts";
import { type Evidence, runBatch, unsent } from "./batch.ts";
import type { Command, Place } from "./batch-script.ts";
import { ConnectError, type Connection, type Endpoint, isOutOfTime, type Offer, type Transport } from "./connection.ts";
import { Pods } from "./kubernetes/pods.ts";
import { localTransport, programEnv } from "./local.ts";
import { onAbort } from "./on-abort.ts";
import { opensshTransport } from "./openssh.ts";
import { RemoteShell } from "./remote-shell.ts";
import { withSession } from "./sessions.ts";
import { carrierOf } from "./shell.ts";
import { sshTransport } from "./ssh.ts";
import { type Turns, takingTurns } from "./turns.ts";

/** Stands for this machine where a launcher's host is due. */
export const THIS_MACHINE = "local";

/** sshd sheds logins at random once ten are under way. */
const MOST_RETRIES = 4;

/** A login that takes longer gives up its place, so that dead nodes do not hold up the queue behind them. */
const HANDSHAKE_TURN_MS = 2000;

/** sshd allows ten sessions on a connection, one of which may be idle or still closing. A launcher's host needs one for each job. */
const SESSIONS_PER_CONNECTION = 8;

/** All that commands on this machine inherit: what sshd would give them, and the means to log in to the nodes. */
const INHERITED = [
  "HOME",
  "USER",
  "LOGNAME",
  "SHELL",
  "PATH",
  "LANG",
  "TZ",
  "SSH_AUTH_SOCK",
  "KRB5CCNAME",
  "LADDER_ROOT",
];

/** One of a host's connections, made when first needed and again after a loss. */
interface Lane {
  sessions: number;
  connection?: Promise<Connection>;
}

/** One place on a host. */
interface Host {
  name: string;
  place: Place;
  lanes: Lane[];
  /** All that this run has had to it. */
  connections: Connection[];
  /** Since when it has not let this run in. */
  lostAt?: number;
}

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

interface RunOptions {
  signal?: AbortSignal;
  forwardAgent?: boolean;
  /** It is set after the inventory's variables. */
  env?: Record<string, string>;
}

export interface Onlooker {
  /** Told of each login that may ask a question at the terminal. */
  aside?(login: Promise<unknown>): void;
  notice?(text: string): void;
}

/** The connections of one run. Each place on a host has one, unless it runs many commands at once. */
export class Cluster {
  /** Absent where the hosts are reached through pods. */
  private readonly transport?: Transport;
  private readonly here: Transport;
  private readonly pods?: Pods;
  private readonly endpoints: Map<string, Endpoint>;
  private readonly hosts = new Map<string, Host>();
  private readonly handshakes: Turns;
  /** The values that the inventory takes from this machine's environment, under the names that carry them. */
  private readonly carried: Record<string, string>;
  private closed = false;

  /** A plan that uses Kubernetes has been through `withContext`. */
  constructor(
    private readonly plan: Plan,
    private readonly onlooker: Onlooker = {},
  ) {
    const seconds = durationSeconds(plan.deadlines.connect);
    const env = programEnv(plan);
    const sources = Object.entries(readSources(plan));
    this.carried = Object.fromEntries(sources.map(([name, value]) => [carrierOf(name), value]));
    const inherited = Object.entries(env).filter(([name]) => INHERITED.includes(name));
    this.here = localTransport(Object.fromEntries(inherited), seconds);
    this.pods = plan.kubernetes && new Pods(plan, (text) => onlooker.notice?.(text));
    this.transport = {
      local: () => this.here,
      ssh: () => sshTransport(plan.ssh, seconds),
      openssh: () => opensshTransport(plan.ssh, seconds, env, (login) => onlooker.aside?.(login)),
      kubernetes: () => undefined,
    }[plan.transport]();
    this.endpoints = new Map(plan.nodes.map((node) => [node.name, node]));
    this.handshakes = takingTurns(plan.ssh.handshakes, HANDSHAKE_TURN_MS);
  }

  /** Rejects with a ConnectError, and at once when the signal is aborted. */
  connect(name: string, { signal, place }: Reach = {}, lane = 0): Promise<Connection> {
    return untilAborted(signal, () => this.connection(this.host(name, place), lane));
  }

  /** What the scheduler would give a job on this node now. Rejects like `connect`. */
  offer(name: string, signal: AbortSignal): Promise<Offer> {
    return untilAborted(signal, () => (this.pods as Pods).offer(name));
  }

  /** Lets the load on this node see a folder of its host. */
  share(name: string, folder: string): void {
    this.pods?.share(name, folder);
  }

  /** Returns the way to ask, later, whether the place where this node's load runs was taken away meanwhile, and why. */
  watchLoad(name: string): () => ConnectError | undefined {
    const host = this.host(name, "load");
    const earlier = new Set(host.connections.filter((one) => !one.alive()));
    return () => host.connections.flatMap((one) => (earlier.has(one) ? [] : (one.loss?.() ?? [])))[0];
  }

  /**
   * Runs commands in one round trip to each place that they name. Connecting is retried; a command that was seen to begin never is. It rejects
   * with a ConnectError if the first command's place cannot be reached, and for another place the evidence says so.
   */
  async run(name: string, commands: Command[], options: RunOptions = {}): Promise<Evidence[]> {
    const [[host, own] = [this.host(name), []], ...others] = groupBy(commands, ({ place }) => this.host(name, place));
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
    this.closed = true;
    for (const { connection } of [...this.hosts.values()].flatMap(({ lanes }) => lanes))
      connection?.then(
        (open) => {
          RemoteShell.closeIdle(open);
          open.close();
        },
        () => {},
      );
    await this.transport?.close();
    // Sockets are let go of only in later turns of the event loop, and the report that follows needs their memory.
    await sleep(1);
    await this.pods?.close().catch(({ message }: ConnectError) => {
      this.onlooker.notice?.(`The run's pods could not be deleted, and will end by themselves: ${message}`);
    });
  }

  private async runAt(host: Host, commands: Command[], options: RunOptions): Promise<Evidence[]> {
    const { lanes } = host;
    const free = lanes.findIndex(({ sessions }) => sessions < SESSIONS_PER_CONNECTION);
    const index = free < 0 ? lanes.push({ sessions: 0 }) - 1 : free;
    const lane = lanes[index] as Lane;
    lane.sessions++;
    try {
      const env = [this.carried, this.plan.env, options.env ?? {}];
      const connect = (): Promise<Connection> =>
        this.connect(host.name, { signal: options.signal, place: host.place }, index);
      const runOver = (connection: Connection): Promise<Evidence[]> =>
        withSession(() => runBatch(connection, commands, { ...options, env }));
      const first = await connect();
      // That a node's restart took its pod is known only once the node is back. No command was seen to begin.
      return await runOver(first).catch(async (error: unknown) =>
        first.loss?.() ? runOver(await connect()) : Promise.reject(error),
      );
    } finally {
      lane.sessions--;
    }
  }

  private host(name: string, asked: Place = "host"): Host {
    const place = loadImageOf(this.plan) ? asked : "host";
    return cached(this.hosts, `${place} ${name}`, () => ({ name, place, lanes: [{ sessions: 0 }], connections: [] }));
  }

  private async connection(host: Host, index: number): Promise<Connection> {
    const lane = host.lanes[index] as Lane;
    const known = lane.connection;
    if (known && (await known).alive()) return known;
    if (lane.connection && lane.connection !== known) return lane.connection;
    // One host's logins go one after the other, which keeps them within its MaxStartups.
    const turn = index ? this.connection(host, index - 1) : Promise.resolve();
    lane.connection = turn
      .then(() => this.logIn(host))
      .catch((error: ConnectError) => {
        // A refused login is remembered, or the account could get locked. A host that was away may be back next time.
        if (error.kind === "unreachable" || error.kind === "scheduler") lane.connection = undefined;
        throw error;
      });
    return lane.connection;
  }

  /** Pods are not paced, so that they are created in bulk. */
  private tryOnce({ name, place }: Host): Promise<Connection> {
    const { transport } = this;
    const listed = this.endpoints.get(name);
    if (!listed && name === THIS_MACHINE) return this.here.connect({ name });
    if (!transport || place !== "host") return (this.pods as Pods).connect(name, place);
    const { user, port } = this.plan.ssh;
    return this.handshakes(async () => {
      if (this.closed) throw new ConnectError("unreachable", "the run has ended");
      return transport.connect({
        name,
        address: listed?.address,
        user: listed?.user ?? user,
        port: listed?.port ?? port,
      });
    });
  }

  private async logIn(host: Host): Promise<Connection> {
    for (let tries = 0; ; tries++) {
      try {
        const connection = await this.tryOnce(host);
        host.connections.push(connection);
        host.lostAt = undefined;
        return connection;
      } catch (error) {
        const failure = error instanceof ConnectError ? error : new ConnectError("setup", (error as Error).message);
        const shed = failure.transient && tries < MOST_RETRIES;
        if (this.closed || !(shed || (failure.kind === "unreachable" && this.isAwaited(host)))) throw failure;
        await sleep(pauseMs(tries));
      }
    }
  }

  /** A host that was there is waited for, once for each outage: a bastion that restarts should cost no results. */
  private isAwaited(host: Host): boolean {
    host.lostAt ??= Date.now();
    return (
      host.connections.length > 0 && Date.now() - host.lostAt < durationSeconds(this.plan.deadlines.reconnect) * 1000
    );
  }
}
