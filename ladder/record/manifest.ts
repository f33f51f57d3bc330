import { createHash, hash } from "node:crypto";
import {
  appendFileSync,
  closeSync,
  existsSync,
  fsyncSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  renameSync,
} from "node:fs";
import { join, relative } from "node:path";

/** Both are in the format of `sha256sum`, and only ever grow. */
export const EVIDENCE_MANIFEST = "evidence.sha256";
export const REPORTS_MANIFEST = "reports.sha256";

export function sha256(data: string | Buffer): string {
  return hash("sha256", data);
}

const PIECE = Buffer.allocUnsafe(1 << 20);

/** In pieces, since an export may have hundreds of megabytes. */
export function sha256OfFile(path: string): string {
  const [file, sum] = [openSync(path, "r"), createHash("sha256")];
  try {
    for (let length = readSync(file, PIECE); length; length = readSync(file, PIECE))
      sum.update(PIECE.subarray(0, length));
    return sum.digest("hex");
  } finally {
    closeSync(file);
  }
}

/** For a file that a run which is under way may remove at any moment. */
export function ifThere(folder: string, path: string): Buffer | undefined {
  try {
    return readFileSync(join(folder, path));
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

export function manifestText(folder: string, name: string): string {
  return ifThere(folder, name)?.toString() ?? "";
}

/** Hashes by path. */
export function readManifest(folder: string, name: string): Map<string, string> {
  const lines = manifestText(folder, name).split("\n").filter(Boolean);
  return new Map(lines.map((line) => [line.slice(66), line.slice(0, 64)]));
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

/** `listedAs` gives the path that a file will have, where it is still to be moved. */
export function addToManifest(
  folder: string,
  name: string,
  paths: string[],
  listedAs = (path: string): string => path,
): void {
  const lines = paths.map((path) => `${sha256OfFile(join(folder, path))}  ${listedAs(path)}\n`);
  if (lines.length) writeWhole(join(folder, name), manifestText(folder, name) + lines.join(""));
}
