import { cached, distinct, groupBy, median, withFreshKeys, without } from "../collections.ts";
import { measuresSpeeds } from "../gates/gate.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { activeNode } from "../inventory/plan.ts";
import { isDeliberate } from "../model/kind.ts";
import type { Measurement } from "../model/measurement.ts";
import { DECLARED } from "../probes/catalogue.ts";
import type { AcceptanceRecord } from "../record/entries.ts";
import type { Snapshot } from "../record/snapshot.ts";
import { earlierOf } from "../record/snapshot.ts";
import { count, rounded } from "../wording.ts";
import { type Acceptance, judgeRecord } from "./acceptance.ts";
import { isCurrent } from "./cells.ts";
import { changesIn } from "./changes.ts";
import { type Check, isFault } from "./check.ts";
import { difference } from "./difference.ts";
import { isComparedIfBothHaveIt, isRegression, type Move, movesOf, speedsOf } from "./speeds.ts";

/** Nodes that went through the same changes, and what became of their speeds. */
export interface Cohort {
  nodes: string[];
  changes: { title: string; before: string; after: string }[];
  speeds: { check: string; title: string; medianPercent: number; worstPercent: number; regressedNodes: string[] }[];
  summary: string;
}

export interface Comparison {
  before: string;
  after: string;
  tolerancePercent: number;
  verdict: "unchanged" | "regressed" | "incomplete";
  cohorts: Cohort[];
  regressions: Move[];
  /** `missing` is where the later side has no current result at all. */
  notComparable: { node: string; gate: string; reason: string; missing: boolean }[];
}

const VERSIONS = [...DECLARED.values()].filter(({ kind, compared }) => isDeliberate(kind) && compared !== "never");

/** Results that are stale are left out: they are of other hardware or firmware than the versions beside them. */
export function snapshotOf({ record, plan, gates, targets, history }: Acceptance): Snapshot {
  const titles: Snapshot["titles"] = {};
  const nodes: Snapshot["nodes"] = {};
  for (const node of targets.keys()) {
    const { known, last } = history.timeline.of(node);
    if (!last) continue;
    const versions = VERSIONS.flatMap(({ id }) => known.get(id) ?? []).map(({ id, part, subject, value }) => ({
      id,
      part,
      subject,
      value,
    }));
    const speeds = gates.flatMap(({ gate, cells }) => {
      const cell = cells.get(node);
      const own =
        measuresSpeeds(gate) && cell?.result && isCurrent(cell) ? speedsOf(gate, node, cell.result, titles) : undefined;
      return own?.speeds.length ? [[gate.id, own] as const] : [];
    });
    nodes[node] = { versions, gates: Object.fromEntries(speeds), replaces: activeNode(plan, node)?.replaces };
  }
  return { name: `${record.header.cluster} (${record.header.id}, attempt ${record.attempts.length})`, titles, nodes };
}

function changesBetween(then: Measurement[], now: Measurement[]): Cohort["changes"] {
  const probes = distinct(now.flatMap(({ id }) => DECLARED.get(id)?.probe.name ?? []));
  const differences = difference(
    groupBy(then, ({ id }) => id),
    { probes, measurements: now },
  );
  const changes = changesIn(differences).map(({ declared, part, subject, before, after }) => ({
    // Parts with an address are many and alike. Any other is known by its name.
    title: part && part === subject ? part : declared.title,
    before,
    after,
  }));
  return withFreshKeys(changes, (change) => [JSON.stringify(change)]);
}

/** Each part against its own earlier result, so that a drop which the whole fleet shares shows too. */
export function compare(before: Snapshot, after: Snapshot, tolerancePercent: number, only?: string[]): Comparison {
  const titles = { ...before.titles, ...after.titles };
  const notComparable: Comparison["notComparable"] = [];
  const replaced = Object.values(after.nodes).flatMap(({ replaces }) => replaces ?? []);
  const nodes = (only ?? distinct([...without(Object.keys(before.nodes), replaced), ...Object.keys(after.nodes)])).map(
    (node) => {
      const [then, now] = [earlierOf(before, node, after.nodes[node]?.replaces), after.nodes[node]];
      const gates = distinct([...Object.keys(then?.gates ?? {}), ...Object.keys(now?.gates ?? {})]);
      if (!gates.length)
        notComparable.push({ node, gate: "any", reason: "no speed was measured on either side", missing: true });
      const moves = gates.flatMap((gate) => {
        if (isComparedIfBothHaveIt(gate) && !(then?.gates[gate] && now?.gates[gate])) return [];
        const found = movesOf({ gate, node, titles, tolerancePercent }, then?.gates[gate], now?.gates[gate]);
        if (found.obstacle) notComparable.push({ node, gate, reason: found.obstacle, missing: !now?.gates[gate] });
        return found.moves;
      });
      return { node, moves, changes: then && now ? changesBetween(then.versions, now.versions) : [] };
    },
  );
  const measured = nodes.filter(({ moves, changes }) => moves.length || changes.length);
  const cohorts = [...groupBy(measured, ({ changes }) => JSON.stringify(changes)).values()].map((members) => {
    const byCheck = groupBy(
      members.flatMap(({ moves }) => moves),
      ({ check }) => check,
    );
    const speeds = [...byCheck].map(([check, moves]) => ({
      check,
      title: titles[check] ?? check,
      medianPercent: rounded(median(moves.map(({ percent }) => percent))),
      worstPercent: moves.reduce((worst, { percent }) => Math.min(worst, percent), Number.POSITIVE_INFINITY),
      regressedNodes: distinct(moves.filter(isRegression).map(({ node }) => node)),
    }));
    const cohort = { nodes: members.map(({ node }) => node), changes: members[0]?.changes ?? [], speeds };
    const rose = (check: string): boolean =>
      !!byCheck.get(check)?.some((move) => isRegression(move) && move.after > move.before);
    return { ...cohort, summary: summarise(cohort, tolerancePercent, rose) };
  });
  const regressions = nodes.flatMap(({ moves }) => moves.filter(isRegression));
  return {
    before: before.name,
    after: after.name,
    tolerancePercent,
    verdict: regressions.length ? "regressed" : notComparable.length ? "incomplete" : "unchanged",
    cohorts: cohorts.sort((a, b) => b.changes.length - a.changes.length),
    regressions,
    notComparable,
  };
}

const COMPARISONS = new WeakMap<Acceptance, Comparison>();

/** An acceptance against its own baseline, if it has one. */
export function comparisonOf(acceptance: Acceptance): Comparison | undefined {
  const { history, plan, targets } = acceptance;
  const before = history.terms.baseline;
  return (
    before &&
    cached(COMPARISONS, acceptance, () =>
      compare(before, snapshotOf(acceptance), plan.regressionTolerance, [...targets.keys()]),
    )
  );
}

function summarise(
  { nodes, changes, speeds }: Omit<Cohort, "summary">,
  tolerancePercent: number,
  rose: (check: string) => boolean,
): string {
  // A BMC lists each GPU's firmware again, under a name of its own.
  const what =
    withFreshKeys(changes, ({ before, after }) => [`${before} ${after}`])
      .map(({ title, before, after }) => `${title} ${before} to ${after}`)
      .join(", ") || "No change of firmware, software or parts";
  const worse = speeds.flatMap(({ check, title, worstPercent, regressedNodes }) => {
    const where =
      regressedNodes.length < nodes.length ? toHostlist(regressedNodes) : nodes.length > 1 ? "all of them" : "it";
    return regressedNodes.length
      ? `${title} ${rose(check) ? "rose" : "fell"} by up to ${(-worstPercent).toFixed(1)}% on ${where}`
      : [];
  });
  const effect =
    worse.join("; ") ||
    (speeds.length ? `no speed fell by more than ${tolerancePercent}%` : "no speed could be compared");
  return `${what} on ${count(nodes.length, "node")} (${toHostlist(nodes)}): ${effect}.`;
}

/** How many attempts two copies of one acceptance had when they were copied. Either may have gained more since. */
export function sharedAttempts(one: AcceptanceRecord, other: AcceptanceRecord): number {
  if (one.header.id !== other.header.id) return 0;
  return one.attempts.filter(({ startedAt }, index) => other.attempts[index]?.startedAt === startedAt).length;
}

/**
 * A record as it would stand, had it been given this baseline and tolerance. Its first `shared` attempts are the
 * baseline's own.
 */
export function heldTo(
  record: AcceptanceRecord,
  baseline: Snapshot,
  regressionTolerance: number,
  shared: number,
): Acceptance {
  const attempts = record.attempts.map((attempt) => ({
    ...attempt,
    baseline: attempt.number > shared ? baseline : undefined,
    plan: { ...attempt.plan, regressionTolerance },
  }));
  return judgeRecord({ ...record, attempts });
}

/** The faults of these nodes, or of all, that no comparison would show. One that went away unexplained is among them. */
export function faultsBesideSpeeds({ gates }: Acceptance, only: string[] | undefined): Check[] {
  return gates.flatMap(({ gate, cells, findings }) => {
    const own = only ? distinct(only.flatMap((node) => cells.get(node)?.findings ?? [])) : findings;
    return own.filter((check) => check.needsNoteOn || (isFault(check) && gate.kind !== "baseline"));
  });
}
