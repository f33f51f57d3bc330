import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { distinct } from "../collections.ts";
import { filesBelow } from "./files.ts";
import { EVIDENCE_MANIFEST, manifestText, REPORTS_MANIFEST, readManifest, sha256, sha256OfFile } from "./manifest.ts";
import { headerText, isAcceptance } from "./read.ts";
import { REVISION_FILE, type Revision } from "./revisions.ts";

export interface Verification {
  files: number;
  altered: { path: string; how: "changed" | "removed" | "added" }[];
  /** Attempts whose process is still running or died, and that have no hashes yet. */
  unsealed: string[];
  revisions: Revision[];
}

export function verifyFolder(folder: string): Verification {
  if (isAcceptance(folder) || !existsSync(join(folder, EVIDENCE_MANIFEST))) headerText(folder);
  const hashes = new Map([...readManifest(folder, EVIDENCE_MANIFEST), ...readManifest(folder, REPORTS_MANIFEST)]);
  const altered: Verification["altered"] = [];
  for (const [path, hash] of hashes) {
    if (!existsSync(join(folder, path))) altered.push({ path, how: "removed" });
    else if (sha256OfFile(join(folder, path)) !== hash) altered.push({ path, how: "changed" });
  }
  const attemptOf = (path: string): string => path.split("/").slice(0, 2).join("/");
  const reports = filesBelow(folder, "reports");
  const unlisted = [...filesBelow(folder, "attempts"), ...reports].filter((path) => !hashes.has(path));
  const isOpen = (path: string): boolean =>
    path.startsWith("attempts/") && !hashes.has(`${attemptOf(path)}/attempt.json`);
  for (const path of unlisted) if (!isOpen(path)) altered.push({ path, how: "added" });

  const intact = reports.filter((path) => path.endsWith(REVISION_FILE) && !altered.some((file) => file.path === path));
  const revisions = intact.map((path): Revision => JSON.parse(readFileSync(join(folder, path), "utf8")));
  const manifest = manifestText(folder, EVIDENCE_MANIFEST);
  if (revisions.some(({ digest, manifestLength }) => sha256(manifest.slice(0, manifestLength)) !== digest)) {
    altered.push({ path: EVIDENCE_MANIFEST, how: manifest ? "changed" : "removed" });
  }
  return { files: hashes.size, altered, unsealed: distinct(unlisted.filter(isOpen).map(attemptOf)), revisions };
}
