import { dirname } from "node:path/posix";
import { cached } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Check } from "../../ladder/judge/check.ts";
import { readEvidence, type StoredCommand } from "../../ladder/record/evidence-file.ts";
import { shortened } from "../../ladder/wording.ts";
import { plain } from "../../parsers/text.ts";
import { marksIn } from "./places.ts";

export interface Excerpt {
  file: string;
  /** With how it ended. Empty where the file holds no such command. */
  command: string;
  lines: { text: string; isMarked: boolean }[];
}

const MOST_FILES_HELD = 8;
const LEFT_OUT = { text: "…", isMarked: false };

/** Cuts the lines behind findings from the stored output. */
export class Excerpts {
  private readonly files = new Map<string, StoredCommand[]>();

  constructor(private readonly acceptance: Pick<Acceptance, "record" | "history">) {}

  /** `context` lines either side of the one that the value was read from, and the line that names its part. */
  of(check: Check, context: number): Excerpt | undefined {
    const { evidence, node } = check;
    if (!evidence) return undefined;
    const { mask = String } = this.acceptance.history.terms;
    // What a host's own log showed is in a file beside the launcher's.
    const stored = [evidence, ...(node ? [`${dirname(evidence)}/log-${node}.txt`] : [])].flatMap((file) =>
      this.read(file).map((command) => ({ file, ...command })),
    );
    // A job's value may come from any of its commands.
    const outputs = stored
      .filter(({ name }) => name === (check.command ?? name))
      .map((command) => {
        const lines = mask(plain(`${command.stdout}\n${command.stderr}`), check.gate)
          .split("\n")
          .filter((line) => line.trim());
        return { ...command, lines, ...marksIn(lines, check) };
      });
    const output = outputs.find(({ marked }) => marked.length) ?? (check.command ? outputs[0] : undefined);
    if (!output) return { file: evidence, command: "", lines: [] };
    const { file, name, ending, lines, marked, heading } = output;
    // A tool that fails says why at the end.
    const [first = heading ?? (ending === "exit 0" ? 0 : lines.length - 1)] = marked;
    const from = Math.max(0, Math.min(first - (marked.length ? context : 0), lines.length - 2 * context - 1));
    const row = (at: number): Excerpt["lines"][number] => ({
      text: shortened(lines[at] ?? "", 220),
      isMarked: marked.includes(at),
    });
    const above =
      heading !== undefined && heading < from ? [row(heading), ...(heading + 1 < from ? [LEFT_OUT] : [])] : [];
    const around = lines.slice(from, from + 2 * context + 1).map((_, step) => row(from + step));
    return { file, command: `${name} (${ending})`, lines: [...above, ...around] };
  }

  private read(path: string): StoredCommand[] {
    if (this.files.size > MOST_FILES_HELD) this.files.clear();
    return cached(this.files, path, () => readEvidence(this.acceptance.record.folder, path));
  }
}
