import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { orderOf } from "../../../fixtures/cluster.ts";
import { buildFleet, Hardware } from "../../../fixtures/hardware.ts";
import { addressOf } from "../../../fixtures/render/system.ts";
import { KUBERNETES } from "../../../scripts/system-programs.js";
import { atEnd, BIN, injections, scratch, start, until } from "../../support/cli.ts";
import { makeKey, startSshd } from "../../support/sshd.ts";
import { IN_THE_IMAGE, loadImage, shellImage } from "./images.ts";

export const KUBERNETES_NEEDS = [
  ...["namespaces", "/sys/fs/cgroup/memory", KUBERNETES, "etcd", "containerd", "runc", "openssl"],
  ...["sshd", "mpirun", "gcc", "ip"],
];

const CGROUPS = ["cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids", "systemd"];
const OF_THE_DRIVER = ["nvidia-smi", "nv-fabricmanager", "nvidia-bug-report.sh"];
const OWN_PROCESSES = ["unshare", "--net", "--mount-proc", "--pid", "--fork", "--kill-child"];

/** Starts a script that ends with its input, and waits for its first line. */
async function hold(words, env) {
  const held = start(words, { env, stdio: "pipe" });
  atEnd(() => {
    held.child.stdin.end();
    return held.done;
  });
  await until(() => held.output.stdout || held.child.exitCode !== null, 120);
  if (!held.output.stdout) throw new Error(held.output.stderr);
  return held.child.pid;
}

/** Control groups below this process's own, so that its limits still hold. Returns the words that join them. */
function makeCgroups(name) {
  const own = readFileSync("/proc/self/cgroup", "utf8");
  const folders = CGROUPS.map((group) => {
    const above = join("/sys/fs/cgroup", group, new RegExp(`:(?:name=)?${group}:(.*)`).exec(own)[1]);
    const folder = join(above, `ladder-test-${process.pid}-${name}`);
    mkdirSync(folder);
    for (const file of group === "cpuset" ? ["cpuset.cpus", "cpuset.mems"] : [])
      writeFileSync(join(folder, file), readFileSync(join(above, file)));
    return folder;
  });
  atEnd(() =>
    until(
      async () => !(await start(["find", ...folders.filter(existsSync), "-depth", "-type", "d", "-delete"]).done).code,
    ),
  );
  return ["sh", "-ec", `${folders.map((folder) => `echo 0 >${folder}/cgroup.procs`).join("; ")}; exec "$@"`, "sh"];
}

/** What a node's kubelet and runtime read. As NVIDIA's runtime brings the driver, this one brings the simulated hardware. */
function configureNode(own, { folder, hardware, hostImage }) {
  const write = (name, data) => writeFileSync(join(own, name), typeof data === "string" ? data : JSON.stringify(data));
  const spec = JSON.parse(execFileSync("ctr", ["oci", "spec"], { encoding: "utf8" }));
  const bind = (path, ...options) => ({ source: path, destination: path, type: "bind", options: ["bind", ...options] });
  spec.mounts = [...spec.mounts, bind("/usr", "ro"), bind("/run/sim"), bind(hardware.folder)];
  delete spec.process.rlimits;
  write("container.json", spec);
  mkdirSync(join(own, "cni"));
  write("cni/none.conflist", { cniVersion: "0.4.0", name: "none", plugins: [{ type: "loopback" }] });
  write(
    "containerd.toml",
    `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${hostImage}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.conf_dir = "${own}/cni"
containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", base_runtime_spec = "${own}/container.json" }`,
  );
  write("kubelet.json", {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    authentication: { x509: { clientCAFile: join(folder, "cert.pem") } },
    containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
    cgroupDriver: "cgroupfs",
    protectKernelDefaults: true,
    oomScoreAdj: 0,
    maxOpenFiles: Number(execFileSync("sh", ["-c", "ulimit -Hn"])),
    makeIPTablesUtilChains: false,
    failSwapOn: false,
    resolvConf: "",
    nodeStatusUpdateFrequency: "1s",
    imageGCHighThresholdPercent: 100,
    evictionHard: { "memory.available": "10Mi" },
    volumePluginDir: join(own, "volume-plugins"),
  });
}

/** The host's own programs. Its shell sets the root of the simulated /sys, as an sshd's SetEnv would. */
function installPrograms(own, name, hardware, leftOut) {
  for (const path of ["programs", "sim"]) mkdirSync(join(own, path), { recursive: true });
  symlinkSync(hardware.nodeFolder(name), join(own, "sim/node"));
  for (const tool of readdirSync(join(hardware.folder, "bin")).filter((one) => !leftOut.includes(one)))
    cpSync(join(hardware.folder, "bin", tool), join(own, "programs", tool));
  const shell = '#!/bin/sh\nLADDER_ROOT=/run/sim/node/root exec /bin/sh "$@"\n';
  writeFileSync(join(own, "programs/sh"), shell, { mode: 0o755 });
}

/** Shell text that lays out a driver's container as the GPU Operator does, in place of any earlier one. */
function driverScript({ folder }) {
  const binds = {
    "/usr/bin": "bin",
    "/usr/lib": "lib",
    "/usr/lib64": "lib64",
    "/dev": "dev",
    "/etc": "etc",
    "/run/sim": "run/sim",
    [folder]: `.${folder}`,
  };
  return [
    "mkdir -p /run/nvidia/driver; ! mountpoint -q /run/nvidia/driver || umount -R /run/nvidia/driver",
    "mount -t tmpfs tmpfs /run/nvidia/driver; cd /run/nvidia/driver; mkdir -p usr/bin",
    ...Object.entries(binds).map(([from, to]) => `[ ! -d ${from} ] || { mkdir -p ${to}; mount --bind ${from} ${to}; }`),
    ...OF_THE_DRIVER.map((tool) => `cp ${folder}/bin/${tool} usr/bin`),
  ].join("\n");
}

/**
 * A real control plane and two real kubelets, in namespaces that this test makes. The nodes have no sshd and no benchmark.
 * node01 has the driver on its host, and node02 in a container. A patch of their status stands for the device plugins.
 */
export async function startKubernetes() {
  const folder = scratch();
  const hardware = new Hardware(join(folder, "sim"), ["mpirun", "ip"]);
  const setFaults = (faults = [], profile = "hgx-h100") => {
    // What a killed job left could be taken for the next one's: each pod's processes have the same ids.
    for (const name of readdirSync(join(hardware.folder, "jobs"))) rmSync(join(hardware.folder, "jobs", name));
    hardware.install(buildFleet(profile, 2, injections(faults)));
  };
  setFaults();
  const standIns = join(hardware.folder, "bin");
  const images = {
    hostImage: shellImage(folder),
    loadImage: loadImage(folder, "load", standIns, { cuda: "12.6.85", nccl: "2.25.1" }),
    noDriver: loadImage(folder, "no-driver", standIns, { cuda: "12.6.85", nccl: "2.25.1", hasDriver: false }),
    tooNew: loadImage(folder, "too-new", standIns, { cuda: "13.0.88", nccl: "2.28.3" }),
  };
  const inherited = Object.entries(process.env).filter(([name]) => !/_proxy$/i.test(name));
  const env = {
    ...Object.fromEntries(inherited),
    PATH: `${KUBERNETES}:${process.env.PATH}`,
    KUBECACHEDIR: join(folder, "cache"),
    KUBECONFIG: join(folder, "ops.conf"),
    CGROUPS: CGROUPS.join(" "),
  };
  const script = (name) => ["sh", join(import.meta.dirname, name)];
  const controlPlane = await hold([...OWN_PROCESSES, ...script("control-plane.sh"), folder], env);
  const head = ["nsenter", "-n", "-t", String(controlPlane)];
  const sync = ([program, ...words], input) =>
    execFileSync(program, words, { env, input, encoding: "utf8", stdio: "pipe" });
  /** As the cluster's administrator. */
  const admin = (words, input) =>
    sync(
      [
        ...head,
        "kubectl",
        `--kubeconfig=${folder}/admin.conf`,
        "--namespace=gpu-ladder",
        ...[words].flat().flatMap((word, at) => (at ? word : word.split(" "))),
      ],
      typeof input === "object" ? JSON.stringify(input) : input,
    );
  const tried = (words) => {
    try {
      return admin(words);
    } catch {
      return "";
    }
  };

  const nodes = {};
  for (const model of hardware.nodes) {
    const { name } = model;
    const own = join(folder, name);
    installPrograms(own, name, hardware, [...IN_THE_IMAGE, ...(name === "node02" ? OF_THE_DRIVER : [])]);
    configureNode(own, { folder, hardware, ...images });
    const words = [
      ...OWN_PROCESSES,
      "--uts",
      "--ipc",
      "--cgroup",
      ...script("kube-node.sh"),
      own,
      name,
      addressOf(model),
    ];
    const pid = await hold([...makeCgroups(name), ...words], { ...env, PATH: `${KUBERNETES}:/usr/sbin:/usr/bin` });
    sync([
      ...head,
      "sh",
      "-ec",
      `ip link add ${name} type veth peer name eth0 netns ${pid}; ip link set ${name} master br0 up`,
    ]);
    const first = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim();
    const enter = ["nsenter", "-t", first, "-m", "-p", "-n", "-u"];
    nodes[name] = { own, enter, sh: (text) => sync([...enter, "/bin/sh", "-ec", text]) };
  }
  const restartDriver = () => nodes.node02.sh(driverScript(hardware));
  restartDriver();

  const offer = async (name, resources = {}) => {
    const all = { "nvidia.com/gpu": "8", "rdma/ib": "1k", ...resources };
    const patch = JSON.stringify({ status: { capacity: all, allocatable: all } });
    await until(() => {
      const { status = {} } = JSON.parse(tried(`get node ${name} -o json`) || "{}");
      const isReady = status.conditions?.some((one) => one.type === "Ready" && one.status === "True");
      if (isReady && Object.entries(all).every(([key, value]) => (status.allocatable[key] ?? null) === value))
        return true;
      tried([`patch node ${name} --subresource=status -p`, patch]);
    });
  };
  for (const name of Object.keys(nodes)) await offer(name);

  let runs = 0;
  const inventory = ({ kubernetes, ...changes } = {}) => {
    const path = join(folder, `inventory-${++runs}.yaml`);
    const { hostImage, loadImage } = images;
    const order = orderOf(changes.profile ?? "hgx-h100");
    const settings = kubernetes === null ? undefined : { hostImage, loadImage, ...kubernetes };
    const access = { transport: "kubernetes", kubernetes: settings };
    writeFileSync(path, stringify({ ...order, nodes: ["node[01-02]"], ...access, ...changes }));
    return path;
  };
  const onHead = (words, options) => start([...head, ...words], { env, ...options });
  const startLadder = (args, options) => onHead([process.execPath, BIN, ...args], options);
  /** `into` is an earlier run's folder. */
  const startRun = ({ into, ...changes } = {}, ...args) => {
    const path = inventory(changes);
    const out = into ?? path.replace(".yaml", "");
    const run = startLadder(["run", "-i", path, "--out", out, "--no-pdf", "--json", ...args]);
    onTestFinished(() => {
      run.child.kill();
      return run.done;
    });
    return { ...run, out };
  };
  return {
    folder,
    env,
    hardware,
    images,
    nodes,
    admin,
    offer,
    setFaults,
    restartDriver,
    inventory,
    onHead,
    startLadder,
    startRun,
    async run(changes, ...args) {
      const { done, out } = startRun(changes, ...args);
      return Object.assign(await done, { out });
    },
    /** Gives `ops` what `doctor` prints for this inventory, and no more. */
    async grant(changes) {
      admin("apply -f -", (await startLadder(["doctor", "-i", inventory(changes), "--role"]).done).stdout);
      await until(() => tried("get serviceaccount default"));
    },
    objects: () => admin("get pods,jobs,secrets -o name").split("\n").filter(Boolean),
    /** The ids of the `kubectl` processes that talk to this control plane, and not to that of a test beside it. */
    async clients() {
      const { stdout } = await start(["pgrep", "--ns", String(controlPlane), "--nslist", "net", "-x", "kubectl"]).done;
      return stdout.split("\n").filter(Boolean);
    },
    podOn: (node, place) =>
      admin(`get pods -l gpu-ladder/pod=${place} --field-selector=spec.nodeName=${node} -o name`).trim().slice(4),
    /** The names of a node's processes, but for its own. */
    processesOn: (name) =>
      nodes[name]
        .sh("ps -eo stat=,args=")
        .split("\n")
        .filter((line) => line && !/^Z|kube-node\.sh|kubelet|containerd|ps -eo|sleep 0\.2$/.test(line)),
    /** Starts an sshd on each node, and returns the inventory's keys for it. */
    async startSshd() {
      const [hostKey, key] = ["host", "id"].map((name) => makeKey(join(folder, name)));
      const variables = `SetEnv LADDER_ROOT=/run/sim/node/root PATH=/usr/local/sbin:/run/nvidia/driver/usr/bin:/usr/bin HOME=${folder}`;
      for (const { enter, sh, own } of Object.values(nodes)) {
        sh("mkdir -p /run/sshd");
        const lines = [`HostKey ${hostKey.path}`, `AuthorizedKeysFile ${key.path}.pub`, variables];
        await startSshd(join(own, "sshd_config"), lines, enter);
      }
      return {
        transport: "ssh",
        ssh: { identityFile: key.path, knownHosts: join(folder, "known"), hostKeys: "accept-new", config: "none" },
        nodes: hardware.nodes.map((model) => ({ name: model.name, address: addressOf(model) })),
      };
    },
    restartApiServer() {
      const [first] = readFileSync(`/proc/${controlPlane}/task/${controlPlane}/children`, "utf8").split(" ");
      sync(["nsenter", "-t", first, "-m", "-p", "pkill", "-KILL", "-x", "kube-apiserver"]);
    },
    stopKubelet(name) {
      writeFileSync(join(nodes[name].own, "stopped"), "");
      nodes[name].sh("kill -s KILL $(/usr/bin/pgrep -x kubelet)");
    },
    async startKubelet(name) {
      rmSync(join(nodes[name].own, "stopped"), { force: true });
      await until(() => tried(`get --raw /api/v1/nodes/${name}/proxy/healthz`));
      await offer(name);
    },
  };
}
