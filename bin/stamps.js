// A bundle's sources.txt has a line for each file that it was built from. It is current while all read the same.
import { statSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "..");

/** A file that is dated after `began` may have changed during the build, and gets a stamp that never matches. */
export function stampOf(path, began = Number.POSITIVE_INFINITY) {
  const { size, mtimeMs } = statSync(`${ROOT}/${path}`, { throwIfNoEntry: false }) ?? {};
  return `${path}\t${size} ${mtimeMs > began && mtimeMs <= Date.now() ? "changing" : mtimeMs}`;
}
