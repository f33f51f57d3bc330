import { groupBy } from "../../ladder/collections.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { shortened } from "../../ladder/wording.ts";
import { capped } from "./capped.ts";
import { MARKS } from "./marks.ts";

const MOST_NODES_ONE_BY_ONE = 32;

/** A row for each node, in two columns; in a large cluster, a row for each set of nodes that stand alike. */
export function gridView({ plan, gates }: Acceptance): object {
  const rows = plan.nodes.map(({ name }) => ({
    nodes: name,
    cells: gates.map(({ cells }) => cells.get(name)?.status ?? "pending"),
  }));
  const grouped = rows.length > MOST_NODES_ONE_BY_ONE;
  const alike = [...groupBy(rows, ({ cells }) => cells.join()).values()].map((same) => ({
    nodes: shortened(toHostlist(same.map(({ nodes }) => nodes)), 400),
    size: same.length,
    cells: same[0]?.cells,
  }));
  const half = rows.length > 4 ? Math.ceil(rows.length / 2) : rows.length;
  const shown = capped(alike, 150);
  const used = new Set(rows.flatMap(({ cells }) => cells));
  return {
    grouped,
    gates: gates.map(({ gate }) => gate.id),
    columns: grouped ? [shown.rows] : [rows.slice(0, half), rows.slice(half)].filter((column) => column.length),
    more: grouped ? shown.more : 0,
    legend: Object.keys(MARKS).filter((status) => used.has(status as keyof typeof MARKS)),
  };
}
