import { existsSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { join, resolve } from "node:path";
import { filesBelow } from "./files.ts";
import { addToManifest, REPORTS_MANIFEST, readManifest, sha256 } from "./manifest.ts";

/** The file in each report's folder that ties it to the manifest as it then stood. */
export const REVISION_FILE = "revision.json";

export interface Revision {
  revision: number;
  /** SHA-256 of the evidence manifest's first `manifestLength` characters. */
  digest: string;
  manifestLength: number;
}

export const ENDINGS = {
  html: ".html",
  pdf: ".pdf",
  json: ".json",
  junit: ".junit.xml",
  measurements: ".measurements.csv",
  assets: ".assets.csv",
  markdown: ".md",
};

/** Null for a file that was not made. */
export type ReportPaths = Record<keyof typeof ENDINGS, string | null>;

/** The highest revision that exists or once did; 0 if there is none. */
export function lastRevision(folder: string): number {
  const present = existsSync(join(folder, "reports")) ? readdirSync(join(folder, "reports")) : [];
  const listed = [...readManifest(folder, REPORTS_MANIFEST).keys()].map((path) => path.split("/")[1] ?? "");
  return Math.max(
    0,
    ...[...present, ...listed].filter((name) => /^r\d+$/.test(name)).map((name) => Number(name.slice(1))),
  );
}

export function revisionFolder(revision: number): string {
  return `reports/r${String(revision).padStart(3, "0")}`;
}

/** Whether the evidence manifest still begins as it did when the latest revision was made. */
export function keepsRevisions(folder: string, manifest: string): boolean {
  const last = lastRevision(folder);
  const path = `${revisionFolder(last)}/${REVISION_FILE}`;
  const stamp = existsSync(join(folder, path)) ? readFileSync(join(folder, path)) : undefined;
  // An altered report is for `verify` to name. It does not keep the record from being read.
  if (!stamp || readManifest(folder, REPORTS_MANIFEST).get(path) !== sha256(stamp)) return !last || !!manifest;
  const { digest, manifestLength }: Revision = JSON.parse(stamp.toString());
  return sha256(manifest.slice(0, manifestLength)) === digest;
}

/** Where a revision is put together. */
export const DRAFT_FOLDER = "reports/.new";

/** Hashes the draft, and only then gives it its place, so that an accident never leaves a revision without hashes. */
export function addRevision(folder: string, revision: number): void {
  const files = readdirSync(join(folder, DRAFT_FOLDER)).map((name) => `${DRAFT_FOLDER}/${name}`);
  addToManifest(folder, REPORTS_MANIFEST, files.sort(), (path) => path.replace(DRAFT_FOLDER, revisionFolder(revision)));
  placeRevision(folder);
}

/** Moves the draft to its place if it has been hashed. */
export function placeRevision(folder: string): void {
  const stamp = join(folder, DRAFT_FOLDER, REVISION_FILE);
  if (!existsSync(stamp)) return;
  const part = revisionFolder(lastRevision(folder));
  if (readManifest(folder, REPORTS_MANIFEST).get(`${part}/${REVISION_FILE}`) === sha256(readFileSync(stamp)))
    renameSync(join(folder, DRAFT_FOLDER), join(folder, part));
}

export function pathsIn(folder: string, part: string): ReportPaths {
  const files = filesBelow(folder, part).filter((path) => !path.endsWith(`/${REVISION_FILE}`));
  const paths = Object.entries(ENDINGS).map(([kind, ending]) => [
    kind,
    files.filter((path) => path.endsWith(ending)).map((path) => resolve(folder, path))[0] ?? null,
  ]);
  return Object.fromEntries(paths);
}

export function latestReports(folder: string): ReportPaths {
  return pathsIn(folder, revisionFolder(lastRevision(folder)));
}
