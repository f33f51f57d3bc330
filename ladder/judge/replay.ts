import { without } from "../collections.ts";
import { workloadsOf } from "../gates/catalogue.ts";
import type { GroupGate } from "../gates/gate.ts";
import { searchPairs } from "../jobs/pair-search.ts";
import { type Blame, type Search, together } from "../jobs/search.ts";
import { UnitSearch } from "../jobs/unit-search.ts";
import { type Job, PART_UNDER_TEST, type Workload } from "../jobs/workload.ts";
import { TOOL_FAULT } from "../model/events.ts";
import type { Entry, NodeSet } from "../record/entries.ts";
import { type Check, stops } from "./check.ts";
import type { JudgedLaunch, LaunchJudge } from "./launches.ts";
import { RailReplay } from "./rails/rail-replay.ts";
import { type Terms, waived } from "./terms.ts";
import { runsOn } from "./units.ts";

/** What the search for one workload on one set has found so far. */
export interface SearchState extends Blame {
  set: NodeSet;
  workload: Workload;
}

function* asJobs(workload: Workload, search: Search): Search<Job> {
  let step = search.next();
  while (!step.done) step = search.next(yield step.value.map((hosts) => ({ workload, hosts })));
}

/**
 * Plays a series' searches over its stored jobs. That gives the runner the jobs that are wanted next, and the judge
 * the blame, under whatever limits hold now.
 */
export class Replay {
  readonly searches: SearchState[] = [];
  /** For a gate whose jobs measure each rail apart. */
  readonly railSearches: RailReplay[] = [];
  /** Empty when the series is complete. */
  readonly wanted: Job[] = [];

  constructor(
    private readonly gate: GroupGate,
    private readonly series: Entry<"series">,
    readonly launches: LaunchJudge,
    private readonly terms: Terms,
  ) {
    const search = this.searchAll();
    for (let step = search.next(); !step.done; ) {
      const trials = step.value.map(({ workload, hosts }) => launches.find(workload, hosts));
      this.wanted = step.value.filter((_, index) => !trials[index]);
      if (this.wanted.length) break;
      step = search.next(trials as JudgedLaunch[]);
    }
  }

  workloadsOf(set: NodeSet): Workload[] {
    const spec = this.launches.specOf(set.subjects);
    return spec ? workloadsOf(this.gate, spec, this.terms.plan).filter((workload) => runsOn(set, workload)) : [];
  }

  /** What is held against a culprit, with waivers applied. A slow part that was named stands for the slow job. */
  chargesOf(state: SearchState, node: string): Check[] {
    const hosts = state.culprits.get(node) ?? [];
    const own = (job: JudgedLaunch | undefined): Check[] =>
      (job?.checks ?? [])
        .filter((check) => stops(check) && (check.node ?? node) === node)
        .map((check) => (check.part ? check : { ...check, ...partUnderTest(job, node) }));
    const jobs = this.partJobs(state, node).map(({ workload }) => this.launches.find(workload, hosts));
    const slow = jobs.flatMap(own);
    const named = slow.length > 0 && jobs.some((job) => job?.ok);
    const charges = named ? slow : own(this.launches.find(state.workload, hosts));
    // A job that crashed or hung measured no speed, so there is nothing for a waiver to accept.
    return waived(
      charges.map((check) => ({ ...check, node })),
      this.terms,
      this.series.seq,
    ).map((check) => (check.check === TOOL_FAULT ? { ...check, waiver: undefined } : check));
  }

  isExcused(state: SearchState, node: string): boolean {
    const charges = this.chargesOf(state, node);
    return charges.length > 0 && !charges.some(stops);
  }

  /** One job for each part, where a node was blamed for nothing but being slow. */
  private partJobs({ workload, culprits }: SearchState, node: string): Job[] {
    const hosts = culprits.get(node) ?? [];
    const onlySlow = this.launches
      .find(workload, hosts)
      ?.checks.every((check) => !stops(check) || check.check === workload.check);
    return onlySlow ? (workload.byPart ?? []).map((alone) => ({ workload: alone, hosts })) : [];
  }

  private begin(set: NodeSet, workload: Workload): SearchState {
    const state: SearchState = {
      set,
      workload,
      culprits: new Map(),
      fabric: [],
      crowded: [],
    };
    this.searches.push(state);
    return state;
  }

  private *searchAll(): Search<Job> {
    const { sets } = this.series;
    if (this.gate.byRail) {
      for (const set of sets) {
        const [spec, workloads] = [this.launches.specOf(set.subjects), this.workloadsOf(set)];
        if (spec && workloads.length)
          this.railSearches.push(new RailReplay(set, this.series, workloads, spec, this.launches));
      }
      yield* together(this.railSearches.map((one) => one.search()));
      return;
    }
    if (this.gate.groups === "pairs") {
      yield* together(sets.map((set) => this.searchPairs(set)));
      return;
    }
    const failed = new Set<NodeSet>();
    yield* together(sets.filter(({ across }) => !across).map((set) => this.searchUnit(set, failed)));
    for (const set of failed.size ? [] : sets.filter(({ across }) => across)) yield* this.searchUnit(set, failed);
  }

  private *searchUnit(set: NodeSet, failed: Set<NodeSet>): Search<Job> {
    for (const workload of this.workloadsOf(set)) {
      const state = this.begin(set, workload);
      yield* asJobs(workload, new UnitSearch(this.series, state).search(set.subjects));
      if (this.unitPassed(state)) continue;
      failed.add(set);
      return;
    }
  }

  /** Whether the unit passed, apart from nodes whose faults are waived. */
  unitPassed(state: SearchState): boolean {
    const blamed = [...state.culprits.keys()];
    const rest = without(state.set.subjects, blamed);
    return (
      blamed.every((node) => this.isExcused(state, node)) &&
      (rest.length < 2 || !!this.launches.find(state.workload, rest)?.ok)
    );
  }

  /** A node that fails one workload is left out of the later ones. If its fault is waived, it makes them up at the end. */
  private *searchPairs(set: NodeSet): Search<Job> {
    const workloads = this.workloadsOf(set);
    let { subjects, spares } = set;
    const excused: { node: string; from: number }[] = [];
    for (const [index, workload] of workloads.entries()) {
      const state = this.begin(set, workload);
      const cleared = yield* this.pairUp(state, subjects, spares);
      const blamed = [...state.culprits.keys()];
      excused.push(...blamed.filter((node) => this.isExcused(state, node)).map((node) => ({ node, from: index + 1 })));
      [subjects, spares] = [cleared, without(spares, blamed)];
    }
    for (const [index, workload] of workloads.entries()) {
      const late = excused.filter(({ from }) => from <= index).map(({ node }) => node);
      if (late.length) yield* this.pairUp(this.begin(set, workload), late, [...subjects, ...spares]);
    }
  }

  private *pairUp(state: SearchState, subjects: string[], spares: string[]): Search<Job, string[]> {
    const good = new Set(spares);
    yield* asJobs(state.workload, searchPairs(subjects, good, this.series, state));
    const naming = [...state.culprits.keys()].flatMap((node) => this.partJobs(state, node));
    if (naming.length) yield naming;
    return subjects.filter((node) => good.has(node));
  }
}

function partUnderTest(job: JudgedLaunch | undefined, node: string): Pick<Check, "part" | "subject"> {
  const tested = job?.launch.measurements.find((one) => one.id === PART_UNDER_TEST && one.node === node);
  return { part: tested?.part ?? null, subject: tested?.subject };
}
