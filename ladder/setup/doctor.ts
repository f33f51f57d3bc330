import { lines } from "../../parsers/text.ts";
import { distinct, groupBy } from "../collections.ts";
import { type GroupGate, query, type Target, toolPath } from "../gates/gate.ts";
import { idleGuard, wasIdle } from "../gates/idle.ts";
import { ladderOf } from "../gates/ladder.ts";
import { DECLARE_RAILS } from "../gates/rails.ts";
import { TOOL_ERROR } from "../gates/rule.ts";
import { Sheet } from "../gates/sheet.ts";
import { LSPCI_ARGUMENTS } from "../gates/topo.ts";
import { JOURNAL_ARGUMENTS, KERNEL_LOG_SCRIPT } from "../gates/xid.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { activeNodes, type Plan } from "../inventory/plan.ts";
import { Exceptions } from "../judge/exceptions.ts";
import { targetsOf } from "../judge/targets.ts";
import { unitsOf } from "../judge/units.ts";
import { LAUNCHERS } from "../nccl/launchers.ts";
import { addFailure, NOT_ONE_JOB } from "../nccl/read-run.ts";
import { Cluster } from "../remote/cluster.ts";
import { quote } from "../remote/shell.ts";
import { launchName } from "../run/job.ts";
import { runOn, type Session, unreachedSheet } from "../run/session.ts";
import { missingTools, type Reading, readNode } from "../run/survey.ts";
import { ToolsFolders } from "../run/tools-folder.ts";

export interface Problem {
  topic: string;
  /** A hostlist; empty for a problem of no node. */
  nodes: string;
  what: string;
  fix: string;
}

type Found = Omit<Problem, "nodes"> & { node: string };
type Access = Pick<Session, "plan" | "cluster" | "stop">;

/** Every command that runs under sudo. All of them only read. Colons and commas are escaped as sudoers wants. */
const PRIVILEGED: [string, string][] = [
  ["cat", "ROOT/sys/class/dmi/id/product_serial"],
  ["ipmitool", "mc info"],
  ["smpquery", "-C * -P * -D nodeinfo 0\\,*"],
  ["smpquery", "-C * -P * -D nodedesc 0\\,*"],
  ["lspci", LSPCI_ARGUMENTS.replaceAll(":", "\\:")],
  ["journalctl", JOURNAL_ARGUMENTS],
  ["dmesg", '""'],
  ["nvidia-imex-ctl", "-N"],
];

function sudoersLines(paths: string): string {
  const [user, root = "", ...found] = paths.split("\n");
  const allowed = PRIVILEGED.flatMap(([name, args]) =>
    found
      .filter((path) => path.endsWith(`/${name}`))
      .map((path) => `${user} ALL=(root) NOPASSWD: ${path} ${args.replace(/^ROOT/, root)}`),
  );
  return ["Add these lines to /etc/sudoers.d/gpu-ladder:", ...allowed].join("\n");
}

function fromSheet(topic: string, node: string, { measurements }: Sheet): Found[] {
  return measurements.map((one) => ({
    topic,
    node: one.node ?? node,
    what: `${one.part && one.part !== "ssh" ? `${one.part}: ` : ""}${one.value}`,
    fix: one.note ?? "",
  }));
}

async function examineNode(
  access: Access,
  target: Target,
  { sheet }: Reading,
  exceptions: Exceptions,
): Promise<Found[]> {
  const { name: node, plan, spec, railChoice } = target;
  const gates = ladderOf(plan).filter(({ id }) => !exceptions.gateSkip(id, node));
  const found = gates.flatMap((gate) => fromSheet("tools", node, missingTools(gate, target) ?? new Sheet([])));
  if (railChoice.ambiguity) found.push({ topic: "rails", node, what: railChoice.ambiguity, fix: DECLARE_RAILS });
  const bmc = sheet.evidence.find(({ name, exitCode }) => name === "redfish" && exitCode);
  if (bmc)
    found.push({
      topic: "bmc",
      node,
      what: bmc.stderr,
      fix: "Correct `bmc` in the inventory. Until then, firmware behind the BMC is unjudged.",
    });

  const names = distinct(PRIVILEGED.map(([name]) => name));
  const probe = await runOn(access, target, [
    query(target, "paths", `id -un; echo "$LADDER_ROOT"; for name in ${names.join(" ")}; do command -v $name; done`),
    query(target, "kernel log", KERNEL_LOG_SCRIPT),
    query(target, "lspci", spec.virtual ? ":" : `$SUDO lspci ${LSPCI_ARGUMENTS} >/dev/null`),
    // A program that is linked with MPI names this function.
    query(target, "mpi", `grep -qa MPI_Init ${quote(toolPath(target, "all_reduce_perf"))}`),
    idleGuard(target),
  ]);
  const [paths, log, , mpi, idle] = probe.evidence;
  if (!paths || !idle) return [...found, ...fromSheet("login", node, probe)];
  const refusal = [...sheet.evidence, ...probe.evidence]
    .filter(({ exitCode }) => exitCode)
    .map(({ stderr }) => /^(sudo: (?!.*command not found).*|.*sudo: not found)/m.exec(stderr)?.[0])
    .find(Boolean);
  if (refusal)
    found.push({
      topic: "sudo",
      node,
      what: `${refusal}; what needs root stays unjudged`,
      fix: sudoersLines(paths.stdout),
    });
  else if (log?.exitCode)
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
  if (
    mpi?.exitCode === 1 &&
    !plan.launcher.container &&
    plan.nodes.length > 1 &&
    gates.some(({ kind }) => kind === "group")
  ) {
    found.push({
      topic: "tools",
      node,
      what: "all_reduce_perf was built without MPI",
      fix: NOT_ONE_JOB.replace(/^.*?\. /, ""),
    });
  }
  const busy = new Sheet([idle]);
  if (target.facts.tools["nvidia-smi"] && !wasIdle(busy))
    found.push(
      ...fromSheet("gpus", node, busy).map((one) => ({ ...one, fix: one.fix || "The GPUs must answer, and be idle." })),
    );
  return found;
}

/** Starts `uname -n` once on each host of a unit, in the way that jobs are started. */
async function tryLaunch({ plan, cluster, stop }: Access, hosts: Target[]): Promise<Found[]> {
  const [first] = hosts as [Target];
  const names = new Map(plan.nodes.map((node) => [node.name, launchName(node)]));
  const job = {
    like: first,
    hosts: hosts.map(({ name }) => names.get(name) ?? name),
    processesPerHost: 1,
    rank: ["uname", "-n"],
    folders: [],
    seconds: 90,
  };
  const from = plan.launcher.host ?? first.name;
  const sheet = await cluster
    .run(from, LAUNCHERS[plan.launcher.type](job), { signal: stop, forwardAgent: plan.launcher.forwardAgent })
    .then((evidence) => new Sheet(evidence), unreachedSheet);
  const ran = sheet.evidence.findLast(({ ending }) => ending !== "not-started");
  const answered = new Set(lines(ran?.stdout ?? ""));
  if (ran && hosts.some(({ facts }) => !answered.has(facts.hostname))) {
    addFailure(
      sheet,
      ran,
      hosts.map((host) => ({ host, log: undefined })),
      (host) => [names.get(host.name) ?? "", host.facts.hostname],
    );
  }
  return fromSheet("launch", from, sheet);
}

/** Reads all nodes that can be read, as the first step of a run would, and stores nothing. */
export async function readNodes(
  access: Access,
): Promise<{ readings: Map<string, Reading>; targets: Map<string, Target> }> {
  const folders = new ToolsFolders(access.plan);
  const readings = new Map(
    await Promise.all(
      activeNodes(access.plan).map(async (node) => [node.name, await readNode(access, folders, node)] as const),
    ),
  );
  const facts = new Map([...readings].flatMap(([node, reading]) => (reading.facts ? [[node, reading.facts]] : [])));
  return { readings, targets: targetsOf(access.plan, facts, []) };
}

export function loginProblems(node: string, { sheet }: Reading): Found[] {
  return fromSheet(
    "login",
    node,
    new Sheet(
      [],
      sheet.measurements.filter(({ id }) => id === TOOL_ERROR),
    ),
  );
}

export function groupProblems(found: Found[]): Problem[] {
  return [...groupBy(found, ({ topic, what }) => `${topic} ${what}`).values()].map((same) => {
    const { topic, what } = same[0] as Found;
    const fix = distinct(same.flatMap((one) => one.fix.split("\n"))).join("\n");
    return { topic, nodes: toHostlist(same.map(({ node }) => node)), what, fix };
  });
}

/** Everything on the nodes that would stop a run or leave it incomplete. It applies no load. */
export async function examine(plan: Plan, stop: AbortSignal): Promise<Problem[]> {
  const cluster = new Cluster(plan);
  const access = { plan, cluster, stop };
  const exceptions = new Exceptions(plan, new Date());
  try {
    const { readings, targets } = await readNodes(access);
    const perNode = [...readings].map(([node, reading]) =>
      reading.facts
        ? examineNode(access, targets.get(node) as Target, reading, exceptions)
        : loginProblems(node, reading),
    );
    const found = (await Promise.all(perNode)).flat();
    const jobGates = ladderOf(plan).filter((gate): gate is GroupGate => gate.kind === "group");
    const units = jobGates.map((gate) => unitsOf(gate, { plan, exceptions })).find((some) => some.length) ?? [];
    const launches = units
      .map(({ members }) => members.flatMap((node) => (readings.get(node)?.facts ? (targets.get(node) ?? []) : [])))
      .filter((hosts) => hosts.length > 1);
    return groupProblems([...found, ...(await Promise.all(launches.map((hosts) => tryLaunch(access, hosts)))).flat()]);
  } finally {
    await cluster.close();
  }
}
