import { cached, sameMembers, without } from "../collections.ts";
import type { Gate, Target } from "../gates/gate.ts";
import { rulesOf } from "../gates/ladder.ts";
import { REDUCED_UNIT } from "../gates/nccl-unit.ts";
import { UNFINISHED_WATCH } from "../gates/recheck.ts";
import { CORRUPTION } from "../gates/rule.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { PlanNode } from "../inventory/plan.ts";
import { elapsed } from "../wording.ts";
import { applyRules } from "./apply-rules.ts";
import {
  type Check,
  isFault,
  isUnread,
  isWaiting,
  type Judged,
  type Status,
  statusOf,
  stops,
  worstStatus,
} from "./check.ts";
import { NO_PEERS } from "./fleet.ts";
import type { History } from "./history.ts";
import { type Circumstances, stalenessAt } from "./staleness.ts";
import { intermittent, lingeringCorruption, type Past } from "./unexplained.ts";
import { unitsOf } from "./units.ts";

/** Where one node stands at one gate. */
export interface Cell {
  status: Status;
  /** Why it is stale, blocked, skipped or the like. */
  reason?: string;
  findings: Check[];
  /** A plain `ladder run` would measure it. */
  due: boolean;
  /** The latest result, also where it no longer counts. */
  result?: Judged;
  /** The results before it, oldest first. */
  earlier: Judged[];
}

/** A finding about the record itself, worded by the gate's rule of that id. */
function noteOn(
  gate: Gate,
  { name, spec, plan }: Target,
  history: History,
  id: string,
  value: string,
  node: string | null = name,
): Check[] {
  const rules = rulesOf(gate, spec, plan).filter((rule) => rule.id === id);
  const isSkipped = (): boolean => history.terms.exceptions.skipsCheck(gate.id, id, [name]);
  return applyRules([{ id, value }], rules, { gate: gate.id, node, peers: NO_PEERS, isSkipped });
}

/** A cell whose status no finding decides. */
function settled(status: Status, reason: string | undefined, known?: Pick<Cell, "result" | "earlier">): Cell {
  return { status, reason, findings: [], due: isWaiting(status), result: known?.result, earlier: known?.earlier ?? [] };
}

/** One gate's cell for each node. `stoppedAt` is the earlier gate, if any, that stands in a node's way. */
export function cellsAt(
  gate: Gate,
  history: History,
  circumstances: Circumstances,
  stoppedAt: (node: string) => string | undefined,
): Map<string, Cell> {
  const { plan, exceptions } = history.terms;
  const { targets, closures } = circumstances;
  const current = history.current(gate);
  const replaced = history.replaced(gate);
  const staleness = stalenessAt(gate, circumstances);
  const units = gate.kind === "group" ? unitsOf(gate, history.terms) : [];
  const unitOf = new Map(units.flatMap((unit) => unit.members.map((node) => [node, unit])));
  const shortfalls = new Map<unknown, Map<unknown, { stale: boolean; findings: Check[] }>>();

  /** A unit's result counts for exactly the nodes that are the unit now. */
  function shortfall(target: Target, { unit: ran }: Judged): { stale: boolean; findings: Check[] } {
    const members = unitOf.get(target.name)?.members;
    if (!ran || !members) return { stale: false, findings: [] };
    return cached(
      cached(shortfalls, ran, () => new Map()),
      members,
      () => {
        if (sameMembers(ran.subjects, members)) return { stale: false, findings: [] };
        const stale = !sameMembers(ran.members, members);
        return {
          stale,
          findings: stale
            ? []
            : noteOn(gate, target, history, REDUCED_UNIT, toHostlist(without(members, ran.subjects)), null),
        };
      },
    );
  }

  /** Leaving a node out of a gate does not make go away what the gate has already found. */
  function leftOut(status: Status, reason: string, past: Past | undefined, faultsStay: boolean): Cell {
    const stands = past && !staleness(past.node, past.result)?.replaced;
    const findings = (stands ? [...past.result.findings, ...lingeringCorruption(past, circumstances)] : []).filter(
      (check) => check.check === CORRUPTION || (faultsStay && isFault(check) && check.node === past?.node),
    );
    const wayOut = `It cannot be measured again while it is left out (${reason}): bring it back, or exclude it.`;
    return {
      ...settled(findings.length ? "fail" : status, reason, past),
      findings: findings.map((check) => ({ ...check, remedy: `${check.remedy} ${wayOut}` })),
    };
  }

  function cellOf({ name, excluded }: PlanNode): Cell {
    const closure = gate.id === "recheck" ? closures.get(name) : undefined;
    const result = closure ? closure.counted : current.get(name);
    const earlier = (replaced.get(name) ?? []).filter(
      ({ attempt }) => attempt < (result?.attempt ?? Number.POSITIVE_INFINITY),
    );
    const past = result && { gate, node: name, result, earlier };
    const known = { result, earlier };
    const target = targets.get(name);
    if (!target) return settled("excluded", excluded, known);
    const skip = exceptions.gateSkip(gate.id, name);
    if (skip) return leftOut("skipped", skip, past, false);
    if (gate.kind === "group" && !unitOf.has(name)) {
      const hasTests = gate.tests(target.spec, plan).length > 0;
      return leftOut("not-applicable", "its unit has no second node, or no network to test", past, hasTests);
    }
    if (!result || !past)
      return stoppedAt(name)
        ? settled("blocked", `${stoppedAt(name)} has not passed`, known)
        : settled("pending", "it has not been run", known);

    const { stale: regrouped, findings: reduced } = shortfall(target, result);
    const stale = staleness(name, result) ?? (regrouped ? { reason: "the unit's nodes changed" } : undefined);
    const failing = result.findings.some(stops);
    if (stale && !stale.onlyDue && (stale.replaced || regrouped || !failing))
      return settled("stale", stale.reason, known);
    const owed = closure?.watchOwedSeconds;
    const notes = [
      ...(owed ? noteOn(gate, target, history, UNFINISHED_WATCH, `${elapsed(owed * 1000)} asked for`) : []),
      ...lingeringCorruption(past, circumstances),
      ...intermittent(past, history, circumstances),
    ];
    const findings = [...result.findings, ...reduced, ...notes];
    const status = worstStatus([result.status, ...[...reduced, ...notes].map(statusOf)]);
    const unread = gate.kind === "node" && findings.some(isUnread);
    return {
      status,
      reason: result.held ?? stale?.reason,
      findings,
      due: !!stale || failing || !!result.held || reduced.length > 0 || unread || notes.some(isFault),
      result,
      earlier,
    };
  }

  return new Map(plan.nodes.map((node) => [node.name, cellOf(node)]));
}
