import { cached, distinct } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { jobsBehind } from "../../ladder/judge/blame.ts";
import { type Cell, isCurrent } from "../../ladder/judge/cells.ts";
import { type Check, stops, worstCheck } from "../../ladder/judge/check.ts";
import { activeNode } from "../../ladder/judge/terms.ts";

/** The checks that a cell's status rests on. A result that is stale or skipped has none. */
export function checksOf(cell: Cell): Check[] {
  const { result, findings } = cell;
  if (!result || !isCurrent(cell)) return findings;
  return [...result.checks(), ...findings.filter((finding) => !result.findings.includes(finding))];
}

/** A slow rail's finding stands for the slow job over all rails, whose speed was measured all the same. */
function speedsBehind(node: string, { findings }: Cell, { history }: Acceptance): Check[] {
  return findings
    .filter((finding) => finding.node === node && finding.outcome === "fail")
    .flatMap((finding) =>
      jobsBehind(finding, history)
        .flatMap(({ launch, checks }) => (launch.hosts.includes(node) ? checks : []))
        .filter((check) => check.rule.kind === "speed" && stops(check))
        .filter(({ check }) => !findings.some((one) => one.check === check))
        .map((check) => ({ ...check, node, waiver: finding.waiver })),
    );
}

/** What was measured for one check: numbers as their extremes, and texts as the first few that differ. */
export interface Range {
  low?: number;
  high?: number;
  texts: Set<string>;
}

const MOST_TEXTS = 4;

export function widen(range: Range, value: Check["observed"] | undefined): void {
  if (typeof value === "number")
    Object.assign(range, { low: Math.min(range.low ?? value, value), high: Math.max(range.high ?? value, value) });
  else if (value && range.texts.size < MOST_TEXTS) range.texts.add(value);
}

export interface Measured {
  /** Each node's worst part. */
  worst: Map<string, Check>;
  /** By group of nodes and title, since several rules may share an id. Only where the check applied. */
  ranges: Map<string, Range>;
}

/** For each gate and check. Every table and picture takes its figures from this one pass, so they agree. */
export type Figures = Map<string, Map<string, Measured>>;

export function figuresOf(acceptance: Acceptance): Figures {
  return new Map(
    acceptance.gates.map(({ gate, cells }) => {
      const byCheck = new Map<string, Measured>();
      for (const [node, cell] of cells) {
        const group = activeNode(acceptance.plan, node)?.group;
        for (const check of [...checksOf(cell), ...speedsBehind(node, cell, acceptance)]) {
          const { worst, ranges } = cached(byCheck, check.check, () => ({ worst: new Map(), ranges: new Map() }));
          const known = worst.get(node);
          worst.set(node, known ? (worstCheck([known, check]) as Check) : check);
          if (check.outcome !== "not-applicable")
            widen(
              cached(ranges, `${group} ${check.title}`, () => ({ texts: new Set<string>() })),
              check.observed,
            );
        }
      }
      return [gate.id, byCheck];
    }),
  );
}

export function worstByNode(figures: Figures, gate: string, check: string): Map<string, Check> | undefined {
  return figures.get(gate)?.get(check)?.worst;
}

export function worstOf(figures: Figures, gate: string, check: string): Check[] {
  return distinct(worstByNode(figures, gate, check)?.values() ?? []);
}
