import { cached } from "../../ladder/collections.ts";
import { activeNode } from "../../ladder/inventory/plan.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Standing } from "../../ladder/judge/cells.ts";
import type { Check } from "../../ladder/judge/check.ts";
import { checkTableOf, type Row, rowOf } from "./check-table.ts";
import { speedsBehind } from "./checks.ts";

/** What was measured for one check: numbers as their extremes, and texts as the first few that differ. */
export interface Range {
  low?: number;
  high?: number;
  texts: Set<string>;
}

const MOST_TEXTS = 4;

export function widen(range: Range, value: Check["observed"] | undefined): void {
  if (typeof value === "number") {
    range.low = Math.min(range.low ?? value, value);
    range.high = Math.max(range.high ?? value, value);
  } else if (value && range.texts.size < MOST_TEXTS) range.texts.add(value);
}

/** A gate's ranges, by group of nodes, check and title, since several rules may share an id. Only where the check applied. */
export function rangesAt(standing: Standing, acceptance: Acceptance): Map<string, Range> {
  const { rows, byNode } = checkTableOf(standing);
  const ranges = new Map<string, Range>();
  const counted = new Map<string | undefined, Uint8Array>();
  for (const [node, cell] of standing.cells) {
    const group = activeNode(acceptance.plan, node)?.group;
    const isCounted = cached(counted, group, () => new Uint8Array(rows.length));
    const add = ({ check, title, status, observed }: Row): void => {
      if (status === "not-applicable") return;
      widen(
        cached(ranges, `${group} ${check} ${title}`, () => ({ texts: new Set<string>() })),
        observed,
      );
    };
    for (const place of byNode.get(node) ?? []) {
      if (!isCounted[place]) add(rows[place] as Row);
      isCounted[place] = 1;
    }
    for (const check of speedsBehind(node, cell, acceptance)) add(rowOf(check));
  }
  return ranges;
}
