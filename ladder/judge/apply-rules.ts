import { cached } from "../collections.ts";
import { expandHostlist } from "../inventory/hostlist.ts";
import type { Mask } from "../inventory/private-text.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Outcome } from "../model/outcome.ts";
import { judgedId, type Limit, type Peers, type Rule } from "../model/rule.ts";
import { isOfTheFabric } from "../model/subject.ts";
import { matchesPattern } from "../model/version-limit.ts";
import { adviceFor } from "../rules/advice.ts";
import { withUnit } from "../wording.ts";
import { byId } from "./by-id.ts";
import type { Check } from "./check.ts";

/** Whose measurements are judged, and beside what. */
export interface Context {
  gate: string;
  /** Null for a job of several nodes, whose measurements may each name one. */
  node: string | null;
  evidence?: string;
  mask?: Mask;
  peers: Peers;
  isSkipped(check: string, node: string | null): boolean;
  /** For nodes with the same peers: the last list that met each rule whatever its node. It is not judged again. */
  passed?: Map<Rule, Measurement[]>;
}

interface Ruled {
  outcome: Outcome;
  limit: string;
  origin: string;
  remedy?: string;
  part?: string;
  bound?: number;
  typed?: true;
}

const MEASURE_AGAIN = "Read the evidence for why it is missing, and run the gate again.";
const MAKE_READABLE = "`ladder doctor` says what is in the way.";
const LOAD_AGAIN = "The next run applies the load again.";
const NO_SUCH_PART =
  "The inventory pins a version for it, and the node shows no such part. Correct the pin, or give the node's BMC.";

const NOTHING: Measurement[] = [];

/** Each host of a job has its finding, and all share one list. */
const JOB_HOSTS = new Map<string, string[]>();

function toCheck(
  rule: Rule,
  context: Context,
  measurement: Measurement,
  { outcome, limit, origin, part, bound, typed }: Ruled,
  remedy: string,
): Check {
  const { mask = String } = context;
  const { value, quote } = measurement;
  const reader = measurement.node ?? context.node;
  const job = outcome === "pass" ? undefined : measurement.hosts;
  const isOwn = !job && !isOfTheFabric(measurement.subject);
  return {
    gate: context.gate,
    check: rule.id,
    title: rule.title,
    rule,
    node: isOwn ? reader : null,
    hosts: job ? cached(JOB_HOSTS, job, () => expandHostlist(job)) : isOwn || !reader ? undefined : [reader],
    part: job ?? part ?? measurement.part ?? null,
    subject: measurement.subject,
    observed: typeof value === "string" ? mask(value, context.gate) : value,
    unit: rule.unit,
    outcome,
    limit: mask(limit),
    origin,
    remedy: outcome === "pass" ? "" : mask(adviceFor(remedy, rule.absentParts)),
    sense: rule.limit?.sense,
    bound: bound ?? rule.limit?.bound,
    like: measurement.like,
    typed,
    mishap: measurement.mishap,
    when: outcome === "pass" ? undefined : measurement.when,
    evidence: context.evidence,
    command: measurement.from,
    quote: quote && mask(quote, context.gate),
  };
}

function unread(rule: Rule, context: Context, measurement: Measurement, why: string): Check {
  const { text = "", origin = "" } = rule.limit ?? {};
  const ruled = { outcome: rule.side ? "unjudged" : "error", limit: text, origin } as const;
  if (measurement.transient)
    return { ...toCheck(rule, context, measurement, ruled, `${why} ${LOAD_AGAIN}`), transient: true };
  return toCheck(rule, context, measurement, ruled, `${why} ${rule.side ? MAKE_READABLE : MEASURE_AGAIN}`);
}

/**
 * Every check that the rules make of these measurements, or with `findingsOnly` those that do not pass. A rule that
 * gets fewer measurements than it expects yields a check that cannot pass.
 */
export function applyRules(
  measurements: Measurement[],
  rules: Rule[],
  context: Context,
  findingsOnly = false,
): Check[] {
  const values = byId(measurements);
  const passed = findingsOnly ? context.passed : undefined;
  let timesAsked = 0;
  const askNode = (measurement: Measurement) => (): string => {
    timesAsked++;
    return measurement.node ?? context.node ?? "";
  };
  const checks: Check[] = [];
  const failingElsewhere: Check[] = [];
  for (const rule of rules) {
    const { id, limit, parts = 1 } = rule;
    if (!limit || context.isSkipped(id, context.node)) continue;
    const own = values.get(judgedId(rule)) ?? NOTHING;
    if (passed?.get(rule) === own) continue;
    const [before, asked] = [checks.length + failingElsewhere.length, timesAsked];
    for (const measurement of own) {
      if (measurement.node && context.isSkipped(id, measurement.node)) continue;
      if (measurement.value === null) {
        (measurement.moot ? failingElsewhere : checks).push(
          unread(rule, context, measurement, `It could not be read: ${measurement.note ?? "the tool gives no value"}.`),
        );
        continue;
      }
      const ruled = holdAgainst(rule, limit, measurement, context.peers, askNode(measurement));
      if (findingsOnly && (ruled.outcome === "pass" || ruled.outcome === "not-applicable")) continue;
      checks.push(toCheck(rule, context, measurement, ruled, ruled.remedy ?? measurement.note ?? rule.remedy));
    }
    if (own.length < parts || limit.pins) checks.push(...shortfalls(rule, limit, own, context));
    if (checks.length + failingElsewhere.length === before && timesAsked === asked) passed?.set(rule, own);
  }
  if (!failingElsewhere.length) return checks;
  const failing = new Set(checks.filter(({ outcome }) => outcome === "fail").map(({ part }) => part));
  return [
    ...checks,
    ...failingElsewhere.flatMap((check) => (failing.has(check.part) ? [] : { ...check, absent: true as const })),
  ];
}

/** Checks for what is missing: fewer parts than expected, or no part that a pin names. */
function shortfalls(rule: Rule, { pins = {}, origin }: Limit, own: Measurement[], context: Context): Check[] {
  const { id, parts = 1 } = rule;
  if (own.some(({ value, part }) => value === null && !part)) return [];
  const checks: Check[] = [];
  if (own.length < parts) {
    const why = own.length ? `Only ${own.length} of ${parts} were measured.` : "It was not measured.";
    checks.push(unread(rule, context, { id, value: null }, why));
  }
  for (const pattern in pins) {
    if ((pattern === "*" && parts > 0) || own.some(({ like }) => matchesPattern(pattern, like))) continue;
    const ruled = { outcome: "unjudged", limit: pins[pattern] ?? "", origin } as const;
    checks.push(toCheck(rule, context, { id, value: "no such part", part: pattern }, ruled, NO_SUCH_PART));
  }
  return checks.map((check) => ({ ...check, absent: true }));
}

/** The absolute limit first, and the fleet's median on top of it. */
function holdAgainst(rule: Rule, limit: Limit, measurement: Measurement, peers: Peers, node: () => string): Ruled {
  const ruling = limit.judge(measurement, peers, node);
  const met = typeof ruling === "boolean" ? ruling : ruling.met;
  const outcome = met === true ? "pass" : met === false ? (rule.severity ?? "fail") : met;
  const median = rule.peers && outcome !== "fail" ? peers.median(measurement) : null;
  if (rule.peers && median) {
    const { percent } = rule.peers;
    const worseBy = ((limit.sense === "max" ? 100 : -100) * (Number(measurement.value) - median)) / median;
    // Where no limit is known the check stays unjudged. A warning from the median would turn that into a pass.
    if (worseBy > percent && (outcome === "pass" || rule.peers.outcome === "fail")) {
      return {
        outcome: rule.peers.outcome,
        limit: `within ${percent}% of the fleet's median, ${withUnit(median, rule.unit)}`,
        origin: "the median of like parts",
        bound: median * (1 + (limit.sense === "max" ? percent : -percent) / 100),
      };
    }
  }
  if (typeof ruling === "boolean") return { outcome, limit: limit.text, origin: limit.origin };
  const { text = limit.text, origin = limit.origin, remedy, part, bound, typed } = ruling;
  return { outcome, limit: text, origin, remedy, part, bound, typed };
}
