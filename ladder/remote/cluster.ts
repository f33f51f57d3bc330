import { setTimeout as sleep } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { durationSeconds } from "../inventory/duration.ts";
import type { Plan } from "../inventory/plan.ts";
import { type Evidence, runBatch } from "./batch.ts";
import type { Command } from "./batch-script.ts";
import { ConnectError, type Connection, type Endpoint, type Transport } from "./connection.ts";
import { localTransport } from "./local.ts";
import { opensshTransport } from "./openssh.ts";
import { sshTransport } from "./ssh.ts";

/** Stands for this machine where a launcher's host is due. */
export const THIS_MACHINE = "local";

/** Pauses before each further try at connecting. sshd sheds logins at random once ten are under way. */
const RETRY_MS = [200, 500, 1000, 2000];

/** A login that takes longer gives up its place, so that dead nodes do not hold up the queue behind them. */
const HANDSHAKE_TURN_MS = 2000;

export type Access = Pick<Plan, "transport" | "ssh" | "deadlines" | "env"> & {
  nodes: (Endpoint & { bmc?: { passwordEnv?: string } })[];
};

/** The connections of one run: one for each host, made when first needed and again after a loss. */
export class Cluster {
  private readonly transport: Transport;
  private readonly here: Transport;
  private readonly endpoints: Map<string, Endpoint>;
  private readonly connections = new Map<string, Promise<Connection>>();
  private readonly handshakes: LimitFunction;
  private closed = false;

  constructor(private readonly access: Access) {
    const seconds = durationSeconds(access.deadlines.connect);
    const secrets = new Set(access.nodes.map((node) => node.bmc?.passwordEnv));
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !secrets.has(name)));
    this.here = localTransport(env, seconds);
    this.transport = {
      local: () => this.here,
      ssh: () => sshTransport(access.ssh, seconds),
      openssh: () => opensshTransport(access.ssh, seconds, env),
    }[access.transport]();
    this.endpoints = new Map(access.nodes.map((node) => [node.name, node]));
    this.handshakes = pLimit(access.ssh.handshakes);
  }

  /** Rejects with a ConnectError, and at once when the signal is aborted. */
  connect(host: string, signal?: AbortSignal): Promise<Connection> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(new ConnectError("unreachable", "the run was interrupted"));
      if (signal?.aborted) return giveUp();
      signal?.addEventListener("abort", giveUp);
      this.connection(host)
        .then(resolve, reject)
        .finally(() => signal?.removeEventListener("abort", giveUp));
    });
  }

  private async connection(host: string): Promise<Connection> {
    const known = this.connections.get(host);
    if (known && (await known).alive()) return known;
    if (this.connections.get(host) === known) this.connections.set(host, this.logIn(host));
    return this.connections.get(host) as Promise<Connection>;
  }

  /** Connecting is retried; a command never is. */
  async run(
    host: string,
    commands: Command[],
    options: { signal?: AbortSignal; forwardAgent?: boolean; env?: Record<string, string> } = {},
  ): Promise<Evidence[]> {
    return runBatch(await this.connect(host, options.signal), commands, { env: this.access.env, ...options });
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const pending of this.connections.values())
      pending.then(
        (connection) => connection.close(),
        () => {},
      );
    await this.transport.close();
  }

  private async logIn(host: string): Promise<Connection> {
    const listed = this.endpoints.get(host);
    if (!listed && host === THIS_MACHINE) return this.here.connect({ name: host });
    const { user, port } = this.access.ssh;
    const endpoint = { name: host, address: listed?.address, user: listed?.user ?? user, port: listed?.port ?? port };
    for (let tries = 0; ; tries++) {
      try {
        return await this.paced(() => this.transport.connect(endpoint));
      } catch (error) {
        const failure = error instanceof ConnectError ? error : new ConnectError("setup", (error as Error).message);
        const pause = RETRY_MS[tries];
        if (!failure.transient || pause === undefined || this.closed) throw failure;
        await sleep(pause * (0.5 + Math.random()));
      }
    }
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
