import { groupBy, median, withFreshKeys } from "../../ladder/collections.ts";
import { rulesOf } from "../../ladder/gates/catalogue.ts";
import { specOf } from "../../ladder/inventory/plan.ts";
import { SWEEP } from "../../ladder/jobs/nccl/read-run.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Standing } from "../../ladder/judge/cells.ts";
import type { Rule } from "../../ladder/model/rule.ts";
import { count } from "../../ladder/wording.ts";
import { observedText } from "../finding-groups.ts";
import { scale, ticks } from "./axes.ts";
import { worstOf } from "./checks.ts";

function ruleFor(
  { plan, targets }: Acceptance,
  { gate }: Standing,
  node: string | undefined,
  id: string,
): Rule | undefined {
  const spec = targets.get(node ?? "")?.spec ?? specOf(plan, plan.nodes[0] ?? { group: "" });
  return rulesOf(gate, spec, plan).find((rule) => rule.id === id);
}

function sizeLabel(log2: number): string {
  return `${2 ** (log2 % 10)} ${["B", "KiB", "MiB", "GiB"][Math.floor(log2 / 10)]}`;
}

const SWEEPS = [
  { gate: "nccl-1node", check: "nccl.node-busbw", title: "One node", tests: [] },
  { gate: "nccl-2node", check: "nccl.pair-busbw", title: "Pairs, Ring", tests: ["ring"] },
  { gate: "nccl-unit", check: "nccl.unit-busbw", title: "Unit, Ring", tests: ["in-order", "interleaved"] },
];

/** Busbw against message size: the median and the slowest of the jobs that count, with the floor. */
export function sweepFigures(acceptance: Acceptance): object[] {
  return SWEEPS.flatMap(({ gate, check, title, tests }) => {
    const standing = acceptance.gates.find((one) => one.gate.id === gate) as Standing;
    const counts = (node: string, attempt: number): boolean =>
      standing.cells.get(node)?.result?.attempt === attempt && standing.cells.get(node)?.status !== "stale";
    const jobs = acceptance.history.entries(standing.gate).flatMap((entry) => {
      const hosts =
        entry.kind === "result"
          ? [entry.node]
          : entry.kind === "launch" && tests.includes(entry.test)
            ? entry.hosts
            : [];
      const points = "measurements" in entry ? entry.measurements.filter(({ id }) => id === SWEEP) : [];
      return points.length && hosts.some((node) => counts(node, entry.attempt))
        ? {
            hosts,
            evidence: "evidence" in entry ? entry.evidence : undefined,
            points: points.map(({ part, value }) => [Math.round(Math.log2(Number(part))), Number(value)] as const),
          }
        : [];
    });
    const [lowest] = worstOf(acceptance, gate, check)
      .filter(({ observed }) => observed !== null)
      .sort((a, b) => Number(a.observed) - Number(b.observed));
    const slowest = jobs.find(({ evidence }) => evidence === lowest?.evidence);
    if (!lowest || !slowest) return [];
    // The retries around one bad node would drag the median down.
    const firsts = withFreshKeys(jobs, ({ hosts }) => hosts);
    const typical = [
      ...groupBy(
        firsts.flatMap(({ points }) => points),
        ([size]) => size,
      ),
    ].map(([size, same]) => [size, median(same.map(([, busbw]) => busbw))] as const);
    const floor = ruleFor(acceptance, standing, slowest.hosts[0], check)?.limit?.bound;
    const levels = ticks(0, Math.max(floor ?? 0, ...[...typical, ...slowest.points].map(([, busbw]) => busbw)));
    const sizes = typical.map(([size]) => size).sort((a, b) => a - b);
    const [x, y] = [scale(sizes, 30, 212), scale(levels, 128, 8)];
    const line = (points: (readonly [number, number])[]): string =>
      points.map(([size, busbw]) => `${x(size)},${y(busbw)}`).join(" ");
    return {
      title,
      gate,
      caption: `${count(jobs.length, "job")}; slowest ${observedText(lowest)}${slowest.hosts.length <= 2 ? ` (${slowest.hosts.join(", ")})` : ""}`,
      median: line(typical),
      slowest: line(slowest.points),
      floor: floor && { y: y(floor), label: `floor ${floor}` },
      levels: levels.map((level) => ({ y: y(level), label: level })),
      sizes: sizes.filter((size) => size % 5 === 0).map((size) => ({ x: x(size), label: sizeLabel(size) })),
    };
  });
}
