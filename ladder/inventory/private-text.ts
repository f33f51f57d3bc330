import { distinct, groupBy } from "../collections.ts";
import { InputError } from "../input-error.ts";
import type { Plan } from "./plan.ts";
import type { SiteCheck } from "./schemas/gates.ts";
import type { Variable } from "./schemas/keys.ts";

export const HIDDEN = "[hidden]";

/** A shorter value also occurs by chance, and masking it would garble what tools print. */
const SHORTEST = 6;

/** `gate` is the one whose command printed the text, where that is known. */
export type Mask = (text: string, gate?: string) => string;

function replacing(pieces: string[], edge = ""): Mask | undefined {
  const sources = distinct(pieces)
    .sort((a, b) => b.length - a.length)
    .map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`${edge}(?:${sources.join("|")})${edge}`, "g");
  return sources.length ? (text) => text.replace(pattern, HIDDEN) : undefined;
}

/** A long line is shortened before it is masked, and may then hold only the start of a value. */
const SHORTEST_CUT_TEXT = 200;
const TELLING_START = 24;

function withoutStartOf(text: string, piece: string): string {
  const head = piece.slice(0, SHORTEST);
  let [kept, done] = ["", 0];
  for (let at = text.indexOf(head); at >= 0; at = text.indexOf(head, Math.max(done, at + 1))) {
    let length = head.length;
    while (length < piece.length && text[at + length] === piece[length]) length++;
    if (length < TELLING_START && at + length < text.length) continue;
    kept += `${text.slice(done, at)}${HIDDEN}`;
    done = at + length;
  }
  return `${kept}${text.slice(done)}`;
}

/** Replaces these texts, each of their lines, and the password of a URL among them. Undefined if there is nothing to replace. */
function maskOf(texts: string[]): Mask | undefined {
  const pieces = distinct(
    texts
      .flatMap((text) => [text, ...text.split("\n"), /:\/\/[^/@:]*:([^@]+)@/.exec(text)?.[1] ?? ""])
      .map((piece) => piece.trim())
      .filter(({ length }) => length >= SHORTEST),
  );
  const whole = replacing(pieces);
  return (
    whole && ((text) => (text.length < SHORTEST_CUT_TEXT ? whole(text) : pieces.reduce(withoutStartOf, whole(text))))
  );
}

/** The names of the controller's variables that the inventory takes values from. */
function sourceNames({ env, nccl }: Pick<Plan, "env"> & Partial<Pick<Plan, "nccl">>): string[] {
  const values = [...Object.values(env), ...Object.values(nccl?.env ?? {})];
  return distinct(values.flatMap((value) => (typeof value === "string" ? [] : value.fromEnv)));
}

/** Their values, by name. Throws for one that is not set or cannot be masked. */
export function readSources(plan: Parameters<typeof sourceNames>[0]): Record<string, string> {
  const entries = sourceNames(plan).map((name) => {
    const value = process.env[name] ?? "";
    if (!value) throw new InputError(`${name} is not set, and the inventory takes a value from it (fromEnv).`);
    if (value.trim().length < SHORTEST)
      throw new InputError(`${name} has fewer than ${SHORTEST} characters, too few to be masked in what tools print.`);
    return [name, value];
  });
  return Object.fromEntries(entries);
}

function sourceValues(plan: Plan): string[] {
  return sourceNames(plan).map((name) => process.env[name] ?? "");
}

/** Masks those values, as far as they are set. */
export function sourceMask(plan: Plan): Mask | undefined {
  return maskOf(sourceValues(plan));
}

/** Whether a report may show this value of `nccl.env`. */
export function isPublicSetting(name: string, value: Variable): value is string {
  return name.startsWith("NCCL_") && typeof value === "string";
}

const VERSION_NUMBER = /^\d+(\.\d+)+$/;

/** A program that refuses an argument repeats it. These are the words that could be a secret, however short. */
function tellingWords(text: string): string[] {
  const words = text.split(/[\s'"=:@;,|&()<>]+/).map((word) => word.replace(/^\W+|\W+$/g, ""));
  return words.filter((word) => word.length >= 4 && !VERSION_NUMBER.test(word));
}

/** For text that comes straight from a node. It is one mask, since one private value may lie inside another. */
export function wholeMask(plans: Plan[], alsoPrivate: string[] = []): Mask | undefined {
  return reportMask(plans, [...plans.flatMap(sourceValues), ...alsoPrivate]);
}

/** Masks what these inventories keep from the reports, in text that a node printed. A version number stays. */
export function reportMask(plans: Plan[], alsoPrivate: string[] = []): Mask | undefined {
  const variables = plans
    .flatMap(({ env, nccl }) => [
      ...Object.entries(env),
      ...Object.entries(nccl.env).filter((entry) => !isPublicSetting(...entry)),
    ])
    .flatMap(([name, value]) => (typeof value === "string" ? { name, value } : []));
  const checks = plans.flatMap(({ siteChecks, soak }): Pick<SiteCheck, "id" | "command" | "showCommand">[] => [
    ...siteChecks,
    ...(soak?.command ? [{ id: "soak", command: soak.command }] : []),
  ]);
  const hiddenCommands = (some: typeof checks): string[] =>
    some.flatMap(({ command, showCommand }) => (showCommand ? [] : command));
  const everywhere = maskOf([
    ...variables.flatMap(({ name, value }) => [`${name}=${value}`, VERSION_NUMBER.test(value) ? "" : value]),
    ...hiddenCommands(checks),
    ...alsoPrivate,
  ]);
  // The vendors' tools print none of these words but by chance, so only a site check's own output is masked word by word.
  const byCheck = new Map(
    [...groupBy(checks, ({ id }) => id)].map(([id, same]) => {
      const texts = [...hiddenCommands(same), ...variables.map(({ value }) => value)];
      return [id, replacing(texts.flatMap(tellingWords), "\\b")];
    }),
  );
  if (!everywhere && !byCheck.size) return undefined;
  return (text, gate = "") => (byCheck.get(gate) ?? String)((everywhere ?? String)(text));
}
