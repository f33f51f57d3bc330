import { chmodSync, mkdirSync, mkdtempSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { atEnd, start, until } from "../../support/cli.ts";
import { which } from "../../support/needs.ts";

/** Real munge and Slurm on those hosts. Returns the inventory's keys for it, and a way to run scontrol. */
export async function startSlurm({ folder, head, nodes, hardware }) {
  const state = join(folder, "slurm");
  mkdirSync(state);
  const config = join(state, "slurm.conf");
  head.sh(
    `cd ${state}; mungekey -c -k munge.key; for n in 0 1 2 3 4 5 6 7; do mknod nvidia$n c 1 3; done; mkdir -m 1777 ${nodes.map(({ name }) => `tmp-${name}`).join(" ")}`,
  );
  // srun gives every task the launcher's environment, and the simulator needs each node's own.
  writeFileSync(
    join(state, "prolog"),
    `#!/bin/sh\nown=${hardware.nodeFolder("$SLURMD_NODENAME")}\necho "export SIM_NODE=$own"\necho "export LADDER_ROOT=$own/root"\n`,
    { mode: 0o755 },
  );
  // As at many sites, the end of a user's last job on a node takes all their processes. A node is a network namespace here.
  const epilog = [
    "#!/bin/sh",
    `[ -z "$(SLURM_CONF=${config} ${which("squeue")} -h -t running -w "$SLURMD_NODENAME")" ] || exit 0`,
    `${which("pkill")} -KILL -U "$SLURM_JOB_UID" --ns $$ --nslist net`,
    "exit 0\n",
  ].join("\n");
  writeFileSync(join(state, "epilog"), epilog, { mode: 0o755 });
  writeFileSync(join(state, "gres.conf"), `Name=gpu File=${state}/nvidia[0-7]\n`);
  writeFileSync(
    config,
    `ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=${state}/munge.socket
StateSaveLocation=${state}/state
SlurmctldPidFile=${state}/ctld.pid
SlurmdSpoolDir=${state}/spool-%n
SlurmdPidFile=${state}/%n.pid
TmpFS=${state}/tmp-%n
TaskProlog=${state}/prolog
Epilog=${state}/epilog
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
MailProg=/bin/true
GresTypes=gpu
NodeName=node[01-04] CPUs=16 RealMemory=1000 Gres=gpu:8
PartitionName=gpu Nodes=ALL Default=YES
`,
  );
  const env = { ...process.env, SLURM_CONF: config };
  const daemon = (host, ...words) => {
    const { child, done } = start([...host.enter, ...words], { env });
    atEnd(() => child.kill() && done);
  };
  daemon(
    head,
    "munged",
    "-F",
    "-f",
    ...["socket=munge.socket", "key-file=munge.key", "pid-file=munge.pid", "seed-file=munge.seed"].map(
      (option) => `--${option.replace("=", `=${state}/`)}`,
    ),
  );
  await until(() => readdirSync(state).includes("munge.socket"));
  daemon(head, "slurmctld", "-D");
  for (const node of nodes) daemon(node, "slurmd", "-D");
  const slurm = (command) => head.sh(`export SLURM_CONF=${config}; ${command}`);
  await until(() => slurm("sinfo -h -t idle -o %D || true").trim() === "4");
  return { slurm, config, settings: { env: { SLURM_CONF: config }, launcher: { type: "srun", partition: "gpu" } } };
}

/** An srun that takes pyxis's options. Like enroot, it refuses to mount a folder that is not there. Returns its path. */
export function standInForPyxis({ folder }) {
  const bin = mkdtempSync(join(folder, "pyxis-"));
  chmodSync(bin, 0o755);
  for (const name of ["sinfo", "squeue", "scontrol"]) symlinkSync(which(name), join(bin, name));
  const script = `#!/bin/sh
for word; do
  shift
  case $word in
    --container-image=*) ;;
    --container-mounts=*) for mount in $(echo "\${word#*=}" | tr , ' '); do
      [ -e "\${mount%%:*}" ] || { echo "pyxis:     enroot-mount: failed to mount: \${mount%%:*}: No such file or directory"; exit 1; }
    done ;;
    *) set -- "$@" "$word" ;;
  esac
done
exec ${which("srun")} "$@"
`;
  writeFileSync(join(bin, "srun"), script, { mode: 0o755 });
  return join(bin, "srun");
}
