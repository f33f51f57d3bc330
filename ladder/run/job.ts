import { randomBytes } from "node:crypto";
import { type NcclHostLog, parseNcclLog } from "../../parsers/nccl-log.ts";
import { distinct, groupBy } from "../collections.ts";
import { query, type Target } from "../gates/gate.ts";
import { CORRUPTION, TOOL_ERROR } from "../gates/rule.ts";
import { endingProblem, exitProblem, Sheet } from "../gates/sheet.ts";
import { nodeEnv } from "../gates/tools.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { PlanNode } from "../inventory/plan.ts";
import { LAUNCHERS } from "../nccl/launchers.ts";
import { collectScript, endRanksScript, rankWords, workFolder } from "../nccl/ranks.ts";
import { addPathEvidence } from "../nccl/read-network.ts";
import { addFailure, addTable, shortName } from "../nccl/read-run.ts";
import type { NcclTest } from "../nccl/tests.ts";
import type { Evidence } from "../remote/batch.ts";
import type { Command } from "../remote/batch-script.ts";
import { forEach, runOn, type Session, storeEvidence, unreachedSheet } from "./session.ts";

const HUNG_AT_EXIT =
  "The benchmark finished, and the launcher did not exit. Run again. If it stays with the same hosts, read their kernel logs.";

/** Hosts taken in turn from each set of leaves, or with only one set, from its two halves. */
export function interleave<T>(hosts: T[], zoneOf: (host: T) => string | undefined): T[] {
  const zones = [...groupBy(hosts, zoneOf).values()];
  const middle = Math.ceil(hosts.length / 2);
  const lanes = zones.length > 1 && zones.length < hosts.length ? zones : [hosts.slice(0, middle), hosts.slice(middle)];
  const placed = lanes.flatMap((lane) => lane.map((host, index) => ({ host, at: (index + 0.5) / lane.length })));
  return placed.sort((a, b) => a.at - b.at).map(({ host }) => host);
}

export function launchName({ name, launchAs }: PlanNode): string {
  return launchAs ?? name;
}

export function jobCommands(test: NcclTest, hosts: Target[], names: string[], jobId: string): Command[] {
  const like = hosts[0] as Target;
  const { launcher, deadlines } = like.plan;
  const job = {
    like,
    hosts: names,
    processesPerHost: test.processesPerHost,
    seconds: durationSeconds(deadlines.launch),
  };
  const commands = LAUNCHERS[launcher.type]({
    ...job,
    rank: rankWords(test, hosts, jobId),
    folders: distinct(hosts.map(workFolder)),
  });
  // A signalled mpirun can exit before the ranks on its own host, and a dead controller collects nothing.
  const ifAbandoned = endRanksScript(hosts.find(({ name }) => name === launcher.host) ?? like, jobId);
  return commands.map((command) => ({ ...command, ifAbandoned }));
}

/** Ends what is left of a job on one host, and stores and reads its ranks' log. This goes on for a while after Ctrl-C. */
async function collect(
  session: Session,
  sheet: Sheet,
  host: Target,
  jobId: string,
  folder: string,
): Promise<NcclHostLog | undefined> {
  const name = `log of ${host.name}`;
  const own = await runOn(
    session,
    host,
    [{ ...query(host, name, collectScript(host, jobId)), mostBytes: 32_000_000 }],
    session.closing,
  );
  storeEvidence(session, `${folder}/log-${host.name}`, own);
  let log: NcclHostLog | undefined;
  if (own.evidence.length) {
    own.main(name, (_, { stdout }) => {
      // A copy, so that the few lines kept do not hold on to the whole text.
      log = structuredClone(parseNcclLog(stdout).hosts.get(shortName(host.facts.hostname)));
    });
  }
  for (const measurement of own.measurements) sheet.measurements.push({ ...measurement, node: host.name });
  return log;
}

/** Runs one multi-node job, and measures it. Returns nothing if the run was interrupted. */
export async function runJob(
  session: Session,
  test: NcclTest,
  hosts: Target[],
  names: Map<string, string>,
  folder: string,
): Promise<{ sheet: Sheet; evidence?: string } | undefined> {
  const { cluster, plan, stop } = session;
  const [first] = hosts as [Target];
  const jobId = randomBytes(6).toString("hex");
  const from = plan.launcher.host ?? first.name;
  const commands = jobCommands(
    test,
    hosts,
    hosts.map(({ name }) => names.get(name) ?? name),
    jobId,
  );
  const options = {
    signal: stop,
    forwardAgent: plan.launcher.forwardAgent,
    env: nodeEnv(plan.env, plan.launcher.host ? undefined : first.facts.toolsFolder),
  };
  const sheet = await cluster.run(from, commands, options).then((evidence) => new Sheet(evidence), unreachedSheet);
  if (!sheet.evidence.length) {
    for (const measurement of sheet.measurements)
      Object.assign(measurement, plan.launcher.host ? { part: `launcher host ${from}` } : { node: from });
    return stop.aborted ? undefined : { sheet };
  }
  const evidence = storeEvidence(session, `${folder}/launcher`, sheet);
  const collected = await forEach(session, hosts, (host) => collect(session, sheet, host, jobId, folder));

  const ran = sheet.evidence.findLast(({ ending }) => ending !== "not-started") as Evidence;
  const text = `${ran.stdout}\n${ran.stderr}`;
  // Where a rank could not open its log file, NCCL writes to stdout.
  const printed = parseNcclLog(text).hosts;
  const logs = hosts.map((host, index) => ({
    host,
    log: collected[index] ?? printed.get(shortName(host.facts.hostname)),
  }));
  const firstOwn = sheet.measurements.length;
  const tabled = addTable(sheet, text, test, hosts);
  const cutShort = session.closing.aborted || sheet.evidence.some(({ ending }) => ending === "interrupted");
  if (cutShort && !sheet.has(CORRUPTION)) return undefined;
  if (!tabled) addFailure(sheet, ran, logs, (host) => [names.get(host.name) ?? "", host.facts.hostname]);
  const finished = sheet.has(test.check);
  if (finished && (ran.ending !== "exit" || ran.exitCode !== 0) && !sheet.has(CORRUPTION)) {
    sheet.add(TOOL_ERROR, `after its table, ${endingProblem(ran) ?? exitProblem(ran)}`, {
      part: ran.name,
      note: ran.ending === "deadline" ? HUNG_AT_EXIT : undefined,
    });
  }
  for (const { host, log } of tabled && !finished ? [] : logs) addPathEvidence(sheet, test, host, log, finished);
  for (const measurement of sheet.measurements.slice(firstOwn)) measurement.from ??= ran.name;
  return { sheet, evidence };
}
