import type { Duplex } from "node:stream";
import type { Client, ExecOptions } from "ssh2";
import { type Channel, ConnectError, type Endpoint, type Transport } from "./connection.ts";
import { connectTcp } from "./local.ts";
import { parseJump, type Route, resolveRoute, type SshSettings } from "./ssh-route.ts";

/** SSH_OPEN_ADMINISTRATIVELY_PROHIBITED */
const PROHIBITED = 1;

/** The default transport: node-ssh, with one connection for each node and one shared by all for each bastion. */
export function sshTransport(settings: SshSettings, seconds: number): Transport {
  // ssh2 is loaded only for this transport, since a check of one's own node must start quickly.
  const login = import("./ssh-login.ts").then(({ SshLogin }) => new SshLogin(settings, seconds));
  const bastions = new Map<string, Promise<Client>>();

  async function dial(host: string, port: number, jumps: string[]): Promise<Duplex> {
    const from = jumps.length ? await bastion(jumps) : null;
    try {
      return await (from ? forward(from, host, port, seconds) : connectTcp(host, port, seconds));
    } catch (error) {
      const { message, reason } = error as Error & { reason?: number };
      if (reason === PROHIBITED)
        throw new ConnectError("no-forwarding", `the bastion does not forward to ${host}:${port}`);
      throw new ConnectError(
        "unreachable",
        `unreachable${from ? " from the bastion" : ""}: ${message}`,
        !/no answer in|not resolve/.test(message),
      );
    }
  }

  async function logIn(route: Route, jumps: string[]): Promise<{ client: Client; socket: Duplex }> {
    if (route.proxyCommand && !jumps.length) throw new ConnectError("setup", "ProxyCommand needs `transport: openssh`");
    const loaded = await login;
    const socket = await dial(route.host, route.port, jumps);
    return { client: await loaded.over(socket, route), socket };
  }

  function bastion(jumps: string[]): Promise<Client> {
    const key = jumps.join();
    const known = bastions.get(key);
    if (known) return known;
    const connecting = (async (): Promise<Client> => {
      try {
        const route = await resolveRoute(parseJump(jumps.at(-1) ?? ""), settings);
        const { client } = await logIn(
          route,
          jumps.length > 1 ? jumps.slice(0, -1) : route.jumps.filter((jump) => jump !== key),
        );
        return client.on("close", () => bastions.delete(key));
      } catch (error) {
        const { kind = "setup", message, transient } = error as ConnectError;
        // A refusal is remembered, or every node would knock again and could get the account locked.
        if (kind === "unreachable") bastions.delete(key);
        throw new ConnectError(kind, `bastion ${jumps.at(-1)}: ${message}`, transient);
      }
    })();
    bastions.set(key, connecting);
    return connecting;
  }

  return {
    async connect(endpoint: Endpoint) {
      const route = await resolveRoute(endpoint, settings);
      const jumps = settings.jump?.split(",") ?? route.jumps;
      const { client, socket } = await logIn(route, jumps);
      let alive = true;
      const lose = (): void => {
        alive = false;
      };
      client.on("close", lose).on("end", lose);
      return {
        open: (command, forwardAgent) => openChannel(client, command, forwardAgent),
        reach: (host, port) => dial(host, port, jumps),
        alive: () => alive,
        close() {
          client.end();
          socket.destroy();
        },
      };
    },
    async close() {
      for (const client of await Promise.allSettled(bastions.values()))
        if (client.status === "fulfilled") client.value.destroy();
    },
  };
}

function forward(bastion: Client, host: string, port: number, seconds: number): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer in ${seconds} s`)), seconds * 1000).unref();
    bastion.forwardOut("127.0.0.1", 0, host, port, (error, stream) => {
      clearTimeout(timer);
      if (error) reject(error);
      else resolve(stream);
    });
  });
}

/** Not node-ssh's execCommand: that closes stdin at once, keeps output without bound, and decodes it chunk by chunk. */
function openChannel(client: Client, command: string, agentForward: boolean): Promise<Channel> {
  return new Promise((resolve, reject) => {
    client.exec(command, { agentForward } as ExecOptions, (error, stream) => {
      if (error) return reject(error);
      stream.on("error", () => {});
      resolve({
        stdin: stream,
        stdout: stream,
        stderr: stream.stderr,
        closed: new Promise<void>((done) => stream.once("close", () => done())),
        close() {
          stream.eof();
          stream.close();
        },
      });
    });
  });
}
