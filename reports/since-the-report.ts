import { readFileSync } from "node:fs";
import { distinct } from "../ladder/collections.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import type { Check } from "../ladder/judge/check.ts";
import { outstanding, VERDICT_WORDS, waiverStandings } from "../ladder/judge/outlook.ts";
import { TAKEN_OUT } from "../ladder/judge/roster.ts";
import type { Verdict } from "../ladder/model/outcome.ts";
import { FORMAT } from "../ladder/record/entries.ts";
import { ENDINGS, type ReportPaths } from "../ladder/record/revisions.ts";
import { some } from "../ladder/wording.ts";
import { groupFindings } from "./finding-groups.ts";

const MOST_REASONS = 3;

/** What a report's JSON export held. */
interface Reported {
  report: string;
  verdict: Verdict;
  attempts: number;
  findings: (ReportedCheck & { also?: ReportedCheck[] })[];
}

type ReportedCheck = Pick<Check, "gate" | "check" | "node" | "outcome">;

/** Why the verdict is no longer that of the latest report, if it is not. A report stays as it was issued. */
export function sinceTheReport(acceptance: Acceptance, { json, html }: ReportPaths): string | undefined {
  const { verdict, record, findings } = acceptance;
  // The file's name ends in its verdict, which spares reading it while the two agree.
  if (!json || html?.endsWith(`_${verdict}${ENDINGS.html}`)) return undefined;
  const then = reportedIn(json);
  if (!then || then.verdict === verdict) return undefined;
  const keyOf = ({ gate, check, node, outcome }: ReportedCheck): string => `${gate} ${check} ${node} ${outcome}`;
  const reported = new Set(then.findings.flatMap((one) => [one, ...(one.also ?? [])]).map(keyOf));
  const reasons = [
    ...groupFindings(findings.filter((check) => !reported.has(keyOf(check)))).map(({ heading }) => heading),
    ...distinct(outstanding(acceptance).map(({ reason }) => `a result does not count: ${reason}`)),
    ...waiverStandings(acceptance).flatMap(({ state, check, node, part }) =>
      state === "expired" ? `the waiver of ${check} on ${node ?? part} has expired` : [],
    ),
    ...acceptance.plan.nodes.flatMap(({ name, excluded }) =>
      excluded === TAKEN_OUT ? `${name} was ${TAKEN_OUT}` : [],
    ),
  ];
  const lastVersion = record.attempts[then.attempts - 1]?.format;
  const cause =
    record.attempts.length > then.attempts
      ? "The record has grown since"
      : `The same record is now judged otherwise${lastVersion === FORMAT ? "" : ", by the rules of this release"}: ${some(reasons, MOST_REASONS) || "a finding of that report no longer holds"}`;
  return `Report ${then.report} says "${VERDICT_WORDS[then.verdict]}", and stays as it is. ${cause}. \`ladder report\` issues a new one.`;
}

/** An altered report is for `verify` to name. */
function reportedIn(path: string): Reported | undefined {
  try {
    const reported: Reported = JSON.parse(readFileSync(path, "utf8"));
    return Array.isArray(reported.findings) ? reported : undefined;
  } catch {
    return undefined;
  }
}
