/** The first rows of a table, and how many were left to the exports. */
export function capped<T>(rows: T[], most: number): { rows: T[]; more: number } {
  return { rows: rows.slice(0, most), more: Math.max(0, rows.length - most) };
}
