import { cached, distinct } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { jobsBehind } from "../../ladder/judge/blame.ts";
import { type Cell, isCurrent } from "../../ladder/judge/cells.ts";
import { type Check, stops, worstCheck } from "../../ladder/judge/check.ts";

/** The checks that a cell's status rests on, or `only` those with these ids. A result that is stale or skipped has none. */
export function checksOf(cell: Cell, only?: Set<string>): Check[] {
  const { result, findings } = cell;
  const all =
    result && isCurrent(cell)
      ? result.checks(only).concat(findings.filter((finding) => !result.findings.includes(finding)))
      : findings;
  return only ? all.filter(({ check }) => only.has(check)) : all;
}

/**
 * The speeds of the slow jobs behind a node's findings. The finding names only the slow rail, but tables show the job's
 * speed too.
 */
export function speedsBehind(node: string, { findings }: Cell, { history }: Acceptance): Check[] {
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

const WORST = new WeakMap<Acceptance, Map<string, Map<string, Check>>>();

/** Each node's worst part in one check. Every table and picture takes its figures from here, so they agree. */
export function worstByNode(acceptance: Acceptance, gate: string, id: string): Map<string, Check> {
  return cached(
    cached(WORST, acceptance, () => new Map()),
    `${gate} ${id}`,
    () => {
      const [worst, only] = [new Map<string, Check>(), new Set([id])];
      for (const [node, cell] of acceptance.gates.find((standing) => standing.gate.id === gate)?.cells ?? []) {
        const behind = speedsBehind(node, cell, acceptance).filter(({ check }) => check === id);
        const own = worstCheck([...checksOf(cell, only), ...behind]);
        if (own) worst.set(node, own);
      }
      return worst;
    },
  );
}

export function worstOf(acceptance: Acceptance, gate: string, id: string): Check[] {
  return distinct(worstByNode(acceptance, gate, id).values());
}
