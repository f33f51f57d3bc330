import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import { writeWhole } from "../ladder/record/files.ts";
import { EVIDENCE_MANIFEST, manifestText, readManifest, sha256 } from "../ladder/record/manifest.ts";
import { lastRevision, type ReportPaths, type Revision } from "../ladder/record/revisions.ts";
import { finishDraft, newDraft } from "./draft.ts";
import { assetsCsv, measurementsCsv } from "./exports/csv.ts";
import { acceptanceJson } from "./exports/json.ts";
import { junitXml } from "./exports/junit.ts";
import { markdownSummary } from "./exports/markdown.ts";
import { renderPages } from "./html.ts";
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
  const file = newDraft(folder, [plan.cluster, plan.ticket, "acceptance", identity.reportId, verdict]);
  const pages = renderPages(acceptance, identity);
  writeFileSync(file("html"), pages.screen);
  writeFileSync(
    file("json"),
    `${JSON.stringify({ report: identity.reportId, digest: stamp.digest, ...acceptanceJson(acceptance) }, null, 1)}\n`,
  );
  writeFileSync(file("junit"), junitXml(acceptance));
  writeFileSync(file("markdown"), markdownSummary(acceptance, identity));
  writeWhole(file("assets"), assetsCsv(acceptance));
  writeWhole(file("measurements"), measurementsCsv(acceptance));
  return {
    ...(await finishDraft(folder, stamp, file("pdf"), withPdf ? pages : undefined, plan.paper)),
    missingEvidence,
  };
}
