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
import { type Check, isFault, isUnread, type Judged, type Status, statusOf, stops, worstStatus } from "./check.ts";
import { NO_PEERS } from "./fleet.ts";
import type { History } from "./history.ts";
import { type Circumstances, stalenessAt } from "./staleness.ts";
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

export const INTERMITTENT = "history.intermittent";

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

/**
 * A failure that went away with no change, no note and no new limit was not repaired. A link that came back is no repair.
 * That is a warning, except for corruption, which stays a failure.
 */
function intermittent(
  gate: Gate,
  node: string,
  result: Judged,
  earlier: Judged[],
  history: History,
  { attempts, changes }: Circumstances,
): Check[] {
  if (result.findings.some((check) => check.outcome === "fail" || stops(check)) || result.held) return [];
  const isExplained = (failure: Judged, fault: Check): boolean =>
    attempts.slice(failure.attempt, result.attempt).some(({ note }) => note) ||
    Object.keys({ [node]: "", ...(fault.node ? {} : failure.recipes) }).some((host) =>
      changes.get(host)?.some(({ seq, kind }) => seq > failure.seq && seq < result.seq && kind !== "link"),
    ) ||
    failure.recipes[node] !== result.recipes[node] ||
    !history.asJudgedNow(gate, failure.attempt).get(node)?.findings.some(isFault);
  const isCorruption = ({ check }: Check): boolean => check === CORRUPTION;
  const corrupt = earlier.findLast((one) =>
    one.findings.some((check) => isCorruption(check) && !isExplained(one, check)),
  );
  const failure = corrupt ?? earlier.findLast(({ status }) => status === "fail" || status === "blocked");
  const fault = failure?.findings.find(corrupt ? isCorruption : isFault);
  if (!failure || !fault || isExplained(failure, fault)) return [];
  return [
    {
      ...fault,
      check: corrupt ? CORRUPTION : INTERMITTENT,
      title: "Intermittent failure",
      node,
      outcome: corrupt ? "fail" : "warn",
      observed: `${fault.check} failed on attempt ${failure.attempt} and passed on attempt ${result.attempt}, with no change and no note`,
      unit: undefined,
      limit: "a repair between a failure and a pass",
      origin: "the record",
      remedy:
        "Treat it as a fault that comes and goes, and watch this part. If it was repaired, run the gate again with --note.",
    },
  ];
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
    const members = unitOf.get(target.name)?.members ?? [];
    return cached(
      cached(shortfalls, ran, () => new Map()),
      members,
      () => {
        if (!ran || sameMembers(ran.subjects, members)) return { stale: false, findings: [] };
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

  function cellOf({ name, excluded }: PlanNode): Cell {
    const closure = gate.id === "recheck" ? closures.get(name) : undefined;
    const result = closure ? closure.counted : current.get(name);
    const earlier = (replaced.get(name) ?? []).filter(
      ({ attempt }) => attempt < (result?.attempt ?? Number.POSITIVE_INFINITY),
    );
    const settled = (status: Status, reason?: string, due = false): Cell => ({
      status,
      reason,
      findings: [],
      due,
      result,
      earlier,
    });
    const target = targets.get(name);
    if (!target) return settled("excluded", excluded);
    const skip = exceptions.gateSkip(gate.id, name);
    if (skip) {
      // Skipping a gate does not make corruption that it already found go away.
      const findings =
        result && !staleness(name, result)?.replaced ? result.findings.filter(({ check }) => check === CORRUPTION) : [];
      return { ...settled(findings.length ? "fail" : "skipped", skip), findings };
    }
    if (gate.kind === "group" && !unitOf.has(name))
      return settled("not-applicable", "its unit has no second node, or no network to test");
    if (!result)
      return stoppedAt(name)
        ? settled("blocked", `${stoppedAt(name)} has not passed`, true)
        : settled("pending", "it has not been run", true);

    const { stale: regrouped, findings: reduced } = shortfall(target, result);
    const stale = staleness(name, result) ?? (regrouped ? { reason: "the unit's nodes changed" } : undefined);
    const failing = result.findings.some(stops);
    if (stale && !stale.onlyDue && (stale.replaced || regrouped || !failing))
      return settled("stale", stale.reason, true);
    const owed = closure?.watchOwedSeconds;
    const notes = [
      ...(owed ? noteOn(gate, target, history, UNFINISHED_WATCH, `${elapsed(owed * 1000)} asked for`) : []),
      ...intermittent(gate, name, result, earlier, history, circumstances),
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
