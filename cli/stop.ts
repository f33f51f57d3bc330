import { setTimeout as sleep } from "node:timers/promises";
import { askToStop, runUnderWay } from "../ladder/record/live.ts";
import { headerText, isRollout } from "../ladder/record/read.ts";
import { latestReports } from "../ladder/record/revisions.ts";
import { nearby } from "../reports/commands.ts";
import { EXIT, type Io, Terminal } from "./terminal.ts";

export async function stop(io: Io, folder: string): Promise<number> {
  const isOfRollout = isRollout(folder);
  if (!isOfRollout) headerText(folder);
  const terminal = new Terminal(io.stdout);
  const run = runUnderWay(folder);
  if (!run) {
    terminal.line(`No run is under way in ${nearby(folder)}.`);
    return EXIT.passed;
  }
  terminal.line(
    isOfRollout
      ? "Stopping the rollout. An upgrade that has begun runs on, and its node stays drained."
      : `Stopping attempt ${run.attempt}. It ends its load, reads the nodes, and writes its report.`,
  );
  const withdraw = askToStop(folder, run);
  while (runUnderWay(folder)?.name === run.name && !io.interrupt.aborted) await sleep(100);
  withdraw();
  if (io.interrupt.aborted) return EXIT.incomplete;
  terminal.line("It has ended. What had finished is kept.");
  const { html, pdf } = latestReports(folder);
  for (const path of [html, pdf]) if (path) terminal.line(`Report: ${nearby(path)}`);
  return EXIT.passed;
}
