import { lines } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import { NETWORK_GATES, type NetworkGateId, runsAsTenant, type Spec } from "../inventory/plan.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import { quote } from "../remote/shell.ts";
import type { Facts } from "./facts.ts";
import type { Probe } from "./probe.ts";

/** Where packages, vendors' images and the tools' own build instructions leave them. A non-login PATH lacks these. */
export const USUAL_PLACES = [
  "/usr/local/bin",
  "/usr/local/cuda/bin",
  "/usr/local/cuda/extras/demo_suite",
  "/usr/local/cuda/samples/bin/*/linux/release",
  "/opt/cuda-samples/bin/*/linux/release",
  "/opt/cuda-samples/build/Samples/*/*",
  "/opt/cuda-samples/build/cpp/*/*",
  "/opt/nccl-tests/build",
  "/opt/nccl_tests/build",
  "/opt/perftest/bin",
  "/opt/perftest",
  "/opt/gpu-burn",
  "/opt/nvbandwidth",
  "/opt/nvbandwidth/build",
  "/opt/hpcx*/ompi/bin",
  "/opt/amazon/openmpi/bin",
  "/usr/mpi/gcc/openmpi-*/bin",
  "/usr/lib64/openmpi/bin",
  "/opt/slurm/bin",
  "~/nccl-tests/build",
  "~/gpu-burn",
  "~/nvbandwidth",
  "~/nvbandwidth/build",
  "~/cuda-samples/bin/*/linux/release",
  "~/cuda-samples/build/Samples/*/*",
  "~/cuda-samples/build/cpp/*/*",
];

const PLACES = USUAL_PLACES.map((place) =>
  place.startsWith("~") ? `"$HOME"${place.slice(1)}` : `"$LADDER_ROOT"${place}`,
).join(" ");

/** Defines `locate NAME [PATH]`, which leaves the program's path in `$found`. A given path is the only one tried. */
export const LOCATE = `locate() {
  found=\${2:-}
  case $found in "~/"*) found=$HOME/\${found#??} ;; esac
  [ -z "$found" ] || { [ -f "$found" ] && [ -x "$found" ]; return; }
  IFS=:; set -- "$1" $PATH; unset IFS; name=$1; shift
  for place in "$@" ${PLACES}; do
    found=$place/$name; [ -f "$found" ] && [ -x "$found" ] && return
  done
  return 1
}`;

export function locate(name: ToolName, spec: Spec): string {
  return `locate ${name} ${quote(spec.tools[name] ?? "")}`;
}

/** Shell text that finds a program and runs it. */
export function located(name: ToolName, spec: Spec, words = ""): string {
  return `${LOCATE}\n${locate(name, spec)} || exit 127\nexec "$found" ${words}`;
}

/** Defines `mpi_above FILE`, which leaves in `$mpi` the Open MPI that holds this program or library, unless it is the system's. */
export const MPI_ABOVE = `mpi_above() {
  mpi=$(readlink -f "$1"); mpi=\${mpi%/*/*}
  case $mpi in /usr | /usr/local) mpi= ;; esac
  [ -x "$mpi/bin/mpirun" ] && { [ -d "$mpi/share/openmpi" ] || [ -d "$mpi/lib/openmpi" ]; } || mpi=
}`;

/** The benchmark must be launched by the MPI that it is linked with. Where the loader finds none, that is mpirun's. */
function findMpi(spec: Spec): string {
  return `${MPI_ABOVE}
mpi= library=
${locate("all_reduce_perf", spec)} && library=$(ldd "$found" 2>/dev/null | sed -n 's|.*libmpi\\.so[.0-9]* => \\(/.*\\) (.*|\\1|p')
if [ -n "$library" ]; then mpi_above "$library"; elif ${locate("mpirun", spec)}; then mpi_above "$found"; fi
[ -z "$mpi" ] || { echo "mpi $mpi"; PATH=$mpi/bin:$PATH; }`;
}

/** Finds each program and hashes them all at once. */
function toolsScript(names: ToolName[], spec: Spec): string {
  const searches = names.map((name) => `${locate(name, spec)} && echo "tool ${name} $found" && set -- "$@" "$found"`);
  return [LOCATE, findMpi(spec), ...searches, '[ $# = 0 ] || sha256sum -- "$@"', "exit 0"].join("\n");
}

/** The copied folder of tools, to be searched first. */
export function toolsEnv(toolsFolder: string | undefined): Record<string, string> {
  return toolsFolder ? { PATH: toolsFolder, LD_LIBRARY_PATH: `${toolsFolder}/lib:${toolsFolder}` } : {};
}

const ALWAYS_SOUGHT: ToolName[] = [
  "nvidia-smi",
  "ibstat",
  "deviceQuery",
  "bandwidthTest",
  "nvbandwidth",
  "p2pBandwidthLatencyTest",
  "all_reduce_perf",
  "mpirun",
  "srun",
];

const NETWORK_TOOLS: Record<NetworkGateId, ToolName[]> = {
  links: ["mlxlink", "mstlink", "mlnx_qos", "ethtool"],
  fabric: ["ibnetdiscover", "ibqueryerrors", "sminfo"],
  rdma: ["ib_write_bw", "ib_write_lat"],
};

export const tools: Probe<Pick<Facts, "tools" | "mpiPrefix">> = {
  name: "tools",
  area: "software",
  script({ plan, spec }) {
    const optional = plan.nccl.collectives.map((name): ToolName => `${name}_perf`).concat(plan.dcgm ? ["dcgmi"] : []);
    const network = NETWORK_GATES.flatMap((id) => (plan[id] ? NETWORK_TOOLS[id] : []));
    const loads: ToolName[] = plan.soak ? ["dcgmi", "gpu_burn", "gpu-burn"] : [];
    const logins: ToolName[] = runsAsTenant(plan) ? ["sshd"] : [];
    return toolsScript(distinct([...ALWAYS_SOUGHT, ...optional, ...network, ...loads, ...logins]), spec);
  },
  parse: (text) => ({ tools: readTools(text), mpiPrefix: /^mpi (\/.*)$/m.exec(text)?.[1] }),
  facts: (found) => found,
  measurements: {},
};

function readTools(text: string): Facts["tools"] {
  const all = lines(text);
  const hashes = new Map(
    all.map((line) => /^([0-9a-f]{64}) [ *](.+)$/.exec(line)).map((found) => [found?.[2], found?.[1]]),
  );
  const paths = all.map((line) => /^tool (\S+) (.+)$/.exec(line)).filter((found) => found !== null);
  return Object.fromEntries(paths.map(([, name, path]) => [name, { path, sha256: hashes.get(path) ?? "unreadable" }]));
}
