// One real sshd that answers on many loopback addresses. It needs network and mount namespaces of its own.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const HOSTS = Array.from(
  { length: 512 },
  (_, index) => `127.0.${1 + Math.floor(index / 250)}.${1 + (index % 250)}`,
);
export const FANOUT = "32";
export const UID = 4242;

export interface Endpoints {
  /** The inventory's key. */
  ssh: object;
  /** OpenSSH's options for one rival: shared connections of its own, and the faster key exchange. */
  optionsFor(rival: string): string;
  stop(): void;
}

export async function startEndpoints(folder: string, shell = "/bin/sh"): Promise<Endpoints> {
  const file = (name: string): string => join(folder, name);
  chmodSync(folder, 0o755);
  for (const name of ["host", "id"]) execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file(name)]);
  writeFileSync(file("passwd"), `${readFileSync("/etc/passwd", "utf8")}ops:*:${UID}:${UID}::/:${shell}\n`);
  writeFileSync(file("known_hosts"), HOSTS.map((host) => `${host} ${readFileSync(file("host.pub"), "utf8")}`).join(""));
  writeFileSync(
    file("sshd_config"),
    `HostKey ${file("host")}\nAuthorizedKeysFile ${file("id.pub")}\nPidFile none\nStrictModes no\nUsePAM no\nMaxStartups 2048\n`,
  );
  execFileSync("sh", ["-ec", 'ip link set lo up; mkdir -p /run/sshd; mount --bind "$0" /etc/passwd', file("passwd")]);
  const sshd = spawn("/usr/sbin/sshd", ["-D", "-e", "-f", file("sshd_config")], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  await once(sshd.stderr.resume(), "data");
  const sockets: string[] = [];
  return {
    ssh: { user: "ops", identityFile: file("id"), knownHosts: file("known_hosts"), config: "none" },
    optionsFor(rival) {
      mkdirSync(file(rival));
      sockets.push(file(rival));
      const settings = [
        "User=ops",
        `IdentityFile=${file("id")}`,
        `UserKnownHostsFile=${file("known_hosts")}`,
        "KexAlgorithms=curve25519-sha256",
        "ControlMaster=auto",
        `ControlPath=${file(rival)}/%h`,
        "ControlPersist=600",
      ];
      return `-F none ${settings.map((setting) => `-o${setting}`).join(" ")}`;
    },
    stop() {
      for (const place of sockets)
        for (const socket of readdirSync(place))
          spawnSync("ssh", ["-F", "none", "-S", join(place, socket), "-O", "exit", "any"]);
      sshd.kill();
    },
  };
}
