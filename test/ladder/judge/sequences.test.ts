import fc from "fast-check";
import { test } from "vitest";
import { PROPERTIES } from "../../support/built/sequences.ts";

// For a longer search: SEQUENCES=100000 SEED=7 npx vitest run sequences
const { SEQUENCES = 300, SEED = 1 } = process.env;

test.for(Object.keys(PROPERTIES))("%s", { timeout: 0 }, (name) =>
  fc.assert(PROPERTIES[name], { numRuns: Number(SEQUENCES), seed: Number(SEED) }),
);
