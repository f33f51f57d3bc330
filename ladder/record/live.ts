// How other processes see and stop a run: its lock holds its progress, and a file beside that asks it to end.

import { existsSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ifThere } from "./files.ts";
import { type Lock, locksIn, ownLock } from "./lock.ts";

export interface Live {
  attempt: number;
  /** The last lines that it printed, and how many it has printed in all. */
  lines: string[];
  printed: number;
  /** The step that it is in. */
  now: string;
}

export type RunUnderWay = Lock & Live;

/** A run writes every second, unless a large report keeps it busy. */
const SILENCE_MS = 10 * 60_000;

export function tell(folder: string, live: Live): void {
  const draft = join(folder, `.live-${process.pid}`);
  try {
    writeFileSync(draft, JSON.stringify(live));
    renameSync(draft, join(folder, ownLock()));
  } catch {
    // A full disk is met and reported where the run stores its results.
  }
}

/** Other commands take the lock too, and leave it empty. A run on another machine counts for as long as it writes. */
export function runUnderWay(folder: string): RunUnderWay | undefined {
  for (const lock of existsSync(folder) ? locksIn(folder) : []) {
    const written = statSync(join(folder, lock.name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    const text = ifThere(folder, lock.name)?.toString();
    const isAlive = lock.host ? Date.now() - written < SILENCE_MS : !lock.isDead;
    if (isAlive && text?.endsWith("}")) return { ...lock, ...JSON.parse(text) };
  }
  return undefined;
}

function requestFile(folder: string, lock: string): string {
  return join(folder, `stop-${lock}`);
}

/**
 * Asks through a file. Unlike a signal, that reaches another user's run and one on another machine, and asking twice
 * does no harm.
 */
export function askToStop(folder: string, { name }: Lock): () => void {
  writeFileSync(requestFile(folder, name), "");
  return () => rmSync(requestFile(folder, name), { force: true });
}

export function isAskedToStop(folder: string): boolean {
  return existsSync(requestFile(folder, ownLock()));
}
