import { setTimeout as sleep } from "node:timers/promises";
import { cached } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { loadImageOf, nodeNamed, type Plan } from "../inventory/plan.ts";
import { pauseMs } from "./back-off.ts";
import type { Place } from "./batch-script.ts";
import { ConnectError, type Connection, type Transport } from "./connection.ts";
import type { Pods } from "./kubernetes/pods.ts";
import { localTransport, programEnv } from "./local.ts";
import { opensshTransport } from "./openssh.ts";
import { RemoteShell } from "./remote-shell.ts";
import { sshTransport } from "./ssh.ts";
import { type Turns, takingTurns } from "./turns.ts";

/** The name by which the inventory means this machine, as the host of a launcher. */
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
export interface Host {
  name: string;
  place: Place;
  lanes: Lane[];
  /** All that this run has had to it. */
  connections: Connection[];
  /** Since when it has not let this run in. */
  lostAt?: number;
}

export interface Onlooker {
  /** Told of each login that may ask a question at the terminal. */
  aside?(login: Promise<unknown>): void;
  notice?(text: string): void;
}

/** The connections of one run. Each place on a host has one, unless it runs many commands at once. */
export class Logins {
  /** Absent where the hosts are reached through pods. */
  private readonly transport?: Transport;
  private readonly here: Transport;
  private readonly hosts = new Map<string, Host>();
  private readonly handshakes: Turns;
  private closed = false;

  constructor(
    private readonly plan: Plan,
    private readonly pods: Pods | undefined,
    onlooker: Onlooker,
  ) {
    const seconds = durationSeconds(plan.deadlines.connect);
    const env = programEnv(plan);
    const inherited = Object.entries(env).filter(([name]) => INHERITED.includes(name));
    this.here = localTransport(Object.fromEntries(inherited), seconds);
    this.transport = {
      local: () => this.here,
      ssh: () => sshTransport(plan.ssh, seconds),
      openssh: () => opensshTransport(plan.ssh, seconds, env, (login) => onlooker.aside?.(login)),
      kubernetes: () => undefined,
    }[plan.transport]();
    this.handshakes = takingTurns(plan.ssh.handshakes, HANDSHAKE_TURN_MS);
  }

  host(name: string, asked: Place = "host"): Host {
    const place = loadImageOf(this.plan) ? asked : "host";
    return cached(this.hosts, `${place} ${name}`, () => ({ name, place, lanes: [{ sessions: 0 }], connections: [] }));
  }

  /** Takes one of the host's sessions for as long as `work` runs. That is given the number of the lane that has it. */
  async withLane<T>({ lanes }: Host, work: (lane: number) => Promise<T>): Promise<T> {
    const free = lanes.findIndex(({ sessions }) => sessions < SESSIONS_PER_CONNECTION);
    const index = free < 0 ? lanes.push({ sessions: 0 }) - 1 : free;
    const lane = lanes[index] as Lane;
    lane.sessions++;
    return work(index).finally(() => lane.sessions--);
  }

  /** Logs in, unless the lane has a live connection. Rejects with a ConnectError. */
  async connection(host: Host, index: number): Promise<Connection> {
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
  }

  /** Pods are not paced, so that they are created in bulk. */
  private tryOnce({ name, place }: Host): Promise<Connection> {
    const { transport } = this;
    const listed = nodeNamed(this.plan, name);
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

  /**
   * A host that this run has reached before is retried for `deadlines.reconnect`, so that a restart of a bastion loses
   * no results.
   */
  private isAwaited(host: Host): boolean {
    host.lostAt ??= Date.now();
    return (
      host.connections.length > 0 && Date.now() - host.lostAt < durationSeconds(this.plan.deadlines.reconnect) * 1000
    );
  }
}
