import type { TSchema } from "@sinclair/typebox";
import type { Options } from "ajv";
import { cached } from "../collections.ts";
import { compileAll } from "../compile-schemas.ts";
import { Inventory } from "./schemas/inventory.ts";
import { Profile } from "./schemas/profile.ts";

const parts: Record<string, TSchema> = {};
const names = new Map<string, string>();

/** Hundreds of keys share a few shapes. Each shape becomes a schema of its own, so that its code is there only once. */
function withShapesNamed(schema: TSchema): TSchema {
  const refer = (inner: TSchema): object => {
    const { default: preset, description: _, ...shape } = withShapesNamed(inner);
    const name = cached(names, JSON.stringify(shape), () => `shape${names.size}`);
    parts[name] = shape as TSchema;
    return { $ref: name, ...(preset !== undefined && { default: preset }) };
  };
  const { properties, items, additionalProperties: others } = schema;
  const named = Object.entries<TSchema>(properties ?? {}).map(([key, inner]) => [key, refer(inner)]);
  return {
    ...schema,
    ...(properties && { properties: Object.fromEntries(named) }),
    ...(items && { items: refer(items) }),
    ...(typeof others === "object" && { additionalProperties: refer(others) }),
  };
}

export const SCHEMAS = { inventory: withShapesNamed(Inventory), profile: withShapesNamed(Profile), ...parts };

// Every scalar is read as text, so that 2.10 stays 2.10. The schema turns it into a number where it expects one.
export const OPTIONS: Options = {
  allErrors: true,
  coerceTypes: true,
  useDefaults: true,
  allowUnionTypes: true,
  inlineRefs: false,
};

export default compileAll(SCHEMAS, OPTIONS);
