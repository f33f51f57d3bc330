import { systemClock } from "../ladder/clock.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { selectedNames } from "../ladder/inventory/nodes.ts";
import { type Acceptance, Judge, narrowed } from "../ladder/judge/acceptance.ts";
import { causesOf } from "../ladder/judge/causes.ts";
import { describeTally, tallyNodes } from "../ladder/judge/outlook.ts";
import { latestAttempt } from "../ladder/record/entries.ts";
import { runUnderWay } from "../ladder/record/live.ts";
import { isRollout, readRecord } from "../ladder/record/read.ts";
import { latestReports } from "../ladder/record/revisions.ts";
import { quote } from "../ladder/remote/shell.ts";
import { nearby } from "../reports/commands.ts";
import { acceptanceJson } from "../reports/exports/json.ts";
import { historyOf, repairsOf } from "../reports/history.ts";
import { sinceTheReport } from "../reports/since-the-report.ts";
import { assetOf, placeText } from "../reports/work/parts.ts";
import { inventoryFor, wasEdited } from "./edited-inventory.ts";
import { printCauses } from "./findings.ts";
import { nextCommand, printNext } from "./next.ts";
import type { StatusFlags } from "./status-flags.ts";
import { gateLine, printRepairs, printStanding, printTheRest, printVerdict, verdictWord } from "./summary.ts";
import { exitCodeOf, type Io, printJson, Terminal } from "./terminal.ts";

const MOST_HISTORIES = 16;

function printHistories(terminal: Terminal, acceptance: Acceptance): void {
  const { nodes } = acceptance.plan;
  for (const { name } of nodes.slice(0, MOST_HISTORIES)) {
    const { chassisSerial, ...asset } = assetOf(acceptance, name);
    const facts = [name, placeText(asset), chassisSerial && `chassis ${chassisSerial}`].filter(Boolean);
    terminal.line(["heading", `\nHistory of ${facts.join(", ")}`]);
    const events = historyOf(acceptance, name);
    for (const { attempt, at, lines } of events) {
      terminal.line(`  Attempt ${attempt}`, ["quiet", `  ${at} UTC`]);
      for (const line of lines) terminal.line(`    ${line}`);
    }
    if (!events.length) terminal.line("  No run has reached it.");
  }
  if (nodes.length > MOST_HISTORIES)
    terminal.line(["quiet", `\nThe histories of ${nodes.length - MOST_HISTORIES} more nodes are in --json.`]);
}

export async function status(io: Io, folder: string, flags: StatusFlags): Promise<number> {
  if (flags.follow)
    await (await import("./follow.ts")).follow(new Terminal(flags.json ? io.stderr : io.stdout), folder, io.interrupt);
  if (isRollout(folder)) return (await import("./rollout-summary.ts")).rolloutStatus(io, folder, flags);
  const run = runUnderWay(folder);
  const record = readRecord(folder);
  const { inventoryPath, number, plan, entries } = latestAttempt(record);
  const underWay = run?.attempt === number && entries.at(-1)?.kind !== "end" ? run : undefined;
  const given = flags.inventory === undefined ? undefined : await inventoryFor(record, flags.inventory);
  const whole = new Judge(record, given?.plan ?? plan, systemClock).judge(underWay?.attempt);
  const nodes = selectedNames(flags.nodes, whole.plan.nodes);
  const asked = nodes ? narrowed(whole, nodes) : whole;
  const verdict = underWay && asked.verdict !== "fail" ? "incomplete" : asked.verdict;
  const reports = latestReports(folder);
  const differences = given || underWay ? undefined : sinceTheReport(whole, reports);
  const terminal = new Terminal(io.stdout);
  if (flags.failed || flags.passed) {
    const { failed, passed, waived } = tallyNodes(asked);
    const listed = flags.failed ? failed : [...passed, ...waived];
    if (listed.length) terminal.line(flags.expand ? listed.join("\n") : toHostlist(listed));
  } else if (flags.json) {
    printJson(io, {
      ...acceptanceJson(asked),
      verdict: whole.verdict,
      asked: nodes && verdict,
      history: nodes && Object.fromEntries(nodes.map((node) => [node, historyOf(asked, node)])),
      running: underWay && { attempt: number, pid: underWay.pid, host: underWay.host, step: underWay.now.trim() },
      next: underWay ? null : nextCommand(whole, given?.path),
      reports,
      sinceTheReport: differences,
    });
  } else if (underWay) {
    const where = `process ${underWay.pid}${underWay.host ? ` on ${underWay.host}` : ""}`;
    terminal.line(["heading", `${plan.cluster}: attempt ${number} is under way, as ${where}`]);
    for (const standing of asked.gates) terminal.line(...gateLine(standing));
    printCauses(terminal, causesOf(asked));
    terminal.line(`\nNow: ${underWay.now.trim()}`);
    terminal.line(`Follow it with --follow, or end it with: ladder stop ${quote(nearby(folder))}`);
  } else {
    terminal.line(["heading", `${plan.cluster}: ${nodes ? `${toHostlist(nodes)} ` : ""}after attempt ${number}`]);
    for (const standing of asked.gates) terminal.line(...gateLine(standing));
    if (nodes) printHistories(terminal, asked);
    else
      printRepairs(
        terminal,
        repairsOf(asked).filter(({ passes }) => passes),
      );
    printStanding(terminal, asked);
    terminal.line();
    if (nodes) {
      terminal.line(`${toHostlist(nodes)}: `, verdictWord(verdict), `. ${describeTally(asked)}.`);
      printTheRest(terminal, whole);
    } else printVerdict(terminal, whole);
    if (!given && wasEdited(record))
      terminal.line(["warn", `${nearby(inventoryPath)} was edited since. Add -i with that file to judge by it.`]);
    if (differences) terminal.line(["warn", differences]);
    if (!nodes && !printNext(terminal, whole, asked, given?.path)) terminal.line("No run is outstanding.");
  }
  return exitCodeOf(verdict);
}
