import { cached, distinct } from "../collections.ts";
import { rulesOf } from "../gates/catalogue.ts";
import type { GroupGate } from "../gates/gate.ts";
import { nodeNamed, type Spec, specOf } from "../inventory/plan.ts";
import type { Trial } from "../jobs/search.ts";
import type { Workload } from "../jobs/workload.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Rule } from "../model/rule.ts";
import type { Entry } from "../record/entries.ts";
import { applyRules } from "./apply-rules.ts";
import { type Check, stops } from "./check.ts";
import { withoutSideEffects } from "./findings.ts";
import { Fleet, NO_PEERS } from "./fleet.ts";
import type { Terms } from "./terms.ts";

export interface JudgedLaunch extends Trial {
  launch: Entry<"launch">;
  checks: Check[];
}

/** What the jobs of one set say of one node. */
export interface SetOutcome {
  findings: Check[];
  proofs: JudgedLaunch[];
  passed: boolean;
  /** A check that these jobs did not try on it. */
  untried?: string;
  amongFew?: boolean;
}

function jobKey(test: string, hosts: string[]): string {
  return `${test} ${hosts.toSorted().join()}`;
}

/** Judges the jobs of one series. Waivers play no part here: they apply once a finding has its node. */
export class LaunchJudge {
  private readonly byKey: Map<string, Entry<"launch">>;
  private readonly judged = new Map<Entry<"launch">, JudgedLaunch>();
  private readonly rules = new Map<string, Rule[]>();
  private readonly fleets = new Map<string, Fleet>();

  /** `reference` holds the jobs that give the fleet's median: each host's first of each test. */
  constructor(
    private readonly gate: GroupGate,
    private readonly terms: Terms,
    launches: Entry<"launch">[],
    private readonly reference: Entry<"launch">[],
  ) {
    this.byKey = new Map(launches.map((launch) => [jobKey(launch.test, launch.hosts), launch]));
  }

  private groupsOf(hosts: string[]): string[] {
    return distinct(hosts.flatMap((host) => nodeNamed(this.terms.plan, host)?.group ?? []));
  }

  /** Undefined if none of the hosts is in the inventory any more. */
  specOf(hosts: string[]): Spec | undefined {
    const [group] = this.groupsOf(hosts);
    return group === undefined ? undefined : specOf(this.terms.plan, { group });
  }

  /** Undefined if that job has not been run. */
  find(workload: Workload, hosts: string[]): JudgedLaunch | undefined {
    const launch = this.byKey.get(jobKey(workload.id, hosts));
    return launch && cached(this.judged, launch, () => this.judge(launch, workload));
  }

  /** A figure that was worked out from several jobs, such as this one. Undefined if its check is skipped. */
  judgeDerived({ launch }: JudgedLaunch, measurement: Measurement): Check | undefined {
    const { plan, exceptions } = this.terms;
    const { hosts, evidence } = launch;
    const spec = this.specOf(hosts);
    const rules = spec ? rulesOf(this.gate, spec, plan).filter(({ id }) => id === measurement.id) : [];
    const isSkipped = (check: string): boolean => exceptions.skipsCheck(this.gate.id, check, hosts);
    return applyRules([measurement], rules, {
      gate: this.gate.id,
      node: null,
      evidence,
      peers: NO_PEERS,
      isSkipped,
    })[0];
  }

  private judge(launch: Entry<"launch">, workload: Workload): JudgedLaunch {
    const { plan, exceptions, mask, existed } = this.terms;
    const { hosts, measurements, evidence, attempt } = launch;
    const due = workload.expectedCounts(hosts.length);
    const isSkipped = (check: string, node: string | null): boolean =>
      exceptions.skipsCheck(this.gate.id, check, node ? [node] : hosts);
    // A job of several groups must meet the limits of each.
    const byGroup = this.groupsOf(hosts).map((group) => {
      const spec = specOf(plan, { group });
      const rules = cached(this.rules, `${group} ${attempt} ${JSON.stringify(due)}`, () =>
        rulesOf(this.gate, spec, plan).map((rule) => ({
          ...rule,
          parts: existed?.(attempt, this.gate, rule.id) === false ? 0 : (due[rule.id] ?? 0),
        })),
      );
      const context = { gate: this.gate.id, node: null, evidence, mask, peers: this.fleetOf(spec), isSkipped };
      return withoutSideEffects(applyRules(measurements, rules, context));
    });
    const checks = byGroup.find((some) => some.some(stops)) ?? byGroup[0] ?? [];
    const stoppers = checks.filter(stops);
    const onlySlow = stoppers.every(({ check }) => check === workload.check);
    const speed = onlySlow
      ? Number(checks.find(({ check }) => check === workload.check)?.observed) || undefined
      : undefined;
    return {
      launch,
      checks,
      speed,
      ok: !stoppers.length,
      accused: distinct(stoppers.flatMap(({ node }) => node ?? [])),
    };
  }

  private fleetOf(spec: Spec): Fleet {
    const { profile } = spec;
    return cached(this.fleets, profile, () => {
      const speeds = new Set(rulesOf(this.gate, spec, this.terms.plan).flatMap(({ id, peers }) => (peers ? id : [])));
      const alike = this.reference.filter(({ hosts }) => this.specOf(hosts.slice(0, 1))?.profile === profile);
      return new Fleet(
        alike.map(({ measurements }) => ({
          node: "",
          measurements: measurements.filter(({ id }) => speeds.has(id)),
        })),
      );
    });
  }
}
