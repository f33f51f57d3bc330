import { distinct, groupBy, without } from "../../collections.ts";
import { UPLINK_RATE } from "../../gates/rdma.ts";
import { railCount, type Spec } from "../../inventory/plan.ts";
import {
  Pairings,
  type PairSearch,
  type RailTrial,
  type SearchPair,
  searchPorts,
  searchUplinks,
} from "../../jobs/rail-search.ts";
import type { Placement, Search } from "../../jobs/search.ts";
import { type Job, PART_UNDER_TEST, type Workload } from "../../jobs/workload.ts";
import type { Measurement } from "../../model/measurement.ts";
import { USUAL_QUANTILE } from "../../model/rule.ts";
import type { Subject } from "../../model/subject.ts";
import type { NodeSet } from "../../record/entries.ts";
import { type Check, stops } from "../check.ts";
import type { JudgedLaunch, LaunchJudge } from "../launches.ts";

export function railOf({ subject }: { subject?: Subject }): number | undefined {
  return subject?.kind === "part" ? subject.rail : undefined;
}

/** What one rail carried between two sets of leaves, as the mean of all pairs: routing lets single flows collide. */
export interface Crossing {
  zones: SearchPair;
  rail: number;
  flows: number;
  check?: Check;
  rateGbps: number;
  evidence: JudgedLaunch;
}

/** The rail search of one set, played over the stored jobs. */
export class RailReplay {
  readonly ports: Pairings;
  readonly uplinks: Pairings;
  readonly crossings: Crossing[] = [];
  private readonly crossed = new Map<RailTrial, Crossing[]>();
  /** The nodes that passed within their leaves, by zone. */
  cleared = new Map<string, string[]>();
  isFinished = false;
  readonly within: Workload;
  readonly across: Workload;
  readonly toHost?: Workload;

  constructor(
    readonly set: NodeSet,
    readonly layout: Placement & { seq: number },
    workloads: Workload[],
    spec: Spec,
    readonly launches: LaunchJudge,
  ) {
    [this.within, this.across, this.toHost] = workloads as [Workload, Workload, Workload?];
    const rails = Array.from({ length: railCount(spec) ?? 0 }, (_, position) => position);
    [this.ports, this.uplinks] = [new Pairings(rails), new Pairings(rails)];
  }

  jobOf(pair: string[], workload = this.within): JudgedLaunch | undefined {
    return this.launches.find(workload, pair);
  }

  /** A node's port on a rail: its subject, with the leaf's name for a value and the leaf's GUID in `like`. */
  portOf(node: string, rail: number): Measurement | undefined {
    for (const partner of this.ports.partnersOf(node)) {
      const port = this.jobOf([node, partner])?.launch.measurements.find(
        (one) => one.node === node && one.id === PART_UNDER_TEST && railOf(one) === rail,
      );
      if (port) return port;
    }
    return undefined;
  }

  /** A pair in which this rail of a node failed: with a good partner, if there was one. */
  evidenceOn(node: string, rail: number): string[] | undefined {
    const partner = this.ports.witnesses(node, rail).at(-1) ?? this.ports.failedWith(node, rail)[0];
    return partner ? [node, partner] : undefined;
  }

  *search(): Search<Job> {
    const { subjects, spares } = this.set;
    const involved = new Set([...subjects, ...spares]);
    const order = this.layout.order.filter((node) => involved.has(node));
    yield* this.drive(
      searchPorts(this.ports, subjects, order, this.layout.zones),
      (pairs) => pairs.map((hosts) => ({ workload: this.within, hosts })),
      (pairs) => pairs.map((pair) => this.trialOf(pair)),
    );
    const { toHost } = this;
    const toTellWhy = toHost ? this.slowPairs(order).map((hosts) => ({ workload: toHost, hosts })) : [];
    if (toTellWhy.length) yield toTellWhy;

    const isClear = (node: string): boolean => !this.ports.accused.has(node) && !this.ports.openRails(node).length;
    this.cleared = groupBy(
      subjects.filter((node) => isClear(node) && this.layout.zones[node]),
      (node) => this.layout.zones[node] ?? "",
    );
    yield* this.drive(
      searchUplinks(this.uplinks, this.cleared),
      (pairs) => pairs.flatMap((zones) => this.pairsBetween(zones)).map((hosts) => ({ workload: this.across, hosts })),
      (pairs) => this.crossingTrials(pairs),
    );
    this.isFinished = true;
  }

  pairsBetween(zones: SearchPair): string[][] {
    const [here = [], there = []] = zones.map((zone) => this.cleared.get(zone));
    return here.flatMap((node, index) => (there[index] ? [[node, there[index]]] : []));
  }

  private slowPairs(nodes: string[]): string[][] {
    const pairs = nodes.flatMap((node) =>
      this.ports.openRails(node).flatMap((rail) => {
        const pair = this.evidenceOn(node, rail);
        const isSlow =
          pair &&
          this.jobOf(pair)?.checks.some(
            (check) => stops(check) && check.check === this.within.check && railOf(check) === rail,
          );
        return isSlow ? [pair.toSorted()] : [];
      }),
    );
    return [...groupBy(pairs, String).values()].map(([pair]) => pair as string[]);
  }

  private *drive(
    search: PairSearch,
    jobsOf: (pairs: SearchPair[]) => Job[],
    trialsOf: (pairs: SearchPair[]) => RailTrial[],
  ): Search<Job> {
    for (let step = search.next(); !step.done; step = search.next(trialsOf(step.value))) yield jobsOf(step.value);
  }

  /** An error of the whole job fails every rail. */
  private trialOf(pair: SearchPair): RailTrial {
    const { checks, launch, accused } = this.jobOf(pair) as JudgedLaunch;
    const { rails } = this.ports;
    const stopping = checks.filter(stops).map(railOf);
    const failed = stopping.includes(undefined) ? rails : distinct(stopping.flatMap((rail) => rail ?? []));
    const railsIn = (fits: (one: Measurement) => boolean): number[] =>
      launch.measurements.filter(fits).flatMap((one) => railOf(one) ?? []);
    const listed = pair.map(
      (node) => [node, railsIn((one) => one.id === PART_UNDER_TEST && one.node === node)] as const,
    );
    return {
      passed: without(
        railsIn(({ id }) => id === this.within.check),
        failed,
      ),
      failed,
      accused,
      lacking: new Map(listed.flatMap(([node, own]) => (own.length ? [[node, without(rails, own)]] : []))),
    };
  }

  private crossingsOf(zones: SearchPair): Crossing[] {
    const jobs = this.pairsBetween(zones).flatMap((pair) => this.jobOf(pair, this.across) ?? []);
    const flows = jobs.flatMap(({ launch }) => launch.measurements.filter(({ id }) => id === this.across.check));
    const leavesOn = (rail: number): unknown[] => distinct(zones.map((zone) => this.leafOf(zone, rail)?.like));
    return [...groupBy(flows, railOf)].flatMap(([rail = 0, own]) => {
      const rateGbps = own.reduce((sum, { value }) => sum + Number(value), 0) / own.length;
      return leavesOn(rail).length > 1
        ? { zones, rail, flows: own.length, rateGbps, evidence: jobs[0] as JudgedLaunch }
        : [];
    });
  }

  leafOf(zone: string, rail: number): Measurement | undefined {
    return this.portOf(this.cleared.get(zone)?.[0] ?? "", rail);
  }

  private isBelowLineRate({ evidence, rateGbps }: Crossing): boolean {
    return this.launches.judgeDerived(evidence, { id: this.within.check, value: rateGbps })?.outcome !== "pass";
  }

  /** Each crossing is compared with the leaves that carried at least as many flows at once, each at its best rate. */
  private crossingTrials(pairs: SearchPair[]): RailTrial[] {
    const fresh = pairs.map((zones) => this.crossingsOf(zones));
    this.crossings.push(...fresh.flat());
    const usual = new Map(
      distinct(this.crossings.map(({ flows }) => flows)).map((least) => {
        const ends = this.crossings.flatMap(({ zones, rail, flows, rateGbps }) =>
          flows >= least ? zones.map((zone) => ({ leaf: `${zone} ${rail}`, rateGbps })) : [],
        );
        const rates = [...groupBy(ends, ({ leaf }) => leaf).values()]
          .map((own) => Math.max(...own.map(({ rateGbps }) => rateGbps)))
          .sort((a, b) => a - b);
        return [least, rates[Math.ceil(rates.length * USUAL_QUANTILE) - 1]];
      }),
    );
    const trials = fresh.map((): RailTrial => ({ passed: [], failed: [], accused: [] }));
    for (const [index, trial] of trials.entries()) this.crossed.set(trial, fresh[index] ?? []);
    // A later round may show that an earlier one was slow.
    for (const [trial, own] of this.crossed) {
      for (const crossing of own)
        crossing.check = this.launches.judgeDerived(crossing.evidence, {
          id: UPLINK_RATE,
          value: crossing.rateGbps,
          usual: usual.get(crossing.flows),
        });
      trial.failed = own.flatMap(({ check, rail }) => (check && stops(check) ? rail : []));
      trial.passed = without(this.uplinks.rails, trial.failed);
      trial.belowLineRate = own.some((one) => !trial.failed.includes(one.rail) && this.isBelowLineRate(one));
    }
    return trials;
  }
}
