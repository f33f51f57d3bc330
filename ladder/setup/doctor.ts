import { cached, distinct, groupBy } from "../collections.ts";
import { ladderOf } from "../gates/catalogue.ts";
import { whyNoFabric } from "../gates/fabric.ts";
import { firmware } from "../gates/firmware.ts";
import { links } from "../gates/links.ts";
import { nvidiaSmi } from "../gates/nvidia-smi.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { activeNodes, type Plan } from "../inventory/plan.ts";
import { sourceMask } from "../inventory/private-text.ts";
import { NOT_ONE_JOB } from "../jobs/nccl/read-run.ts";
import type { Check } from "../judge/check.ts";
import { Exceptions } from "../judge/exceptions.ts";
import { judgeResults } from "../judge/judge-results.ts";
import { type Result, viewOf } from "../judge/results.ts";
import type { Measurement } from "../model/measurement.ts";
import { bmc } from "../probes/bmc.ts";
import { idleGuard, wasIdle } from "../probes/idle.ts";
import { kernelLog } from "../probes/kernel-log.ts";
import { DECLARE_RAILS } from "../probes/rails.ts";
import { type NodeAccess, runOn } from "../probes/run-on.ts";
import { Sheet } from "../probes/sheet.ts";
import { query, type Target, toolPath } from "../probes/target.ts";
import type { Evidence } from "../remote/batch.ts";
import { quote } from "../remote/shell.ts";
import { withAccess } from "../run/access.ts";
import { missingTools, whyNoImage } from "../run/missing-tools.ts";
import { type FirstReading, readNodes } from "../run/read-nodes.ts";
import { ToolsFolders } from "../run/tools-folder.ts";
import { accessProblems } from "./kubernetes-access.ts";
import type { Problem } from "./problem.ts";
import { pathsScript, sudoersLines } from "./sudoers.ts";
import { tryUnits } from "./trial-jobs.ts";
import { tryScan, tryWrites } from "./trial-network.ts";

type Found = Omit<Problem, "nodes"> & { node: string; keepsFromJobs?: boolean };

/** A node's first reading, with the commands that failed in it. */
export type Examined = FirstReading & { refused: Evidence[] };

const SUDO_REFUSAL = /(?:^|")(sudo: (?!.*command not found)[^"\n]*|.*sudo: not found)/m;

/** Why the node's rails gave no value for `links`. */
function unreadOfLinks({ plan, spec, name, measurements }: Target, exceptions: Exceptions): string[] {
  const unneeded = new Set(links.rules(spec, plan).flatMap(({ id, limit }) => (limit === null ? id : [])));
  const isDue = plan.links && !exceptions.gateSkip(links.id, name);
  const isOfLinks = ({ id, from }: Measurement): boolean =>
    !exceptions.skipsCheck(links.id, id, [name]) &&
    links.reads.some((probe) => probe.name === from) &&
    !unneeded.has(id);
  const unread = isDue ? measurements.filter((one) => one.value === null && !one.moot && isOfLinks(one)) : [];
  return distinct(unread.map(({ note = "a tool gives no value" }) => note));
}

function fromMeasurements(topic: string, node: string, measurements: Measurement[]): Found[] {
  return measurements.map((one) => ({
    topic,
    node: one.node ?? node,
    what: `${one.part && one.part !== "ssh" ? `${one.part}: ` : ""}${one.value}`,
    fix: one.note ?? "",
  }));
}

async function examineNode(
  access: NodeAccess,
  target: Target,
  { refused, unscanned }: { refused: Evidence[]; unscanned: string[] },
  exceptions: Exceptions,
): Promise<Found[]> {
  const { name: node, plan, spec, railChoice } = target;
  const gates = ladderOf(plan).filter(
    ({ id, kind }) => !exceptions.gateSkip(id, node) && !(kind === "scan" && whyNoFabric(target)),
  );
  const found: Found[] = gates.flatMap((gate) =>
    fromMeasurements("tools", node, missingTools(gate, target)).map((one) => ({
      ...one,
      keepsFromJobs: (gate.kind === "group" && !gate.byRail) || gate === nvidiaSmi,
    })),
  );
  if (railChoice.ambiguity) found.push({ topic: "rails", node, what: railChoice.ambiguity, fix: DECLARE_RAILS });
  const silentBmc = refused.find(({ name }) => name === bmc.name);
  if (silentBmc)
    found.push({
      topic: "bmc",
      node,
      what: silentBmc.stderr,
      fix: "Correct `bmc` in the inventory. Until then, firmware behind the BMC is unjudged.",
    });

  const place = whyNoImage(target).length ? "host" : "load";
  const probe = await runOn(access, target, [
    query(target, "paths", pathsScript(target)),
    // A program that is linked with MPI names this function. Asking where the load runs also tries the way there.
    { ...query(target, "mpi", `grep -qa MPI_Init ${quote(toolPath(target, "all_reduce_perf"))}`), place },
    idleGuard(target),
  ]);
  const [paths, mpi, idle] = probe.evidence;
  if (!paths || !idle)
    return [
      ...found,
      ...fromMeasurements("login", node, probe.measurements).map((one) => ({ ...one, keepsFromJobs: true })),
    ];
  const ofTheNetwork = [...(missingTools(links, target).length ? [] : unreadOfLinks(target, exceptions)), ...unscanned];
  const refusal = [...refused.map(({ stderr }) => stderr), ...ofTheNetwork]
    .map((said) => SUDO_REFUSAL.exec(said)?.[1])
    .find(Boolean);
  for (const what of ofTheNetwork.filter((said) => !SUDO_REFUSAL.test(said)))
    found.push({
      topic: "network",
      node,
      what,
      fix: "Until it can be read, its checks stay unjudged. docs/network.md lists what they need.",
    });
  if (refusal)
    found.push({
      topic: "sudo",
      node,
      what: `${refusal}; what needs root stays unjudged`,
      fix: sudoersLines(target, paths.stdout),
    });
  else if (refused.some(({ name }) => name === kernelLog.name))
    found.push({
      topic: "tools",
      node,
      what: "the kernel log cannot be read",
      fix: "Check journalctl -k and dmesg as root.",
    });
  for (const name of spec.virtual
    ? []
    : ["ipmitool", "lspci", ...(railChoice.linkLayer === "InfiniBand" ? ["smpquery"] : [])]) {
    if (!paths.stdout.includes(`/${name}\n`))
      found.push({
        topic: "tools",
        node,
        what: `${name}: not installed; its checks stay unjudged`,
        fix: "Install it.",
      });
  }
  if (mpi?.cause)
    found.push({ topic: "load", node, what: mpi.cause.message, fix: mpi.cause.advice, keepsFromJobs: true });
  if (
    mpi?.exitCode === 1 &&
    !plan.launcher.container &&
    plan.nodes.length > 1 &&
    gates.some((gate) => gate.kind === "group" && !gate.byRail)
  ) {
    found.push({
      topic: "tools",
      node,
      what: "all_reduce_perf was built without MPI",
      fix: NOT_ONE_JOB.replace(/^.*?\. /, ""),
      keepsFromJobs: true,
    });
  }
  const busy = new Sheet([idle]);
  if (target.facts.tools["nvidia-smi"] && !wasIdle(busy))
    found.push(
      ...fromMeasurements("gpus", node, busy.measurements).map((one) => ({
        ...one,
        fix: one.fix || "The GPUs must answer, and be idle.",
        keepsFromJobs: true,
      })),
    );
  return found;
}

function fromChecks(topic: string, checks: Check[]): Found[] {
  return checks.flatMap(({ rule, title, node, hosts, part, observed, remedy }) =>
    (hosts ?? [node ?? ""]).map((one) => ({
      topic,
      node: one,
      what: `${rule.speaksForItself ? (part ?? "") : title}: ${observed}`.replace(/^: /, ""),
      fix: remedy,
    })),
  );
}

/** What the firmware gate would call an error of the inventory, such as one BMC for all nodes. */
function inventoryErrors(plan: Plan, examined: Examined[], exceptions: Exceptions): Check[] {
  const results = examined.flatMap((one): [string, Result][] => {
    const unstored = { node: one.node, at: "", attempt: 0, seq: 0, recipe: "" };
    return one.target ? [[one.node, { ...unstored, measurements: viewOf(firmware, one.reading, plan) }]] : [];
  });
  const judged = judgeResults(firmware, new Map(results), { plan, exceptions });
  return results.flatMap(([node]) => judged(node)?.findings ?? []).filter(({ outcome }) => outcome === "error");
}

/** Reads all nodes as the first step of a run would, in the inventory's order. */
export async function readAll(access: NodeAccess): Promise<Examined[]> {
  const nodes = activeNodes(access.plan).map(({ name }) => name);
  const [firsts, refused] = [new Map<string, FirstReading>(), new Map<string, Evidence[]>()];
  const keep = (node: string, evidence: Evidence[]): void =>
    void cached(refused, node, () => []).push(...evidence.filter(({ exitCode }) => exitCode));
  const work = { folders: new ToolsFolders(access.plan), known: new Map(), keep };
  await readNodes(access, nodes, work, (first) => firsts.set(first.node, first));
  return nodes.flatMap((node) => {
    const first = firsts.get(node);
    return first ? { ...first, refused: refused.get(node) ?? [] } : [];
  });
}

export function loginProblems(one: Examined): Found[] {
  return one.target ? [] : fromMeasurements("login", one.node, one.troubles);
}

export function groupProblems(found: Found[]): Problem[] {
  return [...groupBy(found, ({ topic, what }) => `${topic} ${what}`).values()].map((same) => {
    const { topic, what } = same[0] as Found;
    const fix = distinct(same.flatMap((one) => one.fix.split("\n"))).join("\n");
    return { topic, nodes: toHostlist(same.map(({ node }) => node)), what, fix };
  });
}

/** Everything on the nodes that would stop a run or leave it incomplete. Its only load is a few bytes. */
export function examine(given: Plan, stop: AbortSignal): Promise<Problem[]> {
  return withAccess(given, stop, async (access) => {
    const { plan } = access;
    const exceptions = new Exceptions(plan, new Date());
    const refusals = await accessProblems(plan);
    if (refusals.length) return refusals;
    const examined = await readAll(access);
    const targets = new Map(
      examined.flatMap((one) =>
        one.target ? [[one.node, { ...one.target, measurements: one.reading.measurements }]] : [],
      ),
    );
    const unscanned = groupBy(await tryScan(access, [...targets.values()], exceptions), ([node]) => node);
    const perNode = examined.map((one) => {
      const [target, problems = []] = [targets.get(one.node), unscanned.get(one.node)];
      const failed = { refused: one.refused, unscanned: problems.map(([, problem]) => problem) };
      return target ? examineNode(access, target, failed, exceptions) : loginProblems(one);
    });
    const found = (await Promise.all(perNode)).flat();
    const unfit = new Set(found.flatMap(({ node, keepsFromJobs }) => (keepsFromJobs ? node : [])));
    const mask = sourceMask(plan) ?? String;
    const all = [
      ...found,
      ...fromChecks("inventory", inventoryErrors(plan, examined, exceptions)),
      ...fromChecks(
        "network",
        await tryWrites(
          access,
          [...targets.values()].filter(({ name }) => !unfit.has(name)),
          exceptions,
        ),
      ),
      ...fromChecks("launch", await tryUnits(access, targets, unfit, exceptions)),
    ];
    return groupProblems(all.map((one) => ({ ...one, what: mask(one.what) })));
  });
}
