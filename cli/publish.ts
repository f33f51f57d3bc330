import type { Acceptance } from "../ladder/judge/acceptance.ts";
import type { ReportPaths } from "../ladder/record/revisions.ts";
import { quote } from "../ladder/remote/shell.ts";
import { count } from "../ladder/wording.ts";
import { GET_A_BROWSER } from "../reports/browser.ts";
import { nearby } from "../reports/commands.ts";
import type { Written } from "../reports/draft.ts";
import { writeRevision } from "../reports/revision.ts";
import type { Terminal } from "./terminal.ts";

/** Writes the next revision of the reports, and says where it is. */
export async function publish(terminal: Terminal, acceptance: Acceptance, withPdf: boolean): Promise<ReportPaths> {
  return announce(terminal, acceptance.record.folder, await writeRevision(acceptance, withPdf));
}

export function announce(
  terminal: Terminal,
  folder: string,
  { paths, pdfProblem, missingEvidence }: Written & { missingEvidence?: number },
): ReportPaths {
  for (const path of [paths.html, paths.pdf]) if (path) terminal.line(`Report: ${nearby(path)}`);
  if (missingEvidence)
    terminal.line([
      "warn",
      `The folder lacks ${count(missingEvidence, "evidence file")}, and the report says so. \`ladder verify\` lists them.`,
    ]);
  if (pdfProblem)
    terminal.line([
      "warn",
      `No PDF: ${pdfProblem}. ${GET_A_BROWSER}, then run: ladder report ${quote(nearby(folder))}`,
    ]);
  return paths;
}
