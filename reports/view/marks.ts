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

/** The first rows of a table, and how many were left to the exports. */
export function capped<T>(rows: T[], most: number): { rows: T[]; more: number } {
  return { rows: rows.slice(0, most), more: Math.max(0, rows.length - most) };
}

/** A long hostlist gives way first, so that its sentence keeps its end. No cut leaves part of a number, which would read as another. */
export function shortened(text: string, most: number): string {
  if (text.length <= most) return text;
  const brief = text.replace(/\[[\d,-]{30,}\]/, (list) => {
    const room = Math.max(24, list.length - (text.length - most));
    return `${list.slice(0, list.lastIndexOf(",", room - 3) + 1) || "["}…]`;
  });
  return brief.length <= most ? brief : `${brief.slice(0, most - 1).replace(/\b\d[\d.,]*$/, "")}…`;
}
