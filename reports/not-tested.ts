import { distinct, groupBy, without } from "../ladder/collections.ts";
import { ladderOf } from "../ladder/gates/catalogue.ts";
import { whyNoFabric } from "../ladder/gates/fabric.ts";
import { host } from "../ladder/gates/host.ts";
import { ncclUnit, REDUCED_UNIT } from "../ladder/gates/nccl-unit.ts";
import { rdma } from "../ladder/gates/rdma.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { activeNodes, loadImageOf, NETWORK_GATES, type NetworkGateId, type Plan } from "../ladder/inventory/plan.ts";
import { canGpuDirect } from "../ladder/jobs/nccl/read-network.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import { involvedIn, isFault } from "../ladder/judge/check.ts";
import { withUntriedUplinks } from "../ladder/judge/rails/owed-uplinks.ts";
import { byNetwork, unitsOf } from "../ladder/judge/units.ts";
import { isToolTrouble } from "../ladder/model/events.ts";
import { isWaiting } from "../ladder/model/outcome.ts";
import { PROBES } from "../ladder/probes/catalogue.ts";
import { hasRails } from "../ladder/probes/probe.ts";
import { SLOWDOWN_TIME } from "../ladder/probes/slowdown.ts";
import { entriesOf } from "../ladder/record/entries.ts";
import { shortened, some } from "../ladder/wording.ts";
import { latestScans } from "./view/fabric-picture.ts";
import { provenRate } from "./view/network.ts";
import { soakedNodes } from "./view/soak.ts";

function betweenUnits(plan: Plan): string[] {
  const units = [...groupBy(activeNodes(plan), ({ unit }) => unit)].map(([name, nodes]) => ({
    name,
    members: nodes.map((node) => node.name),
  }));
  const networks = byNetwork(plan, units);
  if (!plan.nccl.acrossUnits && networks.flat().length > 1)
    return ["Traffic between units: the inventory turns that off."];
  const names = networks.map((same) => same.map(({ name }) => name).join(" + "));
  return names.length > 1 ? [`Traffic between units of different platforms or link layers: ${some(names, 4)}.`] : [];
}

const WHEN_OFF: Record<NetworkGateId | "soak", string> = {
  links: "signal and optics",
  fabric: "links between switches",
  rdma: "each rail's speed without NCCL",
  soak: "endurance under hours of load",
};

/** The gates that the inventory has not turned on, of those that apply. */
function gatesOff({ plan, targets }: Acceptance): string | undefined {
  const nodes = [...targets.values()];
  const applies = (id: NetworkGateId): boolean =>
    nodes.some((node) => (id === "fabric" ? !whyNoFabric(node) : hasRails(node)));
  const off = [...NETWORK_GATES.filter(applies), "soak" as const].filter((id) => !plan[id]);
  return off.length ? `Gates that are off: ${off.map((id) => `${id} (${WHEN_OFF[id]})`).join(", ")}.` : undefined;
}

function untriedUplinks({ gates, targets, history }: Acceptance): string[] {
  const cells = gates.find(({ gate }) => gate === rdma)?.cells;
  return cells
    ? unitsOf(rdma, history.terms).flatMap(({ members }) => withUntriedUplinks(members, cells, targets))
    : [];
}

function ofSwitches({ history, plan }: Acceptance): string[] {
  const switches = (plan.fabric ? latestScans(history) : []).flatMap(({ fabrics }) =>
    fabrics.flatMap(({ fabric, layout }) => fabric.switches.filter((_, at) => layout.levels[at] !== undefined)),
  );
  const unread = switches.filter(({ firmware }) => !firmware).length;
  return [
    ...(unread ? [`The firmware of ${unread} of ${switches.length} switches: vendstat does not give it.`] : []),
    ...(switches.length && plan.fabric?.uplinks === undefined && !plan.switchCables
      ? ["Uplinks against the order: no number was given, so leaves were only compared with each other."]
      : []),
  ];
}

function ofTheSoak(acceptance: Acceptance): string[] {
  const { plan, targets } = acceptance;
  if (!plan.soak) return [];
  const alone = soakedNodes(acceptance).flatMap(({ node, wasAlone }) => (wasAlone && targets.size > 1 ? node : []));
  const network = alone.length ? [`The network during the soak of ${toHostlist(alone)}: it had no partner.`] : [];
  if (plan.soak.command) return [...network, "GEMM speeds and results in the soak: the site's command gave the load."];
  const isPinned = [...targets.values()].every(({ spec }) => spec.limits["gemm.speed"]);
  const floor = "GEMM speed against a floor: none is pinned, so GPUs were only compared with each other.";
  return isPinned ? network : [...network, floor];
}

/** What the programs that need not be there would have added. */
function withoutOptionalPrograms({ targets }: Acceptance, on: (nodes: string[]) => string): string[] {
  const failed = [...targets.values()].flatMap(({ name, measurements }) =>
    measurements.filter(isToolTrouble).map(({ from, value }) => ({ name, from, value })),
  );
  return PROBES.flatMap(({ name, adds }) => {
    const own = failed.filter(({ from }) => from === name);
    const nodes = distinct(own.map((one) => one.name));
    return adds && own[0] ? `${adds}${on(nodes)}: ${shortened(String(own[0].value), 80)}.` : [];
  });
}

/** Nodes that lack the same share a sentence. `of` gives what each lacks. */
function nodeByNode(
  { targets }: Acceptance,
  of: (node: string) => string,
  wording: (nodes: string, what: string) => string,
): string[] {
  return [...groupBy(targets.keys(), of)].flatMap(([what, nodes]) =>
    what ? wording(nodes.length < targets.size ? toHostlist(nodes) : "any node", what) : [],
  );
}

/** What the verdict does not rest on, in sentences, the gravest first. `naming` words a list of gates. */
export function notTested(acceptance: Acceptance, naming = (ids: string[]): string => ids.join(", ")): string[] {
  const { plan, gates, findings, targets, record, history } = acceptance;
  const on = (nodes: string[]): string => (nodes.length >= targets.size ? "" : ` on ${toHostlist(nodes)}`);
  const where = (fits: (target: NonNullable<ReturnType<typeof targets.get>>) => boolean): string[] =>
    [...targets.values()].filter(fits).map(({ name }) => name);
  const sentence = (nodes: string[], text: (place: string) => string): string[] =>
    nodes.length ? [text(on(nodes))] : [];
  const unmeasured = (node: string): string => {
    const ids = gates.flatMap(({ gate, cells }) => {
      const { status = "pending", findings: own = [] } = cells.get(node) ?? {};
      return (isWaiting(status) || status === "error") && !own.some(isFault) ? gate.id : [];
    });
    return ids.length ? naming(ids) : "";
  };
  const measured = distinct(entriesOf(record.attempts, "result").map(({ gate }) => gate));
  const dropped = without(
    measured,
    ladderOf(plan).map(({ id }) => id),
  );
  const open = findings.filter(({ outcome }) => outcome === "unjudged");
  const reduced = open.filter(({ check }) => check === REDUCED_UNIT).map(({ observed }) => observed);
  const slowing = findings.flatMap(({ gate, node, waiver, rule }) =>
    gate === ncclUnit.id && waiver && rule.kind === "speed" && node ? node : [],
  );
  const unjudged = groupBy(
    open.flatMap((check) =>
      check.check === REDUCED_UNIT ? [] : involvedIn(check).map((node) => ({ node, id: check.check })),
    ),
    ({ node }) => node,
  );
  const alone = gates.flatMap(({ gate, cells }) =>
    gate.kind === "group" && !gate.byRail
      ? [...cells].filter(([, { status }]) => status === "not-applicable").map(([node]) => node)
      : [],
  );
  const hasPins = (versions: object): boolean => Object.values(versions).some((pin) => Object.keys(pin).length);
  const byTheirTools = gates.flatMap(({ gate }) => {
    const latest = new Map(
      history.entries(gate).flatMap((entry) => (entry.kind === "result" ? [[entry.node, entry]] : [])),
    );
    return gate.leftUntested?.([...latest.values()].flatMap(({ measurements }) => measurements)) ?? [];
  });
  return [
    ...betweenUnits(plan),
    ...[gatesOff(acceptance) ?? []].flat(),
    ...nodeByNode(acceptance, unmeasured, (nodes, what) => `No current result on ${nodes}: ${what}.`),
    ...distinct(reduced).map((nodes) => `The whole unit: its jobs ran without ${nodes}.`),
    ...(slowing.length
      ? [
          `The whole unit at full speed: a waived fault on ${toHostlist(slowing)} slowed its jobs, and may hide another.`,
        ]
      : []),
    ...(dropped.length ? [`Measured earlier, and since taken out of the inventory: ${dropped.join(", ")}.`] : []),
    ...nodeByNode(
      acceptance,
      (node) => distinct(unjudged.get(node)?.map(({ id }) => id) ?? []).join(", "),
      (nodes, what) => `Not judged on ${nodes}: ${what}.`,
    ),
    ...sentence(distinct(alone), (place) => `Multi-node NCCL${place}: no second node in the unit, or no rails.`),
    ...sentence(
      where(({ spec }) => spec.virtual),
      (place) => `Bare-metal checks${place} (BMC, serial, memory modules, cabling, ACS, IOMMU): the nodes are virtual.`,
    ),
    ...sentence(
      where(({ spec, hasBmc }) => !hasBmc && !spec.virtual),
      (place) => `CPLD, retimer and PSU firmware${place}: no BMC access was given.`,
    ),
    ...sentence(
      where(({ spec }) => !hasPins(spec.versions)),
      (place) => `Versions against an agreed list${place}: none is pinned, so only consistency was checked.`,
    ),
    ...(gates.some(({ gate }) => gate === host) ? [] : ["CPUs, memory and drives."]),
    ...withoutOptionalPrograms(acceptance, on),
    ...sentence(
      where(
        ({ spec }) =>
          gates.some(({ gate }) => gate === host) &&
          (!spec.limits["memory.size"] || !spec.limits["cpu.model"] || !spec.limits["nvme.count"]),
      ),
      (place) => `CPUs, memory and drives against the order${place}: unpinned values were only compared between nodes.`,
    ),
    ...sentence(
      where(({ railChoice }) => railChoice.linkLayer === "Ethernet" && !plan.links),
      (place) => `Cabling${place}: on RoCE only the gate links checks it.`,
    ),
    ...sentence(
      where(({ railChoice }) => railChoice.linkLayer === "Ethernet"),
      (place) => `Links between Ethernet switches${place}: hosts cannot see them.`,
    ),
    ...(plan.rdma?.memory === "host" ? ["GPUDirect on each rail alone: rdma wrote to host memory."] : []),
    ...sentence(
      untriedUplinks(acceptance),
      (place) => `RDMA through the uplinks${place}: no run had two known sets of leaves.`,
    ),
    ...ofSwitches(acceptance),
    ...[provenRate(acceptance) ?? []]
      .flat()
      .map(({ rate, time }) => `Bit error rates below ${rate}: errors were counted for ${time}.`),
    ...sentence(
      where(
        ({ name, measurements }) =>
          history.timeline.of(name).windows.length > 0 && !measurements.some(({ id }) => id === SLOWDOWN_TIME),
      ),
      (place) => `Time in slowdown under load${place}: the driver has no counter, so only the state after it was read.`,
    ),
    ...sentence(
      where(
        (target) =>
          !!target.spec.traits.railsOneByOne && target.rails.some(({ port }) => port && !canGpuDirect(target, port)),
      ),
      (place) => `GPUDirect${place} for rails that share no PCIe switch with a GPU: NCCL does not use it there.`,
    ),
    ...byTheirTools,
    ...(plan.cables ? [] : ["Cabling against a plan: none was given."]),
    ...ofTheSoak(acceptance),
    `Storage, ${loadImageOf(plan) ? "the pod network, " : ""}and the management network.`,
    // Page 1 has these among its exceptions too, so they are the first to be cut there.
    ...[
      ...groupBy(
        plan.nodes.filter(({ excluded }) => excluded),
        ({ excluded }) => excluded,
      ),
    ].map(([reason, nodes]) => `Excluded: ${toHostlist(nodes.map(({ name }) => name))} (${reason}).`),
    ...plan.skip.map(
      ({ gate, check, nodes, reason }) => `Skipped${nodes ? on(nodes) : ""}: ${check ?? gate} (${reason}).`,
    ),
  ];
}
