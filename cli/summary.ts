import { relative } from "node:path";
import { groupBy } from "../ladder/collections.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import type { Standing } from "../ladder/judge/cells.ts";
import type { Check } from "../ladder/judge/check.ts";
import type { Comparison } from "../ladder/judge/compare.ts";
import { comparisonOf } from "../ladder/judge/compare.ts";
import { noteWords } from "../ladder/judge/explanations.ts";
import {
  describeTally,
  nextStep,
  outstanding,
  tallyNodes,
  VERDICT_WORDS,
  waiverStandings,
} from "../ladder/judge/outlook.ts";
import { suggestedLines } from "../ladder/judge/suggestions.ts";
import { quoteAll } from "../ladder/remote/shell.ts";
import type { Problem } from "../ladder/setup/doctor.ts";
import { findingLine, groupFindings } from "../reports/finding-groups.ts";
import type { Span, Terminal } from "./terminal.ts";

const MOST_GROUPS = 20;
const MOST_LINES_EACH = 5;

/** A path as one would type it from here. */
export function nearby(path: string): string {
  const short = relative(".", path) || ".";
  return short.startsWith("..") ? path : short;
}

export function gateLine({ gate, status, cells }: Standing): Span[] {
  const byStatus = groupBy(cells.values(), (cell) => (cell.status === "warn" ? "pass" : cell.status));
  const others = [...byStatus]
    .filter(([kind]) => kind !== "pass")
    .map(([kind, same]) => `, ${same.length} ${kind === "fail" ? "failed" : kind}`);
  return [
    `  ${gate.id.padEnd(13)} `,
    [status, status.padEnd(15)],
    `${byStatus.get("pass")?.length ?? 0} of ${cells.size} passed${others.join("")}`,
  ];
}

export function printProblems(terminal: Terminal, problems: Problem[]): void {
  for (const { topic, nodes, what, fix } of problems.toSorted((a, b) => a.topic.localeCompare(b.topic))) {
    terminal.line(["error", topic.toUpperCase()], " ", ["heading", nodes && `${nodes}: `], what);
    terminal.line(fix.replace(/^/gm, "  "), "\n");
  }
}

export function printFindings(terminal: Pick<Terminal, "line">, findings: Check[]): void {
  const groups = groupFindings(findings);
  for (const { status, gate, check, heading, members, remedy } of groups.slice(0, MOST_GROUPS)) {
    const shown = status === "unjudged" && !members[0]?.needsNoteOn ? 1 : MOST_LINES_EACH;
    terminal.line();
    const word = members[0]?.edits ? "EXCEPTION" : status.toUpperCase();
    terminal.line([status, word], " ", ["heading", heading], ["quiet", `  (${gate}, ${check})`]);
    for (const member of members.slice(0, shown)) terminal.line(`  ${findingLine(member)}`);
    if (members.length > shown) terminal.line(["quiet", `  and ${members.length - shown} more`]);
    const { waiver } = members[0] ?? {};
    terminal.line(`  ${waiver ? `Waived by ${waiver.approver} until ${waiver.expires}: ${waiver.reason}` : remedy}`);
  }
  if (groups.length > MOST_GROUPS)
    terminal.line([
      "quiet",
      `\nAnd ${groups.length - MOST_GROUPS} more kinds of finding, in the report and in --json.`,
    ]);
}

export function printComparison(terminal: Terminal, { before, cohorts, notComparable }: Comparison): void {
  terminal.line(["heading", `\nAgainst ${before}`]);
  for (const { summary } of cohorts.slice(0, MOST_GROUPS)) terminal.line(`  ${summary}`);
  if (cohorts.length > MOST_GROUPS)
    terminal.line(["quiet", `  and ${cohorts.length - MOST_GROUPS} more sets of nodes`]);
  const obstacles = [...groupBy(notComparable, ({ gate, reason }) => `${gate}\n${reason}`).values()].map((same) => ({
    ...same[0],
    nodes: toHostlist(same.map(({ node }) => node)),
  }));
  for (const same of groupBy(obstacles, ({ nodes, reason }) => `${nodes} ${reason}`).values()) {
    terminal.line(
      `  Not comparable on ${same[0]?.nodes} (${same.map(({ gate }) => gate).join(", ")}): ${same[0]?.reason}.`,
    );
  }
}

/** The command that finishes the job, or null. `again` is how this acceptance is run. */
export function nextCommand(acceptance: Acceptance, again: string[]): string | null {
  const step = nextStep(acceptance);
  if (!step) return null;
  const words =
    step.command === "run" ? [...again, ...step.options] : noteWords(nearby(acceptance.record.folder), step.nodes);
  return quoteAll(["ladder", ...words]);
}

export function runWords(inventoryPath: string, folder: string): string[] {
  return ["run", "-i", nearby(inventoryPath), "--out", nearby(folder)];
}

/** Findings, what is outstanding and why, and the verdict on the whole acceptance. */
export function printStanding(terminal: Terminal, acceptance: Acceptance): void {
  const { findings, verdict, plan } = acceptance;
  const comparison = comparisonOf(acceptance);
  printFindings(terminal, findings);
  if (comparison) printComparison(terminal, comparison);
  const open = outstanding(acceptance);
  const idle = waiverStandings(acceptance).filter(({ state }) => state !== "in use");
  if (open.length || idle.length) terminal.line();
  for (const { status, gates, nodes, reason } of open.slice(0, MOST_GROUPS)) {
    terminal.line(["stale", status.toUpperCase()], ` ${gates.join(", ")} on ${nodes}: ${reason}`);
  }
  if (open.length > MOST_GROUPS)
    terminal.line(["quiet", `And ${open.length - MOST_GROUPS} more, in the report and in --json.`]);
  for (const { state, check, node, part, expires } of idle)
    terminal.line(["warn", `${state.toUpperCase()} WAIVER`], ` ${check} on ${node ?? part}, until ${expires}`);
  const lines = suggestedLines(acceptance);
  if (lines.length)
    terminal.line(
      "\nThese inventory lines would settle what is unjudged. Review them first:\n\n",
      lines.map((line) => `  ${line}`).join("\n"),
    );
  terminal.line(
    `\nAcceptance of ${plan.cluster}: `,
    [verdict, VERDICT_WORDS[verdict].toUpperCase()],
    `. ${describeTally(tallyNodes(acceptance))}.`,
  );
}
