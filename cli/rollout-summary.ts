// How a rollout stands, for the end of `ladder rollout` and for `ladder status`.

import { groupBy } from "../ladder/collections.ts";
import { InputError } from "../ladder/input-error.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { runUnderWay } from "../ladder/record/live.ts";
import { latestReports } from "../ladder/record/revisions.ts";
import { RolloutFolder } from "../ladder/rollout/folder.ts";
import { type ChangeRecord, changeRecordOf, type NodeRecord } from "../reports/rollout/change-record.ts";
import { OUTCOME_WORDS, tallyText } from "../reports/rollout/wording.ts";
import { MOST_GROUPS } from "./findings.ts";
import type { StatusFlags } from "./status-flags.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

const STYLE_OF = { done: "pass", failed: "fail", rolledBack: "fail", waiting: "warn", skipped: "warn" } as const;

/** A node that was skipped does not run the target, unless that is why, or the inventory excludes it. */
export function exitCodeOfRollout({ journal }: RolloutFolder, { verdict, nodes }: ChangeRecord): number {
  if (nodes.failed.length || nodes.rolledBack.length) return EXIT.failed;
  const isPassedOver = nodes.skipped.some((node) => journal.of(node).skipped && !journal.of(node).skipped?.isOnTarget);
  return verdict === "done" && !isPassedOver ? EXIT.passed : EXIT.incomplete;
}

function printNodes(terminal: Terminal, { changes }: ChangeRecord): void {
  const groups = [...groupBy(changes, ({ outcome, reason }) => `${outcome} ${reason}`).values()];
  for (const same of groups.slice(0, MOST_GROUPS)) {
    const [{ outcome, reason, rollback }] = same as [NodeRecord];
    const nodes = toHostlist(same.map(({ node }) => node));
    terminal.line("  ", [STYLE_OF[outcome], OUTCOME_WORDS[outcome].padEnd(13)], nodes, reason ? `: ${reason}` : "");
    if (rollback?.finding) terminal.line(`${" ".repeat(15)}Its rollback failed too: ${rollback.finding}`);
  }
  if (groups.length > MOST_GROUPS) terminal.line(["quiet", `  and ${groups.length - MOST_GROUPS} more, in the report`]);
  const drained = changes.flatMap(({ node, isDrained }) => (isDrained ? node : []));
  if (drained.length) terminal.line("  ", ["warn", "Still drained".padEnd(13)], " ", toHostlist(drained));
}

export function printEnding(terminal: Terminal, record: ChangeRecord, code: number): void {
  const { verdict, halt, nodes, owed } = record;
  terminal.line();
  printNodes(terminal, record);
  terminal.line();
  const style = code === EXIT.passed ? "pass" : code === EXIT.failed ? "fail" : "incomplete";
  terminal.line([style, verdict.toUpperCase()], `: ${tallyText(nodes)}.${halt ? ` It halted because ${halt}.` : ""}`);
  if (owed.length) terminal.line(["heading", "\nStill owed"]);
  for (const { what, command } of owed) terminal.line(`  ${what}`, command ? `\n    ${command}` : "");
}

export function rolloutStatus(io: Io, path: string, flags: StatusFlags): number {
  if (flags.inventory !== undefined || flags.nodes !== undefined)
    throw new InputError(`${path} is a rollout, which takes neither -i nor --nodes here. --json has each node.`);
  const run = runUnderWay(path);
  const folder = new RolloutFolder(path);
  const record = changeRecordOf(folder);
  const { nodes, cluster, rollout } = record;
  const code = exitCodeOfRollout(folder, record);
  const terminal = new Terminal(io.stdout);
  if (flags.failed || flags.passed) {
    const listed = flags.failed ? [...nodes.failed, ...nodes.rolledBack] : nodes.done;
    if (listed.length) terminal.line(flags.expand ? listed.join("\n") : toHostlist(listed));
  } else if (flags.json) {
    const running = run && { pid: run.pid, host: run.host, step: run.now.trim() };
    printJson(io, { ...record, running, reports: latestReports(path) });
  } else if (run) {
    terminal.line(["heading", `${cluster}: rollout ${rollout} is under way, as process ${run.pid}`]);
    printNodes(terminal, record);
    terminal.line(`\nNow: ${run.now.trim()}`);
  } else {
    terminal.line(["heading", `${cluster}: rollout ${rollout}`]);
    printEnding(terminal, record, code);
  }
  return code;
}
