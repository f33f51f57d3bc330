import { query, type Target } from "../gates/gate.ts";
import { LOCATE, locate } from "../gates/tools.ts";
import { gpuCount, type Plan } from "../inventory/plan.ts";
import type { Command } from "../remote/batch-script.ts";
import { exportLines, quote, quoteAll } from "../remote/shell.ts";

export interface Job {
  /** Any of its hosts: they share the plan and their shape. */
  like: Target;
  /** The hosts as the launcher knows them, in rank order. */
  hosts: string[];
  processesPerHost: number;
  /** The words that start one rank. */
  rank: string[];
  /** Folders that the ranks must see, should they run in a container. */
  folders: string[];
  seconds: number;
}

/** The commands that run a job from the launcher's host. The last one is the job; any before it are guards. */
export type Launcher = (job: Job) => Command[];

/** For 8,192 ranks that all complain. */
const MOST_JOB_OUTPUT = 64_000_000;

function launchCommand(
  { like, seconds }: Job,
  name: "mpirun" | "srun",
  preparation: string[],
  words: (string | number)[],
): Command {
  const find = `${locate(name, like.spec)} || { echo "ladder: no ${name} on $(uname -n)"; exit 1; }`;
  return {
    name,
    script: [LOCATE, find, ...preparation, `exec "$found" ${quoteAll(words)}`].join("\n"),
    seconds,
    mostBytes: MOST_JOB_OUTPUT,
  };
}

/** Set through the environment, where Open MPI 4 and 5 each take their own names, and `launcher.args` can override them. */
function openMpiSettings({ launcher, ssh, env }: Plan): Record<string, string> {
  // Without a timeout, one unreachable host hangs mpirun.
  const sshOptions = `-o ConnectTimeout=10 -o BatchMode=yes${ssh.hostKeys === "accept-new" ? " -o StrictHostKeyChecking=accept-new" : ""}`;
  const settings: Record<string, string> = {
    // MPI carries only start-up and timing. TCP keeps UCX out of it, and does not touch NCCL's RDMA.
    OMPI_MCA_pml: "ob1",
    OMPI_MCA_btl: "tcp,self",
    OMPI_MCA_plm_rsh_args: sshOptions,
    PRTE_MCA_plm_ssh_args: sshOptions,
  };
  // A forwarded agent, or the keys of a login node, are only where mpirun itself runs.
  if (launcher.forwardAgent || launcher.host)
    Object.assign(settings, { OMPI_MCA_plm_rsh_no_tree_spawn: "1", PRTE_MCA_plm_ssh_no_tree_spawn: "1" });
  for (const name of launcher.interface
    ? ["OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_oob_tcp_if_include", "PRTE_MCA_prte_if_include"]
    : []) {
    settings[name] = launcher.interface ?? "";
  }
  return Object.fromEntries(Object.entries(settings).filter(([name]) => !(name in env)));
}

const mpirun: Launcher = (job) => {
  const { like, hosts, processesPerHost: slots, rank } = job;
  const layout = [
    "-np",
    hosts.length * slots,
    "-H",
    hosts.map((host) => `${host}:${slots}`).join(","),
    "--map-by",
    `ppr:${slots}:node`,
    "--bind-to",
    "none",
  ];
  return [
    launchCommand(job, "mpirun", exportLines(openMpiSettings(like.plan)), [
      "--allow-run-as-root",
      ...layout,
      ...like.plan.launcher.args,
      ...rank,
    ]),
  ];
};

const srun: Launcher = (job) => {
  const { like, hosts, processesPerHost, rank, folders, seconds } = job;
  const { partition, reservation, mpi, container, args } = like.plan.launcher;
  const option = (name: string, value: string | undefined): string[] => (value ? [`--${name}=${value}`] : []);
  // On a drained node srun would queue and wait, or with --immediate call the node busy.
  const unusable = `${LOCATE}
${locate("srun", like.spec)} && PATH=\${found%/*}:$PATH || exit 0
sinfo -h -N -n ${quote(hosts.join(","))} -o '%N is %T: %E' | grep -E ' is (drain|down|fail|inval|unk|[a-z]*\\*)' | sort -u`;
  // `-w` alone ignores the order of hosts. The arbitrary layout takes a host for each task, from a file.
  const hostfile = [
    `export SLURM_HOSTFILE=/dev/fd/4`,
    `exec 4<<HOSTS\n${hosts.map((host) => `${host}*${processesPerHost}`).join("\n")}\nHOSTS`,
  ];
  const words = [
    ...["--job-name=gpu-ladder", "--distribution=arbitrary", `--ntasks=${hosts.length * processesPerHost}`],
    ...[`--gres=gpu:${gpuCount(like.spec)}`, "--exclusive", "--mem=0", "--cpu-bind=none", `--mpi=${mpi}`],
    ...["--kill-on-bad-exit=1", "--immediate=60", `--time=${Math.ceil(seconds / 60) + 1}`],
    ...option("partition", partition),
    ...option("reservation", reservation),
    ...option("container-image", container?.image),
    ...option(
      "container-mounts",
      container && [...folders.map((folder) => `${folder}:${folder}`), ...container.mounts].join(","),
    ),
    ...args,
    ...rank,
  ];
  return [{ ...query(like, "sinfo", unusable), guard: true }, launchCommand(job, "srun", hostfile, words)];
};

export const LAUNCHERS: Record<Plan["launcher"]["type"], Launcher> = { mpirun, srun };
