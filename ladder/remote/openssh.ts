import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { cached } from "../collections.ts";
import { type Channel, ConnectError, type ConnectFailure, type Endpoint, type Transport } from "./connection.ts";
import { connectTcp, local, openProcess } from "./local.ts";
import { quoteAll } from "./shell.ts";
import { configOptions, parseJump, resolveRoute, type SshSettings } from "./ssh-route.ts";

const FAILURES: [RegExp, ConnectFailure, string][] = [
  [/IDENTIFICATION HAS CHANGED|REVOKED/, "changed-key", "host key changed"],
  [/Host key verification failed/, "unknown-key", "host key unknown"],
  [/Permission denied|Too many authentication failures/, "login", "login refused"],
  [/ssh: not found|Bad configuration/, "setup", "ssh could not start"],
];

/** A shared login. */
interface Master {
  /** The words that run ssh over it; options and the destination follow. */
  ssh: string[];
  destination: string;
  socket: string;
}

/**
 * The system's ssh with connection sharing, for what node-ssh cannot do: certificates, ProxyCommand, and a bastion
 * that asks for a second factor, which it then does once.
 */
export function opensshTransport(settings: SshSettings, seconds: number, env: NodeJS.ProcessEnv): Transport {
  // A socket's path must be short, and TMPDIR on macOS is not.
  const sockets = mkdtempSync("/tmp/ladder-ssh-");
  const masters = new Set<Master>();
  const bastions = new Map<string, Promise<Master>>();
  let made = 0;
  const option = (name: string, value: string | number | undefined): string[] =>
    value === undefined ? [] : ["-o", `${name}=${value}`];
  const control = async ({ ssh, destination }: Master, command: string): Promise<boolean> =>
    (await local({ env })`exec ${ssh} -O ${command} -- ${destination}`).ok;

  async function startMaster(endpoint: Endpoint, extra: string[]): Promise<Master> {
    const destination = endpoint.address ?? endpoint.name;
    const socket = join(sockets, String(made++));
    const options = [
      ...configOptions(settings),
      ...(settings.identityFile ? ["-i", settings.identityFile] : []),
      ...option("User", endpoint.user),
      ...option("Port", endpoint.port),
      ...option("UserKnownHostsFile", settings.knownHosts && `"${settings.knownHosts}"`),
      ...option("StrictHostKeyChecking", settings.hostKeys === "strict" ? "yes" : "accept-new"),
      ...option("ConnectTimeout", Math.ceil(seconds)),
      ...option("ServerAliveInterval", 15),
      // Long enough for any wait between gates, and it ends by itself if the controller is killed.
      ...option("ControlPersist", "3h"),
      ...extra,
    ];
    // The master keeps its stderr open in the background, so that goes to a file and not to a pipe.
    const log = `${socket}.log`;
    const started = await local({
      env,
    })`ssh ${options} -M -S ${socket} -f -N -- ${destination} </dev/null >/dev/null 2>${log} || { cat ${log}; exit 1; }`;
    if (!started.ok) {
      const said = started.stdout.trim().split("\n").at(-1)?.trim();
      const [, kind, words] = FAILURES.find(([pattern]) => pattern.test(started.stdout)) ?? [
        null,
        "unreachable",
        "unreachable",
      ];
      throw new ConnectError(
        kind,
        `${words}: ${said}`,
        kind === "unreachable" && !/timed out|resolve/.test(said ?? ""),
      );
    }
    // Should the master be gone, ssh would log in afresh with none of the options above. ProxyCommand forbids that.
    const master = { ssh: ["ssh", "-F", "none", "-S", socket, "-o", "ProxyCommand=false"], destination, socket };
    masters.add(master);
    return master;
  }

  async function bastion(jumps: string[]): Promise<Master> {
    const key = jumps.join();
    const earlier = jumps.length > 1 ? ["-J", jumps.slice(0, -1).join()] : [];
    const pending = cached(bastions, key, () => startMaster(parseJump(jumps.at(-1) ?? ""), earlier));
    const forget = (): boolean => bastions.get(key) === pending && bastions.delete(key);
    const master = await pending.catch(({ kind, message, transient }: ConnectError) => {
      if (transient) forget();
      throw new ConnectError(kind, `bastion ${jumps.at(-1)}: ${message}`, transient);
    });
    if (await control(master, "check")) return master;
    forget();
    throw new ConnectError("unreachable", `bastion ${jumps.at(-1)}: the connection dropped`, true);
  }

  const tunnel = ({ ssh, destination }: Master, target: string): string[] => [...ssh, "-W", target, "--", destination];

  return {
    async connect(endpoint) {
      const jumps = settings.jump?.split(",") ?? (await resolveRoute(endpoint, settings)).jumps;
      const proxy = jumps.length ? option("ProxyCommand", quoteAll(tunnel(await bastion(jumps), "[%h]:%p"))) : [];
      // The master only permits forwarding; each session decides for itself.
      const master = await startMaster(endpoint, ["-o", "BatchMode=yes", "-A", ...proxy]);
      return {
        open: (command, forwardAgent): Promise<Channel> =>
          openProcess([...master.ssh, "-T", forwardAgent ? "-A" : "-a", "--", master.destination, command], env),
        async reach(host, port) {
          if (!jumps.length) return connectTcp(host, port, seconds);
          const channel = await openProcess(tunnel(await bastion(jumps), `[${host}]:${port}`), env);
          return Duplex.from({ readable: channel.stdout, writable: channel.stdin }).on("close", channel.close);
        },
        alive: () => existsSync(master.socket),
        close() {},
      };
    },
    async close() {
      for (const master of [...masters].reverse()) await control(master, "exit");
      rmSync(sockets, { recursive: true, force: true });
    },
  };
}
