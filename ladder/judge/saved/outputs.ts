// The one step in front of every reader: a saved file, taken apart into what each host printed.
import { complains } from "../../../parsers/failures.ts";
import { type Labelled, readLabels } from "../../../parsers/prefixes.ts";
import { groupBy } from "../../collections.ts";
import { expandHostlist } from "../../inventory/hostlist.ts";

/** How one output of a tool is told from the next. */
export interface OutputShape {
  /** What an output holds only once for the same captures. Where it comes again, another output begins. */
  opener?: RegExp;
  /** For a tool that is run on one host for all: how a file begins that has no collector's labels, and is not searched for them. */
  unlabelled?: RegExp;
  /** Lines of results. */
  body: RegExp;
  /** For a tool whose lines may read like any program's failure: those that are its own all the same. */
  prints?: RegExp;
  /** Where hosts write one output together: whether these did. Their reader tells one job from the next. */
  sharedJob?(texts: string[], areRanks: boolean): boolean;
}

/** The id of a remark on what a saved output does not show, or has that no rule is for. */
export const UNREAD = "output.not-judged";

export interface Output {
  /** Null where the file holds one output and does not say whose. */
  host: string | null;
  /** Its name is only its place in the file. */
  numbered?: true;
  text: string;
  exitCode: number;
}

/** Results that come before any opener are the end of an output whose start is lost. They stand alone, to be refused. */
function cutAtOpeners(text: string, { opener, body, sharedJob }: OutputShape): string[] {
  if (!opener || sharedJob) return [text];
  const starts = [0];
  const seen = new Set<string>();
  for (const found of text.matchAll(new RegExp(opener, "gm"))) {
    const key = found.slice(1).join();
    if (seen.size ? seen.has(key) : body.test(text.slice(0, found.index))) {
      starts.push(found.index);
      seen.clear();
    }
    seen.add(key);
  }
  return starts.map((start, index) => text.slice(start, starts[index + 1]));
}

function textOf(runs: Labelled[]): string {
  return runs.map(({ text, exitCode }) => (exitCode ? "" : text)).join("");
}

const NUMBERED = /^(task|rank) (\d{1,5})$/;

/** The ranks of a job are one output. Hosts that each ran a job of their own are not. */
function isOneJob(runs: Labelled[], { sharedJob }: OutputShape): boolean {
  if (!sharedJob) return false;
  const written = [...groupBy(runs, ({ label }) => label)]
    .map(([label, own]) => ({ label, text: textOf(own) }))
    .filter(({ text }) => text.trim());
  const areRanks = written.every(({ label }) => label === null || /(task|rank) \d+$/.test(label));
  const texts = written.map(({ text }) => text);
  return written.length > 1 && sharedJob(texts, areRanks);
}

/** A task that printed nothing shows only as a gap among the numbers. */
function silentTasks(runs: Labelled[]): Labelled[] {
  const labels = new Set(runs.map(({ label }) => label));
  const numbered = [...labels].map((label) => NUMBERED.exec(label ?? "")).filter((found) => found !== null);
  const last = numbered.length > 1 ? numbered.reduce((most, [, , number]) => Math.max(most, Number(number)), 0) : 0;
  const due = Array.from({ length: last }, (_, number) => `${numbered[0]?.[1]} ${number}`);
  return due.flatMap((label) => (labels.has(label) ? [] : { label, text: "" }));
}

export function ownLines({ body, opener }: OutputShape): RegExp {
  return new RegExp([body, opener].flatMap((pattern) => pattern?.source ?? []).join("|"), "m");
}

function byHost(runs: Labelled[]): Map<string | null, Labelled[]> {
  const each = runs.flatMap((run) =>
    run.label && /^[\w.,-]*(\[[\d,-]+\][\w.,-]*)*$/.test(run.label) && /[[,]/.test(run.label)
      ? expandHostlist(run.label).map((label) => ({ ...run, label }))
      : run,
  );
  return groupBy(each, ({ label }) => label);
}

export function outputsIn(file: string, layout: OutputShape): Output[] {
  const isOwn = ownLines(layout);
  const printed = layout.unlabelled?.test(file) ? [{ label: null, text: file }] : readLabels(file, isOwn);
  const hosts = byHost(
    isOneJob(printed, layout)
      ? printed.map((run) => (run.exitCode ? run : { ...run, label: null }))
      : [...printed, ...silentTasks(printed)],
  );
  const whole = layout.sharedJob ? textOf(printed) : "";
  const outputs = [...hosts].flatMap(([host, own]): Output[] => {
    const text = textOf(own);
    const ending = own.find(({ exitCode }) => exitCode);
    // Beside labelled output, what has no label is mostly a prompt or a command line.
    if (host === null && hosts.size > 1 && !ending && !isOwn.test(text) && !complains(text, layout.prints ?? isOwn))
      return [];
    // A job's script often lists its hosts first.
    if (host && !ending && !text.trim() && whole.includes(` ${host} device `)) return [];
    const exitCode = ending?.exitCode ?? 0;
    if (!text.trim()) return [{ host, text: ending?.text ?? "", exitCode }];
    const pieces = cutAtOpeners(text, layout);
    const each = pieces.map((piece, index): Output => {
      const name =
        host === null && pieces.length > 1 ? { host: `output ${index + 1}`, numbered: true as const } : { host };
      return { ...name, text: piece, exitCode: host === null ? 0 : exitCode };
    });
    return host === null && ending ? [...each, { host, text: ending.text, exitCode }] : each;
  });
  return outputs.length ? outputs : [{ host: null, text: file, exitCode: 0 }];
}
