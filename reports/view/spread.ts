import { distinct, groupBy, median } from "../../ladder/collections.ts";
import { rulesOfAllGroups } from "../../ladder/gates/catalogue.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Check } from "../../ladder/judge/check.ts";
import { rounded, some, withUnit } from "../../ladder/wording.ts";
import { scale, ticks } from "./axes.ts";
import { worstByNode } from "./checks.ts";

const BINS = 60;

/** A speed this far below the median is named, though it passes. */
const OUTLYING = 0.95;

/** Error rates are drawn by their exponent, with no error at the left end. */
const NO_ERRORS = -16;

function exponentOf(rate: number): number {
  return Math.max(NO_ERRORS, Math.log10(rate));
}

/** How the nodes' worst values of one check spread beside its limit, with the outliers by name. */
export function spreadOf(byNode: Map<string, Check> | undefined): object | undefined {
  const checks = [...(byNode ?? [])].flatMap(([node, check]) =>
    typeof check.observed === "number" ? { node, check, value: check.observed } : [],
  );
  const rule = checks[0]?.check.rule;
  if (!rule) return undefined;
  const { bound, sense } = rule.limit ?? {};
  const isRate = sense === "max" && !rule.unit;
  const place = isRate ? exponentOf : (value: number): number => value;
  const worstFirst = checks.toSorted((a, b) => (sense === "max" ? b.value - a.value : a.value - b.value));
  const middle = median(checks.map(({ value }) => value));
  const ends = [worstFirst[0]?.value, worstFirst.at(-1)?.value, bound].flatMap((value) =>
    value === undefined ? [] : place(value),
  );
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const marks = isRate
    ? ticks(Math.floor(low), Math.max(Math.ceil(high), Math.floor(low) + 4))
    : ticks(low - Math.abs(low) * 0.02, high + Math.abs(high) * 0.01);
  const x = scale(marks, 12, 368);
  const bins = [...groupBy(checks, ({ value }) => Math.round((x(place(value)) / 380) * BINS))];
  const tallest = Math.max(...bins.map(([, same]) => same.length));
  const bad = ({ check }: { check: Check }): boolean => check.outcome === "fail" || check.outcome === "warn";
  const outliers = worstFirst.filter(
    (one) => one.check.node && (bad(one) || (rule.kind === "speed" && one.value < middle * OUTLYING)),
  );
  const shown = (value = 0): string =>
    isRate ? withUnit(Number(value.toPrecision(2)), undefined) : String(rounded(value));
  return {
    title: rule.title,
    gate: checks[0]?.check.gate,
    summary: `median ${shown(middle)}, ${sense === "max" ? "highest" : "lowest"} ${shown(worstFirst[0]?.value)} ${rule.unit ?? ""}`,
    outliers: some(
      outliers.map(({ node, value }) => `${node} (${shown(value)})`),
      4,
    ),
    bars: bins.map(([bin, same]) => {
      const height = rounded(5 + (19 * same.length) / tallest);
      return { x: rounded((bin / BINS) * 380 - 2.6), y: 28 - height, height, bad: same.some(bad) };
    }),
    floor: bound && {
      x: x(place(bound)),
      isCeiling: sense === "max",
      label: `${sense === "max" ? "limit" : "floor"} ${shown(bound)}`,
    },
    marks: marks.map((mark) => ({ x: x(mark), label: !isRate ? mark : mark <= NO_ERRORS ? "none" : `1e${mark}` })),
  };
}

/** For each benchmark, how the nodes' worst values spread. */
export function spreadFigures(acceptance: Acceptance): object[] {
  const { gates } = acceptance;
  return gates.flatMap(({ gate }) => {
    const rules = gate.load ? rulesOfAllGroups(gate, acceptance.plan) : [];
    const benchmarks = rules.filter(({ peers, limit }) => peers && limit?.sense === "min");
    return distinct(benchmarks.map(({ id }) => id)).flatMap(
      (id) => spreadOf(worstByNode(acceptance, gate.id, id)) ?? [],
    );
  });
}
