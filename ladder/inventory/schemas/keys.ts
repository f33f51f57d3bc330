// The kinds of key that the schemas are built from.

import { type Static, type TObject, type TProperties, type TSchema, Type } from "@sinclair/typebox";
import { DURATION } from "../duration.ts";

export const { Optional, Array: List } = Type;

/** No unknown keys. A key with a default may be left out, and is always there after validation. */
export function section<P extends TProperties>(properties: P, options: object = {}): TObject<P> {
  const schema = Type.Object(properties, { additionalProperties: false, ...options });
  const required = (schema.required ?? []) as string[];
  return Object.assign(schema, { required: required.filter((key) => properties[key]?.default === undefined) });
}

export function mapOf<T extends TSchema>(value: T, description: string, keys = "^[^_]") {
  const options = {
    type: "object",
    propertyNames: { pattern: keys },
    additionalProperties: value,
    default: {},
    description,
  };
  return Type.Unsafe<Record<string, Static<T>>>(options);
}

export function oneOf<const T extends string>(values: T[], options: object = {}) {
  return Type.Unsafe<T>({ type: "string", enum: values, ...options });
}

export const text = (description: string, options: object = {}) =>
  Type.String({ minLength: 1, description, ...options });
export const flag = (description: string, fallback: boolean) => Type.Boolean({ description, default: fallback });
export const texts = (description: string) => List(Type.String(), { description, default: [] });
export const duration = (description: string, fallback: string) =>
  text(description, { pattern: DURATION, default: fallback });
const VARIABLE_NAME = "^[A-Za-z_][A-Za-z0-9_]*$";
const fromEnv = text("The name of a variable of the controller, whose value is stored nowhere", {
  pattern: VARIABLE_NAME,
});
/** A variable's value, or the name of the controller's variable that holds it. */
export type Variable = string | { fromEnv: string };
export const variables = (description: string) =>
  mapOf(Type.Unsafe<Variable>({ ...section({ fromEnv }), type: ["string", "object"] }), description, VARIABLE_NAME);
export const hostlist = text("A hostlist, such as gpu[001-064]");
export const reason = text("Why, in words for the report");
export const port = Type.Integer({ minimum: 1, maximum: 65_535 });
export const user = text("A login name", { pattern: "^[^-\\s]\\S*$" });
export const address = text("A host name or IP address", { pattern: "^[^-\\s][^\\s@]*$" });
