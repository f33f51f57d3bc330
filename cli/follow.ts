import { setTimeout as sleep } from "node:timers/promises";
import { runUnderWay } from "../ladder/record/live.ts";
import { LiveLine } from "./live-display.ts";
import type { Terminal } from "./terminal.ts";

/** Shows what the run in a folder prints, until it ends. Ctrl-C ends only the watching. */
export async function follow(terminal: Terminal, folder: string, interrupt: AbortSignal): Promise<void> {
  const output = new LiveLine(terminal);
  let shown = 0;
  for (let run = runUnderWay(folder); run && !interrupt.aborted; run = runUnderWay(folder)) {
    const { lines, printed, now } = run;
    for (const line of printed > shown ? lines.slice(shown - printed) : []) output.line(line);
    shown = printed;
    output.show(now);
    await sleep(250);
  }
  output.clear();
  if (shown) terminal.line();
}
