import { setTimeout as sleep } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { cached } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { Plan } from "../inventory/plan.ts";
import { readSources } from "../inventory/private-text.ts";
import { type Evidence, runBatch } from "./batch.ts";
import type { Command } from "./batch-script.ts";
import { ConnectError, type Connection, type Endpoint, type Transport } from "./connection.ts";
import { localTransport } from "./local.ts";
import { opensshTransport } from "./openssh.ts";
import { RemoteShell } from "./remote-shell.ts";
import { withSession } from "./sessions.ts";
import { carrierOf } from "./shell.ts";
import { sshTransport } from "./ssh.ts";

/** Stands for this machine where a launcher's host is due. */
const THIS_MACHINE = "local";

/** Pauses before each further try at connecting. sshd sheds logins at random once ten are under way. */
const RETRY_MS = [200, 500, 1000, 2000];
const LONGEST_RETRY_MS = 4000;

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

export type Access = Pick<Plan, "transport" | "ssh" | "deadlines" | "env"> &
  Partial<Pick<Plan, "nccl">> & {
    nodes: (Endpoint & { bmc?: { passwordEnv?: string } })[];
  };

/** One of a host's connections, made when first needed and again after a loss. */
interface Lane {
  sessions: number;
  connection?: Promise<Connection>;
}

interface Host {
  lanes: Lane[];
  /** Whether it has ever let this run in, and since when it has not. */
  reached: boolean;
  lostAt?: number;
}

/** The connections of one run. A host has one, unless it runs many commands at once. */
export class Cluster {
  private readonly transport: Transport;
  private readonly here: Transport;
  private readonly endpoints: Map<string, Endpoint>;
  private readonly hosts = new Map<string, Host>();
  private readonly handshakes: LimitFunction;
  /** The values that the inventory takes from this machine's environment, under the names that carry them. */
  private readonly carried: Record<string, string>;
  private closed = false;

  /** `onPrompt` is told of each login that may ask a question at the terminal. */
  constructor(
    private readonly access: Access,
    onPrompt: (login: Promise<unknown>) => void = () => {},
  ) {
    const seconds = durationSeconds(access.deadlines.connect);
    const passwords = new Set(access.nodes.map((node) => node.bmc?.passwordEnv));
    const env = Object.entries(process.env).filter(([name]) => !passwords.has(name));
    const sources = Object.entries(readSources(access));
    this.carried = Object.fromEntries(sources.map(([name, value]) => [carrierOf(name), value]));
    this.here = localTransport(Object.fromEntries(env.filter(([name]) => INHERITED.includes(name))), seconds);
    this.transport = {
      local: () => this.here,
      ssh: () => sshTransport(access.ssh, seconds),
      openssh: () => opensshTransport(access.ssh, seconds, Object.fromEntries(env), onPrompt),
    }[access.transport]();
    this.endpoints = new Map(access.nodes.map((node) => [node.name, node]));
    this.handshakes = pLimit(access.ssh.handshakes);
  }

  /** Rejects with a ConnectError, and at once when the signal is aborted. */
  connect(name: string, signal?: AbortSignal, lane = 0): Promise<Connection> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(new ConnectError("unreachable", "the run was interrupted"));
      if (signal?.aborted) return giveUp();
      signal?.addEventListener("abort", giveUp);
      this.connection(name, lane)
        .then(resolve, reject)
        .finally(() => signal?.removeEventListener("abort", giveUp));
    });
  }

  /** Connecting is retried; a command never is. `env` is set after the inventory's variables. */
  async run(
    name: string,
    commands: Command[],
    options: { signal?: AbortSignal; forwardAgent?: boolean; env?: Record<string, string> } = {},
  ): Promise<Evidence[]> {
    const { lanes } = this.host(name);
    const free = lanes.findIndex(({ sessions }) => sessions < SESSIONS_PER_CONNECTION);
    const index = free < 0 ? lanes.push({ sessions: 0 }) - 1 : free;
    const lane = lanes[index] as Lane;
    lane.sessions++;
    try {
      const connection = await this.connect(name, options.signal, index);
      const env = [this.carried, this.access.env, options.env ?? {}];
      return await withSession(() => runBatch(connection, commands, { ...options, env }));
    } finally {
      lane.sessions--;
    }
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
    await this.transport.close();
  }

  private host(name: string): Host {
    return cached(this.hosts, name, () => ({ lanes: [{ sessions: 0 }], reached: false }));
  }

  private async connection(name: string, index: number): Promise<Connection> {
    const lane = this.host(name).lanes[index] as Lane;
    const known = lane.connection;
    if (known && (await known).alive()) return known;
    if (lane.connection && lane.connection !== known) return lane.connection;
    // One host's logins go one after the other, which keeps them within its MaxStartups.
    const turn = index ? this.connection(name, index - 1) : Promise.resolve();
    lane.connection = turn
      .then(() => this.logIn(name))
      .catch((error: ConnectError) => {
        // A refusal is remembered, or the account could get locked. A host that was away may be back next time.
        if (error.kind === "unreachable") lane.connection = undefined;
        throw error;
      });
    return lane.connection;
  }

  private async logIn(name: string): Promise<Connection> {
    const listed = this.endpoints.get(name);
    if (!listed && name === THIS_MACHINE) return this.here.connect({ name });
    const { user, port } = this.access.ssh;
    const endpoint = { name, address: listed?.address, user: listed?.user ?? user, port: listed?.port ?? port };
    const host = this.host(name);
    for (let tries = 0; ; tries++) {
      try {
        const connection = await this.paced(() => this.transport.connect(endpoint));
        Object.assign(host, { reached: true, lostAt: undefined });
        return connection;
      } catch (error) {
        const failure = error instanceof ConnectError ? error : new ConnectError("setup", (error as Error).message);
        const shed = failure.transient && tries < RETRY_MS.length;
        if (this.closed || !(shed || (failure.kind === "unreachable" && this.isAwaited(host)))) throw failure;
        await sleep((RETRY_MS[tries] ?? LONGEST_RETRY_MS) * (0.5 + Math.random()));
      }
    }
  }

  /** A host that was there is waited for, once for each outage: a bastion that restarts should cost no results. */
  private isAwaited(host: Host): boolean {
    host.lostAt ??= Date.now();
    return host.reached && Date.now() - host.lostAt < durationSeconds(this.access.deadlines.reconnect) * 1000;
  }

  private paced(handshake: () => Promise<Connection>): Promise<Connection> {
    return new Promise((resolve, reject) => {
      this.handshakes(() => {
        if (this.closed) return reject(new ConnectError("unreachable", "the run has ended"));
        return Promise.race([handshake().then(resolve, reject), sleep(HANDSHAKE_TURN_MS, undefined, { ref: false })]);
      });
    });
  }
}
