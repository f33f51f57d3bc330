import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { median } from "../ladder/collections.ts";

export interface Usage {
  wallSeconds: number;
  cpuSeconds: number;
  peakMB: number;
}

/** Extra certificates treble the time that Node takes to start, which would flatter any ratio to it. */
delete process.env.NODE_EXTRA_CA_CERTS;

/** Installs the offline archive in this folder. All that is timed, here and in the parts' own processes, is that `ladder`. */
export function installLadder(folder: string): void {
  const options = { cwd: folder, env: { ...process.env, INIT_CWD: folder }, encoding: "utf8" } as const;
  const archive = execFileSync(process.execPath, [join(import.meta.dirname, "../scripts/archive.js")], options).trim();
  execFileSync("npm", ["install", "--global", "--offline", "--prefix", folder, archive], options);
  process.env.INSTALLED_LADDER = join(folder, "bin/ladder");
}

function ladder(): string {
  return process.env.INSTALLED_LADDER ?? "";
}

export async function seconds(work: () => unknown): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** Runs a program, which must exit with one of `codes`, and returns its stdout and the descriptor after stderr. */
export async function output(
  words: string[],
  env: NodeJS.ProcessEnv = process.env,
  codes = [0],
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
  if (!codes.includes(code))
    throw new Error(`${words.join(" ").slice(-200)} exited with ${code}:\n${said.stdout.slice(-3000)}`);
  return said;
}

const REPORT_USAGE = `import { writeSync } from "node:fs"; import { isMainThread } from "node:worker_threads";
if (isMainThread) process.on("exit", () => writeSync(3, JSON.stringify([process.uptime(), process.resourceUsage()])));`;

/** What the controller's own process uses. Chromium and the simulator are other processes. */
export async function ladderUsage(args: string[], codes = [0]): Promise<Usage> {
  const hook = `--import=data:text/javascript,${encodeURIComponent(REPORT_USAGE)}`;
  const { extra } = await output([process.execPath, hook, ladder(), ...args], process.env, codes);
  const [wallSeconds, { userCPUTime, systemCPUTime, maxRSS }]: [number, NodeJS.ResourceUsage] = JSON.parse(extra);
  return { wallSeconds, cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, peakMB: maxRSS / 1024 };
}

export interface Timed {
  words: string[];
  /** Empty unless given. */
  env?: Record<string, string>;
  code?: number;
}

export const BARE_NODE: Timed = { words: [process.execPath, "-e", "0"] };

export function ladderWith(...args: string[]): string[] {
  return [process.execPath, ladder(), ...args];
}

/** Each program's median time. They take turns, so that a slow spell of the machine falls on all. */
export function medianSeconds(programs: Timed[], runs: number): number[] {
  const times = programs.map((): number[] => []);
  for (let run = 0; run < runs; run++) {
    for (const [index, { words, env = {}, code = 0 }] of programs.entries()) {
      const began = performance.now();
      const { status, stdout, stderr } = spawnSync(words[0] ?? "", words.slice(1), { env, maxBuffer: 1e9 });
      times[index]?.push((performance.now() - began) / 1000);
      if (status !== code)
        throw new Error(`${words.join(" ").slice(0, 200)} exited with ${status}:\n${stdout}${stderr}`);
    }
  }
  return times.map(median);
}

/** One line of the results. */
export function report(measure: string, detail: string, result: number, unit: string, must: number): void {
  console.log(
    `${result <= must ? "met   " : "MISSED"} ${measure}: ${result.toFixed(["x", " s"].includes(unit) ? 2 : 0)}${unit} (must ${must}${unit}; ${detail})`,
  );
  if (result > must) process.exitCode = 1;
}
