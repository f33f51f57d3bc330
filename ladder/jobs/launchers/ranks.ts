import { posix } from "node:path";
import { groupBy } from "../../collections.ts";
import { workPathOf } from "../../inventory/plan.ts";
import { type Target, toolPath } from "../../probes/target.ts";
import { toolsEnv } from "../../probes/tools.ts";
import { GRACE_SECONDS } from "../../remote/batch-script.ts";
import { exportLines, quote, quoteAll } from "../../remote/shell.ts";
import type { Program } from "../workload.ts";
import { rankSettings, USE_MPI } from "./open-mpi.ts";

export function workFolder({ plan, facts }: Pick<Target, "plan" | "facts">): string {
  return posix.resolve("/", facts.home, workPathOf(plan));
}

/** Where one host's ranks leave their logs and process ids. Its name is in it, because home folders are often shared. */
function jobFolder(host: Target, jobId: string): string {
  return `${workFolder(host)}/job-${jobId}-${host.facts.hostname}`;
}

/** Interfaces and paths can differ from host to host. A path found on the host means nothing inside a container. */
function hostLines(host: Target, { binary }: Program, startUp: string | undefined): string[] {
  const { plan, facts, spec } = host;
  const { container } = plan.launcher;
  return [
    `mpi=${quote(container ? "" : (facts.mpiPrefix ?? ""))}`,
    ...exportLines({
      ...toolsEnv(facts.toolsFolder),
      LADDER_BINARY: container ? (spec.tools[binary] ?? binary) : toolPath(host, binary),
      LADDER_WORK: workFolder(host),
      LADDER_INTERFACE: startUp ?? "",
    }),
    "folder=$LADDER_WORK/job-$LADDER_JOB-$host",
  ];
}

/**
 * The words that start one rank. Its environment is set by the rank's own shell, so it arrives whatever the launcher
 * or a container's image does with variables.
 */
export function rankWords(program: Program, hosts: Target[], interfaces: Map<string, string>, jobId: string): string[] {
  const { plan } = hosts[0] as Target;
  const linesOf = (host: Target): string =>
    [...hostLines(host, program, interfaces.get(host.name)), ...program.setUpOn(host)].join("; ");
  const variants = [...groupBy(hosts, linesOf)].sort((a, b) => a[1].length - b[1].length);
  const cases = variants.map(([lines, same], index) => {
    const names = index === variants.length - 1 ? "*" : same.map(({ facts }) => quote(facts.hostname)).join("|");
    return `${names}) ${lines} ;;`;
  });
  const script = [
    "unset CUDA_VISIBLE_DEVICES",
    ...exportLines({ CUDA_DEVICE_ORDER: "PCI_BUS_ID", ...plan.env, LADDER_JOB: jobId }),
    ...program.setUp(plan, plan.launcher.interface),
    "host=$(uname -n)",
    `case $host in ${cases.join(" ")} esac`,
    USE_MPI,
    ...rankSettings(plan),
    '[ -d "$folder" ] || mkdir -p -m 700 "$folder" || exit',
    'command -v "$LADDER_BINARY" >/dev/null || { echo "ladder: cannot run $LADDER_BINARY on $host"; exit 1; }',
    ': >"$folder/$$.pid"',
    `exec "$LADDER_BINARY" ${quoteAll(program.arguments)}`,
  ];
  return ["sh", "-c", script.join("\n")];
}

/** Ends a job's ranks on one host. A process id counts only while its environment still names this job. */
export function endRanksScript(host: Target, jobId: string): string {
  return `cd ${quote(jobFolder(host, jobId))} 2>/dev/null || exit 0
alive() { left=; for file in *.pid; do pid=\${file%.pid}; [ -d "/proc/$pid" ] && grep -qsF LADDER_JOB=${jobId} "/proc/$pid/environ" && left="$left $pid"; done; [ -n "$left" ]; }
tries=0
while alive && [ $((tries += 1)) -le ${GRACE_SECONDS * 10} ]; do kill -s KILL $left 2>/dev/null; sleep 0.1; done`;
}

/** Run on every host after a job, however it ended: ends any rank that is left, prints the logs, and removes them. */
export function collectScript(host: Target, jobId: string): string {
  return `${endRanksScript(host, jobId)}
cat ./*.log 2>/dev/null
folder=$PWD; cd .. && rm -rf "$folder"
[ -z "$left" ] || { echo "ranks that cannot be killed:$left" >&2; exit 1; }`;
}
