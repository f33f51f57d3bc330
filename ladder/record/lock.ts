import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { InputError } from "../input-error.ts";
import { hasEnded, lifeOf } from "../processes.ts";

const HERE = encodeURIComponent(hostname());

export function ownLock(): string {
  return `lock-${process.pid}-${lifeOf(process.pid)}-${HERE}`;
}

export interface Lock {
  name: string;
  pid: number;
  /** Absent for this machine. */
  host?: string;
  /** On another machine that cannot be told. */
  isDead: boolean;
}

export function locksIn(folder: string): Lock[] {
  return readdirSync(folder).flatMap((name) => {
    const [, pid, life, host] = /^lock-(\d+)-(\w+)-(.*)$/.exec(name) ?? [];
    if (!pid) return [];
    const isHere = host === HERE;
    return { name, pid: Number(pid), host: isHere ? undefined : host, isDead: isHere && hasEnded(Number(pid), life) };
  });
}

/**
 * Takes the folder for one writer, and returns the way to give it back. Each writer leaves a file of its own name and
 * then looks for others', so two that come at once cannot both miss the other. A dead writer's file is removed.
 */
export function lockFolder(folder: string): () => void {
  const own = ownLock();
  const inUse = (pid: string | number): InputError =>
    new InputError(`${folder} is in use by another run (process ${pid}). Wait for it, or use another --out.`);
  if (existsSync(join(folder, own))) throw inUse(process.pid);
  writeFileSync(join(folder, own), "");
  const remove = (name: string): void => rmSync(join(folder, name), { force: true });
  for (const { name, pid, host, isDead } of locksIn(folder)) {
    if (name === own) continue;
    if (isDead) {
      remove(name);
      continue;
    }
    remove(own);
    if (!host) throw inUse(pid);
    throw new InputError(
      `${folder} is in use by process ${pid} on ${host}. If that run is dead, remove ${join(folder, name)}.`,
    );
  }
  return () => remove(own);
}
