import { appendFileSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import { EVIDENCE_MANIFEST, manifestText, readManifest, sha256 } from "../ladder/record/manifest.ts";
import {
  addRevision,
  DRAFT_FOLDER,
  ENDINGS,
  lastRevision,
  pathsIn,
  REVISION_FILE,
  type ReportPaths,
  type Revision,
  revisionFolder,
} from "../ladder/record/revisions.ts";
import { assetsCsv, measurementsCsv } from "./exports/csv.ts";
import { acceptanceJson } from "./exports/json.ts";
import { junitXml } from "./exports/junit.ts";
import { markdownSummary } from "./exports/markdown.ts";
import { renderPages } from "./html.ts";
import { printPdf } from "./pdf.ts";
import { watermarkOf } from "./view/identity.ts";

/** Renders the next revision beside the earlier ones. If the PDF cannot be made, all else still is. The caller holds the lock. */
export async function writeRevision(
  acceptance: Acceptance,
  withPdf: boolean,
): Promise<{ paths: ReportPaths; pdfProblem?: string; missingEvidence: number }> {
  const { record, plan, verdict } = acceptance;
  const { folder, header } = record;
  const manifest = manifestText(folder, EVIDENCE_MANIFEST);
  const stamp: Revision = {
    revision: lastRevision(folder) + 1,
    digest: sha256(manifest),
    manifestLength: manifest.length,
  };
  const watermark = watermarkOf(record);
  const listed = [...readManifest(folder, EVIDENCE_MANIFEST).keys()];
  const missingEvidence = listed.filter((path) => !existsSync(join(folder, path))).length;
  const identity = { ...stamp, reportId: `${header.id}-r${stamp.revision}`, watermark, missingEvidence };
  const safe = (text: string | undefined): string | undefined =>
    text
      ?.normalize("NFKD")
      .replace(/[^\w-]+/g, "-")
      .slice(0, 40)
      .replace(/^-+|-+$/g, "");
  const name = [safe(plan.cluster), safe(plan.ticket), "acceptance", identity.reportId, verdict]
    .filter(Boolean)
    .join("_");

  const draft = join(folder, DRAFT_FOLDER);
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { recursive: true });
  const file = (kind: keyof typeof ENDINGS): string => join(draft, name + ENDINGS[kind]);
  const pages = renderPages(acceptance, identity);
  writeFileSync(file("html"), pages.screen);
  writeFileSync(
    file("json"),
    `${JSON.stringify({ report: identity.reportId, digest: stamp.digest, ...acceptanceJson(acceptance) }, null, 1)}\n`,
  );
  writeFileSync(file("junit"), junitXml(acceptance));
  writeFileSync(file("markdown"), markdownSummary(acceptance, identity));
  writeFileSync(file("assets"), assetsCsv(acceptance));
  for (const piece of measurementsCsv(acceptance)) appendFileSync(file("measurements"), piece);
  writeFileSync(join(draft, REVISION_FILE), `${JSON.stringify(stamp)}\n`);
  const pdf = withPdf
    ? await printPdf(pages, plan.paper).catch((error: Error) => error.message.split("\n")[0] ?? "")
    : undefined;
  if (typeof pdf === "object") writeFileSync(file("pdf"), pdf);

  addRevision(folder, stamp.revision);
  return {
    paths: pathsIn(folder, revisionFolder(stamp.revision)),
    pdfProblem: typeof pdf === "string" ? pdf : undefined,
    missingEvidence,
  };
}
