export type Outcome = "pass" | "not-applicable" | "warn" | "unjudged" | "error" | "fail";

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

/** Whether a node has no verdict yet at a gate with this status. */
export function isWaiting(status: Status): boolean {
  return status === "stale" || status === "blocked" || status === "pending";
}

export function hasPassed(status: Status): boolean {
  return status === "pass" || status === "warn" || status === "waived";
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

export function isAccepted(verdict: Verdict): boolean {
  return verdict === "pass" || verdict === "pass-with-exceptions";
}
