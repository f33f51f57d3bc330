import { cached, groupBy } from "../../ladder/collections.ts";
import { rulesOf } from "../../ladder/gates/catalogue.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { isCurrent, type Standing } from "../../ladder/judge/cells.ts";
import { EVENT_RULES } from "../../ladder/model/events.ts";
import { NO_EVENT } from "../../ladder/model/measurement.ts";
import { measuredId, type Rule } from "../../ladder/model/rule.ts";
import { DECLARED } from "../../ladder/probes/catalogue.ts";
import { shortened, withUnit } from "../../ladder/wording.ts";
import { capped } from "./capped.ts";
import { type Range, rangesAt, widen } from "./ranges.ts";

function rangeText({ low, high, texts }: Range, unit: string | undefined): string {
  const numbers =
    low === undefined
      ? []
      : [low === high ? withUnit(low, unit) : `${withUnit(low, unit && " ").trim()} to ${withUnit(high ?? low, unit)}`];
  const words = texts.size > 3 ? ["several values"] : [...texts].map((text) => shortened(text, 48));
  return [...numbers, ...words].join("; ") || "not read";
}

/** An event leaves no check where it did not happen. It applied if its source was read for a result that counts. */
function wasWatchedFor(rule: Rule, { cells }: Standing, { history }: Acceptance): boolean {
  const { probe, occasional } = DECLARED.get(measuredId(rule)) ?? {};
  const wasRead = (node: string): boolean => !!probe && !!history.timeline.of(node).last?.probes.includes(probe.name);
  return rule.kind === "event" && !!occasional && [...cells].some(([node, cell]) => isCurrent(cell) && wasRead(node));
}

/** Each check that applied, with what was measured, its limit and where that comes from. Groups are named only where they differ. */
export function criteriaView(acceptance: Acceptance): object {
  const { plan, gates } = acceptance;
  const specs = Object.entries(plan.specs);
  const origins = new Map<string, number>();
  const byGate = gates.map((standing) => {
    const { gate } = standing;
    const measured = rangesAt(standing, acceptance);
    const all = specs.flatMap(([group, spec]) =>
      rulesOf(gate, spec, plan)
        .slice(EVENT_RULES.length)
        .flatMap((rule) => (rule.limit ? { group, rule, limit: rule.limit } : [])),
    );
    const alike = groupBy(all, ({ rule, limit }) => `${rule.id} ${rule.title} ${limit.text} ${limit.origin}`);
    const rows = [...alike.values()].flatMap((same) => {
      const [{ rule, limit }] = same as [(typeof all)[number]];
      const ranges = same.flatMap(({ group }) => measured.get(`${group} ${rule.id} ${rule.title}`) ?? []);
      if (!ranges.length && !wasWatchedFor(rule, standing, acceptance)) return [];
      const range: Range = { texts: new Set(ranges.length ? [] : [NO_EVENT]) };
      for (const value of ranges.flatMap(({ low, high, texts }) => [low, high, ...texts])) widen(range, value);
      return {
        title: rule.title,
        measured: rangeText(range, rule.unit),
        limit: `${limit.text}${rule.peers ? `; within ${rule.peers.percent}% of the median` : ""}${rule.severity === "warn" ? " (warning)" : ""}`,
        origin: cached(origins, limit.origin, () => origins.size + 1),
        groups: same.length < specs.length ? shortened(same.map(({ group }) => group).join(", "), 80) : undefined,
      };
    });
    return { gate: gate.id, title: gate.title, ...capped(rows, 80) };
  });
  return { gates: byGate, origins: [...origins.keys()] };
}
