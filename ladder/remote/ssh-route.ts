import { existsSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import type { Plan } from "../inventory/plan.ts";
import { ConnectError, type Endpoint } from "./connection.ts";
import { local } from "./local.ts";

export type SshSettings = Plan["ssh"];

/** How one host is reached. */
export interface Route {
  host: string;
  port: number;
  user: string;
  /** The name that its key is filed under, where that is not the host's. */
  keyAlias?: string;
  identityFiles: string[];
  /** Whether the agent may offer only the keys of those files. */
  identitiesOnly: boolean;
  agent?: string;
  knownHostsFiles: string[];
  /** Bastions, the one nearest to this machine first. */
  jumps: string[];
  proxyCommand?: string;
}

export function parseJump(jump: string): Endpoint {
  const [, user, bracketed, host, port] = /^(?:ssh:\/\/)?(?:(.+)@)?(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(jump) ?? [];
  return { name: bracketed ?? host ?? jump, user, port: port ? Number(port) : undefined };
}

/** The options that make OpenSSH read the configuration that the inventory names. */
export function configOptions({ config }: SshSettings): string[] {
  if (config === `${homedir()}/.ssh/config` && config === `${userInfo().homedir}/.ssh/config`) return [];
  return ["-F", existsSync(config) ? config : "none"];
}

/** The inventory's word comes first, then OpenSSH's own reading of the user's configuration, then its defaults. */
export async function resolveRoute(endpoint: Endpoint, settings: SshSettings): Promise<Route> {
  const alias = endpoint.address ?? endpoint.name;
  const configured = await askOpenSsh(alias, endpoint, settings);
  const one = (key: string): string | undefined => configured.get(key)?.find((value) => value !== "none");
  const host = one("hostname") ?? alias;
  const user = endpoint.user ?? one("user") ?? userInfo().username;
  const port = endpoint.port ?? Number(one("port") ?? 22);
  const tokens: Record<string, string> = {
    "%d": homedir(),
    "%h": host,
    "%n": alias,
    "%p": String(port),
    "%r": user,
    "%u": userInfo().username,
    "~": homedir(),
  };
  const expand = (path: string): string => path.replace(/^~|%[dhnpru]/g, (token) => tokens[token] ?? token);
  const keys = configured.get("identityfile") ?? ["id_ed25519", "id_ecdsa", "id_rsa"].map((name) => `~/.ssh/${name}`);
  const hostFiles = `${one("userknownhostsfile") ?? "~/.ssh/known_hosts"} ${one("globalknownhostsfile") ?? "/etc/ssh/ssh_known_hosts"}`;
  const [agent = "SSH_AUTH_SOCK"] = configured.get("identityagent") ?? [];
  const variable = /^\$\{?(\w+)\}?$|^(SSH_AUTH_SOCK)$/.exec(agent)?.slice(1).join("");
  return {
    host,
    port,
    user,
    keyAlias: one("hostkeyalias"),
    identityFiles: [...(settings.identityFile ? [settings.identityFile] : []), ...keys.map(expand)],
    identitiesOnly: one("identitiesonly") === "yes",
    agent: variable ? process.env[variable] : agent === "none" ? undefined : expand(agent),
    knownHostsFiles: settings.knownHosts ? [settings.knownHosts] : hostFiles.split(" ").map(expand),
    jumps: one("proxyjump")?.split(",").map(expand) ?? [],
    proxyCommand: one("proxycommand"),
  };
}

async function askOpenSsh(
  alias: string,
  { user, port }: Endpoint,
  settings: SshSettings,
): Promise<Map<string, string[]>> {
  const values = new Map<string, string[]>();
  const chosen = configOptions(settings);
  if (chosen.includes("none")) return values;
  const options = [...chosen, ...(user ? ["-l", user] : []), ...(port ? ["-p", port] : [])];
  const { ok, exitCode, stdout, stderr } = await local()`exec ssh -G ${options} -- ${alias}`;
  // With no file of the user's there may still be the system's, unless OpenSSH is not installed at all.
  if (exitCode === 127 && !existsSync(settings.config)) return values;
  if (!ok) throw new ConnectError("setup", `ssh could not read ${settings.config}: ${stderr.trim()}`);
  for (const [, key = "", value = ""] of stdout.matchAll(/^(\S+) (.*)$/gm))
    values.set(key, [...(values.get(key) ?? []), value]);
  return values;
}
