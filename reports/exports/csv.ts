import { stringify } from "csv-stringify/sync";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { statusOf } from "../../ladder/judge/check.ts";
import { printable } from "../../ladder/wording.ts";
import { assetsOf } from "../view/assets.ts";
import { checksOf } from "../view/checks.ts";

function csv(rows: unknown[][], first = false): string {
  return printable(stringify(rows, { escape_formulas: true, bom: first }));
}

/** Every current check. It comes in pieces, because a large cluster has hundreds of thousands. */
export function* measurementsCsv({ gates }: Acceptance): Generator<string> {
  yield csv([["node", "gate", "check", "part", "value", "unit", "limit", "outcome", "attempt"]], true);
  for (const { gate, cells } of gates) {
    for (const [node, cell] of cells) {
      yield csv(
        checksOf(cell).map((check) => [
          node,
          gate.id,
          check.check,
          check.part,
          check.observed,
          check.unit,
          check.limit,
          statusOf(check),
          cell.result?.attempt,
        ]),
      );
    }
  }
}

export function assetsCsv(acceptance: Acceptance): string {
  const rows = assetsOf(acceptance).flatMap(({ node, rack, parts }) =>
    parts.map(({ kind, part, model, serial, id, firmware }) => [node, rack, kind, part, model, serial, id, firmware]),
  );
  return csv([["node", "rack", "kind", "part", "model", "serial", "id", "firmware"], ...rows], true);
}
