import type { Status } from "../../ladder/model/outcome.ts";

/** Each status has its own sign and word, so that none depends on colour. */
export const MARKS: Record<Status, { sign: string; word: string }> = {
  pass: { sign: "✓", word: "Passed" },
  warn: { sign: "!", word: "Warning" },
  waived: { sign: "*", word: "Exception" },
  unjudged: { sign: "?", word: "Unjudged" },
  error: { sign: "E", word: "Error" },
  fail: { sign: "✕", word: "Failed" },
  stale: { sign: "≠", word: "Stale" },
  blocked: { sign: "·", word: "Blocked" },
  pending: { sign: "○", word: "Not run" },
  skipped: { sign: "S", word: "Skipped" },
  "not-applicable": { sign: "–", word: "Not applicable" },
  excluded: { sign: "Ø", word: "Excluded" },
};
