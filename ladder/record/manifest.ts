import { createHash, hash } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { ifThere, writeWhole } from "./files.ts";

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

export function manifestText(folder: string, name: string): string {
  return ifThere(folder, name)?.toString() ?? "";
}

/** Hashes by path. */
export function readManifest(folder: string, name: string): Map<string, string> {
  const lines = manifestText(folder, name).split("\n").filter(Boolean);
  return new Map(lines.map((line) => [line.slice(66), line.slice(0, 64)]));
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
