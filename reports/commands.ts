// The commands that the terminal and the work list print, ready to be typed.

import { relative } from "node:path";
import type { Acceptance } from "../ladder/judge/acceptance.ts";
import type { NextStep } from "../ladder/judge/next-step.ts";
import { noteWords } from "../ladder/judge/notes.ts";
import { type AcceptanceRecord, latestAttempt } from "../ladder/record/entries.ts";
import { quoteAll } from "../ladder/remote/shell.ts";
import type { RunOptions } from "../ladder/run/request.ts";

/** A path as one would type it from here. */
export function nearby(path: string): string {
  const short = relative(".", path) || ".";
  return short.startsWith("..") ? path : short;
}

type Options = Pick<RunOptions, "nodes" | "keepGoing" | "watch" | "note"> & { gate?: string };

/** Another run in this folder, by the command that made the last, and with its inventory unless another is given. */
export function runCommand(record: AcceptanceRecord, options: Options, inventory?: string): string {
  const { gate, nodes, keepGoing, watch, note } = options;
  const { command } = record.attempts.findLast(({ kind }) => kind === "run") ?? {};
  return quoteAll([
    "ladder",
    ...(command ? [command] : ["run", "-i", nearby(inventory ?? latestAttempt(record).inventoryPath)]),
    ...["--out", nearby(record.folder)],
    ...Object.entries({ gate, nodes, watch }).flatMap(([name, value]) => (value ? [`--${name}`, value] : [])),
    ...(keepGoing ? ["--keep-going"] : []),
    ...(note ? ["--note", note] : []),
  ]);
}

export function noteCommand({ folder }: AcceptanceRecord, nodes: string[], text?: string): string {
  return quoteAll(["ladder", ...noteWords(nearby(folder), nodes, text)]);
}

export function commandFor(step: NextStep, { record }: Acceptance, inventory?: string): string {
  return step.command === "run" ? runCommand(record, step.options, inventory) : noteCommand(record, step.nodes);
}
