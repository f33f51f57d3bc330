import { withoutRankTags } from "../../parsers/prefixes.ts";
import { lines } from "../../parsers/text.ts";
import { withFreshKeys } from "../collections.ts";
import { ladderOf, rulesOf } from "../gates/catalogue.ts";
import { nccl2node } from "../gates/nccl-2node.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { runsAsTenant } from "../inventory/plan.ts";
import { newJobId } from "../jobs/launchers/launcher.ts";
import { finishJob, orderFor, runJob } from "../jobs/launchers/run-job.ts";
import { shellLauncher } from "../jobs/launchers/shell-launcher.ts";
import { addFailure } from "../jobs/nccl/read-failure.ts";
import { trialTest } from "../jobs/nccl/tests.ts";
import { ncclWorkload } from "../jobs/nccl/workload.ts";
import { applyRules } from "../judge/apply-rules.ts";
import { type Check, stops } from "../judge/check.ts";
import type { Exceptions } from "../judge/exceptions.ts";
import { NO_PEERS } from "../judge/fleet.ts";
import { type Unit, unitsOf } from "../judge/units.ts";
import { EVENT_RULES } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import type { NodeAccess } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";

/** A job that does nothing needs no longer, unless a container's image must be fetched first. */
const MOST_SECONDS = 90;

/** A few bytes say nothing of speed. */
const JUDGED = [...EVENT_RULES.map(({ id }) => id), "nccl.transport", "nccl.gpudirect", "nccl.nvlink-path"];

/**
 * What keeps jobs from running on a unit. `uname -n` is started on all of its hosts, which tries the launcher's way to
 * each. Then two of the `idle` ones run a real all-reduce of a few bytes, which tries MPI, NCCL and the network.
 */
async function tryJobs(access: NodeAccess, hosts: Target[], idle: Target[], exceptions: Exceptions): Promise<Check[]> {
  const { plan, spec } = hosts[0] as Target;
  const seconds = Math.min(
    durationSeconds(plan.deadlines.launch),
    plan.launcher.container ? Number.POSITIVE_INFINITY : MOST_SECONDS,
  );
  const judged = (measurements: Measurement[], involved: Target[]): Check[] => {
    const nodes = involved.map(({ name }) => name);
    const rules = rulesOf(nccl2node, spec, plan).flatMap((rule) =>
      JUDGED.includes(rule.id) ? { ...rule, parts: 0 } : [],
    );
    const isSkipped = (check: string): boolean => exceptions.skipsCheck(nccl2node.id, check, nodes);
    return applyRules(measurements, rules, { gate: nccl2node.id, node: null, peers: NO_PEERS, isSkipped })
      .filter(stops)
      .map((check) => ({ ...check, hosts: check.node ? [check.node] : nodes }));
  };

  const order = { id: newJobId(), hosts, program: undefined, processesPerHost: 1, seconds };
  const { sheet, output } = await finishJob(shellLauncher(access), order, access.stop, { keep() {}, readLog() {} });
  const answered = new Set(lines(withoutRankTags(output?.ran.stdout ?? "")));
  if (output && hosts.some(({ facts }) => !answered.has(facts.hostname)))
    addFailure(sheet, output.ran, output.named, output.whyNotLaunched);
  const unreached = judged(sheet.measurements, hosts);

  const blamed = new Set(unreached.flatMap((check) => check.hosts ?? []));
  const usable = idle.filter(({ name }) => !blamed.has(name));
  const pair = usable.filter(({ facts }) => facts.nvlinkDomain === usable[0]?.facts.nvlinkDomain).slice(0, 2);
  if (pair.length < 2) return unreached;
  const trial = ncclWorkload(trialTest(spec));
  const measurements = await runJob(access, { ...orderFor(trial, pair), seconds }, () => {});
  return [...unreached, ...judged(measurements ?? [], pair)];
}

/** Tries each unit, and then the way between the units. Nodes that are `unfit` only tell their names. */
export async function tryUnits(
  access: NodeAccess,
  targets: Map<string, Target>,
  unfit: Set<string>,
  exceptions: Exceptions,
): Promise<Check[]> {
  const { plan } = access;
  const sets = ladderOf(plan).flatMap((gate) =>
    gate.kind === "group" && !gate.byRail ? [unitsOf(gate, { plan, exceptions })] : [],
  );
  const units = sets.map((own) => own.filter(({ across }) => !across)).find(({ length }) => length) ?? [];
  const joined = sets.flat().filter(({ across }) => across);
  const isFit = ({ name }: Target): boolean => !unfit.has(name);
  // A tenant gets no further than its GPUs, not even to ask a host's name.
  const isReached = (host: Target): boolean => isFit(host) || !runsAsTenant(plan);
  const hostsOf = ({ members }: Unit): Target[] => members.flatMap((node) => targets.get(node) ?? []).filter(isReached);
  const tryAll = async (all: Target[][]): Promise<Check[]> => {
    const several = all.filter(({ length }) => length > 1);
    return (await Promise.all(several.map((hosts) => tryJobs(access, hosts, hosts.filter(isFit), exceptions)))).flat();
  };
  const within = await tryAll(units.map(hostsOf));
  // One node of each unit shows whether the units reach each other. Two jobs must not share a host, so this comes after.
  for (const node of within.flatMap(({ hosts }) => hosts ?? [])) unfit.add(node);
  const between = await tryAll(joined.map((set) => withFreshKeys(hostsOf(set).filter(isFit), ({ unit }) => [unit])));
  return [...within, ...between];
}
