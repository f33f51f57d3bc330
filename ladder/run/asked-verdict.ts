import { type Acceptance, verdictOn } from "../judge/acceptance.ts";
import { isFault, statusOf } from "../judge/check.ts";
import { type Verdict, verdictOf } from "../model/outcome.ts";
import type { Request } from "./request.ts";

const WORST_FIRST: Verdict[] = ["fail", "incomplete", "pass-with-exceptions", "pass"];

/** The verdict on what was asked for, which gives the exit code. It says nothing about the rest of the acceptance. */
export function askedVerdict(acceptance: Acceptance, request: Request, measured: string[]): Verdict {
  if (!request.named && request.options.nodes === undefined) return acceptance.verdict;
  const ids = [...request.gates.map(({ id }) => id), ...measured];
  const nodes = new Set(request.nodes);
  const verdicts = acceptance.gates.flatMap((standing): Verdict[] => {
    // A node may have failed in a unit that this run cannot measure again.
    const isBlamed = standing.findings.some((check) => isFault(check) && nodes.has(check.node ?? ""));
    if (ids.includes(standing.gate.id))
      return [isBlamed ? "fail" : verdictOn(acceptance, [standing], request.askedAt(standing.gate))];
    if (standing.gate.kind !== "baseline") return [];
    // The comparison counts as far as the gates that were asked for fed it.
    const fed = standing.findings.filter(({ node, like }) => nodes.has(node ?? "") && ids.includes(like ?? ""));
    return [verdictOf(fed.map(statusOf))];
  });
  return WORST_FIRST.find((verdict) => verdicts.includes(verdict)) ?? "incomplete";
}
