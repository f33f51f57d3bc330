import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { orderOf } from "../../../fixtures/cluster.ts";
import { buildFleet, Hardware, nodeNames } from "../../../fixtures/hardware.ts";
import { atEnd, BIN, injections, scratch, start, until } from "../../support/cli.ts";
import { makeKey, startSshd } from "../../support/sshd.ts";
import { buildRank } from "./build.ts";

const UID = 4242;

/** A host of its own: network, name and mounts. It lives as long as the process that holds them. */
async function makeHost(folder, name) {
  const files = ["hosts", "passwd", "group", "resolv.conf", "sudoers"].map(
    (file) => `mount --bind ${folder}/etc/${file} /etc/${file}`,
  );
  const holder = start([
    "unshare",
    "-n",
    "-u",
    "-m",
    "sh",
    "-ec",
    [`hostname ${name}`, ...files, "ip link set lo up", "echo ready", "exec sleep 3600"].join("\n"),
  ]);
  await until(() => holder.output.stdout || holder.child.exitCode !== null);
  if (!holder.output.stdout) throw new Error(holder.output.stderr);
  atEnd(() => holder.child.kill());
  const enter = ["nsenter", "-t", String(holder.child.pid), "-n", "-u", "-m"];
  return {
    name,
    pid: holder.child.pid,
    enter,
    sh: (script) =>
      execFileSync(enter[0], [...enter.slice(1), "sh", "-ec", script], { encoding: "utf8", stdio: "pipe" }),
  };
}

/** As on most images, each has the same address on every node. */
const ON_EVERY_NODE = { docker0: "172.17.0.1/16", usb0: "169.254.1.2/24" };

/**
 * Four nodes and a head, each in namespaces that this test makes, joined by a bridge that reaches nothing else. Each runs
 * a real sshd for the user `ops`, who is not root, and has ranks that really call MPI. The hardware and the vendors' tools
 * are the simulator's.
 */
export async function startHosts() {
  const folder = scratch();
  chmodSync(folder, 0o755);
  const names = nodeNames(4);
  const hardware = new Hardware(join(folder, "sim"), ["mpirun", "ip"]);
  const home = join(hardware.folder, "home");
  const address = (index) => `192.0.2.${index + 1}`;
  const write = (path, text, mode = 0o644) => writeFileSync(join(folder, path), `${text}\n`, { mode });
  mkdirSync(join(folder, "etc"));
  write(
    "etc/hosts",
    ["127.0.0.1 localhost", ...["head", ...names].map((name, index) => `${address(index)} ${name}`)].join("\n"),
  );
  write("etc/passwd", `${readFileSync("/etc/passwd", "utf8")}ops:*:${UID}:${UID}::${home}:/bin/sh`);
  write("etc/group", `${readFileSync("/etc/group", "utf8")}ops:x:${UID}:`);
  write("etc/resolv.conf", "nameserver 127.0.0.1");
  write("etc/sudoers", "", 0o440);

  const [hostKey, key] = [makeKey(join(folder, "host")), makeKey(join(folder, "id"))];
  const knownHosts = `head,node0? ${hostKey.public}`;
  write("known_hosts", knownHosts);
  mkdirSync(join(home, ".ssh"));
  writeFileSync(join(home, ".ssh/known_hosts"), `${knownHosts}\n`);
  writeFileSync(join(home, ".ssh/id_ed25519"), readFileSync(key.path), { mode: 0o600 });
  const install = (fleet) => {
    hardware.install(fleet);
    execFileSync("chown", ["-R", `${UID}:${UID}`, hardware.folder]);
  };
  const setFaults = (...faults) => install(buildFleet("hgx-h100", names.length, injections(faults)));
  const linkRanksWith = (prefix) => {
    for (const name of ["all_reduce_perf", "all_gather_perf"]) {
      rmSync(join(hardware.folder, "bin", name));
      buildRank(join(hardware.folder, "bin", name), prefix);
    }
  };
  setFaults();
  linkRanksWith();

  const head = await makeHost(folder, "head");
  head.sh(`ip link add br0 type bridge; ip addr add ${address(0)}/24 dev br0; ip link set br0 up`);
  const nodes = [];
  for (const [index, name] of names.entries()) {
    const node = await makeHost(folder, name);
    head.sh(`ip link add ${name} type veth peer name eth0 netns ${node.pid}; ip link set ${name} master br0 up`);
    for (const [device, cidr] of Object.entries(ON_EVERY_NODE))
      node.sh(`ip link add ${device} type bridge; ip addr add ${cidr} dev ${device}; ip link set ${device} up`);
    node.sh(`ip addr add ${address(index + 1)}/24 dev eth0; ip link set eth0 up`);
    nodes.push(node);
  }
  const authority = makeKey(join(folder, "authority"));
  for (const host of [head, ...nodes]) {
    const env = Object.entries(hardware.environment(host === head ? "node01" : host.name)).map(
      ([name, value]) => `${name}=${value}`,
    );
    env.push(`SIM_ADDRESS=${address(names.indexOf(host.name) + 1)}`);
    const lines = [
      `HostKey ${hostKey.path}`,
      `AuthorizedKeysFile ${key.path}.pub`,
      `TrustedUserCAKeys ${authority.path}.pub`,
      "AllowUsers ops",
      `SetEnv ${env.join(" ")}`,
    ];
    host.sshd = await startSshd(join(folder, `sshd-${host.name}`), lines, host.enter);
  }

  let runs = 0;
  const ssh = { user: "ops", identityFile: key.path, knownHosts: join(folder, "known_hosts"), config: "none" };
  const inventory = (changes = {}) => {
    const path = join(folder, `inventory-${++runs}.yaml`);
    writeFileSync(path, stringify({ ...orderOf("hgx-h100"), nodes: ["node[01-04]"], ssh, ...changes }));
    return path;
  };
  /** The command line, on the head. */
  const startLadder = (args, options) => start([...head.enter, process.execPath, BIN, ...args], options);
  const startRun = (changes, args = [], options = {}) => {
    const path = inventory(changes);
    const out = path.replace(".yaml", "");
    return { ...startLadder(["run", "-i", path, "--out", out, "--json", ...args], options), out };
  };
  const processes = (file, mark) =>
    readdirSync("/proc").filter((pid) => {
      try {
        const read = (name) => readFileSync(`/proc/${pid}/${name}`, "latin1");
        return read(file).includes(mark) && read("environ").includes(`LADDER_ROOT=${hardware.folder}`);
      } catch {
        return false;
      }
    });
  return {
    folder,
    home,
    hardware,
    head,
    nodes,
    key,
    authority,
    ssh,
    /** The same login as options of `ladder init`. */
    login: ["--user", "ops", "--identity-file", key.path, "--known-hosts", ssh.knownHosts, "--ssh-config", "none"],
    install,
    setFaults,
    linkRanksWith,
    inventory,
    startLadder,
    startRun,
    run: (changes, ...args) => startRun(changes, ["--no-pdf", ...args]).done,
    ran: (node) => readFileSync(join(hardware.nodeFolder(node), "ran"), "utf8"),
    removeStandIns: (...tools) => tools.map((tool) => rmSync(join(hardware.folder, "bin", tool))),
    /** The processes of these hosts that are ranks of a job. */
    ranks: () => processes("environ", "LADDER_JOB="),
    /** Open MPI's daemons, and the ssh that started them. */
    daemons: () => processes("cmdline", "ladder_job"),
  };
}
