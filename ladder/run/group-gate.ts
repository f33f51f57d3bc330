import { distinct, groupBy, without } from "../collections.ts";
import { recipeOf } from "../gates/catalogue.ts";
import type { GroupGate } from "../gates/gate.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { interleave, nextRound } from "../jobs/search.ts";
import type { Job } from "../jobs/workload.ts";
import { replayLast, seriesOf } from "../judge/series.ts";
import { type Unit, unitsOf } from "../judge/units.ts";
import { PARTNER, TOOL_ERROR } from "../model/events.ts";
import { measurementOf } from "../model/measurement.ts";
import { forEach } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import type { NodeSet } from "../record/entries.ts";
import { borrow, checkFitness } from "./partners.ts";
import type { Session } from "./session.ts";

export interface GroupRequest {
  /** The nodes that are to be measured. */
  due: string[];
  /** The selected nodes that no earlier gate has stopped. */
  climbing: string[];
  /** Whether a unit may be run without some of its nodes. */
  reduced: boolean;
  /** Whether only climbing nodes may be borrowed. */
  isClosed?: boolean;
}

/** The leaves that a node's rails reach, as one name. */
export function zoneOf({ rails }: Target): string | undefined {
  const leaves = rails.map(({ port }) => port?.leaf?.guid);
  return leaves.length && !leaves.includes(undefined) ? leaves.join() : undefined;
}

/**
 * NVLink joins only the trays of one domain. A unit that spans several runs as one set for each, and then as a whole over
 * its rails, unless a wider set does that.
 */
function byNvlinkDomain(gate: GroupGate, units: Unit[], targets: Map<string, Target>): Unit[] {
  const joined = new Set(units.flatMap(({ across, members }) => (across ? members : [])));
  const domainOf = (node: string): string | undefined => {
    const { spec, facts } = targets.get(node) as Target;
    return spec.traits.multiNodeNvlink && !gate.byRail ? facts.nvlinkDomain : undefined;
  };
  const sets = units.flatMap((unit): Unit[] => {
    const domains = distinct(unit.members.flatMap((node) => domainOf(node) ?? []));
    if (unit.across || domains.length < 2) return [unit];
    const parts = [...groupBy(unit.members, (node) => domainOf(node) ?? domains[0]).values()];
    const whole = gate.groups === "units" && !joined.has(unit.members[0] ?? "") ? [{ ...unit, across: true }] : [];
    return [
      ...parts.map((members, index) => ({ name: `${unit.name}, NVLink domain ${index + 1}`, members })),
      ...whole,
    ];
  });
  return [...sets.filter(({ across }) => !across), ...sets.filter(({ across }) => across)];
}

async function chooseSets(session: Session, gate: GroupGate, request: GroupRequest): Promise<NodeSet[]> {
  const { means } = session;
  const { targets, history } = means.judge;
  const units = byNvlinkDomain(gate, unitsOf(gate, history.terms), targets);
  const [due, climbing] = [new Set(request.due), new Set(request.climbing)];
  const widest = new Map(units.flatMap(({ members }) => members.map((node) => [node, members])));
  const wanted = units.flatMap((unit) => {
    const scope = widest.get(unit.members[0] ?? "") ?? [];
    if (gate.groups === "pairs") return { unit, subjects: unit.members.filter((node) => due.has(node)) };
    const runs = scope.some((node) => due.has(node)) && (request.reduced || scope.every((node) => climbing.has(node)));
    return runs ? { unit, subjects: unit.members.filter((node) => climbing.has(node)) } : [];
  });

  const unfit = new Set<string>();
  await forEach(means, distinct(wanted.flatMap(({ subjects }) => subjects)), async (node) => {
    const target = targets.get(node) as Target;
    const fitness = session.whyUnread(node) ?? (await checkFitness(session, gate, target));
    if (fitness?.measurements.length !== 0) unfit.add(node);
    if (fitness?.measurements.length) session.store(gate, target, fitness);
  });

  const sets: NodeSet[] = [];
  for (const { unit, subjects: all } of wanted) {
    const subjects = without(all, unfit);
    const fit = (node: string): boolean => !unfit.has(node);
    if (gate.groups === "units" && !request.reduced && !widest.get(unit.members[0] ?? "")?.every(fit)) continue;
    if (!subjects.length) continue;
    const members = request.isClosed ? unit.members.filter((node) => climbing.has(node)) : unit.members;
    const spares =
      gate.groups === "pairs" && subjects.length < members.length
        ? await borrow(session, gate, { ...unit, members }, all)
        : [];
    if (subjects.length + spares.length > 1) {
      sets.push({ ...unit, subjects, spares });
    } else if (!means.stop.aborted) {
      unfit.add(subjects[0] ?? "");
      const alone = measurementOf(
        TOOL_ERROR,
        "it has no second node to run with",
        unit.members.length > 1
          ? { part: PARTNER, note: "Select another node with it, or free one that has passed this gate." }
          : {
              part: "NVLink domain",
              note: "No other tray of its unit is in its NVLink domain. Check the rack's NVLink partition, or make this tray a unit.",
            },
      );
      session.store(gate, targets.get(subjects[0] ?? "") as Target, { measurements: [alone], ms: 0 });
    }
  }
  return sets;
}

/** Runs rounds of jobs side by side, for as long as the search asks for more. */
export async function runGroupGate(session: Session, gate: GroupGate, request: GroupRequest): Promise<void> {
  const { means } = session;
  const { writer, measurer, progress, stop } = means;
  const sets = await chooseSets(session, gate, request);
  if (!sets.length || stop.aborted) return;
  await session.openScanWindow(sets.flatMap(({ subjects }) => subjects));
  const { targets, history } = means.judge;
  const { plan } = history.terms;
  const targetOf = (node: string): Target => targets.get(node) as Target;
  const involved = new Set(sets.flatMap(({ subjects, spares }) => [...subjects, ...spares]));
  const byZone = [
    ...groupBy(
      [...targets.values()].filter(({ name }) => involved.has(name)),
      zoneOf,
    ),
  ];
  const zones = Object.fromEntries(
    byZone.flatMap(([zone, nodes], index) => (zone ? nodes.map(({ name }) => [name, `leaves ${index + 1}`]) : [])),
  );
  const recipes = Object.fromEntries([...involved].map((node) => [node, recipeOf(gate, targetOf(node))]));
  const order = byZone.flatMap(([, nodes]) => nodes.map(({ name }) => name));
  const place = new Map(order.map((node, index) => [node, index]));
  const inOrder = (nodes: string[]): string[] => nodes.toSorted((a, b) => (place.get(a) ?? 0) - (place.get(b) ?? 0));
  writer.append({
    kind: "series",
    window: writer.attempt.number,
    gate: gate.id,
    sets: sets.map((set) => ({ ...set, subjects: inOrder(set.subjects) })),
    order,
    zones,
    recipes,
  });

  const listed = new Map(plan.nodes.map(({ name }, index) => [name, index]));
  async function launch({ workload, hosts: unordered }: Job, round: number): Promise<void> {
    const asListed = unordered.toSorted((a, b) => (listed.get(a) ?? 0) - (listed.get(b) ?? 0));
    const hosts = workload.interleaved ? interleave(asListed, (node) => zones[node]) : asListed;
    // A borrowed partner's window opens only now that it is really loaded.
    for (const node of hosts) session.openWindow(node, true);
    const taken = await measurer.runJob(gate, workload, hosts.map(targetOf));
    if (!taken) return;
    writer.append({ kind: "launch", gate: gate.id, test: workload.id, hosts, round, ...taken });
    session.advance(gate, targetOf(unordered[0] ?? ""), taken);
  }

  for (let round = 1; !stop.aborted; round++) {
    history.catchUp();
    const { wanted } = replayLast(gate, seriesOf(history.entries(gate)), history.terms);
    const jobs = nextRound(wanted, ({ hosts }) => hosts);
    if (!jobs.length) return;
    const mostSeconds = durationSeconds(plan.deadlines.launch);
    progress.begin(
      `${gate.id}, round ${round}`,
      jobs.map(({ hosts }) => hosts),
      "job",
      { mostSeconds },
    );
    await forEach(means, jobs, (job) => launch(job, round));
  }
}
