import { type Clock, systemClock } from "../clock.ts";
import { distinct, withFreshKeys } from "../collections.ts";
import { baseline } from "../gates/baseline.ts";
import { ladderOf, recheck } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { expandHostlist } from "../inventory/hostlist.ts";
import type { Plan } from "../inventory/plan.ts";
import { type Status, type Verdict, verdictOf } from "../model/outcome.ts";
import type { Setup, Target } from "../probes/target.ts";
import { setupsOf, targetsOf } from "../probes/targets.ts";
import { type AcceptanceRecord, type Entry, latestAttempt } from "../record/entries.ts";
import { type CellInputs, type Standing, standingAt, standingOn } from "./cells.ts";
import { type Check, type Judged, statusOf } from "./check.ts";
import { suspicions } from "./corruption.ts";
import { History } from "./history.ts";
import { Parts } from "./parts.ts";
import { existedIn } from "./terms.ts";
import { Validity } from "./validity.ts";

/** The whole record, judged. Every report and message is a function of this. */
export interface Acceptance {
  record: AcceptanceRecord;
  /** With the nodes that were taken out of the inventory, as excluded. */
  plan: Plan;
  history: History;
  verdict: Verdict;
  gates: Standing[];
  findings: Check[];
  targets: Map<string, Target>;
  judgedAt: Date;
  /** Where this is only a part of an acceptance: all of it. */
  whole?: Acceptance;
}

/** The verdict on some gates of some nodes: all of them for the acceptance, or those that a run was asked for. */
export function verdictOn({ history }: Pick<Acceptance, "history">, gates: Standing[], nodes: string[]): Verdict {
  const cells = gates.flatMap((standing) => nodes.flatMap((node) => standing.cells.get(node) ?? []));
  const skipped: Status[] = nodes.some((node) => history.terms.exceptions.skipsAnyCheckOn(node)) ? ["skipped"] : [];
  return verdictOf([...cells.flatMap(({ status, findings }) => [status, ...findings.map(statusOf)]), ...skipped]);
}

/** The same acceptance, as far as it is about these nodes. The verdict is theirs. */
export function narrowed(acceptance: Acceptance, nodes: string[]): Acceptance {
  const [{ plan }, chosen] = [acceptance, new Set(nodes)];
  const gates = acceptance.gates.map((standing) => standingOn(standing, nodes));
  return {
    ...acceptance,
    whole: acceptance,
    plan: {
      ...plan,
      nodes: plan.nodes.filter(({ name }) => chosen.has(name)),
      waivers: plan.waivers.filter(({ node }) => node && expandHostlist(node).some((one) => chosen.has(one))),
    },
    gates,
    findings: gates.flatMap(({ findings }) => findings),
    targets: new Map([...acceptance.targets].filter(([name]) => chosen.has(name))),
    verdict: verdictOn(acceptance, gates, nodes),
  };
}

/** Judges a record under a plan, as often as the record grows. It reads no file and contacts no node. */
export class Judge {
  readonly history: History;
  private nodes?: { readings: number; targets: Map<string, Target>; setups: Map<string, Setup> };
  private readonly climbed: { entries: number; grounds?: CellInputs } = { entries: 0 };
  private inQuestion?: { owed: Gate[]; retired: Gate[] };

  constructor(
    private readonly record: AcceptanceRecord,
    plan: Plan,
    readonly clock: Clock,
  ) {
    this.history = new History(record, plan, clock());
  }

  get targets(): Map<string, Target> {
    this.history.catchUp();
    return this.currentNodes().targets;
  }

  /** The record as it stands. While an attempt is `underWay` it is not accepted. */
  judge(underWay?: number): Acceptance {
    const { record, history } = this;
    const { plan } = history.terms;
    history.catchUp();
    const { owed, retired } = this.gatesInQuestion();
    const grounds = { ...this.inputsFor([], underWay), underWay };
    const { before: gates, targets, now } = grounds;
    for (const gate of owed) gates.push(standingAt(gate, grounds));
    gates.push(...retired.map((gate) => standingAt(gate, grounds)).filter(({ findings }) => findings.length));
    const everyNode = plan.nodes.map(({ name }) => name);
    const soFar = verdictOn(this, gates, everyNode);
    const verdict = underWay && soFar !== "fail" ? "incomplete" : soFar;
    const findings = gates.flatMap((standing) => standing.findings);
    return { record, plan, history, verdict, gates, findings, targets, judgedAt: now };
  }

  /** During a run: the gates up to this one. Only those from the first gate with a new result are judged again. */
  climbedTo(last: Gate): Standing[] {
    const { number, entries } = latestAttempt(this.record);
    const { owed } = this.gatesInQuestion();
    const { climbed } = this;
    if (climbed.entries < entries.length || !climbed.grounds) {
      const gates = climbed.grounds?.before ?? [];
      const firstChanged = (entry: Entry): number =>
        entry.kind === "reading" ? 0 : owed.findIndex(({ id }) => id === ("gate" in entry ? entry.gate : recheck.id));
      const unchanged = entries
        .slice(climbed.entries)
        .reduce((least, entry) => Math.min(least, firstChanged(entry)), gates.length);
      this.history.catchUp();
      climbed.entries = entries.length;
      climbed.grounds = this.inputsFor(gates.slice(0, unchanged), number);
    }
    const { grounds } = climbed;
    const count = owed.findIndex(({ id }) => id === last.id) + 1;
    for (const gate of owed.slice(grounds.before.length, count)) grounds.before.push(standingAt(gate, grounds));
    return grounds.before.slice(0, count);
  }

  /** While the record's last attempt is under way: the result that a node's soak goes on from. */
  soakToResume(gate: Gate, node: string): Judged | undefined {
    this.climbedTo(gate);
    return this.climbed.grounds?.validity.soakToResume(gate, node);
  }

  private inputsFor(before: Standing[], running?: number): CellInputs {
    const { history } = this;
    const { targets, setups } = this.currentNodes();
    const circumstances = { history, targets, setups, now: this.clock(), running };
    const parts = new Parts(history);
    const loads = ladderOf(history.terms.plan).filter(({ load }) => load);
    return {
      ...circumstances,
      parts,
      before,
      validity: new Validity(circumstances),
      suspicions: suspicions(loads, history, parts),
    };
  }

  /**
   * An acceptance must pass the gates of the release that last ran in it. A gate that was removed from the inventory
   * still shows its failures.
   */
  private gatesInQuestion(): { owed: Gate[]; retired: Gate[] } {
    if (this.inQuestion) return this.inQuestion;
    const { attempts } = this.record;
    const { plan, baseline: snapshot } = this.history.terms;
    const lastRun = attempts.findLast(({ kind }) => kind === "run");
    const owed = [...ladderOf(plan), ...(snapshot ? [baseline] : [])].filter(
      (gate) => !lastRun || existedIn(lastRun, gate),
    );
    const earlier = distinct(attempts.map((attempt) => attempt.plan))
      .reverse()
      .flatMap(ladderOf);
    this.inQuestion = { owed, retired: withFreshKeys([...owed, ...earlier], ({ id }) => [id]).slice(owed.length) };
    return this.inQuestion;
  }

  private currentNodes(): NonNullable<Judge["nodes"]> {
    const { timeline, terms } = this.history;
    const { readings } = timeline.counts;
    if (this.nodes?.readings === readings) return this.nodes;
    const targets = targetsOf(terms.plan, timeline.latestReadings());
    this.nodes = { readings, targets, setups: setupsOf(terms.plan, targets) };
    return this.nodes;
  }
}

/** A record's verdict, under its own latest inventory unless another is given. */
export function judgeRecord(
  record: AcceptanceRecord,
  plan = latestAttempt(record).plan,
  clock = systemClock,
): Acceptance {
  return new Judge(record, plan, clock).judge();
}
