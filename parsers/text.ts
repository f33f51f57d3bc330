import { stripVTControlCharacters } from "node:util";

/** The text is empty, cut off, or not this tool's output. */
export class Unreadable extends Error {}

export function unreadable(expected: string, text: string): Unreadable {
  const first = /\S.{0,119}/.exec(plain(text.slice(0, 4000)))?.[0];
  return new Unreadable(`could not read ${expected}: ${first ? `the output begins "${first}"` : "no output"}`);
}

/** The text without terminal codes and carriage returns. Some tools colour their output even into a file. */
export function plain(text: string): string {
  const uncoloured = text.includes("\x1b") ? stripVTControlCharacters(text) : text;
  return uncoloured.replace(/\r\n?/g, "\n").replaceAll("\u00a0", " ");
}

/** No tool prints a longer line that matters. Cutting there bounds the work of every per-line pattern. */
export const LONGEST_LINE = 4096;

/** Trimmed lines, blank ones left out. */
export function lines(text: string): string[] {
  return plain(text)
    .split("\n")
    .map((line) => line.trim().slice(0, LONGEST_LINE))
    .filter(Boolean);
}

export function words(line: string): string[] {
  return line.split(/\s+/);
}

/** The number that a value starts with ("81559 MiB", "16x"). "N/A" and its kin are null, never zero. */
export function leadingNumber(value: string | null | undefined): number | null {
  const digits = /^-?\d+(\.\d+)?(e[+-]?\d+)?/i.exec(value ?? "")?.[0];
  return digits === undefined ? null : Number(digits);
}

/** The first capture of the first line that matches. */
export function capture(all: string[], pattern: RegExp): string | null {
  for (const line of all) {
    const found = pattern.exec(line)?.[1];
    if (found !== undefined) return found;
  }
  return null;
}

/** The runs of lines that each begin with a heading. */
export function sections(all: string[], heading: RegExp): { head: RegExpExecArray; body: string[] }[] {
  const found: { head: RegExpExecArray; body: string[] }[] = [];
  for (const line of all) {
    const head = heading.exec(line);
    if (head) found.push({ head, body: [] });
    else found.at(-1)?.body.push(line);
  }
  return found;
}

const COMPLAINT =
  /\b(error|iberror|fatal|fail(ed|ure)?|unable|cannot|can't|could not|couldn't|denied|refused|invalid|not found|no such)\b/i;

/** The first line that reads as a complaint. What follows it is mostly its echo, or a program's usage. */
export function firstComplaint(output: string): string | undefined {
  return lines(output.slice(0, 1e6))
    .find((line) => COMPLAINT.test(line) && !/^<|NCCL INFO|\bwarning\b/i.test(line))
    ?.slice(0, 300);
}

/** The last thing that a program said, short enough for a message. */
export function lastLine(output: string): string | undefined {
  return lines(output.slice(-2000)).at(-1)?.slice(0, 200);
}

/** nccl-tests and NCCL cut a host's name at its first dot. */
export function shortName(hostname: string): string {
  return hostname.split(".")[0] ?? "";
}
