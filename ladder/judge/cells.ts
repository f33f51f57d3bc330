import { cached, distinct, without } from "../collections.ts";
import { NOT_COMPARABLE } from "../gates/baseline.ts";
import { rulesOf } from "../gates/catalogue.ts";
import { whyNoFabric } from "../gates/fabric.ts";
import type { Gate } from "../gates/gate.ts";
import { REDUCED_UNIT } from "../gates/nccl-unit.ts";
import { UNFINISHED_WATCH } from "../gates/recheck.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { PlanNode } from "../inventory/plan.ts";
import { activeNode } from "../inventory/plan.ts";
import { CORRUPTION } from "../model/events.ts";
import { isAccepted, STATUSES, type Status, verdictOf, worstStatus } from "../model/outcome.ts";
import type { Target } from "../probes/target.ts";
import { type Attempt, optionsOf } from "../record/entries.ts";
import { earlierOf } from "../record/snapshot.ts";
import { elapsed, some } from "../wording.ts";
import { applyRules } from "./apply-rules.ts";
import { type Check, involvedIn, isComplete, isFault, isUnread, type Judged, statusOf, stops } from "./check.ts";
import type { Suspicion } from "./corruption.ts";
import { lacksLimit } from "./findings.ts";
import { NO_PEERS } from "./fleet.ts";
import { type ByNode, merged } from "./judge-results.ts";
import type { Parts } from "./parts.ts";
import { PastFailures } from "./past-failures.ts";
import { SoakFindings, timeOwed } from "./soak-findings.ts";
import { isComparedIfBothHaveIt } from "./speeds.ts";
import { gateOf, type Terms } from "./terms.ts";
import { type Unit, unitsOf } from "./units.ts";
import type { Circumstances, Lapse, Validity } from "./validity.ts";
import { watchOwed } from "./windows.ts";

/** Where one node stands at one gate. */
export interface Cell {
  status: Status;
  /** Why it is stale, blocked, skipped or the like. */
  reason?: string;
  findings: Check[];
  /** A plain `ladder run` would measure it. */
  needsRun: boolean;
  /** It has passed since a repair of corruption, and must do so again. */
  repeats?: boolean;
  /** It is blocked by a fault of its own. */
  isOwn?: true;
  /** The inventory does not ask for this gate here. */
  isLeftOut?: true;
  /** The latest result, also where it no longer counts. */
  result?: Judged;
}

export interface Standing {
  gate: Gate;
  status: Status;
  cells: Map<string, Cell>;
  findings: Check[];
}

function standingOf(gate: Gate, cells: Map<string, Cell>): Standing {
  const all = [...cells.values()];
  // A finding that blames no one node is in the cells of all its hosts.
  const findings = distinct(all.flatMap((cell) => cell.findings));
  return {
    gate,
    cells,
    findings,
    status: worstStatus([...all.map(({ status }) => status), ...findings.map(statusOf)]),
  };
}

export function standingOn({ gate, cells }: Standing, nodes: string[]): Standing {
  return standingOf(gate, new Map(nodes.flatMap((node) => (cells.has(node) ? [[node, cells.get(node) as Cell]] : []))));
}

/** Whether a cell shows its result. */
export function isCurrent({ status, result, isLeftOut }: Cell): boolean {
  return !!result && !isLeftOut && status !== "stale";
}

/** What one gate's cells are made from. */
export interface CellInputs extends Circumstances {
  validity: Validity;
  parts: Parts;
  suspicions: Map<string, Suspicion[]>;
  /** The gates before this one. */
  before: Standing[];
  /** The attempt that another process is running. What it has yet to measure again is not called stale. */
  underWay?: number;
}

/** A cell as its current result shows it, before earlier failures are added. */
interface Present extends Omit<Cell, "result"> {
  /** The result, if the cell shows it. */
  shown?: Judged;
  /** The earlier load windows that it takes in. */
  windows?: number[];
}

function waiting(status: Status, reason: string): Present {
  return { status, reason, findings: [], needsRun: true };
}

function leftOut(status: Status, reason: string): Present {
  return { status, reason, findings: [], needsRun: false, isLeftOut: true };
}

/** One gate's cells. Whether a result counts is `Validity`'s to say. */
class Cells {
  private readonly current: ByNode;
  private readonly pastFailures: PastFailures;
  private readonly unitOf: Map<string, Unit>;
  private readonly stopping: Standing[];
  private readonly stoppedIn = new Map<Attempt, Present | undefined>();
  private readonly soak?: SoakFindings;
  private readonly reduced = new Map<unknown, Map<unknown, Check[]>>();

  constructor(
    private readonly gate: Gate,
    private readonly grounds: CellInputs,
  ) {
    const { history, parts, before } = grounds;
    this.current = history.current(gate);
    this.pastFailures = new PastFailures(gate, history, parts);
    const units = gate.kind === "group" ? unitsOf(gate, history.terms) : [];
    this.unitOf = new Map(units.flatMap((unit) => unit.members.map((node) => [node, unit])));
    this.soak = gate.kind === "soak" ? new SoakFindings(history.terms.plan, this.current) : undefined;
    this.stopping = before.filter(({ findings }) => findings.some(stops));
  }

  cellOf({ name, excluded }: PlanNode): Cell {
    const target = this.grounds.targets.get(name);
    if (!target) return { status: "excluded", reason: excluded, findings: [], needsRun: false };
    const result = this.current(name);
    const { shown, windows = [], ...present } = this.seenFromOutside(this.presentOf(target, result));
    const resultUnder = (terms: Terms): Judged | undefined => this.resultWith(windows, name, terms);
    const [suspicion] = (this.grounds.suspicions.get(name) ?? [])
      .filter(({ gate }) => gate === this.gate.id)
      .sort((a, b) => STATUSES.indexOf(statusOf(a.finding)) - STATUSES.indexOf(statusOf(b.finding)));
    const fromThePast = [
      ...(suspicion ? [suspicion.finding] : []),
      ...this.pastFailures.findingsOn(
        name,
        shown && { current: shown, resultUnder },
        present.status === "not-applicable" && !shown,
      ),
    ];
    if (!fromThePast.length) return { ...present, result };
    // The finding about earlier corruption replaces any corruption that the current result shows.
    const findings = [...present.findings.filter(({ check }) => !suspicion || check !== CORRUPTION), ...fromThePast];
    return {
      ...present,
      result,
      findings,
      status: worstStatus([
        present.status,
        ...fromThePast.filter((check) => check.node || !isFault(check)).map(statusOf),
      ]),
      needsRun:
        present.needsRun ||
        fromThePast.some(({ isUntried, outcome }) => isUntried && outcome === "unjudged") ||
        (!present.isLeftOut && !!suspicion && (suspicion.passesDue > 0 || isFault(suspicion.finding))),
      // A soak closes its windows, and so cannot begin again in the same run.
      repeats: !this.soak && !!suspicion?.passesDue && !!shown && isComplete(shown) && !findings.some(stops),
    };
  }

  private seenFromOutside(present: Present): Present {
    const { underWay } = this.grounds;
    return underWay && present.status === "stale" ? waiting("pending", `attempt ${underWay} is under way`) : present;
  }

  private resultWith(windows: number[], node: string, terms: Terms): Judged | undefined {
    const { history } = this.grounds;
    const all = [...windows.map((number) => history.window(number, terms)), history.judged(this.gate, terms)];
    return merged(all.flatMap((judged) => judged(node) ?? []));
  }

  private presentOf(target: Target, result: Judged | undefined): Present {
    const { gate, grounds } = this;
    const { history, validity } = grounds;
    const { name } = target;
    const skip = history.terms.exceptions.gateSkip(gate.id, name);
    if (skip) return leftOut("skipped", skip);
    if (!gateOf(history.terms, gate.id)) return leftOut("not-applicable", "it was taken out of the inventory");
    if (gate.kind === "group" && !this.unitOf.has(name))
      return leftOut("not-applicable", "its unit has no second node, or no network to test");
    const noFabric = gate.kind === "scan" && whyNoFabric(target);
    if (noFabric) return leftOut("not-applicable", noFabric);
    if (gate.kind === "baseline") return this.againstBaseline(target, result);
    if (gate.kind === "window") return this.atRecheck(target, result);
    if (!result) return this.notRun(name);
    const lapse = validity.lapseOf(gate, name, result, this.unitOf.get(name)?.members);
    if (this.soak) return this.atSoak(result, this.soak.of(name, result), lapse);
    const reduced = this.leftOutOfUnit(target, result);
    const mayChange = (check: Check): boolean =>
      gate.kind === "node" ? check.outcome === "unjudged" && !lacksLimit(check) && !check.absent : false;
    const isUnreadHere = gate.kind !== "group" && result.findings.some((check) => isUnread(check) || mayChange(check));
    return this.showing(result, lapse, reduced, reduced.length > 0 || isUnreadHere);
  }

  private showing(result: Judged, lapse: Lapse | undefined, more: Check[], isDue: boolean): Present {
    const failing = result.findings.some(stops);
    if (lapse && (lapse.shows === "nothing" || (lapse.shows === "failures" && !failing)))
      return waiting("stale", lapse.reason);
    return {
      shown: result,
      status: worstStatus([result.status, ...more.map(statusOf)]),
      reason: result.held ?? lapse?.reason,
      findings: [...result.findings, ...more],
      needsRun: isDue || !!lapse || failing || !!result.held,
    };
  }

  private atSoak(result: Judged, findings: Check[], lapse: Lapse | undefined): Present {
    const status = worstStatus([...findings.map(statusOf), "pass"]);
    const present = this.showing({ ...result, findings, status }, lapse, [], false);
    const owed = timeOwed(result);
    if (present.status === "stale") return present;
    if (!owed || findings.some(stops)) return { ...present, shown: result };
    const share = Math.floor((100 * Number(owed.observed)) / Number(owed.rule.limit?.bound));
    return { ...waiting("pending", `it has had ${share}% of its ${owed.limit}`), findings };
  }

  private notRun(node: string): Present {
    const { stopping, gate, grounds } = this;
    const { timeline, record } = grounds.history;
    const own = stopping.find(({ cells }) => cells.get(node)?.findings.some(stops));
    if (own) return this.blockedAt(own, own.cells.get(node)?.findings.filter(stops) ?? [], node);
    // Another node's fault blocks this one only if both were in the same run. With --keep-going it blocks only their
    // joint jobs.
    const attempt = record.attempts[(timeline.of(node).readings.at(-1)?.attempt ?? 0) - 1];
    const blocked =
      attempt &&
      cached(this.stoppedIn, attempt, () => {
        if (optionsOf(attempt).keepGoing && gate.kind !== "group") return undefined;
        const ran = new Set(attempt.entries.flatMap((entry) => ("node" in entry ? entry.node : [])));
        const stoppersAt = ({ findings }: Standing): Check[] =>
          findings.filter((check) => stops(check) && involvedIn(check).some((one) => ran.has(one)));
        const first = stopping.find((standing) => stoppersAt(standing).length);
        return first && this.blockedAt(first, stoppersAt(first));
      });
    return blocked ?? waiting("pending", "it has not been run");
  }

  private blockedAt({ gate }: Standing, stoppers: Check[], node?: string): Present {
    const nodes = distinct(stoppers.flatMap((check) => check.node ?? []));
    const parts = distinct(stoppers.map(({ part, title }) => part ?? title));
    const who = nodes.length ? toHostlist(nodes) : some(parts, 2);
    const isOwn = node !== undefined && nodes.includes(node);
    return { ...waiting("blocked", `${isOwn ? "it" : who} has not passed ${gate.id}`), ...(isOwn && { isOwn }) };
  }

  /**
   * `recheck` shows the node's latest load windows, and also each earlier window that a current result was measured in.
   */
  private atRecheck(target: Target, last: Judged | undefined): Present {
    const { history, validity, before, running } = this.grounds;
    const { name } = target;
    const { windows } = history.timeline.of(name);
    const loads = before.flatMap(({ gate, cells }) => (gate.load && cells.get(name)) || []);
    const open = windows.find((window) => !window.closings.length);
    if (!last || (open && !last.findings.some(stops))) {
      const isLoaded = loads.some(({ status }) => status !== "skipped" && status !== "not-applicable");
      const cutShort = validity.unfinishedRun();
      if (isLoaded || open) return this.notRun(name);
      return cutShort
        ? waiting("pending", cutShort)
        : { status: "not-applicable", reason: "no gate applies load", findings: [], needsRun: false };
    }
    const others = distinct(loads.flatMap((cell) => (isCurrent(cell) && cell.result?.window) || []));
    const result = this.resultWith(others, name, history.terms) as Judged;
    const owed = watchOwed(history.timeline.of(name), history.record.attempts, running);
    const watch = owed ? this.remark(target, UNFINISHED_WATCH, `${elapsed(owed * 1000)} asked for`, name) : [];
    const lapse = validity.lapseOf(this.gate, name, last);
    const present = { ...this.showing({ ...result, checks: last.checks }, lapse, watch, false), windows: others };
    const cutShort = isAccepted(verdictOf([present.status])) && validity.unfinishedRun();
    return cutShort ? { ...present, status: "pending", reason: cutShort, needsRun: true } : present;
  }

  /**
   * A drop from the baseline counts as long as the result that showed it. The comparison is pending until each gate has
   * a result.
   */
  private againstBaseline(target: Target, result: Judged | undefined): Present {
    const node = target.name;
    const { before, history } = this.grounds;
    const { baseline, plan } = history.terms;
    const sourceOf = (id: string | undefined): Cell | undefined =>
      before.find(({ gate }) => gate.id === id)?.cells.get(node);
    const compared = Object.keys(earlierOf(baseline, node, activeNode(plan, node)?.replaces)?.gates ?? {}).filter(
      (id) => sourceOf(id) || !isComparedIfBothHaveIt(id),
    );
    const dropped = compared.filter((id) => (sourceOf(id)?.status ?? "not-applicable") === "not-applicable");
    const findings = [
      ...(result?.findings ?? []).filter(({ like }) =>
        isCurrent(sourceOf(like) ?? { status: "stale", findings: [], needsRun: true }),
      ),
      ...(dropped.length
        ? this.remark(target, NOT_COMPARABLE, `the inventory no longer asks for ${dropped.join(", ")}`, node)
        : []),
    ];
    const isWaitingFor = (id: string): boolean => {
      const cell = sourceOf(id);
      return !!cell?.needsRun && !(isCurrent(cell) && cell.result && isComplete(cell.result));
    };
    const isWaiting = compared.some(isWaitingFor) || (!compared.length && !result);
    return {
      shown: isWaiting ? undefined : result,
      status: worstStatus([...findings.map(statusOf), isWaiting ? "pending" : "pass"]),
      reason: isWaiting ? "not every speed has been measured" : undefined,
      findings,
      needsRun: false,
    };
  }

  /** The finding that a unit's job ran without some of its nodes, which does not prove the whole unit. */
  private leftOutOfUnit(target: Target, { unit }: Judged): Check[] {
    const members = this.unitOf.get(target.name)?.members;
    if (!unit || !members) return [];
    return cached(
      cached(this.reduced, unit, () => new Map()),
      members,
      () => {
        const missing = without(members, unit.subjects);
        return missing.length ? this.remark(target, REDUCED_UNIT, toHostlist(missing), null) : [];
      },
    );
  }

  /** A finding about the record itself, worded by the gate's rule of that id. */
  private remark({ name, spec, plan }: Target, id: string, value: string, node: string | null): Check[] {
    const { gate, grounds } = this;
    const rules = rulesOf(gate, spec, plan).filter((rule) => rule.id === id);
    const isSkipped = (): boolean => grounds.history.terms.exceptions.skipsCheck(gate.id, id, [name]);
    return applyRules([{ id, value }], rules, { gate: gate.id, node, peers: NO_PEERS, isSkipped });
  }
}

export function standingAt(gate: Gate, grounds: CellInputs): Standing {
  const cells = new Cells(gate, grounds);
  return standingOf(gate, new Map(grounds.history.terms.plan.nodes.map((node) => [node.name, cells.cellOf(node)])));
}
