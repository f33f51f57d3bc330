import { existsSync, mkdtempSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { cached } from "../collections.ts";
import { type Channel, ConnectError, type ConnectFailure, type Endpoint, type Transport } from "./connection.ts";
import { whyNoNewKeys } from "./known-hosts.ts";
import { connectTcp, local, openProcess } from "./local.ts";
import { quoteAll } from "./shell.ts";
import { configOptions, parseJump, resolveRoute, type SshSettings } from "./ssh-route.ts";

const FAILURES: [RegExp, ConnectFailure, string][] = [
  [/IDENTIFICATION HAS CHANGED|REVOKED/, "changed-key", "host key changed"],
  [/Host key verification failed/, "unknown-key", "host key unknown"],
  [/Permission denied|Too many authentication failures/, "login", "login refused"],
  [/ssh: not found|Bad configuration/, "setup", "ssh could not start"],
];

/** Ends every shared login once its input closes, which it also does when the controller is killed. */
const JANITOR = `read -r _; for socket in "$0"/*; do [ -S "$socket" ] && ssh -F none -S "$socket" -O exit any; done >/dev/null 2>&1; rm -rf "$0"`;

const NOT_BY_PROXY = "a BMC is not reached through a ProxyCommand, so give the bastion as ssh.jump";

/** A shared login. */
interface Master {
  /** The words that run ssh over it; options and the destination follow. */
  ssh: string[];
  destination: string;
  socket: string;
}

function option(name: string, value: string | number | undefined): string[] {
  return value === undefined ? [] : ["-o", `${name}=${value}`];
}

function tunnel({ ssh, destination }: Master, target: string): string[] {
  return [...ssh, "-W", target, "--", destination];
}

/** `said` is what ssh printed, and `through` the bastion that it went by. */
function explain(said: string, noNewKeys: string | undefined, through: Master | undefined): ConnectError {
  const last = said.trim().split("\n").at(-1)?.trim() ?? "";
  const [, kind, words] = FAILURES.find(([pattern]) => pattern.test(said)) ?? [];
  if (kind) return new ConnectError(kind, `${words}: ${(kind === "unknown-key" && noNewKeys) || last}`);
  if (!through || !last.includes("closed by UNKNOWN"))
    return new ConnectError("unreachable", `unreachable: ${last}`, !/timed out|resolve/.test(last));
  // A tunnel that is refused says why only in the log of the bastion's own login.
  return /administratively prohibited/.test(readFileSync(`${through.socket}.log`, "utf8").slice(-200))
    ? new ConnectError("no-forwarding", "the bastion does not forward to it")
    : new ConnectError("unreachable", "unreachable from the bastion", true);
}

/**
 * The system's ssh with connection sharing, for what node-ssh cannot do: certificates, ProxyCommand, and a bastion
 * that asks for a second factor, which it then does once.
 */
export function opensshTransport(
  settings: SshSettings,
  seconds: number,
  env: NodeJS.ProcessEnv,
  onPrompt: (login: Promise<unknown>) => void,
): Transport {
  // A socket's path must be short, and TMPDIR on macOS is not.
  const sockets = mkdtempSync("/tmp/ladder-ssh-");
  const janitor = openProcess(["sh", "-c", JANITOR, sockets], env);
  const bastions = new Map<string, Promise<Master>>();
  let made = 0;

  async function startMaster(
    endpoint: Endpoint,
    files: string[],
    through: Master | undefined,
    extra: string[],
  ): Promise<Master> {
    const destination = endpoint.address ?? endpoint.name;
    const socket = join(sockets, String(made++));
    const noNewKeys = whyNoNewKeys(settings.hostKeys, files);
    const options = [
      ...configOptions(settings),
      ...(settings.identityFile ? ["-i", settings.identityFile] : []),
      ...option("User", endpoint.user),
      ...option("Port", endpoint.port),
      ...option("UserKnownHostsFile", settings.knownHosts && `"${settings.knownHosts}"`),
      ...option("StrictHostKeyChecking", noNewKeys ? "yes" : "accept-new"),
      ...option("ProxyCommand", through && quoteAll(tunnel(through, "[%h]:%p"))),
      ...option("ConnectTimeout", Math.ceil(seconds)),
      ...option("ServerAliveInterval", 15),
      // Long enough for any wait between gates, and it ends by itself should the janitor be killed too.
      ...option("ControlPersist", "3h"),
      ...extra,
    ];
    // The master keeps its stderr open in the background, so that goes to a file and not to a pipe.
    const log = `${socket}.log`;
    const started = await local({
      env,
    })`ssh ${options} -E ${log} -M -S ${socket} -f -N -- ${destination} </dev/null >/dev/null 2>>${log} || { cat ${log}; exit 1; }`;
    if (!started.ok) throw explain(started.stdout, noNewKeys, through);
    // Should the master be gone, ssh would log in afresh with none of the options above. ProxyCommand forbids that.
    return { ssh: ["ssh", "-F", "none", "-S", socket, "-o", "ProxyCommand=false"], destination, socket };
  }

  async function logInToBastion(jumps: string[]): Promise<Master> {
    const endpoint = parseJump(jumps.at(-1) ?? "");
    const through = jumps.length > 1 ? await bastion(jumps.slice(0, -1)) : undefined;
    const { knownHostsFiles } = await resolveRoute(endpoint, settings);
    const login = startMaster(endpoint, knownHostsFiles, through, []);
    onPrompt(login);
    return login.catch(({ kind, message, transient }: ConnectError) => {
      throw new ConnectError(kind, `bastion ${jumps.at(-1)}: ${message}`, transient);
    });
  }

  async function bastion(jumps: string[]): Promise<Master> {
    const key = jumps.join();
    const pending = cached(bastions, key, () => logInToBastion(jumps));
    try {
      const master = await pending;
      if ((await local({ env })`exec ${master.ssh} -O check -- ${master.destination}`).ok) return master;
      throw new ConnectError("unreachable", `bastion ${jumps.at(-1)}: the connection dropped`, true);
    } catch (error) {
      if ((error as ConnectError).kind === "unreachable" && bastions.get(key) === pending) bastions.delete(key);
      throw error;
    }
  }

  return {
    async connect(endpoint) {
      const route = await resolveRoute(endpoint, settings);
      const jumps = settings.jump?.split(",") ?? route.jumps;
      const through = jumps.length ? await bastion(jumps) : undefined;
      // The master only permits forwarding; each session decides for itself.
      const master = await startMaster(endpoint, route.knownHostsFiles, through, ["-o", "BatchMode=yes", "-A"]);
      // A master that is killed leaves its socket's file behind, but not its clients' connections.
      const watch = connect(master.socket)
        .on("error", () => {})
        .resume()
        .unref();
      return {
        open: (command, forwardAgent): Promise<Channel> =>
          openProcess([...master.ssh, "-T", forwardAgent ? "-A" : "-a", "--", master.destination, command], env),
        async reach(host, port) {
          if (!jumps.length) {
            return connectTcp(host, port, seconds).catch((error: Error) => {
              throw route.proxyCommand ? new Error(`${error.message}; ${NOT_BY_PROXY}`) : error;
            });
          }
          const channel = await openProcess(tunnel(await bastion(jumps), `[${host}]:${port}`), env);
          return Duplex.from({ readable: channel.stdout, writable: channel.stdin }).on("close", channel.close);
        },
        alive: () => !watch.destroyed && existsSync(master.socket),
        close: () => watch.destroy(),
      };
    },
    async close() {
      const { stdin, stdout, stderr, closed } = await janitor;
      for (const stream of [stdout, stderr]) stream.resume();
      stdin.end();
      await closed;
    },
  };
}
