import { existsSync, readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import { NodeSSH } from "node-ssh";
import ssh2, { type AnyAuthMethod, type Client, type ParsedKey, type ServerHostKeyAlgorithm } from "ssh2";
import { cached, distinct } from "../collections.ts";
import { ChoosingAgent } from "./agent.ts";
import { ConnectError } from "./connection.ts";
import { KnownHosts, keyFingerprint, whyNoNewKeys } from "./known-hosts.ts";
import type { Route, SshSettings } from "./ssh-route.ts";

const KEY_TYPES = [
  "ssh-ed25519",
  "ecdsa-sha2-nistp256",
  "ecdsa-sha2-nistp384",
  "ecdsa-sha2-nistp521",
  "rsa-sha2-512",
  "rsa-sha2-256",
  "ssh-rsa",
];

/** Logs in through node-ssh, checking host keys. Files are read once for all hosts. */
export class SshLogin {
  private readonly hostFiles = new Map<string, KnownHosts>();
  private readonly keys = new Map<string, ParsedKey | Error | null>();

  constructor(
    private readonly settings: SshSettings,
    private readonly seconds: number,
  ) {}

  async over(sock: Duplex, route: Route): Promise<Client> {
    const { host, port, user, agent } = route;
    const knownHosts = cached(
      this.hostFiles,
      route.knownHostsFiles.join(),
      () => new KnownHosts(route.knownHostsFiles),
    );
    const name = route.keyAlias ?? KnownHosts.nameOf(host, port);
    const onFile = knownHosts.keyTypes(name).flatMap((type) => (type === "ssh-rsa" ? KEY_TYPES.slice(-3) : type));
    let refusal: ConnectError | undefined;
    const ssh = new NodeSSH();
    const connecting = ssh.connect({
      sock,
      username: user,
      agent,
      authHandler: this.methods(route),
      readyTimeout: this.seconds * 1000,
      keepaliveInterval: 15_000,
      keepaliveCountMax: 8,
      algorithms: {
        serverHostKey: distinct([
          ...KEY_TYPES.filter((type) => onFile.includes(type)),
          ...KEY_TYPES,
        ]) as ServerHostKeyAlgorithm[],
        // Group exchange takes seconds of processor time, and ssh2 would prefer it to group 14.
        kex: { append: [], prepend: [], remove: ["diffie-hellman-group-exchange-sha256"] },
      },
      // This must not be async: ssh2 takes any promise for a yes.
      hostVerifier: (key: Buffer): boolean => {
        refusal = this.verify(knownHosts, name, key);
        return !refusal;
      },
    });
    // node-ssh stops listening once it is logged in, and a reset would then crash the process.
    sock.on("error", () => {});
    try {
      await connecting;
      return (ssh.connection as Client).on("error", () => {});
    } catch (error) {
      sock.destroy();
      throw refusal ?? this.explain(error as Error & { level?: string }, route);
    }
  }

  private verify(knownHosts: KnownHosts, name: string, key: Buffer): ConnectError | undefined {
    const standing = knownHosts.standing(name, key);
    const [file] = knownHosts.files;
    if (standing === "known") return undefined;
    if (standing === "changed")
      return new ConnectError(
        "changed-key",
        `host key changed: it is now ${keyFingerprint(key)}, which ${file} does not allow`,
      );
    const refusal = knownHosts.hasAuthority(name)
      ? "it is covered by a certificate authority, which only `transport: openssh` can check"
      : whyNoNewKeys(this.settings.hostKeys, knownHosts.files);
    if (refusal) return new ConnectError("unknown-key", `host key unknown: ${refusal}`);
    try {
      knownHosts.record(name, key);
      return undefined;
    } catch (error) {
      return new ConnectError("setup", `could not record the host key: ${(error as Error).message}`);
    }
  }

  private key(path: string): ParsedKey | Error | null {
    return cached(this.keys, path, () => (existsSync(path) ? ssh2.utils.parseKey(readFileSync(path)) : null));
  }

  /** The inventory's key first, then the agent, then the other files: sshd allows only a few tries. */
  private methods({ user: username, identityFiles, identitiesOnly, agent: socket }: Route): AnyAuthMethod[] {
    const named = identityFiles.flatMap((path) => [path, `${path}.pub`]).map((path) => this.key(path));
    const agent = socket && new ChoosingAgent(socket, named, identitiesOnly);
    const fromFiles = distinct(identityFiles).map((path): AnyAuthMethod[] => {
      const key = this.key(path);
      return key && !(key instanceof Error) && key.isPrivateKey() ? [{ type: "publickey", username, key }] : [];
    });
    fromFiles.splice(this.settings.identityFile ? 1 : 0, 0, agent ? [{ type: "agent", username, agent }] : []);
    return [...fromFiles.flat(), { type: "none", username }];
  }

  private explain({ level, message }: Error & { level?: string }, { user, identityFiles }: Route): ConnectError {
    if (level === "client-timeout")
      return new ConnectError(
        "unreachable",
        `unreachable: it accepts the connection, but no SSH login within ${this.seconds} s`,
      );
    const tooManyKeys = message.includes("authentication failures");
    if (level !== "client-authentication" && level !== "agent" && !tooManyKeys)
      return new ConnectError("unreachable", `unreachable: ${message}`, true);
    const hints = distinct(identityFiles).flatMap((path) => {
      const key = this.key(path);
      if (existsSync(`${path}-cert.pub`)) return `${path} has a certificate, which only \`transport: openssh\` can use`;
      if (key instanceof Error) return `${path} is unusable or has a passphrase: add it to your agent`;
      return !key && path === this.settings.identityFile ? `${path} does not exist` : [];
    });
    if (tooManyKeys) hints.push("too many keys were tried: set ssh.identityFile");
    return new ConnectError("login", [`login refused for ${user}`, ...hints].join("; "));
  }
}
