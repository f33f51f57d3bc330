import { MPI_ABOVE } from "../../probes/tools.ts";
import { exportLines, quoteAll } from "../../remote/shell.ts";
import { launcherSettings, USE_MPI } from "./open-mpi.ts";
import { findLauncher, MOST_JOB_OUTPUT, type ShellJob, type ShellLaunch } from "./shell-launch.ts";

export function mpirun(job: ShellJob): ShellLaunch {
  const { id, like, hosts, interfaces, processesPerHost: slots, rank, seconds } = job;
  const { plan, facts } = like;
  const words = [
    ...["--allow-run-as-root", "-np", hosts.length * slots, "-H", hosts.map((host) => `${host}:${slots}`).join(",")],
    ...["--map-by", `ppr:${slots}:node`, "--bind-to", "none"],
    ...plan.launcher.args,
    ...rank,
  ];
  const script = [
    ...exportLines(facts.mpiPrefix ? { PATH: `${facts.mpiPrefix}/bin` } : {}),
    findLauncher("mpirun", job),
    MPI_ABOVE,
    // mpirun tells the other hosts where Open MPI is by its own path, so that must not be a link from elsewhere.
    'mpi_above "$found"; case $found in "$mpi"/*) ;; *) found=$mpi/bin/mpirun ;; esac',
    USE_MPI,
    ...launcherSettings(plan, interfaces, id),
    `exec "$found" ${quoteAll(words)}`,
  ];
  return { commands: [{ name: "mpirun", script: script.join("\n"), seconds, mostBytes: MOST_JOB_OUTPUT }] };
}
