import { groupBy } from "../ladder/collections.ts";
import { expandHostlist, toHostlist } from "../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import { causesOf } from "../ladder/judge/causes.ts";
import type { Standing } from "../ladder/judge/cells.ts";
import type { Comparison } from "../ladder/judge/compare.ts";
import { comparisonOf } from "../ladder/judge/compare.ts";
import { describeTally, hasPassedSoFar, outstanding, VERDICT_WORDS, waiverStandings } from "../ladder/judge/outlook.ts";
import { suggestedLines } from "../ladder/judge/suggestions.ts";
import type { Verdict } from "../ladder/model/outcome.ts";
import { isAccepted } from "../ladder/model/outcome.ts";
import { quoteAll } from "../ladder/remote/shell.ts";
import type { Problem } from "../ladder/setup/problem.ts";
import { shortened, some } from "../ladder/wording.ts";
import { nearby } from "../reports/commands.ts";
import type { Repair } from "../reports/history.ts";
import { isNew } from "../reports/history.ts";
import { waiverLines } from "../reports/work/waivers.ts";
import { MOST_GROUPS, printCauses } from "./findings.ts";
import type { Span, Terminal } from "./terminal.ts";

export function gateLine(standing: Standing): Span[] {
  const { gate, status, cells } = standing;
  const byStatus = groupBy(cells.values(), (cell) => (cell.status === "warn" ? "pass" : cell.status));
  const others = [...byStatus]
    .filter(([kind]) => kind !== "pass")
    .map(([kind, same]) => `, ${same.length} ${kind === "fail" ? "failed" : kind}`);
  const isSoFar = hasPassedSoFar(standing);
  return [
    `  ${gate.id.padEnd(13)} `,
    isSoFar ? ["pass", "pass so far".padEnd(15)] : [status, status.padEnd(15)],
    `${byStatus.get("pass")?.length ?? 0} of ${cells.size} passed${isSoFar ? " (all that reached it)" : ""}${others.join("")}`,
  ];
}

export function printProblems(terminal: Terminal, problems: Problem[]): void {
  for (const { topic, nodes, what, fix } of problems.toSorted((a, b) => a.topic.localeCompare(b.topic))) {
    terminal.line(["error", topic.toUpperCase()], " ", ["heading", nodes && `${nodes}: `], what);
    terminal.line(fix.replace(/^/gm, "  "), "\n");
  }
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

const MOST_REPAIRS = 10;

export function printRepairs(terminal: Terminal, repairs: Repair[]): void {
  if (repairs.length) terminal.line();
  for (const { node, gate, now, failures, notes, changes } of repairs.slice(0, MOST_REPAIRS)) {
    const last = failures.at(-1);
    terminal.line([`${node} ${gate}: ${now}`, ...notes, ...changes.slice(0, 2)].join("; "));
    terminal.line([
      "quiet",
      `  Before: ${shortened(last?.finding ?? "", 200)}.${last?.now ? ` Now: ${last.now}.` : ""}`,
    ]);
  }
  if (repairs.length > MOST_REPAIRS)
    terminal.line(["quiet", `And ${repairs.length - MOST_REPAIRS} more, in the report and in --json.`]);
}

function printOutstanding(terminal: Terminal, acceptance: Acceptance): void {
  const all = outstanding(acceptance);
  const [own, open] = [all.filter(({ isOwn }) => isOwn), all.filter(({ isOwn }) => !isOwn)];
  const idle = waiverStandings(acceptance).filter(({ state }) => state !== "in use");
  if (all.length || idle.length) terminal.line();
  if (own.length) {
    const nodes = toHostlist(own.flatMap((one) => expandHostlist(one.nodes)));
    terminal.line(["stale", "BLOCKED"], ` later gates on ${nodes}: first fix the findings above`);
  }
  for (const { status, gates, nodes, reason } of open.slice(0, MOST_GROUPS))
    terminal.line(["stale", status.toUpperCase()], ` ${some(gates, 5)} on ${nodes}: ${reason}`);
  if (open.length > MOST_GROUPS)
    terminal.line(["quiet", `And ${open.length - MOST_GROUPS} more, in the report and in --json.`]);
  for (const { state, check, node, part, expires } of idle)
    terminal.line(["warn", `${state.toUpperCase()} WAIVER`], ` ${check} on ${node ?? part}, until ${expires}`);
}

/** They are not indented, so that they can be pasted as they are. */
function printInventoryLines(terminal: Terminal, why: string, lines: string[]): void {
  if (lines.length) terminal.line(`\n${why}\n\n`, lines.join("\n"));
}

/** Findings, what is outstanding and why, and the inventory's lines that would settle either. */
export function printStanding(terminal: Terminal, acceptance: Acceptance, comparison = comparisonOf(acceptance)): void {
  printCauses(terminal, causesOf(acceptance), (check) => isNew(check, acceptance));
  if (comparison) printComparison(terminal, comparison);
  printOutstanding(terminal, acceptance);
  const settling = suggestedLines(acceptance);
  printInventoryLines(terminal, "These inventory lines would settle what is unjudged. Review them first:", settling);
  const waivers = waiverLines(acceptance);
  const more = waivers.length > MOST_GROUPS ? [`  # and ${waivers.length - MOST_GROUPS} more in --json`] : [];
  printInventoryLines(
    terminal,
    "To accept a fault without its repair, put its line into the inventory, with the reason and the approver:",
    waivers.length ? ["waivers:", ...waivers.slice(0, MOST_GROUPS), ...more] : [],
  );
}

export function verdictWord(verdict: Verdict): Span {
  return [verdict, VERDICT_WORDS[verdict].toUpperCase()];
}

export function printVerdict(terminal: Terminal, acceptance: Acceptance): void {
  terminal.line(
    `Acceptance of ${acceptance.plan.cluster}: `,
    verdictWord(acceptance.verdict),
    `. ${describeTally(acceptance)}.`,
  );
}

/** One line, below the answer to a narrower question. */
export function printTheRest(terminal: Terminal, acceptance: Acceptance): void {
  const { verdict, record } = acceptance;
  const word = isAccepted(verdict) ? `has ${VERDICT_WORDS[verdict].toLowerCase()}` : "is still open";
  terminal.line([
    "quiet",
    `The whole acceptance ${word}: ${describeTally(acceptance)}. See: ${quoteAll(["ladder", "status", nearby(record.folder)])}`,
  ]);
}
