import { gzipSync } from "node:zlib";
import { cached, distinct } from "../../ladder/collections.ts";
import { placeOf } from "../../ladder/inventory/plan.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { isSerial } from "../../ladder/judge/parts.ts";
import { ABSENT } from "../../ladder/probes/bmc.ts";
import { observedText } from "../finding-groups.ts";
import { historyOf } from "../history.ts";
import { assetOf, placeText } from "../work/parts.ts";
import { checkTableOf } from "./check-table.ts";
import { MARKS } from "./marks.ts";

function pack(data: unknown): string {
  return gzipSync(JSON.stringify(data), { level: 3 }).toString("base64");
}

/** What the filter finds a node by: its rack, and the serial of any part that it has or had. */
function wordsFor(node: string, acceptance: Acceptance): string[] {
  const asset = assetOf(acceptance, node);
  const { changes } = acceptance.history.timeline.of(node);
  const words = [
    ...[placeOf({ rack: asset.rack }).rack, asset.rack, placeText(asset)],
    ...asset.parts.map(({ serial, id }) => serial ?? id),
    ...changes.flatMap(({ declared, before }) => (isSerial(declared) && before !== ABSENT ? before : [])),
  ];
  return distinct(words.flatMap((word) => word?.toLowerCase() || []));
}

/** What the page's script needs: the grid, and each gate's checks, which it unpacks only when a cell is opened. */
export function explorerData(acceptance: Acceptance): object {
  const { plan, gates } = acceptance;
  const checks = gates.map((standing) => {
    const table = checkTableOf(standing);
    const texts = new Map<string, number>();
    const number = (text: string): number => cached(texts, text, () => texts.size);
    const rows = table.rows.map((row) => [
      number(row.status),
      number(row.title),
      number(row.part ?? row.pair ?? ""),
      observedText(row),
      number(row.limit),
    ]);
    const nodes = [...standing.cells].map(([node, { result, reason }]) => ({
      about: [result && `Attempt ${result.attempt}`, reason, result?.evidence].filter(Boolean).join(" · "),
      places: table.byNode.get(node)?.join(),
    }));
    return pack({ texts: [...texts.keys()], rows, nodes });
  });
  const grid = {
    marks: MARKS,
    gates: gates.map(({ gate }) => gate.id),
    nodes: plan.nodes.map(({ name }) => ({
      name,
      words: wordsFor(name, acceptance),
      statuses: gates.map(({ cells }) => cells.get(name)?.status),
    })),
  };
  return { grid: pack(grid), checks, histories: pack(plan.nodes.map(({ name }) => historyOf(acceptance, name))) };
}
