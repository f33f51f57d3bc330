import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { InputError } from "../input-error.ts";

/** Tells a live process from a dead one, and on Linux also from a later one with the same id. */
function lifeOf(pid: number): string | null {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EPERM") return null;
  }
  if (!existsSync(`/proc/${pid}/stat`)) return "alive";
  const [state, ...fields] = readFileSync(`/proc/${pid}/stat`, "utf8")
    .replace(/^.*\) /s, "")
    .split(" ");
  return state === "Z" ? null : (fields[18] ?? "alive");
}

/** Takes the folder for one writer, and returns the way to give it back. A dead writer's lock is taken over. */
export function lockFolder(folder: string): () => void {
  const path = join(folder, "lock");
  const release = (): void => rmSync(path, { force: true });
  for (;;) {
    try {
      writeFileSync(path, `${process.pid} ${lifeOf(process.pid)} ${hostname()}\n`, { flag: "wx" });
      return release;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
    const [pid, life, host] = readFileSync(path, "utf8").trim().split(" ");
    if (host && host !== hostname())
      throw new InputError(`${folder} is in use by process ${pid} on ${host}. If that run is dead, remove ${path}.`);
    if (host && lifeOf(Number(pid)) === life)
      throw new InputError(`${folder} is in use by another run (process ${pid}). Wait for it, or use another --out.`);
    release();
  }
}
