// A revision's files are put together aside, and get their place only once they are whole.

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  addRevision,
  DRAFT_FOLDER,
  ENDINGS,
  pathsIn,
  REVISION_FILE,
  type ReportPaths,
  type Revision,
  revisionFolder,
} from "../ladder/record/revisions.ts";
import type { Pages } from "./html.ts";
import { printPdf } from "./pdf.ts";

export interface Written {
  paths: ReportPaths;
  pdfProblem?: string;
}

function safe(text: string | undefined): string | undefined {
  return text
    ?.normalize("NFKD")
    .replace(/[^\w-]+/g, "-")
    .slice(0, 40)
    .replace(/^-+|-+$/g, "");
}

/** Returns the path of each kind of file. `words` make their name. */
export function newDraft(folder: string, words: (string | undefined)[]): (kind: keyof typeof ENDINGS) => string {
  const draft = join(folder, DRAFT_FOLDER);
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true });
  return (kind) => join(draft, words.map(safe).filter(Boolean).join("_") + ENDINGS[kind]);
}

/** With `pages` it adds the PDF. If that cannot be made, all else still is. */
export async function finishDraft(
  folder: string,
  stamp: Revision,
  pdfPath: string,
  pages: Pages | undefined,
  paper: "A4" | "Letter",
): Promise<Written> {
  writeFileSync(join(folder, DRAFT_FOLDER, REVISION_FILE), `${JSON.stringify(stamp)}\n`);
  const pdf = pages && (await printPdf(pages, paper).catch((error: Error) => error.message.split("\n")[0] ?? ""));
  if (typeof pdf === "object") writeFileSync(pdfPath, pdf);
  addRevision(folder, stamp.revision);
  return {
    paths: pathsIn(folder, revisionFolder(stamp.revision)),
    pdfProblem: typeof pdf === "string" ? pdf : undefined,
  };
}
