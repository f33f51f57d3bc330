import { createHash, createHmac } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { cached } from "../collections.ts";

interface Entry {
  revoked: boolean;
  hosts: string;
  type: string;
  key: string;
}

export type KeyStanding = "known" | "unknown" | "changed";

export function keyFingerprint(key: Buffer): string {
  return `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=+$/, "")}`;
}

/**
 * Why a host's unknown key is refused, or undefined if it is to be recorded. A key that could not be kept would be new
 * at every login, and so would a changed one.
 */
export function whyNoNewKeys(policy: "strict" | "accept-new", [file = ""]: string[]): string | undefined {
  if (policy === "strict") return `it is not in ${file}`;
  const unfit = `it cannot be recorded in ${file}; name a file that can be written under ssh.knownHosts`;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    appendFileSync(file, "");
    return statSync(file).isFile() ? undefined : unfit;
  } catch {
    return unfit;
  }
}

/** OpenSSH's known_hosts files: plain, wildcard and hashed names, and revoked keys. New keys go to the first file. */
export class KnownHosts {
  private readonly byName = new Map<string, Entry[]>();
  /** Entries whose names must be tried one by one. */
  private readonly patterns: Entry[] = [];
  private readonly certified: string[] = [];
  private readonly found = new Map<string, Entry[]>();

  constructor(readonly files: string[]) {
    for (const line of files.filter(existsSync).flatMap((file) => readFileSync(file, "utf8").split("\n"))) {
      const [, mark, hosts, type = "", key = ""] = /^\s*(?:@(\S+)\s+)?([^#\s]\S*)\s+(\S+)\s+(\S+)/.exec(line) ?? [];
      if (hosts && mark === "cert-authority") this.certified.push(hosts);
      if (!hosts || mark === "cert-authority") continue;
      const entry = { revoked: mark === "revoked", hosts, type, key };
      if (/[|*?!]/.test(hosts)) this.patterns.push(entry);
      else for (const name of hosts.toLowerCase().split(",")) cached(this.byName, name, () => []).push(entry);
    }
  }

  /** The name under which OpenSSH files a host's key. */
  static nameOf(host: string, port: number): string {
    return (port === 22 ? host : `[${host}]:${port}`).toLowerCase();
  }

  /** A server has keys of several types, and must be asked for one that is on file. */
  keyTypes(name: string): string[] {
    return this.entries(name)
      .filter(({ revoked }) => !revoked)
      .map(({ type }) => type);
  }

  /** Whether an authority vouches for this host, which takes a certificate that only OpenSSH can check. */
  hasAuthority(name: string): boolean {
    return this.certified.some((hosts) => matches(hosts, name));
  }

  standing(name: string, key: Buffer): KeyStanding {
    const entries = this.entries(name);
    const same = entries.filter((entry) => entry.key === key.toString("base64"));
    if (same.length) return same.some(({ revoked }) => revoked) ? "changed" : "known";
    return entries.some(({ revoked }) => !revoked) ? "changed" : "unknown";
  }

  record(name: string, key: Buffer): void {
    const [file = ""] = this.files;
    const entry = {
      revoked: false,
      hosts: name,
      type: key.toString("latin1", 4, 4 + key.readUInt32BE(0)),
      key: key.toString("base64"),
    };
    const unfinished = /[^\n]$/.test(readFileSync(file, "latin1").slice(-1));
    appendFileSync(file, `${unfinished ? "\n" : ""}${name} ${entry.type} ${entry.key}\n`);
    this.entries(name).push(entry);
  }

  private entries(name: string): Entry[] {
    return cached(this.found, name, () => [
      ...(this.byName.get(name) ?? []),
      ...this.patterns.filter(({ hosts }) => matches(hosts, name)),
    ]);
  }
}

function matches(hosts: string, name: string): boolean {
  const [, salt, hash] = /^\|1\|(.+)\|(.+)$/.exec(hosts) ?? [];
  if (salt) return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
  const matching = hosts.split(",").filter((pattern) => {
    const source = pattern
      .replace(/^!/, "")
      .replace(/[^\w*?]/g, "\\$&")
      .replaceAll("*", ".*")
      .replaceAll("?", ".");
    return new RegExp(`^${source}$`, "i").test(name);
  });
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith("!"));
}
