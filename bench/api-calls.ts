// Run by main.ts, in network, mount and process namespaces of its own.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "yaml";
import { orderOf } from "../fixtures/cluster.ts";
import { buildFleet, Hardware } from "../fixtures/hardware.ts";
import { addressOf } from "../fixtures/render/system.ts";
import { groupBy } from "../ladder/collections.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { StandInKubelets } from "./stand-in-kubelets.ts";
import { ladderUsage, output, report } from "./timing.ts";

const SIZES = (process.env.SIZES ?? "100,1024").split(",").map(Number) as [number, number];
/** A gate of each kind: one that reads, one under load, and one of jobs. */
const GATES = "nvidia-smi,bandwidth,nccl-unit";

const folder = process.argv[2] ?? "";
const file = (name: string): string => join(folder, name);
Object.assign(process.env, { KUBECONFIG: file("ops.conf"), KUBECACHEDIR: file("cache"), NO_PROXY: "*" });

// No node sends a heartbeat. And the API server passes an exec's WebSocket on as it is, which spares the stand-ins SPDY.
const script = join(import.meta.dirname, "../test/system/bench/control-plane.sh");
const controlPlane = spawn("sh", [script, folder, "--feature-gates=TranslateStreamCloseWebsocketRequests=false"], {
  env: { ...process.env, CONTROLLERS: "*,-node-lifecycle-controller" },
  stdio: ["pipe", "pipe", "inherit"],
});
await once(controlPlane.stdout, "data");

const hardware = new Hardware(file("sim"));
hardware.install(buildFleet("hgx-h100", SIZES[1], []));
// All pods share one folder, in which sshd has started. The stand-in for mpirun finds a node by its folder.
execFileSync("sh", [
  "-ec",
  "mount -t tmpfs tmpfs /dev/shm; mkdir -p /dev/shm/ladder/ssh; echo 1 >/dev/shm/ladder/ssh/pid",
]);
for (const node of hardware.nodes) symlinkSync(node.name, hardware.nodeFolder(addressOf(node)));
await new StandInKubelets(folder, hardware).start();

function inventoryOf(size: number): string {
  const nodes = [toHostlist(hardware.nodes.slice(0, size).map(({ name }) => name))];
  const access = { transport: "kubernetes", kubernetes: { hostImage: "host", loadImage: "load" } };
  // All nodes share this machine's processors.
  const deadlines = { connect: "2m", query: "20m", launch: "30m" };
  writeFileSync(file(`${size}.yaml`), stringify({ ...orderOf("hgx-h100"), nodes, ...access, deadlines }));
  return file(`${size}.yaml`);
}

const ladder = join(import.meta.dirname, "../bin/ladder.js");
const { stdout: role } = await output([process.execPath, ladder, "doctor", "-i", inventoryOf(1), "--role"]);
execFileSync("kubectl", ["--kubeconfig", file("admin.conf"), "apply", "-f", "-"], { input: role });
await sleep(2000);

function kubectls(): number {
  const isKubectl = (pid: string): boolean => {
    try {
      return readFileSync(`/proc/${pid}/comm`, "utf8") === "kubectl\n";
    } catch {
      return false;
    }
  };
  return readdirSync("/proc").filter((pid) => Number(pid) && isKubectl(pid)).length;
}

async function measure(size: number): Promise<{ calls: number; mostKubectls: number }> {
  const requests = (): string[] => readFileSync(file("audit.log"), "utf8").trimEnd().split("\n");
  const earlier = requests().length;
  let mostKubectls = 0;
  const sampler = setInterval(() => {
    mostKubectls = Math.max(mostKubectls, kubectls());
  }, 200);
  const usage = await ladderUsage([
    "run",
    "-i",
    inventoryOf(size),
    "--out",
    file(`out-${size}`),
    "--no-pdf",
    "--gate",
    GATES,
  ]);
  clearInterval(sampler);
  const own = requests().slice(earlier);
  const kinds = groupBy(own, (line) => {
    const { verb, objectRef: { resource = "discovery", subresource } = {} } = JSON.parse(line);
    return subresource ?? `${verb} ${resource}`;
  });
  const counts = [...kinds].map(([kind, same]) => `${same.length} ${kind}`).join(", ");
  console.log(`       ${size} nodes, in ${usage.wallSeconds.toFixed(0)} s: ${counts}`);
  return { calls: own.length, mostKubectls };
}

const [small, large] = [await measure(SIZES[0]), await measure(SIZES[1])];
const perNode = [small.calls / SIZES[0], large.calls / SIZES[1]] as const;
report(
  `API calls for each node, ${SIZES[1]} nodes against ${SIZES[0]}`,
  `${large.calls} calls against ${small.calls}`,
  perNode[1] / perNode[0],
  "x",
  1,
);
report(
  "kubectl processes at once",
  "sampled five times a second",
  Math.max(small.mostKubectls, large.mostKubectls),
  "",
  64,
);
process.exit();
