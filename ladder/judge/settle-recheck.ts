import { cached } from "../collections.ts";
import type { Standing } from "./acceptance.ts";
import type { Cell } from "./cells.ts";
import { isUnread } from "./check.ts";

function applies({ status }: Cell): boolean {
  return status !== "skipped" && status !== "not-applicable";
}

/** What only one of two readings has, or what could not be read then and can be now, is judged only by loading the node again. */
function needsNewLoad({ findings, result }: Cell, health: Cell | undefined): boolean {
  const readableNow = (health?.result?.attempt ?? 0) > (result?.attempt ?? 0) && !health?.findings.some(isUnread);
  return findings.some((check) => isUnread(check) && (readableNow || check.transient));
}

/** Recheck only has a meaning together with the load gates before it. */
export function settleRecheck(cells: Map<string, Cell>, gates: Standing[]): void {
  const loads = gates.filter(({ gate }) => gate.load);
  const health = gates.filter(({ gate }) => gate.id === "nvidia-smi");
  /** The nodes that must be loaded again, with the attempt of their recheck. */
  const reloaded = new Map<string, number>();
  for (const [node, cell] of cells) {
    const isLoaded = loads.flatMap((standing) => standing.cells.get(node) ?? []).some(applies);
    if (!isLoaded && !cell.result && cell.due)
      Object.assign(cell, { status: "not-applicable", reason: "no gate applies load", due: false });
    if (isLoaded && needsNewLoad(cell, health[0]?.cells.get(node))) reloaded.set(node, cell.result?.attempt ?? 0);
  }
  if (!reloaded.size) return;
  // The new load will spoil all that rests on the old one, other nodes' jobs too. A unit's nodes share one table of recipes.
  const spoiled = new Map<unknown, boolean>();
  for (const cell of [...health, ...loads].flatMap((standing) => [...standing.cells.values()])) {
    if (!cell.result || !applies(cell) || cell.status === "excluded") continue;
    const { recipes, attempt } = cell.result;
    cell.due ||= cached(spoiled, recipes, () =>
      Object.keys(recipes).some((host) => attempt <= (reloaded.get(host) ?? 0)),
    );
  }
}
