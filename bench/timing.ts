import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";

export interface Usage {
  wallSeconds: number;
  cpuSeconds: number;
  peakMB: number;
}

/** Extra certificates treble the time that Node takes to start, which would flatter any ratio to it. */
delete process.env.NODE_EXTRA_CA_CERTS;

export async function seconds(work: () => unknown): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** Runs a program, which must succeed, and returns its stdout and the descriptor after stderr. */
export async function output(
  words: string[],
  env: NodeJS.ProcessEnv = process.env,
): Promise<{ stdout: string; extra: string }> {
  const child = spawn(words[0] ?? "", words.slice(1), { env, stdio: ["ignore", "pipe", "inherit", "pipe"] });
  const said = { stdout: "", extra: "" };
  for (const [name, descriptor] of [
    ["stdout", 1],
    ["extra", 3],
  ] as const) {
    child.stdio[descriptor]?.on("data", (chunk: Buffer) => {
      said[name] += chunk;
    });
  }
  const [code] = await once(child, "exit");
  await Promise.race([once(child, "close"), new Promise((resolve) => setTimeout(resolve, 100))]);
  if (code !== 0) throw new Error(`${words.join(" ").slice(0, 200)} exited with ${code}:\n${said.stdout.slice(-3000)}`);
  return said;
}

const REPORT_USAGE = `import { writeSync } from "node:fs"; import { isMainThread } from "node:worker_threads";
if (isMainThread) process.on("exit", () => writeSync(3, JSON.stringify([process.uptime(), process.resourceUsage()])));`;

/** What the controller's own process uses. Chromium and the simulator are other processes. */
export async function ladderUsage(...args: string[]): Promise<Usage> {
  const hook = `--import=data:text/javascript,${encodeURIComponent(REPORT_USAGE)}`;
  const { extra } = await output([process.execPath, hook, join(import.meta.dirname, "../bin/ladder.js"), ...args]);
  const [wallSeconds, { userCPUTime, systemCPUTime, maxRSS }]: [number, NodeJS.ResourceUsage] = JSON.parse(extra);
  return { wallSeconds, cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, peakMB: maxRSS / 1024 };
}

/** One line of the results. */
export function report(measure: string, detail: string, result: number, unit: string, must: number): void {
  console.log(
    `${result <= must ? "met   " : "MISSED"} ${measure}: ${result.toFixed(["x", " s"].includes(unit) ? 2 : 0)}${unit} (must ${must}${unit}; ${detail})`,
  );
  if (result > must) process.exitCode = 1;
}
