import { stringify } from "csv-stringify/sync";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { statusOf } from "../../ladder/judge/check.ts";
import { printable } from "../../ladder/wording.ts";
import { checksOf } from "../view/checks.ts";
import { cableText } from "../work/cables.ts";
import { assetOf } from "../work/parts.ts";
import type { Item } from "../work/worklist.ts";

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
  const rows = acceptance.plan.nodes.flatMap(({ name }) => {
    const { rack, position, parts } = assetOf(acceptance, name);
    return parts.map(({ kind, part, model, serial, id, firmware, slot, partNumber, isGone }) => [
      ...[name, rack, kind, part, model, serial, id, firmware],
      ...[position, slot, partNumber, isGone && "not in the latest reading"],
    ]);
  });
  const header = ["node", "rack", "kind", "part", "model", "serial", "id", "firmware"];
  return csv([[...header, "position", "slot", "part number", "remark"], ...rows], true);
}

export function worklistCsv(items: Item[]): string {
  const columns: Record<string, (item: Item) => unknown> = {
    rack: ({ rack }) => rack,
    position: ({ position }) => position,
    node: ({ node, hosts }) => node ?? hosts,
    "chassis serial": ({ chassisSerial }) => chassisSerial,
    action: ({ action }) => action,
    part: ({ part }) => part,
    slot: ({ slot }) => slot,
    "part number": ({ partNumber }) => partNumber,
    serial: ({ serial }) => serial,
    cable: ({ cables }) => cables.map(cableText).join("; "),
    found: ({ title, found }) => `${title}, ${found.join("; ")}`,
    verify: ({ verify }) => verify,
  };
  return csv([Object.keys(columns), ...items.map((item) => Object.values(columns).map((of) => of(item)))], true);
}
