import { distinct } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { type Cause, causesOf } from "../../ladder/judge/causes.ts";
import { comparisonOf } from "../../ladder/judge/compare.ts";
import { describeTally, VERDICT_WORDS } from "../../ladder/judge/outlook.ts";
import { printable } from "../../ladder/wording.ts";
import { editLines } from "../edits.ts";
import {
  alsoLines,
  type FindingGroup,
  findingLine,
  groupFindings,
  partLine,
  waiverOrRemedy,
} from "../finding-groups.ts";
import { notTested } from "../not-tested.ts";
import type { Identity } from "../view/identity.ts";
import { whereIs } from "../work/parts.ts";

const MOST_GROUPS = 10;
const LONGEST_LINE = 1000;

/** Also takes the meaning from @mentions and bare links, which ticket systems act on. */
function text(value: string): string {
  const line = printable(value).replace(/\s+/g, " ");
  return (line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line).replace(
    /[\\`*_[\]<>&|#~!@$]|:(?=\/\/)|(?<=www)\./g,
    "\\$&",
  );
}

function findingItems({ status, heading, members, remedy }: FindingGroup<Cause>, acceptance: Acceptance): string[] {
  const { waiver } = members[0] ?? {};
  const next = waiverOrRemedy({ waiver, remedy });
  // Nodes that are only unjudged or warned of need no technician, and may be all of them.
  const lines =
    status === "unjudged" || status === "warn"
      ? distinct(members.map(partLine)).slice(0, MOST_GROUPS)
      : members.flatMap((cause) => [
          [findingLine(cause), whereIs(cause, acceptance)].filter(Boolean).join(". "),
          ...alsoLines(cause).map((line) => `${cause.node}, also: ${line}`),
        ]);
  return [`- **${status}** ${text(heading)}. ${text(next)}`, ...lines.map((line) => `  - ${text(line)}`)];
}

/** For a ticket. It names every part that failed. */
export function markdownSummary(acceptance: Acceptance, { reportId, digest, watermark }: Identity): string {
  const { plan, verdict, gates } = acceptance;
  const groups = groupFindings(causesOf(acceptance));
  const list = (title: string, items: string[]): string[] => {
    const more = items.length > MOST_GROUPS ? [`- and ${items.length - MOST_GROUPS} more in the report`] : [];
    return items.length
      ? ["", `**${title}**`, "", ...items.slice(0, MOST_GROUPS).map((item) => `- ${item}`), ...more]
      : [];
  };
  return [
    `## ${text(plan.cluster)}: ${VERDICT_WORDS[verdict]}${watermark ? ` (${text(watermark)})` : ""}`,
    "",
    `${describeTally(acceptance)}. Report ${reportId}${plan.ticket ? `, ticket ${text(plan.ticket)}` : ""}.`,
    "",
    "| Gate | Status |",
    "|---|---|",
    ...gates.map(({ gate, status }) => `| ${gate.id} | ${status} |`),
    ...(groups.length ? ["", "**Findings**", "", ...groups.flatMap((group) => findingItems(group, acceptance))] : []),
    ...list("Inventory edits", editLines(acceptance).map(text)),
    ...list("Against the baseline", comparisonOf(acceptance)?.cohorts.map(({ summary }) => text(summary)) ?? []),
    ...list("Not tested", notTested(acceptance).map(text)),
    "",
    `Evidence digest (SHA-256): \`${digest}\``,
    "",
  ].join("\n");
}
