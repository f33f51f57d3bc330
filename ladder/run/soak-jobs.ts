// The soak's all-reduce: which nodes run it together, how long, and who is to blame where it fails.

import { cached, groupBy, without } from "../collections.ts";
import { ncclUnit } from "../gates/nccl-unit.ts";
import { soak } from "../gates/soak.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { NcclTest } from "../jobs/nccl/tests.ts";
import { type Blame, interleave, nextRound, type Trial } from "../jobs/search.ts";
import { LOOP, loopedTests, loopedWorkload } from "../jobs/soak/all-reduce.ts";
import { SOAK, totalIn } from "../jobs/soak/checks.ts";
import { UnitSearch } from "../jobs/unit-search.ts";
import type { Check } from "../judge/check.ts";
import { unitsOf } from "../judge/units.ts";
import type { Measurement } from "../model/measurement.ts";
import { forEach } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import { rounded } from "../wording.ts";
import { zoneOf } from "./group-gate.ts";
import type { TimeLeft } from "./progress.ts";
import type { Session } from "./session.ts";

export interface Loop {
  hosts: Target[];
  test: NcclTest;
}

export interface Looped extends Loop {
  measurements: Measurement[];
  stoppers: Check[];
  /** Under load. */
  seconds: number;
  evidence?: string;
}

/** What the launches of one test on the same hosts have shown. */
interface Pace {
  turnSeconds?: number;
  /** The best of their medians. */
  usualGBps: number;
}

/** Until a launch has told how long a turn takes. */
const FIRST_TURNS = 3;
const MOST_TURNS = 500;

function namesOf(hosts: Target[]): string[] {
  return hosts.map(({ name }) => name);
}

export class SoakJobs {
  private readonly paces = new Map<string, Pace>();

  /** `seconds` is the all-reduce's share of a segment. */
  constructor(
    private readonly session: Session,
    private readonly seconds: number,
  ) {}

  /** Each unit's nodes among these, and alone those that have no other. A unit's tests take turns, segment by segment. */
  loopsOf(nodes: Target[], segment: number): Loop[] {
    const { terms } = this.session.means.judge.history;
    const units = unitsOf(ncclUnit, terms).filter(({ across }) => !across);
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

  private paceOf({ hosts, test }: Loop): Pace {
    return cached(this.paces, `${test.id} ${toHostlist(namesOf(hosts))}`, () => ({ usualGBps: 0 }));
  }

  /** Undefined after Ctrl-C. `whole` is the job whose pace a part of it is held to. */
  async launch(loop: Loop, isKept: boolean, whole = loop): Promise<Looped | undefined> {
    const { session, seconds } = this;
    const { hosts, test } = loop;
    const [first, pace] = [hosts[0] as Target, this.paceOf(whole)];
    const turns = Math.min(MOST_TURNS, pace.turnSeconds ? Math.ceil(seconds / pace.turnSeconds) : FIRST_TURNS);
    const withFall = (measurements: Measurement[]): Measurement[] => {
      const worst = measurements.find(({ id }) => id === SOAK.busbw);
      const usual = Math.max(pace.usualGBps, totalIn(measurements, LOOP.usual));
      const fall = worst && {
        ...worst,
        id: SOAK.fall,
        value: rounded(Math.max(0, 100 - (100 * Number(worst.value)) / usual)),
      };
      return [...measurements.filter(({ id }) => id !== LOOP.usual && id !== LOOP.seconds), ...(fall ? [fall] : [])];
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
    if (whole === loop && timed && !stoppers.length) {
      pace.turnSeconds = timed / turns;
      pace.usualGBps = Math.max(pace.usualGBps, totalIn(taken.measurements, LOOP.usual));
    }
    return { ...loop, measurements, stoppers, seconds: Math.min(timed, taken.ms / 1000), evidence: taken.evidence };
  }

  /**
   * The nodes at fault, each with the job that shows it: by their own words, or else by the search of `nccl-unit`. There
   * are none if the fault does not come again, or lies between the nodes.
   */
  async culpritsOf(failed: Looped, time: TimeLeft): Promise<Map<string, Looped>> {
    const { means } = this.session;
    const accusedIn = ({ measurements, stoppers }: Looped): string[] =>
      measurements.flatMap(({ id, node }) => (node && stoppers.some(({ check }) => check === id) ? node : []));
    const names = namesOf(failed.hosts);
    const accused = names.length === 1 ? names : accusedIn(failed);
    if (accused.length) return new Map(accused.map((node) => [node, failed]));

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
        const looped = await this.launch({ hosts, test: failed.test }, true, failed);
        if (looped) done.set(keyOf(job), looped);
        means.progress.advance(job[0] ?? "", !!looped?.stoppers.length);
      });
      if (means.stop.aborted) return new Map();
    }
    // A node that fails in another way does not account for what the whole job showed, and a job that could not run shows nothing.
    const kindsIn = ({ stoppers }: Looped): string[] =>
      stoppers.map(({ check }) => (check === SOAK.fall ? SOAK.busbw : check));
    const shown = [...blame.culprits].map(([node, job]) => [node, done.get(keyOf(job)) as Looped] as const);
    const isAccountedFor = !without(
      kindsIn(failed),
      shown.flatMap(([, job]) => kindsIn(job)),
    ).length;
    return new Map(isAccountedFor && !blame.fabric.length ? shown : []);
  }
}
