import { cached, distinct, groupBy, withFreshKeys, without } from "../collections.ts";
import { workloadsOf } from "../gates/catalogue.ts";
import type { GroupGate } from "../gates/gate.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { CORRUPTION } from "../model/events.ts";
import { worstStatus } from "../model/outcome.ts";
import type { Link } from "../model/subject.ts";
import type { Entry, NodeSet } from "../record/entries.ts";
import { type Check, failuresAmong, isFinding, type Judged, statusOf, stops } from "./check.ts";
import { type JudgedLaunch, LaunchJudge, type SetOutcome } from "./launches.ts";
import { railOutcomes } from "./rails/rail-outcomes.ts";
import { Replay, type SearchState } from "./replay.ts";
import type { Terms } from "./terms.ts";

export interface StoredSeries {
  series: Entry<"series">;
  launches: Entry<"launch">[];
}

/** A gate's entries as its series, each with its jobs. */
export function seriesOf(entries: Entry[]): StoredSeries[] {
  const all: StoredSeries[] = [];
  for (const entry of entries) {
    if (entry.kind === "series") all.push({ series: entry, launches: [] });
    if (entry.kind === "launch") all.at(-1)?.launches.push(entry);
  }
  return all;
}

/** Replays the last of these series. The earlier ones only lend their results to the fleet's median. */
export function replayLast(gate: GroupGate, all: StoredSeries[], terms: Terms): Replay {
  const { series, launches } = all.at(-1) as StoredSeries;
  const { plan } = terms;
  const own = new Set(Object.values(plan.specs).flatMap((spec) => workloadsOf(gate, spec, plan).map(({ id }) => id)));
  const jobs = all.toReversed().flatMap((stored) => stored.launches.filter(({ test }) => own.has(test)));
  // Only jobs of fresh hosts count, so that the retries around one bad node do not drag the median down.
  const reference = withFreshKeys(jobs, ({ test, hosts }) => hosts.map((host) => `${test} ${host}`));
  return new Replay(gate, series, new LaunchJudge(gate, terms, launches, reference), terms);
}

/** A failing job that no one node answers for, as findings without a node. */
function dispute(job: JudgedLaunch, about: string | Link, remedy: string): Check[] {
  const [part, subject] = typeof about === "string" ? [about] : [about.label, about];
  const { hosts } = job.launch;
  const own = (check: Check): boolean => check.outcome === "error" || check.rule.kind !== "speed";
  return job.checks.filter(stops).map((check) => ({
    ...check,
    node: null,
    hosts,
    part,
    subject,
    remedy: own(check) ? `${check.remedy} ${remedy}` : remedy,
  }));
}

/** Every failing job ends up in a finding: a culprit's, the fabric's, or one that says that the search could not tell. */
function disputesOf(gate: GroupGate, replay: Replay, searches: SearchState[], jobs: JudgedLaunch[]): Check[] {
  const disputes: Check[] = [];
  const covered = new Set<string>();
  for (const { fabric, workload, set } of searches) {
    for (const { job, between } of fabric) {
      const links =
        workload.path === "nvlink"
          ? "the NVLink switch trays"
          : "the links between their leaves and the spine, and the routing";
      const apart = set.across ? " If the units share no network, set nccl.acrossUnits to false." : "";
      const remedy = `Each set is good alone, so no node is to blame. Check ${links}.${apart}`;
      const ends = between.map(toHostlist) as Link["ends"];
      disputes.push(
        ...dispute(
          replay.launches.find(workload, job) as JudgedLaunch,
          { kind: "link", label: `fabric between ${ends.join(" and ")}`, ends, ofNodes: true },
          remedy,
        ),
      );
      for (const node of set.subjects) covered.add(node);
    }
  }
  const passed = new Set(
    jobs.flatMap(({ ok, launch }) => (ok ? launch.hosts.map((host) => `${launch.test} ${host}`) : [])),
  );
  const crowded = new Set(
    searches.flatMap((state) => state.crowded.map((hosts) => replay.launches.find(state.workload, hosts))),
  );
  for (const job of jobs.filter((one) => !one.ok && !crowded.has(one))) {
    const { hosts, test } = job.launch;
    const blamed = searches.flatMap((state) =>
      hosts.filter((host) => state.culprits.has(host)).map((node) => ({ state, node })),
    );
    const shown = [
      ...blamed.flatMap(({ state, node }) => replay.chargesOf(state, node)),
      ...disputes.filter((check) => check.hosts?.some((host) => hosts.includes(host))),
    ];
    const hidesCorruption =
      job.checks.some(({ check }) => check === CORRUPTION) && !shown.some(({ check }) => check === CORRUPTION);
    if (!hidesCorruption && (blamed.length || hosts.every((host) => covered.has(host)))) continue;
    const remedy = replay.wanted.length
      ? "The search for the cause is unfinished: run the gate again."
      : gate.groups === "units"
        ? "No one node explains it: the fault is shared, or it comes and goes. Check the fabric and the settings that all nodes share."
        : hosts.every((host) => passed.has(`${test} ${host}`))
          ? "Both pass with other partners, so check the path between their leaves. The fault may also come and go."
          : "It is one of the two, or what they share: no known-good partner was there to tell.";
    disputes.push(...dispute(job, toHostlist(hosts), remedy));
    for (const host of hosts) covered.add(host);
  }
  return disputes;
}

/** One passing job of each test, for each node that has passed it. */
function proofsOf(
  gate: GroupGate,
  replay: Replay,
  searches: SearchState[],
  jobs: JudgedLaunch[],
): Map<string, Map<string, JudgedLaunch | null>> {
  const proofs = new Map<string, Map<string, JudgedLaunch | null>>();
  const prove = (nodes: string[], test: string, job: JudgedLaunch | null): void => {
    for (const node of nodes)
      cached(
        cached(proofs, node, () => new Map()),
        test,
        () => job,
      );
  };
  for (const state of searches) {
    const blamed = [...state.culprits.keys()];
    prove(
      blamed.filter((node) => replay.isExcused(state, node)),
      state.workload.id,
      null,
    );
    const rest = without(state.set.subjects, blamed);
    if (gate.groups === "units" && replay.unitPassed(state))
      prove(rest, state.workload.id, replay.launches.find(state.workload, rest) ?? null);
  }
  for (const job of gate.groups === "pairs" ? jobs.filter(({ ok }) => ok) : [])
    prove(job.launch.hosts, job.launch.test, job);
  return proofs;
}

function judgeSet(gate: GroupGate, replay: Replay, set: NodeSet, launches: Entry<"launch">[]): Map<string, SetOutcome> {
  const searches = replay.searches.filter((state) => state.set === set);
  const workloads = replay.workloadsOf(set);
  const inside = new Set([...set.subjects, ...set.spares]);
  // The jobs within one unit are that unit's, also where a set joins all units.
  const own = launches.filter(
    ({ hosts }) => hosts.every((host) => inside.has(host)) && (!set.across || hosts.length === inside.size),
  );
  const jobs = own.flatMap(({ test, hosts }) =>
    workloads.filter(({ id }) => id === test).flatMap((known) => replay.launches.find(known, hosts) ?? []),
  );
  const disputes = disputesOf(gate, replay, searches, jobs).flatMap((check) =>
    (check.hosts ?? []).map((node) => ({ node, check })),
  );
  const disputed = groupBy(disputes, ({ node }) => node);
  const proofs = proofsOf(gate, replay, searches, jobs);
  const nodes = distinct([...set.subjects, ...searches.flatMap(({ culprits }) => [...culprits.keys()])]);
  return new Map(
    nodes.map((node) => {
      const charges = searches.flatMap((state) => (state.culprits.has(node) ? replay.chargesOf(state, node) : []));
      const once = [...groupBy(charges, ({ check, part, waiver }) => `${check} ${part} ${!waiver}`).values()].map(
        ([first]) => first as Check,
      );
      const proven = workloads.map(({ id }) => proofs.get(node)?.get(id));
      const findings = [...once, ...(disputed.get(node) ?? []).map(({ check }) => check)];
      return [node, { findings, proofs: proven.flatMap((job) => job ?? []), passed: !proven.includes(undefined) }];
    }),
  );
}

/** Why a node with no open fault of its own has not passed. */
function whyHeld(cause: { blamed: string[] } | undefined, charged: Check[]): string {
  if (!cause && !charged.length) return "not all of its jobs have run";
  if (charged.length && !charged.some(stops)) return "its failure is waived, and the jobs after that one are still due";
  return cause?.blamed.length && !charged.length
    ? `its job failed because of ${toHostlist(cause.blamed)}`
    : "its job failed, and no one node is to blame";
}

/** What the last of these series says about each node. A node that it never got to is left out. */
export function judgeSeries(gate: GroupGate, all: StoredSeries[], terms: Terms): Map<string, Judged> {
  const { series, launches } = all.at(-1) as StoredSeries;
  const replay = replayLast(gate, all, terms);
  const { seq, at, attempt } = launches.at(-1) ?? series;
  const bySet = series.sets.map((set) => {
    const byRail = replay.railSearches.find((search) => search.set === set);
    const outcomes = byRail ? railOutcomes(byRail, terms) : judgeSet(gate, replay, set, launches);
    const stoppers = distinct([...outcomes.values()].flatMap(({ findings }) => findings.filter(stops)));
    const recipes = Object.fromEntries(set.subjects.map((node) => [node, series.recipes[node] ?? ""]));
    return {
      set,
      outcomes,
      recipes,
      blamed: distinct(stoppers.flatMap(({ node }) => node ?? [])),
      failed: stoppers.length > 0,
    };
  });
  const checksByNode = new Map<JudgedLaunch, Map<string | null, Check[]>>();
  const launched = new Set(launches.flatMap(({ hosts }) => hosts));
  const judged = new Map<string, Judged>();
  for (const node of distinct(bySet.flatMap(({ outcomes }) => [...outcomes.keys()]))) {
    const sets = bySet.filter(({ outcomes }) => outcomes.has(node));
    const outcomes = sets.map((one) => one.outcomes.get(node) as SetOutcome);
    const proofs = outcomes.flatMap((outcome) => outcome.proofs);
    const charged = outcomes.flatMap((outcome) => outcome.findings);
    const proven = (): Check[] =>
      proofs.flatMap((job) => {
        const checks = cached(checksByNode, job, () => groupBy(job.checks, (check) => check.node));
        return [
          ...(checks.get(null) ?? []).map((check) => ({ ...check, node, hosts: job.launch.hosts })),
          ...(checks.get(node) ?? []),
        ];
      });
    const notes = [...groupBy(proven().filter(isFinding), ({ check }) => check).values()].map(
      ([first]) => first as Check,
    );
    const findings = [...charged, ...notes];
    const ownFault = charged.some((check) => stops(check) && check.node);
    const passed = outcomes.every((outcome) => outcome.passed) && !charged.some(stops);
    const cause = (sets.some(({ set }) => set.across) ? bySet : sets).find(({ failed }) => failed);
    const unfinished = !passed && !cause && !charged.length;
    // A node that no job has reached keeps its earlier result. Once one has, the node is pending until all its jobs
    // have run.
    if (unfinished && !launched.has(node)) continue;
    const widest = sets.at(-1) as (typeof sets)[number];
    const partners = distinct([node, ...(gate.groups === "pairs" ? proofs.flatMap(({ launch }) => launch.hosts) : [])]);
    judged.set(node, {
      attempt,
      seq,
      at,
      findings,
      failures: failuresAmong(charged, { attempt, seq }),
      window: series.window,
      untried: outcomes[0]?.untried,
      amongFew: outcomes[0]?.amongFew,
      status:
        ownFault || passed
          ? worstStatus([...findings.filter((check) => check.node || check.waiver).map(statusOf), "pass"])
          : unfinished
            ? "pending"
            : "blocked",
      held: ownFault || passed ? undefined : whyHeld(cause, charged),
      checks: () => [...charged, ...proven()],
      recipes:
        gate.groups === "units"
          ? widest.recipes
          : Object.fromEntries(partners.map((host) => [host, series.recipes[host] ?? ""])),
      unit: gate.groups === "units" ? widest.set : undefined,
    });
  }
  return judged;
}
