import type { WhyNotLaunched } from "../workload.ts";

/** What launchers say when they cannot start a job. A capture is the host to blame. */
const LAUNCHER_CAUSES: [RegExp, string][] = [
  [
    /ssh: (?:connect to host|Could not resolve hostname) ([\w.-]+).*/,
    "The launcher cannot reach this node. Check its name (launchAs), the route and sshd.",
  ],
  [
    /@([\w.-]+): Permission denied.*/,
    "The nodes cannot log in to each other. Set up keys between them, or set launcher.forwardAgent.",
  ],
  [
    /Host key verification failed/,
    "The launching node does not know the others' host keys. Add them to its known_hosts.",
  ],
  [/^ladder: cannot run .* on ([\w.-]+)$/m, "Install the benchmark on this node, or name it under `tools`."],
  [/^ladder: no (?:mpirun|srun) on ([\w.-]+)$/m, "Install the launcher there, or name it under `tools`."],
  [
    /^([\w.-]+) is (?:drain|down|fail|inval|unk|.*\*).*/m,
    "Slurm will not start jobs on this node. Resume it inside a maintenance reservation, or use mpirun.",
  ],
  [/(?:orted|prted): (?:command )?not found/, "Open MPI is missing on a node, or installed under another path."],
  [
    /(?:received unexpected process identifier|failed to TCP connect|connect\(\) to \S+ failed|Unable to find reachable pairing).*/,
    "MPI's ranks could not reach each other. Set launcher.interface to a network that joins all nodes, and check the firewall.",
  ],
  [
    /(?:mutually-exclusive MCA variables|[Bb]oth \w+_if_include and \w+_if_exclude).*/,
    "Open MPI was told both which interfaces to use and which to leave out. Remove one from `env`, launcher.args or its override file.",
  ],
  [
    /(?:unknown option "--allow-run-as-root"|You were supposed to get help about).*/,
    "Open MPI cannot find its own files, as when it was moved. Set OPAL_PREFIX under `env` to the folder above its bin.",
  ],
  [/error while loading shared libraries.*/, "A library is missing. Add its folder to LD_LIBRARY_PATH under `env`."],
  [
    /There are not enough slots.*|(?:unknown|unrecognized|invalid) option.*/,
    "The launcher or the benchmark did not take its arguments. Open MPI 4 or 5, or Slurm, and nccl-tests 2.13.4 or later are needed.",
  ],
  [
    /srun: (?:error|fatal): (?:Unable to|Invalid|Couldn't|cannot|invalid).*/,
    "Slurm refused the job. Check the partition, the reservation, launcher.mpi, and that the nodes are free.",
  ],
  [
    /(?:MPI_Init|MPI_INIT|OMPI was not built with SLURM|pyxis: +(?:couldn't|failed|enroot-mount)).*/,
    "The job failed before NCCL began. Check that the binary's MPI suits the launcher, launcher.mpi, and the image.",
  ],
  [
    /(?:ORTE was unable to reliably start|PRTE has lost communication|ORTE has lost communication).*/,
    "Open MPI's daemons could not talk to each other. Set launcher.interface, and check the firewall.",
  ],
];

/** What in a job's output shows that it never started: for each host that is named, or else once. */
export const whyNotLaunched: WhyNotLaunched = (text, hosts) => {
  for (const [pattern, remedy] of LAUNCHER_CAUSES) {
    const said = [...text.slice(0, 1e6).matchAll(new RegExp(`^.{0,300}?(?:${pattern.source})`, "gm"))];
    const named = hosts.flatMap(({ node, names }) => {
      const own = said.find(([, name = ""]) => names.includes(name));
      return own ? { node, line: own[0].trim(), remedy } : [];
    });
    if (said[0]) return named.length ? named : [{ line: said[0][0].trim(), remedy }];
  }
  return [];
};
