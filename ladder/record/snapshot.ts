import type { Measurement } from "../model/measurement.ts";

export const BASELINE_FILE = "baseline.json";

/** One speed of one part. */
export interface Speed {
  check: string;
  /** What stays the same about it: the part's address, and the test. */
  key: string;
  part: string | null;
  value: number;
  unit?: string;
  /** Lower is better, as with latency. */
  isCost?: true;
  /** How much worse it may get, in percent, where that is its own. */
  tolerance?: number;
}

export interface GateSpeeds {
  recipe: string;
  /** The size of its job, for a unit. */
  hosts?: number;
  speeds: Speed[];
}

/** What a comparison needs of an acceptance. A run stores its baseline's, so that its reports need no other folder. */
export interface Snapshot {
  name: string;
  /** Of the checks that it holds. */
  titles: Record<string, string>;
  nodes: Record<string, { versions: Measurement[]; gates: Record<string, GateSpeeds>; replaces?: string }>;
}

/** A spare that the baseline lacks is held to the speeds of the node that it replaces. */
export function earlierOf(
  before: Snapshot | undefined,
  node: string,
  replaces = "",
): Snapshot["nodes"][string] | undefined {
  return before?.nodes[node] ?? before?.nodes[replaces];
}
