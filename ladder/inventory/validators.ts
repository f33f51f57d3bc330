import type { Options } from "ajv";
import { compileAll } from "../compile-schemas.ts";
import { Inventory, Profile } from "./schema.ts";

export const SCHEMAS = { inventory: Inventory, profile: Profile };

// Every scalar is read as text, so that 2.10 stays 2.10, and the schema turns it into a number where one is due.
export const OPTIONS: Options = {
  allErrors: true,
  coerceTypes: true,
  useDefaults: true,
  allowUnionTypes: true,
};

export default compileAll(SCHEMAS, OPTIONS);
