import { cached, distinct } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Cell } from "../../ladder/judge/cells.ts";
import { isCurrent } from "../../ladder/judge/cells.ts";
import { type Check, worstCheck } from "../../ladder/judge/check.ts";

/** The checks that a cell's status rests on. A result that is stale or skipped has none. */
export function checksOf(cell: Cell): Check[] {
  const { result, findings } = cell;
  if (!result || !isCurrent(cell)) return findings;
  return [...result.checks(), ...findings.filter((finding) => !result.findings.includes(finding))];
}

/** For each gate and check: each node's worst part. One pass over all checks serves every table and picture. */
export type WorstByNode = Map<string, Map<string, Map<string, Check>>>;

export function worstByNode({ gates }: Acceptance): WorstByNode {
  return new Map(
    gates.map(({ gate, cells }) => {
      const byCheck = new Map<string, Map<string, Check>>();
      for (const [node, cell] of cells) {
        for (const check of checksOf(cell)) {
          const byNode = cached(byCheck, check.check, () => new Map());
          const known = byNode.get(node);
          byNode.set(node, known ? (worstCheck([known, check]) as Check) : check);
        }
      }
      return [gate.id, byCheck];
    }),
  );
}

export function worstOf(worst: WorstByNode, gate: string, check: string): Check[] {
  return distinct(worst.get(gate)?.get(check)?.values() ?? []);
}
