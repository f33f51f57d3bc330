import { randomUUID } from "node:crypto";
import { type Options, stringify } from "csv-stringify/sync";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { printable } from "../../ladder/wording.ts";
import { checkTableOf } from "../view/check-table.ts";
import { cableText } from "../work/cables.ts";
import { assetOf } from "../work/parts.ts";
import type { Item } from "../work/worklist.ts";

function csv(rows: unknown[][], options: Options = {}): string {
  return printable(stringify(rows, { escape_formulas: true, ...options }));
}

/** Each row's text, for lines that have more fields beside it. */
function pieces(rows: unknown[][]): string[] {
  const end = randomUUID();
  return csv(rows, { record_delimiter: end, quoted_match: "\n" }).split(end);
}

/** Every current check. It comes in pieces, because a large cluster has hundreds of thousands. */
export function* measurementsCsv({ gates }: Acceptance): Generator<string> {
  yield csv([["node", "gate", "check", "part", "value", "unit", "limit", "outcome", "attempt"]], { bom: true });
  for (const standing of gates) {
    const { gate, cells } = standing;
    const { rows, byNode } = checkTableOf(standing);
    const starts = pieces([...cells.keys()].map((node) => [node, gate.id]));
    const middles = pieces(rows.map((row) => [row.check, row.part, row.observed, row.unit, row.limit, row.status]));
    for (const [index, [node, { result }]] of [...cells].entries()) {
      const [start, end] = [`${starts[index]},`, `,${result?.attempt ?? ""}\n`];
      const own = Array.from(byNode.get(node) ?? [], (place) => middles[place]);
      if (own.length) yield start + own.join(end + start) + end;
    }
  }
}

export function* assetsCsv(acceptance: Acceptance): Generator<string> {
  const header = ["node", "rack", "kind", "part", "model", "serial", "id", "firmware"];
  yield csv([[...header, "position", "slot", "part number", "remark"]], { bom: true });
  for (const { name } of acceptance.plan.nodes) {
    const { rack, position, parts } = assetOf(acceptance, name);
    yield csv(
      parts.map(({ kind, part, model, serial, id, firmware, slot, partNumber, isGone }) => [
        ...[name, rack, kind, part, model, serial, id, firmware],
        ...[position, slot, partNumber, isGone && "not in the latest reading"],
      ]),
    );
  }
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
  return csv([Object.keys(columns), ...items.map((item) => Object.values(columns).map((of) => of(item)))], {
    bom: true,
  });
}
