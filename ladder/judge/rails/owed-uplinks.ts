// Uplinks are judged only where most of a unit runs at once. So a run of a few nodes leaves them owed.

import { groupBy } from "../../collections.ts";
import { UPLINK_RATE } from "../../gates/rdma.ts";
import type { Target } from "../../probes/target.ts";
import type { Cell } from "../cells.ts";

/** The nodes whose leaves have never been run against others, among `members` that have others. */
export function withUntriedUplinks(
  members: string[],
  cells: Map<string, Cell>,
  targets: Map<string, Target>,
): string[] {
  const byLeaf = groupBy(members, (node) => targets.get(node)?.rails[0]?.port?.leaf?.guid);
  if (byLeaf.size < 2 && !byLeaf.has(undefined)) return [];
  return [...byLeaf.values()].flatMap((mates) => {
    const measured = mates.filter((node) => cells.get(node)?.result);
    return measured.every((node) => cells.get(node)?.result?.untried) ? measured : [];
  });
}

/** Whether a run of all of them could tell more: some uplinks were slow, or were left out by a run of a few nodes. */
export function owesUplinks(members: string[], cells: Map<string, Cell>, targets: Map<string, Target>): boolean {
  const wasSlow = (node: string): boolean => {
    const { needsRun, result } = cells.get(node) ?? {};
    return !!needsRun && !!result?.findings.some(({ check }) => check === UPLINK_RATE);
  };
  return (
    members.some(wasSlow) ||
    withUntriedUplinks(members, cells, targets).some(
      (node) => cells.get(node)?.result?.amongFew && targets.get(node)?.rails[0]?.port?.leaf,
    )
  );
}
