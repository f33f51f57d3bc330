import { styleText } from "node:util";
import type { Status, Verdict } from "../ladder/model/outcome.ts";
import { printable } from "../ladder/wording.ts";

export type Stream = Pick<NodeJS.WriteStream, "write"> & { isTTY?: boolean };

/** What a command has of its process. */
export interface Io {
  /** When the process began, if it was for this command. */
  startedAt?: number;
  /** Only a rollout asks a question. */
  stdin?: () => NodeJS.ReadableStream;
  stdout: Stream;
  stderr: Stream;
  /** Aborted by the first Ctrl-C or SIGTERM. */
  interrupt: AbortSignal;
  /** The words of its command line, for a command that starts itself again in the background. */
  args?: string[];
}

export const EXIT = { passed: 0, failed: 1, usage: 2, incomplete: 3 };

export function exitCodeOf(verdict: Verdict): number {
  return verdict === "fail" ? EXIT.failed : verdict === "incomplete" ? EXIT.incomplete : EXIT.passed;
}

type Style = Parameters<typeof styleText>[0];

const STYLES: Partial<Record<Status | Verdict | "heading" | "quiet", Style>> = {
  pass: "green",
  "pass-with-exceptions": "yellow",
  fail: ["red", "bold"],
  error: "red",
  warn: "yellow",
  waived: "yellow",
  unjudged: "yellow",
  stale: "yellow",
  incomplete: "yellow",
  heading: "bold",
  quiet: "dim",
};

/** Plain text, or text with the meaning that gives it its colour. */
export type Span = string | [keyof typeof STYLES, string];

export function plainText(spans: Span[]): string {
  return spans.map((span) => (typeof span === "string" ? span : span[1])).join("");
}

/** All text goes through here, so no escape code from a node or a file reaches the terminal. */
export class Terminal {
  private readonly coloured: boolean;

  constructor(readonly stream: Stream) {
    this.coloured = !!stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  }

  format(...spans: Span[]): string {
    return spans
      .map((span) => {
        const style = typeof span === "string" ? undefined : STYLES[span[0]];
        const text = printable(typeof span === "string" ? span : span[1]);
        return style && this.coloured ? styleText(style, text, { validateStream: false }) : text;
      })
      .join("");
  }

  line(...spans: Span[]): void {
    this.stream.write(`${this.format(...spans)}\n`);
  }
}

/** JSON may hold the C1 control codes as they are, which a terminal would act on. */
export function printJson({ stdout }: Io, document: unknown): void {
  const json = JSON.stringify(document, null, 2).replace(
    /[\u007f-\u009f]/g,
    (char) => `\\u00${char.charCodeAt(0).toString(16)}`,
  );
  stdout.write(`${json}\n`);
}
