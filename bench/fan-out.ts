// Run by main.ts, in network and mount namespaces of its own.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { query } from "../ladder/probes/target.ts";
import { AttemptWriter, withRecord } from "../ladder/record/write.ts";
import { Cluster } from "../ladder/remote/cluster.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { output, report, seconds } from "./timing.ts";

const HOSTS = 512;
const ROUNDS = 10;
const FANOUT = "32";

const folder = process.argv[2] ?? "";
const file = (name: string): string => join(folder, name);
const hosts = Array.from({ length: HOSTS }, (_, index) => `127.0.${1 + Math.floor(index / 250)}.${1 + (index % 250)}`);

chmodSync(folder, 0o755);
for (const name of ["host", "id"]) execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file(name)]);
writeFileSync(file("passwd"), `${readFileSync("/etc/passwd", "utf8")}ops:*:4242:4242::/:/bin/sh\n`);
writeFileSync(file("known_hosts"), hosts.map((host) => `${host} ${readFileSync(file("host.pub"), "utf8")}`).join(""));
writeFileSync(
  file("sshd_config"),
  `HostKey ${file("host")}\nAuthorizedKeysFile ${file("id.pub")}\nPidFile none\nStrictModes no\nUsePAM no\nMaxStartups 2048\n`,
);
execFileSync("sh", ["-ec", 'ip link set lo up; mkdir -p /run/sshd; mount --bind "$0" /etc/passwd', file("passwd")]);
const sshd = spawn("/usr/sbin/sshd", ["-D", "-e", "-f", file("sshd_config")], { stdio: ["ignore", "ignore", "pipe"] });
await once(sshd.stderr.resume(), "data");

function expectAll(answers: number): void {
  if (answers !== HOSTS) throw new Error(`${answers} of ${HOSTS} hosts answered`);
}

/** Runs `echo ok` once on every host. */
type Round = () => Promise<void>;

/** The controller's own path for a node gate: checked host keys, a framed batch, and evidence and a result on disk. */
async function withLadder(work: (round: Round) => Promise<void>): Promise<void> {
  const ssh = { user: "ops", identityFile: file("id"), knownHosts: file("known_hosts"), config: "none" };
  const inventory = loadInventory(
    file("inventory.yaml"),
    stringify({ cluster: "bench", profile: "hgx-h100", nodes: hosts, ssh }),
  );
  await withRecord(file("acceptance"), "bench", async (record) => {
    const writer = new AttemptWriter(record, inventory, { kind: "run", request: "" });
    const cluster = new Cluster(inventory.plan);
    let round = 0;
    await work(async () => {
      round++;
      const answers = hosts.map(async (node) => {
        const commands = await cluster.run(node, [query(inventory, "echo", "echo ok")]);
        const evidence = writer.storeEvidence(`round-${round}/${node}`, commands);
        writer.append({ kind: "result", gate: `round-${round}`, node, recipe: "", ms: 0, evidence, measurements: [] });
        return commands[0]?.stdout;
      });
      expectAll((await Promise.all(answers)).filter((answer) => answer === "ok\n").length);
    });
    await cluster.close();
    writer.end(false);
  });
}

/** pdsh or clush, over OpenSSH's shared connections and its faster key exchange. */
function rival(name: string, words: (options: string) => string[]): Round {
  mkdirSync(file(name));
  const settings = [
    "User=ops",
    `IdentityFile=${file("id")}`,
    `UserKnownHostsFile=${file("known_hosts")}`,
    "KexAlgorithms=curve25519-sha256",
    "ControlMaster=auto",
    `ControlPath=${file(name)}/%h`,
    "ControlPersist=600",
  ];
  const options = `-F none ${settings.map((setting) => `-o${setting}`).join(" ")}`;
  return async () => {
    const { stdout } = await output([...words(options), "-f", FANOUT, "-w", hosts.join(), "echo", "ok"], {
      ...process.env,
      PDSH_SSH_ARGS_APPEND: options,
    });
    expectAll(stdout.match(/: ok$/gm)?.length ?? 0);
  };
}

const rivals = {
  pdsh: rival("pdsh", () => ["pdsh", "-R", "ssh"]),
  clush: rival("clush", (options) => ["clush", "--nostdin", `--options=${options.replaceAll("%", "%%")}`]),
};

try {
  let [pdsh, clush] = [0, 0];
  // They take turns round by round, since a shared machine's speed drifts from one minute to the next.
  const whole = await seconds(() =>
    withLadder(async (ladder) => {
      for (let round = 0; round < ROUNDS; round++) {
        await ladder();
        pdsh += await seconds(rivals.pdsh);
        clush += await seconds(rivals.clush);
      }
    }),
  );
  const ours = whole - pdsh - clush;
  const detail = `${ours.toFixed(1)} s, pdsh ${pdsh.toFixed(1)} s, clush ${clush.toFixed(1)} s`;
  report(
    `${ROUNDS} rounds on ${HOSTS} sshd endpoints, against the faster rival`,
    detail,
    ours / Math.min(pdsh, clush),
    "x",
    0.5,
  );
} finally {
  for (const name of Object.keys(rivals)) {
    for (const socket of readdirSync(file(name)))
      spawnSync("ssh", ["-F", "none", "-S", join(file(name), socket), "-O", "exit", "any"]);
  }
  sshd.kill();
}
