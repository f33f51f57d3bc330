import { type Plan, runsAsTenant } from "../../inventory/plan.ts";
import { exportLines } from "../../remote/shell.ts";
import { POD_SSH } from "./pod-logins.ts";

/** Lets the Open MPI in `$mpi` find its files. HPC-X is built in another place than where it is unpacked. */
export const USE_MPI = `if [ -n "$mpi" ]; then
  export OPAL_PREFIX="\${OPAL_PREFIX:-$mpi}" PATH="$PATH:$mpi/bin"
  [ ! -d "$mpi/share/pmix" ] || export PMIX_PREFIX="\${PMIX_PREFIX:-$mpi}"
  for part in . ../ucx ../ucc ../hcoll ../sharp; do
    [ -d "$mpi/$part/lib" ] && export LD_LIBRARY_PATH="\${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$mpi/$part/lib"
  done
fi`;

/** Whether the inventory sets an Open MPI parameter itself. `name` is a pattern. */
function isSet({ env, nccl, launcher }: Plan, name: string): boolean {
  const pattern = new RegExp(`(^|_MCA_)${name}(=|$)`);
  return [...Object.keys({ ...env, ...nccl.env }), ...launcher.args].some((word) => pattern.test(word));
}

function settingLines(plan: Plan, prefix: string, settings: Record<string, string>): string[] {
  const open = Object.entries(settings).filter(([name]) => !isSet(plan, name));
  return exportLines(Object.fromEntries(open.map(([name, value]) => [`${prefix}_MCA_${name}`, value])));
}

/**
 * Shell lines for a process that calls MPI, with its interface in `$LADDER_INTERFACE`. MPI carries only start-up and
 * timing, so plain TCP will do, and leaves NCCL's RDMA alone. The site's own settings are for real MPI traffic, and Open
 * MPI refuses an interface beside a list of those to leave out.
 */
export function rankSettings(plan: Plan): string[] {
  const settings = { pml: "ob1", btl: "tcp,self", coll_hcoll_enable: "0", coll_ucc_enable: "0" };
  const ownFiles = settingLines(plan, "OMPI", { mca_base_param_files: "/dev/null" });
  const ownInterface = isSet(plan, "btl_tcp_if_(in|ex)clude")
    ? []
    : ["unset OMPI_MCA_btl_tcp_if_exclude", 'export OMPI_MCA_btl_tcp_if_include="$LADDER_INTERFACE"'];
  return [
    ...settingLines(plan, "OMPI", settings),
    `if [ -n "$LADDER_INTERFACE" ]; then ${[":", ...ownFiles, ...ownInterface].join("; ")}; fi`,
  ];
}

const INTERFACE_LISTS = "(oob_tcp|prte)_if_(in|ex)clude";
const SITE_FILES = ['"$HOME"/.openmpi', '"$HOME"/.prte', '"$mpi"/etc', "/etc/openmpi*", "/usr/local/etc"];

/** Shell lines that run only where the site has not set a parameter of this pattern: it may hold a key or a port. */
function unlessTheSiteSets(name: string, lines: string[]): string[] {
  const files = SITE_FILES.map((folder) => `${folder}/*mca-params*.conf`).join(" ");
  return [`if ! { env; cat ${files}; } 2>/dev/null | grep -Eq '^ *([A-Z]+_MCA_)?${name} *='; then :`, ...lines, "fi"];
}

/** Open MPI 4 and 5 each take their own names. Both pass every such setting to their daemons as arguments. */
export function launcherSettings(plan: Plan, interfaces: string[], jobId: string): string[] {
  const { launcher, ssh } = plan;
  // Without a timeout, one unreachable host hangs mpirun.
  const sshOptions = `-o ConnectTimeout=10 -o BatchMode=yes${ssh.hostKeys === "accept-new" ? " -o StrictHostKeyChecking=accept-new" : ""}`;
  // A forwarded agent, or the keys of a login node, are only where mpirun itself runs.
  const fromHere = launcher.forwardAgent || launcher.host;
  const both = (name: string, value: string): string[] => [
    ...settingLines(plan, "OMPI", { [name.replace("ssh", "rsh")]: value }),
    ...settingLines(plan, "PRTE", { [name]: value }),
  ];
  const lines = [
    ...unlessTheSiteSets("plm_[rs]sh_args", both("plm_ssh_args", sshOptions)),
    ...(runsAsTenant(plan) ? both("plm_ssh_agent", POD_SSH) : []),
    ...(fromHere ? both("plm_ssh_no_tree_spawn", "1") : []),
    ...both("ladder_job", jobId),
  ];
  // A host of the launcher's own may have other interfaces than the nodes.
  if (!interfaces.length || (launcher.host && !launcher.interface) || isSet(plan, INTERFACE_LISTS)) return lines;
  const names = interfaces.join(",");
  const only = exportLines({ OMPI_MCA_oob_tcp_if_include: names, PRTE_MCA_prte_if_include: names });
  return [...lines, ...unlessTheSiteSets(INTERFACE_LISTS, only)];
}

/** Ends the daemons, and their ssh, that an aborted mpirun leaves. The job's id is among their arguments. */
export function endDaemonsScript(jobId: string): string {
  return `for file in $(grep -las 'ladder_jo[b].\\{1,4\\}${jobId}' /proc/[0-9]*/cmdline); do
  pid=\${file%/*}; read -r name <"$pid/comm" && case $name in orted | prted | ssh) kill -s KILL "\${pid##*/}" ;; esac
done 2>/dev/null`;
}
