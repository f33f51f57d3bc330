import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { listen } from "../../fixtures/listen.ts";
import { atEnd, scratch, start, until } from "./cli.ts";
import { which } from "./needs.ts";

export function makeKey(path, type = "ed25519", passphrase = "") {
  execFileSync("ssh-keygen", ["-q", "-t", type, "-N", passphrase, "-C", "test", "-f", path]);
  return { path, public: readFileSync(`${path}.pub`, "utf8").trim() };
}

/** Starts a real sshd with these lines of configuration, behind `prefix` if it belongs in a namespace. */
export async function startSshd(config, lines, prefix = []) {
  if (process.getuid() === 0) mkdirSync("/run/sshd", { recursive: true });
  writeFileSync(
    config,
    [...lines, "PidFile none", "StrictModes no", "UsePAM no", "UseDNS no", "PasswordAuthentication no"].join("\n"),
  );
  const server = start([...prefix, which("sshd"), "-D", "-e", "-f", config]);
  atEnd(() => server.child.kill());
  await until(() => server.output.stderr.includes("Server listening") || server.child.exitCode !== null);
  if (server.child.exitCode !== null) throw new Error(server.output.stderr);
  return { ...server, logins: () => server.output.stderr.match(/^Accepted /gm)?.length ?? 0 };
}

/**
 * An sshd on a free loopback port, with its default limits, that lets this user in. Logins get an empty home, since the
 * user's own login scripts may be slow, take locks or print.
 */
export async function loopbackSshd(lines = [], variables = []) {
  const folder = scratch();
  const [hostKey, rsaHostKey, key] = [
    makeKey(join(folder, "host")),
    makeKey(join(folder, "host-rsa"), "rsa"),
    makeKey(join(folder, "id")),
  ];
  const { port, close } = await listen(() => {});
  close();
  const config = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${hostKey.path}`,
    `HostKey ${rsaHostKey.path}`,
    `AuthorizedKeysFile ${key.path}.pub`,
    `SetEnv HOME=${scratch()} ${variables.join(" ")}`,
    "PermitUserRC no",
  ];
  const server = await startSshd(join(folder, "sshd_config"), [...config, ...lines]);
  const knownHosts = join(folder, "known_hosts");
  writeFileSync(knownHosts, `[127.0.0.1]:${port} ${hostKey.public}\n`);
  return { ...server, folder, port, hostKey, rsaHostKey, key, knownHosts, user: userInfo().username };
}
