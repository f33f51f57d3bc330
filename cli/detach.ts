import { spawn } from "node:child_process";
import { closeSync, fstatSync, mkdirSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { packageFile } from "../ladder/package-files.ts";
import { runUnderWay } from "../ladder/record/live.ts";
import { quote } from "../ladder/remote/shell.ts";
import { nearby } from "../reports/commands.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

const PROGRAM = packageFile("bin/ladder.js");

/** Starts the same command again in a session of its own, and returns once its run has begun or was refused. */
export async function detach(
  io: Io,
  { out, json }: { out: string; json?: boolean },
  more: string[] = [],
): Promise<number> {
  mkdirSync(out, { recursive: true });
  const log = join(out, "run.log");
  const output = openSync(log, "a");
  const earlier = fstatSync(output).size;
  const args = (io.args ?? []).filter((word) => word !== "--detach" && word !== "--json");
  const child = spawn(process.execPath, [PROGRAM, ...args, ...more, "--out", out], {
    detached: true,
    stdio: ["ignore", output, output],
  });
  closeSync(output);
  const hasEnded = (): boolean => child.exitCode !== null || child.signalCode !== null;
  while (!hasEnded() && runUnderWay(out)?.pid !== child.pid) {
    if (io.interrupt.aborted) child.kill("SIGINT");
    await sleep(100);
  }
  if (hasEnded()) {
    new Terminal(io.stderr).line(readFileSync(log).subarray(earlier).toString().trimEnd());
    return child.exitCode ?? EXIT.incomplete;
  }
  child.unref();
  const terminal = new Terminal(json ? io.stderr : io.stdout);
  terminal.line(`The run goes on in the background, as process ${child.pid}. Its output is in ${nearby(log)}.`);
  terminal.line(`Follow it: ladder status ${quote(nearby(out))} --follow`);
  terminal.line(`End it:    ladder stop ${quote(nearby(out))}`);
  if (json) printJson(io, { pid: child.pid, log });
  return EXIT.passed;
}
