import { groupBy, without } from "../collections.ts";
import type { Part } from "../model/subject.ts";
import { type Check, isFinding, isUnread, statusOf, stops, worstCheck } from "./check.ts";

/** What follows from another failure says nothing new, and would bury the cause. */
export function withoutSideEffects(checks: Check[]): Check[] {
  const hasCause = checks.some((check) => stops(check) && check.observed !== null);
  const isEcho = ({ absent, transient, outcome, observed }: Check): boolean =>
    !!absent || !!transient || (outcome === "error" && observed === null);
  return hasCause ? checks.filter((check) => !isEcho(check)) : checks;
}

/** One node's checks as the findings that a person should read: each cause once. */
export function toFindings(checks: Check[]): Check[] {
  const findings = withoutSideEffects(checks.filter(isFinding));
  if (!findings.length) return findings;
  const reported = new Set<string | null>();
  return [...groupBy(findings, (check) => `${check.check} ${statusOf(check)}`).values()].flatMap((same) => {
    if (same.length > 1 && same.every(lacksLimit)) return worstCheck(same) ?? [];
    if (same.length > 1 && same.every((check) => isUnread(check) && check.remedy === same[0]?.remedy))
      return { ...(same[0] as Check), part: null, subject: undefined };
    if (same[0]?.subject?.kind !== "pair") return same;
    // A pair that fails one way need not be reported again for both ways.
    const fresh = same.filter(({ part }) => !reported.has(part));
    for (const check of same) if (stops(check)) reported.add(check.part);
    return byGpu(fresh);
  });
}

/** It was read, and nothing says what it should be. */
export function lacksLimit({ rule, outcome, observed }: Check): boolean {
  return !!rule.limit?.unknown && outcome === "unjudged" && observed !== null;
}

export function endsOf({ subject }: Check): Part[] {
  return subject?.kind === "pair" ? subject.ends : [];
}

const FEWEST_PAIRS_FOR_A_GPU = 3;

/** A GPU that is in most of the bad pairs is the finding, and not each of its pairs. */
function byGpu(pairs: Check[]): Check[] {
  const ends = [...groupBy(pairs.flatMap(endsOf), ({ label }) => label).values()].sort((a, b) => b.length - a.length);
  const [[gpu, ...again] = []] = ends;
  if (!gpu || again.length + 1 < FEWEST_PAIRS_FOR_A_GPU) return pairs;
  if (pairs.length === (ends.length * (ends.length - 1)) / 2)
    return [
      { ...(worstCheck(pairs) as Check), part: `all ${pairs.length} pairs of ${ends.length} GPUs`, subject: undefined },
    ];
  const own = pairs.filter((check) => endsOf(check).some(({ label }) => label === gpu.label));
  const worst = worstCheck(own) as Check;
  const remedy = `It shows with ${own.length} of this GPU's peers. ${worst.remedy}`;
  return [{ ...worst, part: gpu.label, subject: gpu, remedy }, ...byGpu(without(pairs, own))];
}
