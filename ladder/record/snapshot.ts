import type { Measurement } from "../gates/measurement.ts";

export const BASELINE_FILE = "baseline.json";

/** One speed of one part: higher is better. */
interface Speed {
  check: string;
  /** What stays the same about it: the part's address, and the test. */
  key: string;
  part: string | null;
  value: number;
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
  titles: Record<string, string>;
  nodes: Record<string, { versions: Measurement[]; gates: Record<string, GateSpeeds> }>;
}
