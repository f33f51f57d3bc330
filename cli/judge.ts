import { InputError } from "../ladder/input-error.ts";
import { readText } from "../ladder/inventory/read-text.ts";
import { plainSpec } from "../ladder/inventory/specs.ts";
import { judgeSaved } from "../ladder/judge/saved/judge-saved.ts";
import { SAVED_TOOLS } from "../ladder/judge/saved/tools.ts";
import { count, suggest } from "../ladder/wording.ts";
import { findingJson } from "../reports/exports/finding.ts";
import { printFindings } from "./findings.ts";
import { verdictWord } from "./summary.ts";
import { exitCodeOf, type Io, printJson, Terminal } from "./terminal.ts";

const MOST_MB = 500;

export function judge(io: Io, tool: string, file: string, flags: { profile?: string; json?: boolean }): number {
  if (!Object.hasOwn(SAVED_TOOLS, tool))
    throw new InputError(`"${tool}" is no tool; ${suggest(tool, Object.keys(SAVED_TOOLS))}`);
  const spec = flags.profile === undefined ? undefined : plainSpec(flags.profile);
  const { verdict, hosts, findings, checks, measurements } = judgeSaved(tool, readText(file, MOST_MB), spec);
  if (flags.json) {
    printJson(io, { verdict, findings: findings.map(findingJson), measurements });
  } else {
    const terminal = new Terminal(io.stdout);
    const basis = spec ? `against ${spec.profile}` : "by the rules that need no profile";
    terminal.line(
      `${file}: `,
      verdictWord(verdict),
      `. ${hosts.length > 1 ? `${hosts.length} hosts, ` : ""}${count(measurements.length, "measurement")}, ${count(checks.length, "check")} ${basis}.`,
    );
    printFindings(terminal, findings);
  }
  return exitCodeOf(verdict);
}
