// Reading and writing a folder that a run may be changing, or may have left half written.

import {
  appendFileSync,
  closeSync,
  existsSync,
  fsyncSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
} from "node:fs";
import { join, relative } from "node:path";

/** For a file that a run which is under way may remove at any moment. */
export function ifThere(folder: string, path: string): Buffer | undefined {
  try {
    return readFileSync(join(folder, path));
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

/** Every file below `part` of the folder, as paths from the folder. Dotfiles are a file manager's, not ours. */
export function filesBelow(folder: string, part: string): string[] {
  if (!existsSync(join(folder, part))) return [];
  const found = readdirSync(join(folder, part), { recursive: true, withFileTypes: true });
  const paths = found.filter((item) => item.isFile()).map((item) => relative(folder, join(item.parentPath, item.name)));
  return paths.filter((path) => !path.includes("/.")).sort();
}

/** All or nothing, whenever the process dies. */
export function writeWhole(path: string, data: string | Iterable<string>): void {
  const draft = `${path}.new`;
  const file = openSync(draft, "w");
  try {
    for (const piece of typeof data === "string" ? [data] : data) appendFileSync(file, piece);
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
  renameSync(draft, path);
}
