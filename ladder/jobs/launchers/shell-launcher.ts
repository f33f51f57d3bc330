// Launchers that are a program on some host, which runs for as long as the job does: srun, and mpirun on hosts or in pods.

import { shortName } from "../../../parsers/text.ts";
import { distinct } from "../../collections.ts";
import { nodeNamed, type Plan, runsAsTenant } from "../../inventory/plan.ts";
import type { Measurement } from "../../model/measurement.ts";
import { forEach, type NodeAccess, runOn, troublesOn, unreachedSheet } from "../../probes/run-on.ts";
import { Sheet } from "../../probes/sheet.ts";
import { query, type Target } from "../../probes/target.ts";
import { toolsEnv } from "../../probes/tools.ts";
import type { Command } from "../../remote/batch-script.ts";
import { quote } from "../../remote/shell.ts";
import { whyNotLaunched } from "./causes.ts";
import { startUpAddresses, startUpInterfaces } from "./interface.ts";
import { type Collector, type Launcher, neverStarted, type Order, type RunningJob, runningWhile } from "./launcher.ts";
import { mpirun } from "./mpirun.ts";
import { endDaemonsScript } from "./open-mpi.ts";
import { allowLogins } from "./pod-logins.ts";
import { collectScript, endRanksScript, rankWords, workFolder } from "./ranks.ts";
import type { ShellJob, ShellLaunch } from "./shell-launch.ts";
import { srun } from "./srun.ts";

const SHELL_LAUNCHES: Record<Plan["launcher"]["type"], (job: ShellJob) => ShellLaunch> = {
  mpirun,
  srun,
  kubernetes: mpirun,
};

/** A pod cannot be counted on to resolve the nodes' names. */
function launchNames(hosts: Target[]): string[] {
  const { plan } = hosts[0] as Target;
  if (runsAsTenant(plan)) return startUpAddresses(hosts);
  return hosts.map(({ name }) => nodeNamed(plan, name)?.launchAs ?? name);
}

export function planLaunch({ hosts, program, ...job }: Order): ShellLaunch {
  const like = hosts[0] as Target;
  const { launcher } = like.plan;
  const interfaces = startUpInterfaces(hosts);
  const { commands, output } = SHELL_LAUNCHES[launcher.type]({
    ...job,
    like,
    hosts: launchNames(hosts),
    rank: program ? rankWords(program, hosts, interfaces, job.id) : ["uname", "-n"],
    interfaces: distinct(interfaces.values()),
    folders: distinct(hosts.map(workFolder)),
  });
  // A signalled mpirun can exit before the ranks on its own host, and a dead controller collects nothing.
  const here = hosts.find(({ name }) => name === launcher.host) ?? like;
  const ifAbandoned = `${endDaemonsScript(job.id)}\n${endRanksScript(here, job.id)}`;
  return { commands: commands.map((command) => ({ ...command, ifAbandoned, place: "load" })), output };
}

const MOST_TRIES = 4;

/** Slurm's epilog may kill a login as it begins. Only for a command that does no harm if it is repeated. */
async function despiteEpilog(run: () => Promise<Sheet>): Promise<Sheet> {
  for (let tries = 1; ; tries++) {
    const sheet = await run();
    const [evidence] = sheet.evidence;
    if (tries === MOST_TRIES || (evidence && (evidence.ending !== "connection-lost" || evidence.stdout))) return sheet;
  }
}

/** Runs the launcher to its end. The sheet holds its evidence, or else why there is none. */
async function runLauncher(
  { cluster, plan, closing }: NodeAccess,
  order: Order,
  cancelled: AbortSignal,
): Promise<Sheet> {
  const [first] = order.hosts as [Target];
  const { host, forwardAgent } = plan.launcher;
  const from = host ?? first.name;
  const { commands, output } = planLaunch(order);
  const env = toolsEnv(host ? undefined : first.facts.toolsFolder);
  const run = (batch: Command[], options: { signal: AbortSignal; forwardAgent?: boolean }): Promise<Sheet> =>
    cluster.run(from, batch, { ...options, env }).then((evidence) => new Sheet(evidence), unreachedSheet);
  const sheet = await run(commands, { signal: cancelled, forwardAgent });
  for (const measurement of sheet.measurements)
    Object.assign(measurement, host ? { part: `launcher host ${from}` } : { node: from });

  const ran = sheet.evidence.at(-1);
  if (!output || !ran || ran.ending === "not-started") return sheet;
  const [printed] = (await despiteEpilog(() => run([output(!cancelled.aborted)], { signal: closing }))).evidence;
  ran.stdout += printed?.stdout ?? "";
  // The host is there, so it was the job's end that took the login, and the launcher's exit code with it.
  if (ran.ending === "connection-lost" && printed?.ending === "exit")
    Object.assign(ran, { ending: "exit", exitCode: null });
  else if (printed?.ending !== "exit" && ran.ending === "exit") ran.ending = printed?.ending ?? "connection-lost";
  return sheet;
}

/** Ends what is left of a job on one host, and hands over its ranks' log. This goes on for a while after Ctrl-C. */
async function sweep(access: NodeAccess, host: Target, script: string, collector: Collector): Promise<Measurement[]> {
  const name = `log of ${host.name}`;
  const read = (): Promise<Sheet> =>
    runOn(access, host, [{ ...query(host, name, script), mostBytes: 32_000_000, place: "load" }], access.closing);
  const sheet = await (access.plan.launcher.type === "srun" ? despiteEpilog(read) : read());
  if (sheet.evidence.length) {
    collector.keep(`log-${host.name}`, sheet.evidence);
    sheet.read(name, (_, { stdout }) => collector.readLog(host, stdout));
  }
  return sheet.measurements;
}

async function collect(
  access: NodeAccess,
  { id, hosts, program }: Order,
  sheet: Sheet,
  collector: Collector,
): ReturnType<RunningJob["collect"]> {
  const ran = sheet.evidence.findLast(({ ending }) => ending !== "not-started");
  if (!ran) return { sheet };
  collector.keep("launcher", sheet.evidence);
  const daemons = ran.ending === "exit" && !ran.exitCode ? "" : `${endDaemonsScript(id)}\n`;
  const troubles = await troublesOn(access, program ? hosts : [], (host) =>
    sweep(access, host, `${daemons}${collectScript(host, id)}`, collector),
  );
  for (const trouble of troubles) sheet.measurements.push(trouble);
  const known = launchNames(hosts);
  const named = hosts.map((host, at) => ({
    node: host.name,
    names: [known[at] as string, host.facts.hostname, shortName(host.facts.hostname)],
  }));
  return { sheet, output: { ran, named, whyNotLaunched } };
}

export function shellLauncher(access: NodeAccess): Launcher {
  return {
    async start(order) {
      // A folder that is to be mounted must be there before the container starts.
      await forEach(access, access.plan.launcher.container ? order.hosts : [], (one) =>
        runOn(access, one, [query(one, "work folder", `mkdir -p -m 700 ${quote(workFolder(one))}`)], access.stop),
      );
      const inPods = runsAsTenant(access.plan) ? order.hosts : [];
      const troubles = await troublesOn(access, inPods, (host) => allowLogins(access, host));
      if (troubles.length) return neverStarted(troubles);
      return runningWhile(
        access.stop,
        (cancelled) => runLauncher(access, order, cancelled),
        (sheet, collector) => collect(access, order, sheet, collector),
      );
    },
  };
}
