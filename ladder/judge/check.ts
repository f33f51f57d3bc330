import type { Outcome } from "../gates/rule.ts";
import type { Waiver } from "../inventory/schema.ts";

/** One measurement held against its rule. */
export interface Check {
  gate: string;
  check: string;
  title: string;
  /** Null where no single node is to blame. Then `hosts` are those involved. */
  node: string | null;
  hosts?: string[];
  part: string | null;
  outcome: Outcome;
  observed: number | string | null;
  unit?: string;
  limit: string;
  origin: string;
  remedy: string;
  /** Which way a number is worse. */
  sense?: "min" | "max";
  like?: string;
  bareMetal?: boolean;
  /** The failure was accepted. It stays a failure, and no longer stops the ladder. */
  waiver?: Waiver;
  /** The rule was due a measurement and got none. */
  absent?: true;
  /** It could not be judged around this load, and may be around the next. */
  transient?: true;
  evidence?: string;
  command?: string;
  quote?: string;
}

export function stops({ outcome, waiver }: Check): boolean {
  return outcome === "error" || (outcome === "fail" && !waiver);
}

export function isFault(check: Check): boolean {
  return check.outcome === "fail" && !check.waiver;
}

export function isFinding({ outcome }: Check): boolean {
  return outcome !== "pass" && outcome !== "not-applicable";
}

/** A fact that could not be read, as opposed to one with no limit. Measuring again may settle it. */
export function isUnread({ outcome, observed }: Check): boolean {
  return outcome === "unjudged" && observed === null;
}

/** Worst first. */
export const STATUSES = [
  "fail",
  "error",
  "stale",
  "blocked",
  "pending",
  "unjudged",
  "waived",
  "warn",
  "pass",
  "skipped",
  "not-applicable",
  "excluded",
] as const;
export type Status = (typeof STATUSES)[number];

export function worstStatus(statuses: Status[]): Status {
  return STATUSES.find((status) => statuses.includes(status)) ?? "not-applicable";
}

/** Whether a cell of this status has no verdict yet. */
export function isWaiting(status: Status): boolean {
  return status === "stale" || status === "blocked" || status === "pending";
}

export function statusOf(check: Check): Status {
  return check.waiver ? "waived" : check.outcome;
}

export type Verdict = "pass" | "pass-with-exceptions" | "incomplete" | "fail";

export function verdictOf(statuses: Status[]): Verdict {
  const worst = worstStatus(statuses);
  if (worst === "fail") return "fail";
  if (STATUSES.indexOf(worst) <= STATUSES.indexOf("unjudged")) return "incomplete";
  return statuses.some((status) => ["waived", "skipped", "excluded"].includes(status))
    ? "pass-with-exceptions"
    : "pass";
}

/** Of checks of one rule, the one with the worst outcome, and among those the worst value. */
export function worstCheck(checks: Check[]): Check | undefined {
  const rank = (check: Check): number => STATUSES.indexOf(statusOf(check));
  const margin = ({ observed, sense }: Check): number =>
    typeof observed === "number" && sense ? (sense === "min" ? observed : -observed) : Number.POSITIVE_INFINITY;
  let worst: Check | undefined;
  for (const check of checks) {
    if (!worst || rank(check) < rank(worst) || (rank(check) === rank(worst) && margin(check) < margin(worst)))
      worst = check;
  }
  return worst;
}

/** One node's stored result at one gate, judged. */
export interface Judged {
  attempt: number;
  seq: number;
  at: string;
  evidence?: string;
  status: Status;
  findings: Check[];
  /** All checks, passing ones too. They are made on demand, because a large cluster has close to a million. */
  checks(): Check[];
  /** The recipe of each node that the result rests on: the node itself, and in a job the other hosts. */
  recipes: Record<string, string>;
  /** Why a node has no verdict of its own, although its job ran. */
  held?: string;
  /** For a unit: the nodes that ran, and the unit's members at the time. */
  unit?: { subjects: string[]; members: string[] };
}
