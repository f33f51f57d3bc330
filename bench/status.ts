// Run by simulated.ts as a process of its own: one that holds a simulated cluster is slow to start others.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { median } from "../ladder/collections.ts";
import { report, seconds } from "./timing.ts";

const time = (...args: string[]): Promise<number> => seconds(() => execFileSync(process.execPath, args));

// The two take turns, so that a slow spell of the machine falls on both.
const [statusRuns, bareRuns]: [number[], number[]] = [[], []];
while (statusRuns.length < 9) {
  for (const _ of [1, 2, 3]) bareRuns.push(await time("-e", "0"));
  statusRuns.push(await time(join(import.meta.dirname, "../bin/ladder.js"), "status", process.argv[2] ?? ""));
}
const [status, bare] = [median(statusRuns), median(bareRuns)];
report(
  "ladder status at 1,024 nodes, against node -e 0",
  `${status.toFixed(2)} s against ${bare.toFixed(3)} s`,
  status / bare,
  "x",
  100,
);
