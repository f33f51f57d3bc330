import { InputError } from "../input-error.ts";
import { readTable } from "./csv-table.ts";
import { toHostlist } from "./hostlist.ts";
import type { PlanNode } from "./plan.ts";

/**
 * Gives each node that has no rack of its own the one in this file. A site's list also holds switches and other hosts,
 * which are passed over. So a mistyped name shows as a node with no rack.
 */
export function placeInRacks(path: string, nodes: PlanNode[]): void {
  const byName = new Map(nodes.map((node) => [node.name.toLowerCase(), node]));
  const listed = new Set<PlanNode>();
  const isNode = (cell: string): boolean => byName.has(cell.toLowerCase());
  readTable(
    path,
    { columns: ["node", "rack"], optional: ["position"], row: "a node", isNode },
    ({ cell, complain }) => {
      const node = byName.get(cell("node").toLowerCase());
      if (!node) return;
      // A spreadsheet may save 5 as 5.0.
      const [rack, position] = ["rack", "position"].map((column) =>
        cell(column)
          .replace(/\s+/g, " ")
          .replace(/^(\d+)[.,]0+$/, "$1"),
      );
      if (listed.has(node)) complain(`${node.name} is listed twice`);
      else if (!rack) complain(`expected the rack of ${node.name}`);
      else if (!node.rack) Object.assign(node, { rack, position: node.position ?? (position || undefined) });
      listed.add(node);
    },
  );
  const unplaced = nodes.flatMap(({ name, rack }) => (rack ? [] : name));
  if (unplaced.length) throw new InputError(`${path}: no row for ${toHostlist(unplaced)}`);
}
