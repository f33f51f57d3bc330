import { gpuCount, workPathOf } from "../../inventory/plan.ts";
import { query } from "../../probes/target.ts";
import { LOCATE, locate } from "../../probes/tools.ts";
import { quote, quoteAll } from "../../remote/shell.ts";
import { findLauncher, MOST_JOB_OUTPUT, type ShellJob, type ShellLaunch } from "./shell-launch.ts";

const JOB_NAME = "gpu-ladder";

/**
 * `--exclusive` gives the job whole nodes, but its step only one CPU for each task. This prints each task's share, in
 * whole cores, of the CPUs that Slurm can give on the smallest node.
 */
const CPUS_PER_TASK = `{ split("", is); for (at = 1; at <= NF; at++) { split($at, pair, "="); is[pair[1]] = pair[2] } }
is["CPUTot"] { threads = is["ThreadsPerCore"] + 0 > 1 ? is["ThreadsPerCore"] : 1
  share = int((is["CPUEfctv"] ? is["CPUEfctv"] : is["CPUTot"] - is["CoreSpecCount"] * threads) / threads / tasks) * threads
  if (!seen++ || share < least) least = share }
END { print (least > 1 ? least : 1) }`;

export function srun(job: ShellJob): ShellLaunch {
  const { id, like, hosts, processesPerHost, rank, folders, seconds } = job;
  const { plan, spec } = like;
  const { partition, reservation, mpi, container, args } = plan.launcher;
  const option = (name: string, value: string | undefined): string[] => (value ? [`--${name}=${value}`] : []);
  const nodes = quote(hosts.join(","));
  const onPath = `${LOCATE}\n${locate("srun", spec)} && PATH=\${found%/*}:$PATH`;
  // On a drained node srun would queue and wait, or with --immediate call the node busy.
  const unusable = `${onPath} || exit 0
sinfo -h -N -n ${nodes} -o '%N is %T: %E' | grep -E ' is (drain|down|fail|inval|unk|[a-z]*\\*)' | sort -u`;
  const words = [
    ...[`--job-name=${JOB_NAME}`, "--distribution=arbitrary", `--ntasks=${hosts.length * processesPerHost}`],
    ...[`--gres=gpu:${gpuCount(spec)}`, "--exclusive", "--mem=0", "--cpu-bind=none", `--mpi=${mpi}`],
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
  // Many sites' epilog kills all of the user's processes, and with them whatever output is still on its way.
  const file = `work=${quote(workPathOf(plan))}; case $work in /*) ;; *) work=$HOME/$work ;; esac; said=$work/job-${id}.out`;
  const script = [
    findLauncher("srun", job),
    `${file}; [ -d "$work" ] || mkdir -p -m 700 "$work" || exit`,
    `cpus=$("\${found%/*}/scontrol" -o show node ${nodes} 2>/dev/null | awk -v tasks=${processesPerHost} '${CPUS_PER_TASK}')`,
    // `-w` alone ignores the order of hosts. The arbitrary layout takes a host for each task, from a file.
    "export SLURM_HOSTFILE=/dev/fd/4",
    `exec 4<<HOSTS\n${hosts.map((host) => `${host}*${processesPerHost}`).join("\n")}\nHOSTS`,
    `exec "$found" --cpus-per-task="$cpus" ${quoteAll(words)} >"$said" 2>&1`,
  ];
  const untilItHasLeft = `${onPath}; tries=0
while [ $((tries += 1)) -lt ${Math.ceil(seconds)} ] && [ -n "$(squeue -h -n ${JOB_NAME} -w ${nodes} 2>/dev/null)" ]; do
  if [ $tries -lt 5 ]; then sleep 0.2; else sleep 1; fi
done`;
  return {
    commands: [
      { ...query(like, "sinfo", unusable), guard: true },
      { name: "srun", script: script.join("\n"), seconds },
    ],
    output: (patient) => ({
      ...query(
        like,
        "srun's output",
        `${patient ? untilItHasLeft : ":"}\n${file}; [ ! -e "$said" ] || cat "$said"; rm -f "$said"`,
      ),
      seconds: 2 * seconds,
      mostBytes: MOST_JOB_OUTPUT,
    }),
  };
}
