import { groupBy, without } from "../collections.ts";
import { SHIPPED_GATES } from "../gates/catalogue.ts";
import type { Gate, ReadingGate } from "../gates/gate.ts";
import { gpuCount, type Plan, type PlanNode, railCount, specOf } from "../inventory/plan.ts";
import { commandOn } from "../jobs/launchers/direct.ts";
import { orderFor } from "../jobs/launchers/run-job.ts";
import { planLaunch } from "../jobs/launchers/shell-launcher.ts";
import { loopedTests, loopedWorkload } from "../jobs/soak/all-reduce.ts";
import { burnCommand } from "../jobs/soak/burn.ts";
import type { Workload } from "../jobs/workload.ts";
import { Exceptions } from "../judge/exceptions.ts";
import { unitsOf } from "../judge/units.ts";
import { CLOSING_PROBES, PROBES } from "../probes/catalogue.ts";
import { discoverCommand, followUpCommands } from "../probes/fabric.ts";
import { noFacts } from "../probes/facts.ts";
import { idleGuard } from "../probes/idle.ts";
import type { Probe } from "../probes/probe.ts";
import { probeCommands, probesFor } from "../probes/reading.ts";
import type { Target } from "../probes/target.ts";
import type { Command } from "../remote/batch-script.ts";
import type { Request } from "./request.ts";
import { segmentOf } from "./soak.ts";

export interface PlannedStep {
  gate: string;
  nodes: string[];
  commands: Pick<Command, "name" | "script" | "seconds">[];
}

/** A node as the inventory describes it. What only the node can tell stands in capitals. */
function imagined(plan: Plan, node: PlanNode): Target {
  const spec = specOf(plan, node);
  const gpus = Array.from({ length: gpuCount(spec) }, (_, index) => ({
    index,
    pci: `GPU_${index}_ADDRESS`,
    numaNode: 0,
  }));
  const ports = Array.from({ length: railCount(spec) ?? 0 }, (_, index) => {
    const name = `RAIL_${index + 1}_ADAPTER`;
    const roce = spec.linkLayer === "Ethernet" ? { interface: `RAIL_${index + 1}_INTERFACE`, gids: [] } : undefined;
    return {
      pci: name,
      adapter: name,
      number: 1,
      psid: null,
      active: true,
      rateGbps: null,
      linkLayer: spec.linkLayer,
      roce,
    };
  });
  const rails = ports.map((port) => ({ name: port.pci, port }));
  const facts = { ...noFacts(), hostname: node.name, home: "/HOME", gpus, ports };
  return {
    name: node.name,
    unit: node.unit,
    plan,
    spec,
    hasBmc: !!node.bmc,
    facts,
    rails,
    railChoice: { names: [], linkLayer: null },
    measurements: [],
  };
}

/** The commands of one gate on the first of these nodes, or for a group gate those of its first jobs. */
function commandsOf(gate: Gate, targets: Target[], { soakSeconds }: Request): Command[] {
  const [first] = targets as [Target];
  const launches = (workload: Workload, hosts: Target[]): Command[] =>
    ("scriptOn" in workload
      ? [commandOn(first, orderFor(workload, hosts))]
      : planLaunch(orderFor(workload, hosts, "JOB")).commands
    ).map((command) => ({ ...command, name: `${command.name}: ${workload.title}` }));
  if (gate.kind === "soak") {
    const { burn, allReduce } = segmentOf(first, soakSeconds);
    const loops = loopedTests(first.spec, first.plan, targets.length).map((test) => loopedWorkload(test, 3, allReduce));
    return [idleGuard(first), burnCommand(first, burn), ...loops.flatMap((loop) => launches(loop, targets))];
  }
  if (gate.kind === "node") return [...(gate.load ? [idleGuard(first)] : []), ...gate.commands(first)];
  if (gate.kind === "reading") return probeCommands(probesFor(first, probesShownAt(gate)), first);
  const [rail] = first.facts.ports;
  if (gate.kind === "scan")
    return rail ? [discoverCommand(first, rail), ...followUpCommands(first, rail, ["EACH_SWITCH"])] : [];
  if (gate.kind !== "group") return probeCommands(probesFor(first, CLOSING_PROBES), first);
  const hosts = gate.groups === "pairs" ? targets.slice(0, 2) : targets;
  return (hosts.length < 2 ? [] : gate.workloads(first.spec, first.plan)).flatMap((workload) =>
    launches(workload, hosts),
  );
}

/** Every run begins with all probes. One that no gate judges is shown with the first gate. */
function probesShownAt(gate: ReadingGate): Probe[] {
  const judgedBy = (one: Gate): Probe[] => (one.kind === "reading" ? [...one.needs, ...one.reads] : []);
  const others = gate === SHIPPED_GATES[0] ? without(PROBES, SHIPPED_GATES.flatMap(judgedBy)) : [];
  return [...judgedBy(gate), ...others];
}

/** What a run would do from the start, once for each group. It contacts no node. */
export function planRun(plan: Plan, request: Request): PlannedStep[] {
  const exceptions = new Exceptions(plan, new Date());
  return request.gates.flatMap((gate) => {
    const asked = new Set(request.askedAt(gate));
    const nodes = plan.nodes.filter(({ name }) => asked.has(name) && !exceptions.gateSkip(gate.id, name));
    const apart = groupBy(nodes, ({ group, unit }) =>
      gate.kind === "group" || gate.kind === "soak" ? unit : group,
    ).values();
    const together = (gate.kind === "group" ? unitsOf(gate, { plan, exceptions }) : [])
      .filter(({ across, members }) => across && members.every((name) => asked.has(name)))
      .map(({ members }) => new Set(members))
      .map((members) => nodes.filter(({ name }) => members.has(name)));
    return [...apart, ...together].map((own) => ({
      gate: gate.id,
      nodes: own.map(({ name }) => name),
      commands: commandsOf(
        gate,
        own.map((node) => imagined(plan, node)),
        request,
      ).map(({ name, script, seconds }) => ({ name, script, seconds })),
    }));
  });
}
