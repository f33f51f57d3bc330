import { cached, distinct, sameMembers } from "../collections.ts";
import type { Gate } from "../gates/gate.ts";
import { soak } from "../gates/soak.ts";
import { subjectKey } from "../model/subject.ts";
import type { GateSpeeds, Snapshot, Speed } from "../record/snapshot.ts";
import { rounded } from "../wording.ts";
import type { Judged } from "./check.ts";

const SPEEDS = new WeakMap<Judged, Speed[]>();

/** Every speed that a node's result holds, by what its rule says that it is. */
export function speedsOf(gate: Gate, node: string, result: Judged, titles: Snapshot["titles"] = {}): GateSpeeds {
  const speeds = cached(SPEEDS, result, () =>
    result
      .checks()
      .filter(({ rule, observed, node: about }) => rule.kind === "speed" && typeof observed === "number" && about)
      .map((check) => ({
        check: check.check,
        title: check.title,
        key: `${check.check} ${gate.kind === "group" ? ` ${check.like}${gate.byRail ? ` ${subjectKey(check)}` : ""}` : `${subjectKey(check)} ${gate.kind === "soak" ? check.like : ""}`}`,
        part: check.part,
        value: Number(check.observed),
        unit: check.unit,
        isCost: check.sense === "max" || undefined,
        tolerance: check.rule.tolerance,
      })),
  ) as (Speed & { title: string })[];
  for (const { check, title } of speeds) titles[check] = title;
  return {
    recipe: result.recipes[node] ?? "",
    hosts: result.unit?.subjects.length,
    speeds: speeds.map(({ title, ...speed }) => speed),
  };
}

/** A handover has a soak, and the check after a rollout seldom does. */
export function isComparedIfBothHaveIt(gate: string): boolean {
  return gate === soak.id;
}

/** One part's speed beside its earlier one. */
export interface Move {
  gate: string;
  check: string;
  title: string;
  node: string;
  part: string | null;
  before: number;
  after: number;
  unit?: string;
  /** Below zero where it got worse, whichever way that is. */
  percent: number;
  tolerancePercent: number;
}

export function isRegression({ percent, tolerancePercent }: Move): boolean {
  return percent < -tolerancePercent;
}

export const NO_RESULT_BEFORE = "no current result before";
export const OTHER_PARTS = "other parts were measured";

/** How one gate's speeds on one node moved, and why some or all of them cannot be compared. */
export function movesOf(
  about: { gate: string; node: string; titles: Snapshot["titles"]; tolerancePercent: number },
  before: GateSpeeds | undefined,
  after: GateSpeeds | undefined,
): { moves: Move[]; obstacle?: string } {
  const { gate, node, titles, tolerancePercent } = about;
  if (!before || !after)
    return { moves: [], obstacle: before ? "the later acceptance has no current result" : NO_RESULT_BEFORE };
  if (before.recipe !== after.recipe)
    return { moves: [], obstacle: "the program, its arguments or its environment differ" };
  if (before.hosts !== after.hosts) return { moves: [], obstacle: "the job had another number of nodes" };
  const earlier = new Map(before.speeds.map(({ key, value }) => [key, value]));
  // Checks that the baseline does not have are not compared.
  const checks = new Set(before.speeds.map(({ check }) => check));
  const now = after.speeds.filter(({ check }) => checks.has(check));
  const moves = now.flatMap(({ check, key, part, value, unit, isCost, tolerance = 0 }): Move | [] => {
    const was = earlier.get(key);
    if (!was) return [];
    const percent = rounded(((isCost ? -100 : 100) * (value - was)) / was);
    const limit = Math.max(tolerance, tolerancePercent);
    return {
      gate,
      check,
      title: titles[check] ?? check,
      node,
      part,
      before: was,
      after: value,
      unit,
      percent,
      tolerancePercent: limit,
    };
  });
  const isSame = sameMembers([...earlier.keys()], distinct(now.map(({ key }) => key)));
  return { moves, obstacle: isSame ? undefined : OTHER_PARTS };
}
