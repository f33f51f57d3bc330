import { type Cause, toCauses } from "../ladder/judge/causes.ts";
import type { Check } from "../ladder/judge/check.ts";
import { shortened } from "../ladder/wording.ts";
import { alsoLines, findingLine, groupFindings, waiverOrRemedy } from "../reports/finding-groups.ts";
import type { Span, Terminal } from "./terminal.ts";

export const MOST_GROUPS = 20;
const MOST_LINES_EACH = 8;

export function printCauses(
  terminal: Pick<Terminal, "line">,
  causes: Cause[],
  isNew: (check: Check) => boolean = () => false,
): void {
  const groups = groupFindings(causes);
  for (const { status, gate, check, heading, members, remedy } of groups.slice(0, MOST_GROUPS)) {
    const most = status === "unjudged" && !members[0]?.needsNoteOn ? 1 : MOST_LINES_EACH;
    const fresh = new Set(members.filter(isNew));
    const shown = members.toSorted((a, b) => Number(fresh.has(b)) - Number(fresh.has(a))).slice(0, most);
    terminal.line();
    const word = members[0]?.edits ? "EXCEPTION" : status.toUpperCase();
    terminal.line([status, word], " ", ["heading", heading], ["quiet", `  (${gate}, ${check})`]);
    for (const member of shown) {
      const mark: Span[] = fresh.has(member) ? ["  ", ["heading", "(new)"]] : [];
      terminal.line(`  ${findingLine(member)}`, ...mark);
      for (const line of alsoLines(member)) terminal.line(["quiet", `    also: ${shortened(line, 240)}`]);
    }
    if (members.length > most) terminal.line(["quiet", `  and ${members.length - most} more`]);
    const { waiver } = members[0] ?? {};
    terminal.line(`  ${waiverOrRemedy({ waiver, remedy })}`);
  }
  if (groups.length > MOST_GROUPS)
    terminal.line([
      "quiet",
      `\nAnd ${groups.length - MOST_GROUPS} more kinds of finding, in the report and in --json.`,
    ]);
}

/** For checks that belong to no acceptance yet, each by itself. */
export function printFindings(terminal: Pick<Terminal, "line">, findings: Check[]): void {
  printCauses(
    terminal,
    toCauses(findings, () => undefined),
  );
}
