import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";

/** Writes the inventory, and keeps its simulated cluster up while `work` runs. That is given the folder of the hardware. */
export async function withCluster<T>(
  inventory: string,
  { size, faultyShare = 0 }: { size: number; faultyShare?: number },
  work: (hardware: string) => Promise<T>,
): Promise<T> {
  const words = ["--import=tsx", join(import.meta.dirname, "serve.ts"), inventory, String(size), String(faultyShare)];
  const server = spawn(process.execPath, words, { stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(server, "exit");
  try {
    const [hardware] = await Promise.race([once(server.stdout, "data"), ended]);
    return await work(String(hardware).trim());
  } finally {
    server.stdin.end();
    await ended;
  }
}
