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
  const configured = existsSync(settings.config)
    ? await askOpenSsh(alias, endpoint, settings)
    : new Map<string, string[]>();
  const one = (key: string): string | undefined => configured.get(key)?.find((value) => value !== "none");
  const host = one("hostname") ?? alias;
  const user = endpoint.user ?? one("user") ?? userInfo().username;
  const tokens: Record<string, string> = {
    "%d": homedir(),
    "%h": host,
    "%n": alias,
    "%r": user,
    "%u": userInfo().username,
    "~": homedir(),
  };
  const expand = (path: string): string => path.replace(/^~|%[dhnru]/g, (token) => tokens[token] ?? token);
  const keys = configured.get("identityfile") ?? ["id_ed25519", "id_ecdsa", "id_rsa"].map((name) => `~/.ssh/${name}`);
  const hostFiles = `${one("userknownhostsfile") ?? "~/.ssh/known_hosts"} ${one("globalknownhostsfile") ?? "/etc/ssh/ssh_known_hosts"}`;
  const agent = one("identityagent");
  return {
    host,
    port: endpoint.port ?? Number(one("port") ?? 22),
    user,
    keyAlias: one("hostkeyalias"),
    identityFiles: [...(settings.identityFile ? [settings.identityFile] : []), ...keys.map(expand)],
    agent: agent && !agent.includes("SSH_AUTH_SOCK") ? expand(agent) : process.env.SSH_AUTH_SOCK,
    knownHostsFiles: settings.knownHosts ? [settings.knownHosts] : hostFiles.split(" ").map(expand),
    jumps: one("proxyjump")?.split(",") ?? [],
    proxyCommand: one("proxycommand"),
  };
}

async function askOpenSsh(
  alias: string,
  { user, port }: Endpoint,
  settings: SshSettings,
): Promise<Map<string, string[]>> {
  const options = [...configOptions(settings), ...(user ? ["-l", user] : []), ...(port ? ["-p", port] : [])];
  const { ok, stdout, stderr } = await local()`exec ssh -G ${options} -- ${alias}`;
  if (!ok) throw new ConnectError("setup", `ssh could not read ${settings.config}: ${stderr.trim()}`);
  const values = new Map<string, string[]>();
  for (const [, key = "", value = ""] of stdout.matchAll(/^(\S+) (.*)$/gm))
    values.set(key, [...(values.get(key) ?? []), value]);
  return values;
}
