import { groupBy } from "../collections.ts";
import { PAIR_JOINT } from "../gates/measurement.ts";
import { NO_LIMIT } from "../gates/rule.ts";
import { type Check, isFinding, isUnread, statusOf, stops, worstCheck } from "./check.ts";

/** What follows from another failure says nothing new, and would bury the cause. */
export function withoutEchoes(checks: Check[]): Check[] {
  const hasCause = checks.some((check) => stops(check) && check.observed !== null);
  return hasCause
    ? checks.filter((check) => !check.absent && !(check.outcome === "error" && check.observed === null))
    : checks;
}

/** One node's checks as the findings that a person should read: each cause once. */
export function toFindings(checks: Check[]): Check[] {
  const findings = withoutEchoes(checks.filter(isFinding));
  if (!findings.length) return findings;
  const reported = new Set<string | null>();
  return [...groupBy(findings, (check) => `${check.check} ${statusOf(check)}`).values()].flatMap((same) => {
    if (same.length > 1 && same.every(({ limit }) => limit === NO_LIMIT)) return worstCheck(same) ?? [];
    if (same.length > 1 && same.every((check) => isUnread(check) && check.remedy === same[0]?.remedy))
      return { ...(same[0] as Check), part: null };
    if (!same[0]?.part?.includes(PAIR_JOINT)) return same;
    // A pair that fails one way need not be reported again for both ways.
    const fresh = same.filter(({ part }) => !reported.has(part));
    for (const check of same) if (stops(check)) reported.add(check.part);
    return byGpu(fresh);
  });
}

const FEWEST_PAIRS_FOR_A_GPU = 3;

/** A GPU that is in most of the bad pairs is the finding, and not each of its pairs. */
function byGpu(pairs: Check[]): Check[] {
  const ends = (check: Check): string[] => check.part?.split(PAIR_JOINT) ?? [];
  const [gpu, times] =
    [...groupBy(pairs.flatMap(ends), (end) => end)].sort((a, b) => b[1].length - a[1].length)[0] ?? [];
  if (!gpu || !times || times.length < FEWEST_PAIRS_FOR_A_GPU) return pairs;
  const own = pairs.filter((check) => ends(check).includes(gpu));
  const worst = worstCheck(own) as Check;
  const gpus = new Set(pairs.flatMap(ends));
  if (pairs.length === (gpus.size * (gpus.size - 1)) / 2)
    return [{ ...(worstCheck(pairs) as Check), part: `all ${pairs.length} pairs of ${gpus.size} GPUs` }];
  const finding = { ...worst, part: gpu, remedy: `It shows with ${own.length} of this GPU's peers. ${worst.remedy}` };
  return [finding, ...byGpu(pairs.filter((check) => !own.includes(check)))];
}
