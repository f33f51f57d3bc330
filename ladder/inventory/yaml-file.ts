import type { Static, TSchema } from "@sinclair/typebox";
import { Ajv, type ErrorObject } from "ajv";
import { isAlias, isCollection, isMap, isNode, isPair, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import { distinct } from "../collections.ts";
import { InputError } from "../input-error.ts";
import { some } from "../wording.ts";
import { DURATION } from "./duration.ts";
import { readExactText } from "./read-text.ts";

export type KeyPath = (string | number)[];

/** A YAML file that was checked against a schema, and collects what else is wrong with it. */
export interface YamlFile<T> {
  text: string;
  /** Fit for use only where `wellFormed` says so. */
  data: T;
  /** Whether the value of this top-level key passed the schema. */
  wellFormed(key: keyof T): boolean;
  complain(path: KeyPath, message: string): void;
  /** Runs `read`; an input error from it becomes a complaint about this key. */
  at<V>(path: KeyPath, read: () => V): V | undefined;
  /** Throws every complaint at once, if there is any. */
  refuseIfWrong(): void;
}

// Every scalar is read as text, so that 2.10 stays 2.10, and the schema turns it into a number where one is due.
const ajv = new Ajv({ allErrors: true, coerceTypes: true, useDefaults: true, allowUnionTypes: true, verbose: true });

/** Slips that the library's own words do not explain, by the look of their line. */
const HINTS: [RegExp, string][] = [
  [/\u00a0/, "The line has a non-breaking space: type a plain one"],
  [/^```/, "Remove the ``` lines"],
  [/[[{].*\w\[/, "Inside [ ] or { }, put a hostlist in quotes"],
];

const MOST_COMPLAINTS = 50;
const MOST_EXPANDED = 32e6;

export function readYaml<S extends TSchema>(path: string, schema: S, text = readExactText(path)): YamlFile<Static<S>> {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, {
    schema: "failsafe",
    customTags: ["null"],
    merge: true,
    lineCounter,
    prettyErrors: false,
  });
  const complaints: { line: number; message: string }[] = [];
  const refuseIfWrong = (): void => {
    const messages = complaints
      .sort((a, b) => a.line - b.line)
      .map(({ line, message }) => `${path}:${line}: ${message}`);
    const all = distinct(messages);
    const more = all.length > MOST_COMPLAINTS ? [`and ${all.length - MOST_COMPLAINTS} more`] : [];
    if (all.length) throw new InputError([...all.slice(0, MOST_COMPLAINTS), ...more].join("\n"));
  };
  const complain = (keys: KeyPath, message: string): void => {
    const name = keys
      .map((key) => (/^\d+$/.test(String(key)) ? `[${key}]` : `.${key}`))
      .join("")
      .replace(/^\./, "");
    complaints.push({
      line: lineCounter.linePos(offsetOf(document.contents, keys)).line,
      message: name ? `${name}: ${message}` : message,
    });
  };

  const textLines = document.errors.length ? text.split("\n") : [];
  for (const { pos, message } of document.errors.slice(0, MOST_COMPLAINTS)) {
    const { line } = lineCounter.linePos(pos[0]);
    const [, hint] = HINTS.find(([pattern]) => pattern.test(textLines[line - 1] ?? "")) ?? [];
    complaints.push({ line, message: `not YAML: ${message}${hint ? `. ${hint}` : ""}` });
  }
  refuseIfWrong();
  if (expandedSize(document.contents, new Map()) > MOST_EXPANDED)
    throw new InputError(`${path}: with its aliases written out it would be larger than ${MOST_EXPANDED / 1e6} MB`);
  let data: unknown;
  try {
    // A key with nothing after it, as when all its entries are commented out, counts as absent.
    data = document.toJS({
      maxAliasCount: -1,
      reviver: (_, value) => (Array.isArray(value) ? value.filter(() => true) : (value ?? undefined)),
    });
  } catch (error) {
    throw new InputError(`${path}: ${(error as Error).message}`);
  }
  if (!isMap(document.contents)) throw new InputError(`${path}:1: expected keys and values, such as "cluster: su-01"`);

  const validate = ajv.compile(schema);
  const malformed = new Set<unknown>();
  for (const error of validate(data) ? [] : (validate.errors ?? [])) {
    if (error.keyword === "propertyNames") continue;
    const key: unknown = error.params.additionalProperty ?? error.params.missingProperty ?? error.propertyName;
    const keys = [...error.instancePath.split("/").slice(1), ...(typeof key === "string" ? [key] : [])];
    if (error.keyword !== "additionalProperties") malformed.add(keys[0]);
    complain(keys, explain(error));
  }
  return {
    text,
    data: data as Static<S>,
    wellFormed: (key) => !malformed.has(key),
    complain,
    refuseIfWrong,
    at(keys, read) {
      try {
        return read();
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        complain(keys, error.message);
        return undefined;
      }
    },
  };
}

/** The library's own guard counts aliases: it refuses 100 nodes that share a BMC login, and misses a bomb of empty lists. */
function expandedSize(node: unknown, anchors: Map<string, number>): number {
  if (isAlias(node)) return anchors.get(node.source) ?? 0;
  if (isPair(node)) return expandedSize(node.key, anchors) + expandedSize(node.value, anchors);
  if (!isNode(node)) return 0;
  // An alias inside its own anchor never ends.
  if (node.anchor) anchors.set(node.anchor, Number.POSITIVE_INFINITY);
  const items: unknown[] = isCollection(node) ? node.items : [];
  const own = 16 + (isScalar(node) ? String(node.value).length : 0);
  const size = items.reduce<number>((sum, item) => sum + expandedSize(item, anchors), own);
  if (node.anchor) anchors.set(node.anchor, size);
  return size;
}

/** Where the deepest of these keys that exists begins. */
function offsetOf(root: unknown, keys: KeyPath): number {
  let node = root;
  let offset = 0;
  for (const key of keys) {
    const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && item.key.value === key) : undefined;
    const marked = pair?.key ?? (isSeq(node) ? node.items[Number(key)] : undefined);
    if (!isNode(marked)) break;
    offset = marked.range?.[0] ?? offset;
    node = pair ? pair.value : marked;
  }
  return offset;
}

const TYPES: Record<string, string> = {
  string: "text",
  number: "a number",
  integer: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "keys and values",
};

function explain({ keyword, params, data, parentSchema, message, propertyName }: ErrorObject): string {
  const found = `, found ${JSON.stringify(data)?.slice(0, 60)}`;
  const properties: Record<string, TSchema> = parentSchema?.properties ?? {};
  switch (keyword) {
    case "additionalProperties":
      return `unknown key; ${suggest(params.additionalProperty, Object.keys(properties))}`;
    case "required":
      return `missing; expected ${lowerFirst(properties[params.missingProperty]?.description ?? "a value")}`;
    case "type":
      return `expected ${[params.type]
        .flat()
        .map((type) => TYPES[type])
        .join(" or ")}${found}`;
    case "enum":
      return `expected one of ${params.allowedValues.join(", ")}${found}`;
    case "pattern":
      if (params.pattern === DURATION) return `expected a duration such as 90s, 30m or 14d${found}`;
      return propertyName
        ? `expected a key that matches ${params.pattern}`
        : `expected ${lowerFirst(parentSchema?.description ?? params.pattern)}${found}`;
    case "minLength":
    case "minItems":
      return "expected a value, found nothing";
    default:
      return `${message}${found}`;
  }
}

function lowerFirst(text: string): string {
  return text.charAt(0).toLowerCase() + text.slice(1);
}

/** Names the one choice that differs only in case, punctuation or its ending, or else lists them. */
export function suggest(given: string, choices: string[]): string {
  const bare = (name: string): string =>
    name
      .toLowerCase()
      .replace(/[^a-z0-9]|s$/g, "")
      .replace("z", "s");
  const near = choices.find((choice) => bare(choice) === bare(given));
  return near ? `did you mean ${near}?` : `expected one of ${some(choices, 40)}`;
}
