// `npm run bench [-- PART...]`. With KEEP=1 the acceptance folders are left for a look.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { parsers } from "./parsers.ts";
import { largeScan } from "./scan.ts";
import { sleepingGate, wholeLadder } from "./simulated.ts";
import { longSoak } from "./soak.ts";

function fanOut(folder: string): void {
  const script = [process.execPath, "--import=tsx", join(import.meta.dirname, "fan-out.ts"), folder];
  if (process.getuid?.() !== 0) console.log("skipped The fan-out needs root, for a network namespace of its own.");
  else if (spawnSync("unshare", ["-n", "-m", ...script], { stdio: "inherit" }).status !== 0) process.exitCode = 1;
}

const PARTS: Record<string, (folder: string) => unknown> = {
  "fan-out": fanOut,
  sleep: sleepingGate,
  ladder: wholeLadder,
  parsers,
  scan: largeScan,
  soak: longSoak,
};

const asked = process.argv.slice(2);
if (asked.some((name) => !(name in PARTS))) throw new Error(`The parts are: ${Object.keys(PARTS).join(", ")}`);
console.log(`${cpus().length} x ${cpus()[0]?.model}, Node ${process.versions.node}`);
for (const name of asked.length ? asked : Object.keys(PARTS)) {
  const folder = mkdtempSync(join(tmpdir(), "ladder-bench-"));
  try {
    await PARTS[name]?.(folder);
  } finally {
    if (process.env.KEEP) console.log(`kept   ${folder}`);
    else rmSync(folder, { recursive: true, force: true });
  }
}
