import { gzipSync } from "node:zlib";
import { cached } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { statusOf } from "../../ladder/judge/check.ts";
import { observedText } from "../finding-groups.ts";
import { checksOf } from "./checks.ts";
import { MARKS } from "./marks.ts";

function pack(data: unknown): string {
  return gzipSync(JSON.stringify(data), { level: 3 }).toString("base64");
}

/** What the page's script needs: the grid, and each gate's checks, which it unpacks only when a cell is opened. */
export function explorerData({ plan, gates }: Acceptance): object {
  const checks = gates.map(({ cells }) => {
    const texts = new Map<string, number>();
    const number = (text: string | null | undefined): number => cached(texts, text ?? "", () => texts.size);
    const nodes = [...cells.values()].map((cell) => ({
      about: [cell.result && `Attempt ${cell.result.attempt}`, cell.reason, cell.result?.evidence]
        .filter(Boolean)
        .join(" · "),
      rows: checksOf(cell).flatMap((check) =>
        [
          statusOf(check),
          check.title,
          check.part ?? (check.hosts?.length === 2 ? check.hosts.join(" with ") : ""),
          observedText(check),
          check.limit,
        ].map(number),
      ),
    }));
    return pack({ texts: [...texts.keys()], nodes });
  });
  const grid = {
    marks: MARKS,
    gates: gates.map(({ gate }) => gate.id),
    nodes: plan.nodes.map(({ name }) => [name, ...gates.map(({ cells }) => cells.get(name)?.status)]),
  };
  return { grid: pack(grid), checks };
}
