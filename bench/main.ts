// `npm run bench [-- PART...]`. With KEEP=1 the acceptance folders are left for a look.

import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { KUBERNETES } from "../scripts/system-programs.js";
import { parsers } from "./parsers.ts";
import { largeScan } from "./scan.ts";
import { everySize } from "./sizes.ts";
import { longestChain, sleepingGate } from "./slow-tools.ts";
import { longSoak } from "./soak.ts";
import { startUp } from "./start-up.ts";
import { installLadder, report } from "./timing.ts";

function run(program: string, words: string[], env: object = {}): void {
  if (spawnSync(program, words, { stdio: "inherit", env: { ...process.env, ...env } }).status !== 0)
    process.exitCode = 1;
}

function script(name: string, folder: string): string[] {
  return [process.execPath, "--import=tsx", join(import.meta.dirname, name), folder];
}

function apiCalls(folder: string): void {
  const apart = ["-n", "--mount-proc", "--pid", "--fork", "--kill-child"];
  run("unshare", [...apart, ...script("api-calls.ts", folder)], { PATH: `${KUBERNETES}:${process.env.PATH}` });
}

function fanOut(folder: string): void {
  chmodSync(folder, 0o755);
  const runs = [1, 2, 3].map(() => {
    const words = ["-n", "-m", ...script("fan-out.ts", mkdtempSync(join(folder, "run-")))];
    const { ours, pdsh, clush } = JSON.parse(execFileSync("unshare", words, { encoding: "utf8" }));
    const detail = `${ours.toFixed(1)} s, pdsh ${pdsh.toFixed(1)} s, clush ${clush.toFixed(1)} s; median of 3`;
    return { ratio: ours / Math.min(pdsh, clush), detail };
  });
  const [, middle] = runs.sort((a, b) => a.ratio - b.ratio);
  if (middle)
    report("10 rounds on 512 sshd endpoints, against the faster rival", middle.detail, middle.ratio, "x", 0.3);
}

const PARTS: Record<string, (folder: string) => unknown> = {
  "start-up": startUp,
  "fan-out": fanOut,
  check: (folder) => run("unshare", ["-n", "-m", ...script("check.ts", folder)]),
  "api-calls": apiCalls,
  "pod-gate": () => run("npx", ["vitest", "run"], { BENCH: "1" }),
  sleep: sleepingGate,
  chain: longestChain,
  sizes: everySize,
  parsers,
  scan: largeScan,
  soak: longSoak,
};

const NEED_ROOT = ["fan-out", "check", "api-calls", "pod-gate"];

const asked = process.argv.slice(2);
if (asked.some((name) => !(name in PARTS))) throw new Error(`The parts are: ${Object.keys(PARTS).join(", ")}`);
console.log(`${cpus().length} x ${cpus()[0]?.model}, Node ${process.versions.node}`);
const installed = mkdtempSync(join(tmpdir(), "ladder-bench-"));
process.on("exit", () => rmSync(installed, { recursive: true, force: true }));
installLadder(installed);
for (const name of asked.length ? asked : Object.keys(PARTS)) {
  const folder = mkdtempSync(join(tmpdir(), "ladder-bench-"));
  try {
    if (NEED_ROOT.includes(name) && process.getuid?.() !== 0)
      console.log(`skipped ${name} needs root, for namespaces of its own.`);
    else await PARTS[name]?.(folder);
  } finally {
    if (process.env.KEEP) console.log(`kept   ${folder}`);
    else rmSync(folder, { recursive: true, force: true });
  }
}
