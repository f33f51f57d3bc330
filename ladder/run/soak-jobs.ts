// The soak's all-reduce: which nodes run it together, how long, and who is to blame where it fails.

import { groupBy, without } from "../collections.ts";
import { ncclUnit } from "../gates/nccl-unit.ts";
import { soak } from "../gates/soak.ts";
import type { NcclTest } from "../jobs/nccl/tests.ts";
import { type Blame, interleave, nextRound, type Trial } from "../jobs/search.ts";
import { LOOP, loopedTests, loopedWorkload } from "../jobs/soak/all-reduce.ts";
import { SOAK, totalIn } from "../jobs/soak/checks.ts";
import { UnitSearch } from "../jobs/unit-search.ts";
import type { Check } from "../judge/check.ts";
import type { Terms } from "../judge/terms.ts";
import { type Unit, unitsOf } from "../judge/units.ts";
import type { Measurement } from "../model/measurement.ts";
import { forEach } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import { rounded } from "../wording.ts";
import { zoneOf } from "./group-gate.ts";
import { borrow } from "./partners.ts";
import type { TimeLeft } from "./progress.ts";
import type { Session } from "./session.ts";

export interface Loop {
  hosts: Target[];
  test: NcclTest;
  /** The best median that this job has had, or 0. */
  usualGBps: number;
}

export interface Looped extends Loop {
  measurements: Measurement[];
  stoppers: Check[];
  /** Under load. */
  seconds: number;
  evidence?: string;
}

/** What a search for the cause of a failed job found. */
export interface Traced {
  /** The nodes at fault, each with the job that shows it. There are none if it does not come again, or lies between nodes. */
  culprits: Map<string, Looped>;
  jobs: Looped[];
}

/** Until a launch has told how long a turn takes. */
const FIRST_TURNS = 3;
const MOST_TURNS = 500;

/** The soak runs no job across units. */
function ownUnits(terms: Terms): Unit[] {
  return unitsOf(ncclUnit, terms).filter(({ across }) => !across);
}

function namesOf(hosts: Target[]): string[] {
  return hosts.map(({ name }) => name);
}

/** A node that soaks alone would never load its rails, so it borrows idle nodes of its unit that have passed. They do not burn. */
export async function partnersFor(session: Session, targets: Target[]): Promise<Target[]> {
  const { judge } = session.means;
  const soaking = new Set(namesOf(targets));
  const partners: string[] = [];
  for (const unit of ownUnits(judge.history.terms)) {
    const own = unit.members.filter((node) => soaking.has(node));
    if (own.length === 1) partners.push(...(await borrow(session, ncclUnit, unit, own)));
  }
  return partners.map((node) => judge.targets.get(node) as Target);
}

export class SoakJobs {
  /** By test and unit, or lone node: how long a turn took. */
  private readonly turnSeconds = new Map<string, number>();

  /** `seconds` is the all-reduce's share of a segment. */
  constructor(
    private readonly session: Session,
    private readonly seconds: number,
  ) {}

  /** Each unit's nodes among these, and alone those that have no other. A unit's tests take turns, segment by segment. */
  loopsOf(nodes: Target[], segment: number): Omit<Loop, "usualGBps">[] {
    const { terms } = this.session.means.judge.history;
    const units = ownUnits(terms);
    const unitOf = new Map(units.flatMap((unit) => unit.members.map((node) => [node, unit])));
    const inTurn = (hosts: Target[]): NcclTest | undefined => {
      const tests = loopedTests((hosts[0] as Target).spec, terms.plan, hosts.length);
      return tests[(segment - 1) % tests.length];
    };
    return [...groupBy(nodes, ({ name }) => unitOf.get(name) ?? name).values()].flatMap((unit) => {
      const test = inTurn(unit);
      const sets = groupBy(unit, ({ facts }) => test?.path === "nvlink" && facts.nvlinkDomain).values();
      return [...sets].flatMap((hosts) => {
        const own = hosts.length > 1 ? test : inTurn(hosts);
        return own ? { hosts, test: own } : [];
      });
    });
  }

  /** Undefined after Ctrl-C. */
  async launch(loop: Loop, isKept: boolean): Promise<Looped | undefined> {
    const { session, seconds } = this;
    const { hosts, test, usualGBps } = loop;
    const first = hosts[0] as Target;
    const key = `${test.id} ${first.unit} ${hosts.length > 1 || first.name}`;
    const pace = this.turnSeconds.get(key);
    const turns = Math.min(MOST_TURNS, pace ? Math.ceil(seconds / pace) : FIRST_TURNS);
    const withFall = (measurements: Measurement[]): Measurement[] => {
      const own = measurements.filter(({ id }) => id !== LOOP.usual && id !== LOOP.seconds);
      const worst = own.find(({ id }) => id === SOAK.busbw);
      if (!worst) return own;
      const best = Math.max(usualGBps, totalIn(measurements, LOOP.usual));
      return [
        ...own,
        { ...worst, id: SOAK.fall, value: rounded(Math.max(0, 100 - (100 * Number(worst.value)) / best)) },
        { id: SOAK.usualBusbw, value: best, like: test.path, usual: hosts.length },
      ];
    };
    const taken = await session.means.measurer.runJob(
      soak,
      loopedWorkload(test, turns, seconds),
      test.interleaved ? interleave(hosts, zoneOf) : hosts,
      ({ measurements }) => isKept || session.stoppersIn(soak, first, withFall(measurements)).length > 0,
    );
    if (!taken) return undefined;
    const measurements = structuredClone(withFall(taken.measurements));
    const stoppers = session.stoppersIn(soak, first, measurements);
    const timed = totalIn(taken.measurements, LOOP.seconds);
    if (timed && !stoppers.length) this.turnSeconds.set(key, timed / turns);
    return { ...loop, measurements, stoppers, seconds: Math.min(timed, taken.ms / 1000), evidence: taken.evidence };
  }

  /**
   * Finds the nodes to blame: those that the job's output names, or else by the search of `nccl-unit` among the hosts
   * that are `left`.
   */
  async trace(failed: Looped, left: Set<Target>, time: TimeLeft): Promise<Traced> {
    const { means } = this.session;
    const accusedIn = ({ measurements, stoppers }: Looped): string[] =>
      measurements.flatMap(({ id, node }) => (node && stoppers.some(({ check }) => check === id) ? node : []));
    const names = namesOf(failed.hosts.filter((host) => left.has(host)));
    const accused = failed.hosts.length === 1 ? names : accusedIn(failed);
    if (accused.length) return { culprits: new Map(accused.map((node) => [node, failed])), jobs: [] };

    const byName = new Map(failed.hosts.map((host) => [host.name, host]));
    const zones = Object.fromEntries(
      failed.hosts.map((host) => [host.name, zoneOf(host) ?? ""]).filter(([, zone]) => zone),
    );
    const order = [...groupBy(names, (name) => zones[name]).values()].flat();
    const blame: Blame = { culprits: new Map(), fabric: [], crowded: [] };
    const done = new Map<string, Looped>();
    const keyOf = (job: string[]): string => job.toSorted().join();
    const trialOf = (job: string[]): Trial => {
      const looped = done.get(keyOf(job)) as Looped;
      const speed = totalIn(looped.measurements, SOAK.busbw) || undefined;
      return { ok: !looped.stoppers.length, accused: accusedIn(looped), speed };
    };
    const search = new UnitSearch({ order, zones }, blame).search(order);
    for (let step = search.next(); !step.done; ) {
      const round = nextRound(
        step.value.filter((job) => !done.has(keyOf(job))),
        (job) => job,
      );
      if (!round.length) step = search.next(step.value.map(trialOf));
      else means.progress.begin(`${soak.id}, looking for the node that fails all-reduce`, round, "job", time);
      await forEach(means, round, async (job) => {
        const hosts = job.map((name) => byName.get(name) as Target);
        const looped = await this.launch({ ...failed, hosts }, true);
        if (looped) done.set(keyOf(job), looped);
        means.progress.advance(job[0] ?? "", !!looped?.stoppers.length);
      });
      if (means.stop.aborted) return { culprits: new Map(), jobs: [...done.values()] };
    }
    // The culprits count only if their own jobs show every kind of failure that the whole job showed.
    const kindsIn = ({ stoppers }: Looped): string[] =>
      stoppers.map(({ check }) => (check === SOAK.fall ? SOAK.busbw : check));
    const shown = [...blame.culprits].map(([node, job]) => [node, done.get(keyOf(job)) as Looped] as const);
    const isAccountedFor = !without(
      kindsIn(failed),
      shown.flatMap(([, job]) => kindsIn(job)),
    ).length;
    return { culprits: new Map(isAccountedFor && !blame.fabric.length ? shown : []), jobs: [...done.values()] };
  }
}
