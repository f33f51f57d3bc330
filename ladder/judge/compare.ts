import { distinct, groupBy, median, sameMembers } from "../collections.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { GateSpeeds, Snapshot } from "../record/snapshot.ts";
import { count, rounded } from "../wording.ts";
import { advance, type Fingerprint } from "./changes.ts";

export interface Drop {
  gate: string;
  check: string;
  title: string;
  node: string;
  part: string | null;
  before: number;
  after: number;
  percent: number;
}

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
  regressions: Drop[];
  /** `missing` is where the later side has no current result at all. */
  notComparable: { node: string; gate: string; reason: string; missing: boolean }[];
}

function obstacle(before: GateSpeeds | undefined, after: GateSpeeds | undefined): string | undefined {
  if (!before || !after) return `no current result ${before ? "after" : "before"}`;
  if (before.recipe !== after.recipe) return "the program, its arguments or its environment differ";
  if (before.hosts !== after.hosts) return "the job had another number of nodes";
  return sameMembers(
    before.speeds.map(({ key }) => key),
    after.speeds.map(({ key }) => key),
  )
    ? undefined
    : "other parts were measured";
}

/** Each part against its own earlier result, so that a drop which the whole fleet shares shows too. */
export function compare(before: Snapshot, after: Snapshot, tolerancePercent: number, only?: string[]): Comparison {
  const titles = { ...before.titles, ...after.titles };
  const notComparable: Comparison["notComparable"] = [];
  const nodes = (only ?? distinct([...Object.keys(before.nodes), ...Object.keys(after.nodes)])).map((node) => {
    const [then, now] = [before.nodes[node], after.nodes[node]];
    const known: Fingerprint = new Map();
    advance(known, then?.versions ?? []);
    const changes =
      then && now
        ? advance(known, now.versions).map(({ title, id, part, before, after }) => ({
            title: id === "redfish.version" ? `${part}` : title,
            before,
            after,
          }))
        : [];
    const gates = distinct([...Object.keys(then?.gates ?? {}), ...Object.keys(now?.gates ?? {})]);
    if (!gates.length)
      notComparable.push({ node, gate: "any", reason: "no speed was measured on either side", missing: true });
    const moves = gates.flatMap((gate) => {
      const reason = obstacle(then?.gates[gate], now?.gates[gate]);
      if (reason) notComparable.push({ node, gate, reason, missing: !now?.gates[gate] });
      const earlier = new Map(then?.gates[gate]?.speeds.map(({ key, value }) => [key, value]));
      const comparable = !reason || reason === "other parts were measured";
      return (comparable ? (now?.gates[gate]?.speeds ?? []) : []).flatMap(({ check, key, part, value }): Drop[] => {
        const was = earlier.get(key);
        return was
          ? [
              {
                gate,
                check,
                title: titles[check] ?? check,
                node,
                part,
                before: was,
                after: value,
                percent: rounded((100 * (value - was)) / was),
              },
            ]
          : [];
      });
    });
    return {
      node,
      moves,
      changes: [...groupBy(changes, (change) => JSON.stringify(change)).values()].flatMap((same) => same.slice(0, 1)),
    };
  });
  const regressed = ({ percent }: Drop): boolean => percent < -tolerancePercent;
  const measured = nodes.filter(({ moves, changes }) => moves.length || changes.length);
  const cohorts = [...groupBy(measured, ({ changes }) => JSON.stringify(changes)).values()].map((members) => {
    const speeds = [
      ...groupBy(
        members.flatMap(({ moves }) => moves),
        ({ check }) => check,
      ),
    ].map(([check, moves]) => ({
      check,
      title: titles[check] ?? check,
      medianPercent: rounded(median(moves.map(({ percent }) => percent))),
      worstPercent: moves.reduce((worst, { percent }) => Math.min(worst, percent), Number.POSITIVE_INFINITY),
      regressedNodes: distinct(moves.filter(regressed).map(({ node }) => node)),
    }));
    const cohort = { nodes: members.map(({ node }) => node), changes: members[0]?.changes ?? [], speeds };
    return { ...cohort, summary: summarise(cohort, tolerancePercent) };
  });
  const regressions = nodes.flatMap(({ moves }) => moves.filter(regressed));
  const verdict = regressions.length ? "regressed" : notComparable.length ? "incomplete" : "unchanged";
  return {
    before: before.name,
    after: after.name,
    tolerancePercent,
    verdict,
    cohorts: cohorts.sort((a, b) => b.changes.length - a.changes.length),
    regressions,
    notComparable,
  };
}

function summarise({ nodes, changes, speeds }: Omit<Cohort, "summary">, tolerancePercent: number): string {
  const what =
    changes.map(({ title, before, after }) => `${title} ${before} to ${after}`).join(", ") ||
    "No change of firmware, software or parts";
  const fell = speeds.flatMap(({ title, worstPercent, regressedNodes }) =>
    regressedNodes.length
      ? `${title} fell by up to ${(-worstPercent).toFixed(1)}% on ${regressedNodes.length === nodes.length ? (nodes.length > 1 ? "all of them" : "it") : toHostlist(regressedNodes)}`
      : [],
  );
  const effect =
    fell.join("; ") ||
    (speeds.length ? `no speed fell by more than ${tolerancePercent}%` : "no speed could be compared");
  return `${what} on ${count(nodes.length, "node")} (${toHostlist(nodes)}): ${effect}.`;
}
