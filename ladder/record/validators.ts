import { Type } from "@sinclair/typebox";
import type { Options } from "ajv";
import { compileAll } from "../compile-schemas.ts";
import { Abridged, AttemptHead, ENTRY_SCHEMAS, Header } from "./entries.ts";
import { FORMAT_1_SCHEMAS } from "./format-1.ts";
import type { Snapshot } from "./snapshot.ts";

export const SCHEMAS = {
  header: Header,
  /** What a head must hold for its format to be told. */
  anyHead: Type.Object({ format: Type.Optional(Type.Number()) }),
  head: AttemptHead,
  headWithPlan: Type.Pick(AttemptHead, ["plan"]),
  baseline: Type.Unsafe<Snapshot>({ type: "object", required: ["nodes"] }),
  abridged: Abridged,
  ...FORMAT_1_SCHEMAS,
  ...ENTRY_SCHEMAS,
};

export const OPTIONS: Options = { allowUnionTypes: true };

export default compileAll(SCHEMAS, OPTIONS);
