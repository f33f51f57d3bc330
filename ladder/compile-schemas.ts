import type { Static, TSchema } from "@sinclair/typebox";
import { Ajv, type Options, type ValidateFunction } from "ajv";

export type Validators<Schemas extends Record<string, TSchema>> = {
  [Name in keyof Schemas]: ValidateFunction<Static<Schemas[Name]>>;
};

/**
 * Compiling takes longer than most commands do. So each folder's `validators.ts` exports its `SCHEMAS`, its `OPTIONS`
 * and by default the result of this, and the bundle holds Ajv's finished code in that file's place.
 */
export function compileAll<Schemas extends Record<string, TSchema>>(
  schemas: Schemas,
  options: Options,
): Validators<Schemas> {
  const ajv = new Ajv({ ...options, schemas });
  const compiled = Object.keys(schemas).map((name) => [name, ajv.getSchema(name)]);
  return Object.fromEntries(compiled);
}
