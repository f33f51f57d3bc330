import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { comparisonOf } from "../../ladder/judge/compare.ts";
import { describeTally, tallyNodes, VERDICT_WORDS } from "../../ladder/judge/outlook.ts";
import { printable } from "../../ladder/wording.ts";
import { editLines } from "../edits.ts";
import { findingLine, groupFindings } from "../finding-groups.ts";
import { notTested } from "../not-tested.ts";
import type { Identity } from "../view/identity.ts";

const MOST_GROUPS = 10;
const LONGEST_LINE = 300;

/** Also takes the meaning from @mentions and bare links, which ticket systems act on. */
function text(value: string): string {
  const line = printable(value).replace(/\s+/g, " ");
  return (line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line).replace(
    /[\\`*_[\]<>&|#~!@$]|:(?=\/\/)|(?<=www)\./g,
    "\\$&",
  );
}

/** Short enough to paste into a ticket, at any size of cluster. */
export function markdownSummary(acceptance: Acceptance, { reportId, digest, watermark }: Identity): string {
  const { plan, verdict, gates, findings } = acceptance;
  const groups = groupFindings(findings);
  const list = (title: string, items: string[]): string[] => {
    const more = items.length > MOST_GROUPS ? [`- and ${items.length - MOST_GROUPS} more in the report`] : [];
    return items.length
      ? ["", `**${title}**`, "", ...items.slice(0, MOST_GROUPS).map((item) => `- ${item}`), ...more]
      : [];
  };
  return [
    `## ${text(plan.cluster)}: ${VERDICT_WORDS[verdict]}${watermark ? ` (${text(watermark)})` : ""}`,
    "",
    `${describeTally(tallyNodes(acceptance))}. Report ${reportId}${plan.ticket ? `, ticket ${text(plan.ticket)}` : ""}.`,
    "",
    "| Gate | Status |",
    "|---|---|",
    ...gates.map(({ gate, status }) => `| ${gate.id} | ${status} |`),
    ...list(
      "Findings",
      groups.map(
        ({ status, heading, members, remedy }) =>
          `**${status}** ${text(heading)}. ${members.slice(0, 1).map((check) => text(findingLine(check)))}. ${text(remedy)}`,
      ),
    ),
    ...list("Inventory edits", editLines(acceptance).map(text)),
    ...list("Against the baseline", comparisonOf(acceptance)?.cohorts.map(({ summary }) => text(summary)) ?? []),
    ...list("Not tested", notTested(acceptance).map(text)),
    "",
    `Evidence digest (SHA-256): \`${digest}\``,
    "",
  ].join("\n");
}
