import { systemClock } from "../ladder/clock.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { Judge } from "../ladder/judge/acceptance.ts";
import { tallyNodes } from "../ladder/judge/outlook.ts";
import { latestAttempt } from "../ladder/record/entries.ts";
import { runUnderWay } from "../ladder/record/live.ts";
import { readRecord } from "../ladder/record/read.ts";
import { latestReports } from "../ladder/record/revisions.ts";
import { quote } from "../ladder/remote/shell.ts";
import { acceptanceJson } from "../reports/exports/json.ts";
import { sinceTheReport } from "../reports/since-the-report.ts";
import { repairsOf } from "../reports/view/attempts.ts";
import { inventoryFor, wasEdited } from "./edited-inventory.ts";
import { gateLine, nearby, nextCommand, printFindings, printStanding, runWords } from "./summary.ts";
import { exitCodeOf, type Io, printJson, Terminal } from "./terminal.ts";

interface StatusFlags {
  inventory?: string;
  failed?: boolean;
  passed?: boolean;
  expand?: boolean;
  follow?: boolean;
  json?: boolean;
}

const MOST_REPAIRS = 10;

export async function status(io: Io, folder: string, flags: StatusFlags): Promise<number> {
  if (flags.follow)
    await (await import("./follow.ts")).follow(new Terminal(flags.json ? io.stderr : io.stdout), folder, io.interrupt);
  const run = runUnderWay(folder);
  const record = readRecord(folder);
  const { inventoryPath, number, plan, entries } = latestAttempt(record);
  const underWay = run?.attempt === number && entries.at(-1)?.kind !== "end" ? run : undefined;
  const given = flags.inventory === undefined ? undefined : await inventoryFor(record, flags.inventory);
  const acceptance = new Judge(record, given?.plan ?? plan, systemClock).judge(underWay?.attempt);
  const next = underWay ? null : nextCommand(acceptance, runWords(given?.path ?? inventoryPath, folder));
  const reports = latestReports(folder);
  const differences = given || underWay ? undefined : sinceTheReport(acceptance, reports);
  const terminal = new Terminal(io.stdout);
  if (flags.failed || flags.passed) {
    const { failed, passed, waived } = tallyNodes(acceptance);
    const nodes = flags.failed ? failed : [...passed, ...waived];
    if (nodes.length) terminal.line(flags.expand ? nodes.join("\n") : toHostlist(nodes));
  } else if (flags.json) {
    const running = underWay && { attempt: number, pid: underWay.pid, host: underWay.host, step: underWay.now.trim() };
    printJson(io, { ...acceptanceJson(acceptance), running, next, reports, sinceTheReport: differences });
  } else if (underWay) {
    const where = `process ${underWay.pid}${underWay.host ? ` on ${underWay.host}` : ""}`;
    terminal.line(["heading", `${plan.cluster}: attempt ${number} is under way, as ${where}`]);
    for (const standing of acceptance.gates) terminal.line(...gateLine(standing));
    printFindings(terminal, acceptance.findings);
    terminal.line(`\nNow: ${underWay.now.trim()}`);
    terminal.line(`Follow it with --follow, or end it with: ladder stop ${quote(nearby(folder))}`);
  } else {
    terminal.line(["heading", `${acceptance.plan.cluster}: after attempt ${number}`]);
    for (const standing of acceptance.gates) terminal.line(...gateLine(standing));
    const repairs = repairsOf(acceptance).filter(({ now }) => now.startsWith("pass"));
    if (repairs.length) terminal.line();
    for (const { node, gate, now, notes, changes } of repairs.slice(0, MOST_REPAIRS))
      terminal.line([`${node} ${gate}: ${now}`, ...notes, ...changes.slice(0, 2)].join("; "));
    if (repairs.length > MOST_REPAIRS)
      terminal.line(["quiet", `And ${repairs.length - MOST_REPAIRS} more, in the report and in --json.`]);
    printStanding(terminal, acceptance);
    if (!given && wasEdited(record))
      terminal.line(["warn", `${nearby(inventoryPath)} was edited since. Add -i with that file to judge by it.`]);
    if (differences) terminal.line(["warn", differences]);
    terminal.line(next ? `Next: ${next}` : "No run is outstanding.");
  }
  return exitCodeOf(acceptance.verdict);
}
