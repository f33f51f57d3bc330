import { cached, distinct, groupBy, withFreshKeys } from "../collections.ts";
import { ladderOf, recheck, rulesOf } from "../gates/catalogue.ts";
import { fabric } from "../gates/fabric.ts";
import { type Gate, type GroupGate, measuresSpeeds } from "../gates/gate.ts";
import type { Plan } from "../inventory/plan.ts";
import { activeNode, specOf } from "../inventory/plan.ts";
import { reportMask } from "../inventory/private-text.ts";
import { isDeliberate } from "../model/kind.ts";
import { worstStatus } from "../model/outcome.ts";
import type { AcceptanceRecord, Attempt, Entry } from "../record/entries.ts";
import { type Judged, statusOf, stops } from "./check.ts";
import type { Before } from "./consequences.ts";
import { Exceptions } from "./exceptions.ts";
import { judgeScan } from "./fabric/judge-scan.ts";
import { type Scan, Scans } from "./fabric/scans.ts";
import { type ByNode, judgeResults, merged } from "./judge-results.ts";
import { againstBaseline } from "./regression.ts";
import { type Result, resultsOf } from "./results.ts";
import { type Roster, rosterOf } from "./roster.ts";
import { judgeSeries, type StoredSeries, seriesOf } from "./series.ts";
import { existedIn, forTodaysNodes, gateOf, type Terms, termsKey } from "./terms.ts";
import { Timeline } from "./timeline.ts";

/** A result as it was judged at some time, and the terms of that time. */
export interface Judgement {
  result: Judged;
  terms: Terms;
  /** The attempt whose terms those were. */
  attempt: number;
  /** The record was judged as far as this. */
  upTo: number;
}

/** Results that one step of a run added: a gate on its nodes, once. */
interface Step {
  attempt: number;
  seq: number;
  nodes: Set<string>;
}

interface GateRecord {
  /** It changes whenever the gate's results do. */
  version: string;
  results: Result[];
  series: StoredSeries[];
  judged: Map<string, ByNode>;
  past?: Map<string, Judgement[]>;
}

/** As a place in the record: after all that it holds. */
export const NOW = Number.POSITIVE_INFINITY;

/** Each gate's results on each node: under any terms, and as of any moment. Work is redone only for a gate with new results. */
export class History {
  readonly timeline: Timeline;
  readonly scans = new Scans();
  readonly terms: Terms;
  readonly roster: Roster;
  private readonly byGate = new Map<string, Entry[]>();
  private indexed = 0;
  private readonly gates = new Map<string, GateRecord>();
  private readonly judgedScans = new Map<string, ByNode>();
  private readonly termsThen = new Map<number, Terms>();
  private readonly termsForToday = new Map<string, Terms>();

  constructor(
    readonly record: AcceptanceRecord,
    /** As the inventory has it. The terms' plan also holds the nodes that were taken out. */
    readonly inventoryPlan: Plan,
    now: Date,
  ) {
    const plan = inventoryPlan;
    const { attempts } = record;
    this.timeline = new Timeline(attempts);
    this.catchUp();
    this.roster = rosterOf(attempts, plan, (node) => !!this.timeline.of(node).readings.length);
    this.terms = {
      plan: this.roster.plan,
      exceptions: new Exceptions(plan, now),
      baseline: attempts.at(-1)?.baseline,
      mask: reportMask(distinct([plan, ...attempts.map((attempt) => attempt.plan)])),
      existed: (number, gate, check) => existedIn(attempts[number - 1] as Attempt, gate, check),
      before: (...given) => this.before(...given),
    };
  }

  private before(terms: Terms, gate: string, node: string, seq: number): Before | undefined {
    const { plan } = terms;
    const planned = activeNode(plan, node);
    const facts = this.timeline.of(node).readings.findLast((reading) => reading.seq <= seq)?.facts;
    if (!planned || !facts) return undefined;
    const [spec, ladder] = [specOf(plan, planned), ladderOf(plan)];
    const earlier = ladder.slice(
      0,
      Math.max(
        0,
        ladder.findIndex(({ id }) => id === gate),
      ),
    );
    return {
      build: { spec, facts },
      failuresOf: (id) =>
        earlier
          .filter((one) => rulesOf(one, spec, plan).some((rule) => rule.id === id))
          .flatMap((one) => this.judged(one, terms, seq)(node)?.failures ?? [])
          .map(({ check }) => check),
    };
  }

  /** Takes in what was added to the record. */
  catchUp(): void {
    this.timeline.catchUp();
    for (const { entries } of this.record.attempts) {
      for (const entry of (entries.at(-1)?.seq ?? 0) > this.indexed ? entries : [])
        if (entry.seq > this.indexed && "gate" in entry) cached(this.byGate, entry.gate, () => []).push(entry);
      this.indexed = Math.max(this.indexed, entries.at(-1)?.seq ?? 0);
    }
    this.scans.catchUp(this.entries(fabric));
  }

  entries({ id }: Gate): Entry[] {
    return this.byGate.get(id) ?? [];
  }

  termsOf(attempt: number): Terms {
    return cached(this.termsThen, attempt, () => {
      const { plan, baseline, startedAt } = this.record.attempts[attempt - 1] as Attempt;
      return { ...this.terms, plan, baseline, exceptions: new Exceptions(plan, new Date(startedAt)) };
    });
  }

  /** Earlier terms, as they are applied to today's nodes. */
  forToday(earlier: Terms): Terms {
    return cached(this.termsForToday, termsKey(earlier), () => forTodaysNodes(earlier, this.roster));
  }

  /** Each node's latest result, under today's limits and against today's fleet. */
  current(gate: Gate): ByNode {
    return this.judged(gate, this.terms);
  }

  /** Each node's latest result as of `upTo`, under these terms and against the fleet of that moment. */
  judged(gate: Gate, terms: Terms, upTo = NOW): ByNode {
    const own = gateOf(terms, gate.id);
    if (!own) return () => undefined;
    if (own.kind === "baseline") return againstBaseline(terms, (source) => this.judged(source, terms, upTo));
    const { results, series, judged } = this.recordOf(own);
    const stored = upTo === NOW ? results : results.filter(({ seq }) => seq <= upTo);
    const run = series.filter((one) => one.series.seq <= upTo);
    const scans = this.scansOf(own).filter(({ entry }) => entry.seq <= upTo);
    const key = `${termsKey(terms)} ${terms.exceptions.inForce} ${stored.length} ${run.length} ${scans.length}`;
    return cached(judged, key, () => {
      const scanned = this.latestScan(own, scans, terms);
      if (own.kind === "window") return this.judgeWindows(own, stored, terms, scanned);
      const alone = judgeResults(own, latestByNode(stored), terms);
      if (own.kind === "scan") return (node) => later(alone(node), scanned(node));
      return own.kind === "group" ? withSeries(own, alone, run, terms) : alone;
    });
  }

  /** The scans that a gate judges. */
  private scansOf({ kind }: Gate): Scan[] {
    return this.scans.all.filter(({ entry }) => kind === "scan" || (kind === "window" && entry.afterLoad));
  }

  private latestScan(gate: Gate, scans: Scan[], terms: Terms): ByNode {
    return (node) => {
      const scan = scans.findLast(({ nodes }) => nodes.has(node));
      if (!scan || (gate.kind === "window" && terms.exceptions.gateSkip(fabric.id, node))) return undefined;
      const key = `${gate.id} ${scan.entry.seq} ${termsKey(terms)} ${terms.exceptions.inForce}`;
      return cached(this.judgedScans, key, () => judgeScan(gate, scan, terms))(node);
    };
  }

  /** One load window of each node. */
  window(number: number, terms = this.terms): ByNode {
    const { results, judged } = this.recordOf(recheck);
    return cached(judged, `window ${number} ${termsKey(terms)} ${terms.exceptions.inForce}`, () =>
      judgeResults(recheck, latestByNode(results.filter(({ window }) => window === number)), terms),
    );
  }

  /** A clean reading without load cannot clear a fault that appeared under load, so the last window with load stays in view. */
  private judgeWindows(gate: Gate, results: Result[], terms: Terms, scanned: ByNode): ByNode {
    const hasLoad = ({ node, window }: Result): boolean =>
      this.timeline.of(node).windows.some(({ number, load }) => number === window && load);
    const [loaded, latest] = [latestByNode(results.filter(hasLoad)), latestByNode(results)];
    const idle = new Map([...latest].filter(([node, result]) => result !== loaded.get(node)));
    const parts = [loaded, idle].map((some) => judgeResults(gate, some, terms));
    const judged = new Map<string, Judged | undefined>();
    return (node) =>
      cached(judged, node, () => {
        const [own, ofTheFabric] = [parts.flatMap((part) => part(node) ?? []), scanned(node)];
        // A clean scan of the fabric cannot stand in for the node's own load window.
        return merged(ofTheFabric && (own.length || ofTheFabric.findings.length) ? [ofTheFabric, ...own] : own);
      });
  }

  /**
   * Every judgement of a gate that could have been shown, by node and oldest first: each result as it was made, as it
   * stood before it was replaced, and under each inventory that was recorded while it stood.
   */
  past(gate: Gate): Map<string, Judgement[]> {
    const own = this.recordOf(gate);
    own.past ??= this.replay(gate);
    return own.past;
  }

  private replay(gate: Gate): Map<string, Judgement[]> {
    const past = new Map<string, Judgement[]>();
    const look = (attempt: number, upTo: number, nodes: Iterable<string>, matters = (_: Judged) => true): void => {
      const terms = this.termsOf(attempt);
      const judged = this.judged(gate, terms, upTo);
      for (const node of nodes) {
        const result = judged(node);
        const own = cached(past, node, () => []);
        if (result && result !== own.at(-1)?.result && matters(result)) own.push({ result, terms, attempt, upTo });
      }
    };
    const steps = groupBy(this.stepsOf(gate), ({ attempt }) => attempt);
    let seq = 0;
    for (const { number } of this.record.attempts) {
      const own = steps.get(number) ?? [];
      const isEdited = seq > 0 && termsKey(this.termsOf(number)) !== termsKey(this.termsOf(number - 1));
      const replaced = seq ? own.flatMap(({ nodes }) => [...nodes]) : [];
      if (replaced.length) look(number - 1, seq, replaced);
      // Skip versions and settings: the old value misses a newly edited pin, and that is no failure of the node.
      if (replaced.length && isEdited)
        look(number, seq, replaced, ({ failures }) =>
          failures.some(({ check }) => !isDeliberate(check.rule.kind ?? "state")),
        );
      for (const step of own) {
        seq = step.seq;
        look(number, seq, step.nodes);
      }
      if (isEdited) look(number, seq, [...past.keys()]);
    }
    return past;
  }

  private stepsOf(gate: Gate): Step[] {
    if (gate.kind === "baseline") {
      const plans = distinct(this.record.attempts.map(({ plan }) => plan));
      const sources = withFreshKeys(plans.flatMap(ladderOf).filter(measuresSpeeds), ({ id }) => [id]);
      const byAttempt = groupBy(
        sources.flatMap((source) => this.stepsOf(source)),
        ({ attempt }) => attempt,
      );
      return [...byAttempt].map(([attempt, own]) => ({
        attempt,
        seq: Math.max(...own.map(({ seq }) => seq)),
        nodes: new Set(own.flatMap(({ nodes }) => [...nodes])),
      }));
    }
    const { results, series } = this.recordOf(gate);
    const all = [
      ...results.map(({ attempt, seq, node }) => ({ attempt, seq, nodes: [node] })),
      ...this.scansOf(gate).map(({ entry: { attempt, seq, nodes } }) => ({ attempt, seq, nodes })),
      ...series.map(({ series: { attempt, seq, sets }, launches }) => ({
        attempt,
        seq: launches.at(-1)?.seq ?? seq,
        nodes: distinct(sets.flatMap(({ subjects, spares }) => [...subjects, ...spares])),
      })),
    ];
    const steps: Step[] = [];
    for (const { attempt, seq, nodes } of all.sort((a, b) => a.seq - b.seq)) {
      const last = steps.at(-1);
      if (last?.attempt !== attempt || nodes.some((node) => last.nodes.has(node)))
        steps.push({ attempt, seq, nodes: new Set() });
      const step = Object.assign(steps.at(-1) as Step, { seq });
      for (const node of nodes) step.nodes.add(node);
    }
    return steps;
  }

  private recordOf(gate: Gate): GateRecord {
    const entries = this.entries(gate);
    const { readings, closings } = this.timeline.counts;
    const window = `${closings} ${this.scans.all.length}`;
    const beside = { reading: readings, window, baseline: this.indexed, scan: 0, node: 0, group: 0, soak: 0 }[
      gate.kind
    ];
    const version = `${entries.length} ${beside}`;
    const known = this.gates.get(gate.id);
    if (known?.version === version) return known;
    const results = resultsOf(gate, entries, this.timeline, this.record.attempts);
    const own = { version, results, series: seriesOf(entries), judged: new Map() };
    this.gates.set(gate.id, own);
    return own;
  }
}

function latestByNode(results: Result[]): Map<string, Result> {
  return new Map(results.map((result) => [result.node, result]));
}

function later(a: Judged | undefined, b: Judged | undefined): Judged | undefined {
  return a && (!b || a.seq > b.seq) ? a : b;
}

/** Each node as the last series that it took part in shows it, unless it could not take part since. */
function withSeries(gate: GroupGate, alone: ByNode, all: StoredSeries[], terms: Terms): ByNode {
  const judged = new Map<number, Map<string, Judged>>();
  const involved = all.map(({ series }) => new Set(series.order));
  const upTo = (node: string, most: number): Judged | undefined => {
    for (let count = most; count > 0 && activeNode(terms.plan, node); count--) {
      if (!involved[count - 1]?.has(node)) continue;
      const found = cached(judged, count, () => judgeSeries(gate, all.slice(0, count), terms)).get(node);
      if (found) return found.untried ? withEarlier(found, upTo(node, count - 1)) : found;
    }
    return undefined;
  };
  const results = new Map<string, Judged | undefined>();
  return (node) => cached(results, node, () => later(alone(node), upTo(node, all.length)));
}

/** A failure stands until its check is tried again. */
function withEarlier(result: Judged, earlier: Judged | undefined): Judged {
  const failures = earlier?.failures.filter(({ check }) => check.check === result.untried) ?? [];
  if (!earlier || !failures.length) return earlier && !earlier.untried ? { ...result, untried: undefined } : result;
  const findings = failures.map(({ check }) => check);
  const held = findings.some(stops) ? earlier.held : undefined;
  const status = held ? "blocked" : worstStatus(findings.map(statusOf));
  return merged([{ ...earlier, failures, findings, held, status, checks: () => findings }, result]) as Judged;
}
