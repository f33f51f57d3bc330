import { groupBy } from "../collections.ts";
import type { Measurement } from "../gates/measurement.ts";
import type { Limit, Outcome, Peers, Rule } from "../gates/rule.ts";
import { matchesPattern } from "../gates/version-limit.ts";
import { withUnit } from "../wording.ts";
import type { Check } from "./check.ts";

export interface Subject {
  gate: string;
  /** Null for a job of several nodes, whose measurements may each name one. */
  node: string | null;
  evidence?: string;
  peers: Peers;
  isSkipped(check: string, node: string | null): boolean;
}

interface Ruled {
  outcome: Outcome;
  limit: string;
  origin: string;
}

const MEASURE_AGAIN = "Read the evidence for why it is missing, and run the gate again.";
const MAKE_READABLE = "Make it readable (`ladder doctor` says how), or skip this check in the inventory.";

function toCheck(
  rule: Rule,
  subject: Subject,
  measurement: Measurement,
  { outcome, limit, origin }: Ruled,
  remedy: string,
): Check {
  return {
    gate: subject.gate,
    check: rule.id,
    title: rule.title,
    node: measurement.node ?? subject.node,
    part: measurement.part ?? null,
    observed: measurement.value,
    unit: rule.unit,
    outcome,
    limit,
    origin,
    remedy,
    sense: rule.limit?.sense,
    like: measurement.like,
    bareMetal: rule.bareMetal,
    evidence: subject.evidence,
    command: measurement.from,
    quote: measurement.quote,
  };
}

function unread(rule: Rule, subject: Subject, measurement: Measurement, why: string): Check {
  const { text = "", origin = "" } = rule.limit ?? {};
  const ruled = { outcome: rule.side ? "unjudged" : "error", limit: text, origin } as const;
  return toCheck(rule, subject, measurement, ruled, `${why} ${rule.side ? MAKE_READABLE : MEASURE_AGAIN}`);
}

/**
 * Every check that the rules make of these measurements, or with `findingsOnly` those that do not pass.
 * A rule that is due more measurements than it gets yields a check that cannot pass.
 */
export function applyRules(
  measurements: Measurement[],
  rules: Rule[],
  subject: Subject,
  findingsOnly = false,
): Check[] {
  const byId = groupBy(measurements, ({ id }) => id);
  const checks: Check[] = [];
  const moot: Check[] = [];
  for (const rule of rules) {
    const { id, limit, parts = 1 } = rule;
    if (!limit || subject.isSkipped(id, subject.node)) continue;
    const own = byId.get(id) ?? [];
    for (const measurement of own) {
      if (measurement.node && subject.isSkipped(id, measurement.node)) continue;
      if (measurement.value === null) {
        (measurement.moot ? moot : checks).push(
          unread(rule, subject, measurement, `It could not be read: ${measurement.note ?? "the tool gives no value"}.`),
        );
        continue;
      }
      const ruled = holdAgainst(rule, limit, measurement, subject);
      if (findingsOnly && (ruled.outcome === "pass" || ruled.outcome === "not-applicable")) continue;
      checks.push(toCheck(rule, subject, measurement, ruled, measurement.note ?? rule.remedy));
    }
    const whollyUnread = own.some(({ value, part }) => value === null && !part);
    if (own.length < parts && !whollyUnread) {
      checks.push({
        ...unread(
          rule,
          subject,
          { id, value: null },
          own.length ? `Only ${own.length} of ${parts} were measured.` : "It was not measured.",
        ),
        absent: true,
      });
    }
    for (const [pattern, pin] of whollyUnread ? [] : Object.entries(limit.pins ?? {})) {
      if (own.some(({ like }) => matchesPattern(pattern, like)) || (pattern === "*" && parts > 0)) continue;
      const remedy =
        "The inventory pins a version for it, and the node shows no such part. Correct the pin, or give the node's BMC.";
      checks.push({
        ...toCheck(
          rule,
          subject,
          { id, value: "no such part", part: pattern },
          { outcome: "unjudged", limit: pin, origin: limit.origin },
          remedy,
        ),
        absent: true,
      });
    }
  }
  const failing = new Set(checks.filter(({ outcome }) => outcome === "fail").map(({ part }) => part));
  return [...checks, ...moot.filter(({ part }) => !failing.has(part))];
}

/** The absolute limit first, and the fleet's median on top of it. */
function holdAgainst(rule: Rule, limit: Limit, measurement: Measurement, { peers, node }: Subject): Ruled {
  const ruling = limit.judge(measurement, peers, measurement.node ?? node ?? "");
  const { met, text = limit.text, origin = limit.origin } = typeof ruling === "boolean" ? { met: ruling } : ruling;
  const outcome = met === true ? "pass" : met === false ? (rule.severity ?? "fail") : met;
  const median = rule.peers && met !== false ? peers.median(measurement) : null;
  if (rule.peers && median) {
    const { percent } = rule.peers;
    const worseBy = ((limit.sense === "max" ? 100 : -100) * (Number(measurement.value) - median)) / median;
    // A mere warning must not stand in for the word that no limit is known.
    if (worseBy > percent && (outcome === "pass" || rule.peers.outcome === "fail")) {
      return {
        outcome: rule.peers.outcome,
        limit: `within ${percent}% of the fleet's median, ${withUnit(median, rule.unit)}`,
        origin: "the median of like parts",
      };
    }
  }
  return { outcome, limit: text, origin };
}
