import type { Static, TSchema } from "@sinclair/typebox";
import type { ValidateFunction } from "ajv";
import { isMap, isNode, isScalar, isSeq, LineCounter } from "yaml";
import { distinct } from "../collections.ts";
import { InputError } from "../input-error.ts";
import { readExactText } from "./read-text.ts";
import { explain } from "./schema-errors.ts";
import { parseYaml, type Slip } from "./yaml-syntax.ts";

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

const MOST_COMPLAINTS = 50;

/**
 * Takes out the sections and list entries that have nothing after them, as when all that was below is commented out, and
 * reads True and FALSE as booleans. A pin or a setting with no value is reported, since to drop it would widen what
 * passes. An empty key that the schema does not name stays, to be refused.
 */
function tidy(value: unknown, schema: TSchema | undefined, keys: KeyPath, onEmpty: (keys: KeyPath) => void): unknown {
  if (schema?.type?.includes("boolean") && /^(true|false)$/i.test(String(value))) return String(value).toLowerCase();
  if (!schema || typeof value !== "object" || value === null) return value;
  if (Array.isArray(value))
    return value.flatMap((item, index) => (item === null ? [] : [tidy(item, schema.items, [...keys, index], onEmpty)]));
  const entries = Object.entries(value).flatMap(([key, inner]) => {
    const named = Object.hasOwn(schema.properties ?? {}, key);
    const own = schemaOfKey({ ...schema, items: undefined }, key);
    const isBlankNumber = ["number", "integer"].includes(own?.type) && !String(inner).trim();
    const isEmpty = inner === null || isBlankNumber;
    // A gate's key turns it on, also with all its settings commented out.
    if (isEmpty && own?.type?.includes("boolean") && own.properties) return [[key, {}]];
    if (!isEmpty || !own) return [[key, tidy(inner, own, [...keys, key], onEmpty)]];
    // Such as the customer, which a draft leaves open.
    const isLabel = !keys.length && own.type === "string";
    if (!named || !(isLabel || own.type === "object" || own.type === "array")) onEmpty([...keys, key]);
    return [];
  });
  return Object.fromEntries(entries);
}

export function readYaml<S extends TSchema>(
  path: string,
  schema: S,
  validate: ValidateFunction,
  text = readExactText(path),
): YamlFile<Static<S>> {
  const lineCounter = new LineCounter();
  const { document, errors, slips } = parseYaml(path, text, lineCounter);
  const complaints: Slip[] = [...errors];
  const refuseIfWrong = (): void => {
    const messages = complaints
      .sort((a, b) => a.offset - b.offset)
      .map(({ offset, message }) => `${path}:${lineCounter.linePos(offset).line}: ${message}`);
    const all = distinct(messages);
    const more = all.length > MOST_COMPLAINTS ? ["and more"] : [];
    if (all.length) throw new InputError([...all.slice(0, MOST_COMPLAINTS), ...more].join("\n"));
  };
  const misread = new Set(slips.map(({ offset }) => offset));
  const complain = (keys: KeyPath, message: string): void => {
    if (complaints.length > MOST_COMPLAINTS * 10) return;
    const name = keys
      .map((key) => (/^\d+$/.test(String(key)) ? `[${key}]` : `.${key}`))
      .join("")
      .replace(/^\./, "");
    const offset = offsetOf(document.contents, keys);
    if (!misread.has(offset)) complaints.push({ offset, message: name ? `${name}: ${message}` : message });
  };

  refuseIfWrong();
  if (!isMap(document.contents)) throw new InputError(`${path}:1: expected keys and values, such as "cluster: su-01"`);
  complaints.push(...slips.slice(0, MOST_COMPLAINTS + 1));
  let written: unknown;
  try {
    written = document.toJS({ maxAliasCount: -1 });
  } catch (error) {
    throw new InputError(`${path}: ${(error as Error).message}`);
  }
  const data = tidy(written, schema, [], (keys) => complain(keys, "expected a value, found nothing"));

  const malformed = new Set<unknown>();
  for (const error of validate(data) ? [] : (validate.errors ?? [])) {
    if (error.keyword === "propertyNames") continue;
    const key: unknown = error.params.additionalProperty ?? error.params.missingProperty ?? error.propertyName;
    const above = keysIn(error.instancePath);
    const keys = [...above, ...(typeof key === "string" ? [key] : [])];
    if (error.keyword !== "additionalProperties") malformed.add(keys[0]);
    const parentSchema = above.reduce<TSchema | undefined>(schemaOfKey, schema);
    complain(keys, explain({ ...error, parentSchema, data: error.propertyName ?? valueAt(data, above) }));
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

/** The keys of a JSON pointer. */
function keysIn(pointer: string): string[] {
  const [, ...keys] = pointer.split("/");
  return keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
}

function schemaOfKey(schema: TSchema | undefined, key: string): TSchema | undefined {
  const { properties = {}, items, additionalProperties }: Partial<TSchema> = schema ?? {};
  return Object.hasOwn(properties, key) ? properties[key] : (items ?? (additionalProperties || undefined));
}

function valueAt(root: unknown, keys: string[]): unknown {
  return keys.reduce((value, key) => (value as Record<string, unknown> | undefined)?.[key], root);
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
