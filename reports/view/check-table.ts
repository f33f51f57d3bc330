// All checks of a gate. A large cluster has a million, and most read the same from one node to the next.

import { cached } from "../../ladder/collections.ts";
import type { Standing } from "../../ladder/judge/cells.ts";
import { type Check, statusOf } from "../../ladder/judge/check.ts";
import type { Status } from "../../ladder/model/outcome.ts";
import { checksOf } from "./checks.ts";

export interface Row extends Pick<Check, "check" | "title" | "part" | "observed" | "unit" | "limit"> {
  status: Status;
  /** The two nodes of its job, where it names no part. */
  pair: string | undefined;
}

export interface CheckTable {
  rows: Row[];
  /** Each node's checks, as places in `rows`. */
  byNode: Map<string, Uint32Array>;
}

export function rowOf(one: Check): Row {
  const { check, title, part, observed, unit, limit, hosts } = one;
  const pair = part === null && hosts?.length === 2 ? hosts.join(" with ") : undefined;
  return { check, title, part, observed, unit, limit, status: statusOf(one), pair };
}

function isSame(a: Row, b: Row): boolean {
  return (
    a.observed === b.observed &&
    a.check === b.check &&
    a.part === b.part &&
    a.status === b.status &&
    a.limit === b.limit &&
    a.title === b.title &&
    a.unit === b.unit &&
    a.pair === b.pair
  );
}

const TABLES = new WeakMap<Standing, CheckTable>();

export function checkTableOf(standing: Standing): CheckTable {
  return cached(TABLES, standing, () => {
    const table: CheckTable = { rows: [], byNode: new Map() };
    /** For each position: the row that the last node had there. */
    const last: number[] = [];
    for (const [node, cell] of standing.cells) {
      const checks = checksOf(cell);
      for (let at = 0; at < checks.length; at++) {
        const [row, known] = [rowOf(checks[at] as Check), table.rows[last[at] ?? table.rows.length]];
        if (!known || !isSame(known, row)) last[at] = table.rows.push(row) - 1;
      }
      table.byNode.set(node, new Uint32Array(last.slice(0, checks.length)));
    }
    return table;
  });
}
