import { distinct } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { isFinding, worstCheck } from "../../ladder/judge/check.ts";
import { endsOf } from "../../ladder/judge/findings.ts";
import { checksOf, worstOf } from "./checks.ts";

/** One-way copies between the GPUs of the node with the slowest pair. */
export function heatMap(acceptance: Acceptance): object | undefined {
  const { gates } = acceptance;
  const node = worstCheck([
    ...worstOf(acceptance, "p2p", "p2p.access").filter(isFinding),
    ...worstOf(acceptance, "p2p", "p2p.one-way"),
  ])?.node;
  const cell = gates.find(({ gate }) => gate.id === "p2p")?.cells.get(node ?? "");
  const pairs = (cell ? checksOf(cell) : []).filter(
    (check) => check.check === "p2p.one-way" || (check.check === "p2p.access" && isFinding(check)),
  );
  const gpus = distinct(pairs.flatMap(endsOf).map(({ label }) => label));
  if (!gpus.length || gpus.length > 16) return undefined;
  const fastest = Math.max(...pairs.map(({ observed }) => Number(observed) || 0));
  const name = (gpu: string): string => gpu.replace(/ \(.*/, "");
  const rows = gpus.map((from) => ({
    name: name(from),
    cells: gpus.map((to) => {
      const check = pairs.find(
        (pair) =>
          from !== to && endsOf(pair).length > 0 && endsOf(pair).every(({ label }) => label === from || label === to),
      );
      if (!check) return { self: true };
      const value = Number(check.observed) || 0;
      return {
        text: value ? value.toFixed(value < 100 ? 1 : 0) : "none",
        bad: check.outcome === "fail",
        shade: Math.min(4, Math.floor((1 - value / fastest) / 0.025)),
      };
    }),
  }));
  return { node, gpus: gpus.map(name), rows };
}
