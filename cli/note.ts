import { type Acceptance, judgeRecord, narrowed } from "../ladder/judge/acceptance.ts";
import { latestAttempt } from "../ladder/record/entries.ts";
import { withRecord } from "../ladder/record/write.ts";
import { quoteAll } from "../ladder/remote/shell.ts";
import { addNote } from "../ladder/run/note.ts";
import { count } from "../ladder/wording.ts";
import { nearby } from "../reports/commands.ts";
import { acceptanceJson } from "../reports/exports/json.ts";
import { nextCommand, printNext } from "./next.ts";
import { printStanding, printVerdict } from "./summary.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

export function note(io: Io, folder: string, text: string, flags: { nodes?: string; json?: boolean }): Promise<number> {
  return withRecord(folder, undefined, async (record) => {
    const before = unexplainedIn(judgeRecord(record));
    addNote(record, text, flags.nodes);
    const acceptance = judgeRecord(record);
    const { number, noteNodes } = latestAttempt(record);
    const left = unexplainedIn(acceptance);
    const next = nextCommand(acceptance) ?? quoteAll(["ladder", "report", nearby(folder)]);
    if (flags.json) {
      printJson(io, { ...acceptanceJson(acceptance), next });
      return EXIT.passed;
    }
    const terminal = new Terminal(io.stdout);
    const about = flags.nodes === undefined ? "failures for which no node was blamed" : flags.nodes;
    const settled = before > left ? ` It explains ${count(before - left, "finding")}.` : "";
    terminal.line(`Recorded as attempt ${number}, about ${about}.${settled}`);
    const asked = noteNodes ? narrowed(acceptance, noteNodes) : acceptance;
    printStanding(terminal, asked);
    terminal.line();
    printVerdict(terminal, acceptance);
    if (!printNext(terminal, acceptance, asked)) terminal.line(`Next: ${next}`);
    return EXIT.passed;
  });
}

function unexplainedIn({ findings }: Acceptance): number {
  return findings.filter(({ needsNoteOn }) => needsNoteOn).length;
}
