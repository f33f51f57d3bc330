// The bundle's entry: signals, streams and the exit code of the `ladder` process.

import { setMaxListeners } from "node:events";
import { closeSync } from "node:fs";
import { isatty } from "node:tty";
import { main } from "./main.ts";
import "./v8-settings.ts";

const interrupt = new AbortController();
setMaxListeners(0, interrupt.signal);
let firstSignalAt = 0;
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  process.on(signal, () => {
    // npm passes on the Ctrl-C that the terminal has already sent, so one within a second is the same one.
    if (firstSignalAt && Date.now() - firstSignalAt > 1000) process.exit(3);
    if (!firstSignalAt) process.stderr.write("\nStopping. Ctrl-C again leaves at once.\n");
    firstSignalAt ||= Date.now();
    interrupt.abort();
  });
}
// Under nohup, or with all output sent elsewhere, the run does not need the terminal that was closed.
const needsTerminal = isatty(1) || isatty(2);
process.on("SIGHUP", () => needsTerminal && interrupt.abort());
// Node restores a terminal's settings as it exits, and aborts if that terminal is gone. It passes over a closed one.
const terminals = [0, 1, 2].filter(isatty);
process.on("exit", () => {
  for (const descriptor of terminals) if (!isatty(descriptor)) closeSync(descriptor);
});
// A reader that goes away, as `head` does, must not end a run.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const code = await main(process.argv.slice(2), {
  startedAt: performance.timeOrigin,
  stdin: () => process.stdin,
  stdout: process.stdout,
  stderr: process.stderr,
  interrupt: interrupt.signal,
});
// A login that still hangs would keep the process alive.
process.stdout.write("", () => process.stderr.write("", () => process.exit(code)));
