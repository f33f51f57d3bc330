import type { AcceptanceRecord } from "../../ladder/record/entries.ts";

/** What tells one revision of a report from every other. */
export interface Identity {
  /** The acceptance's id and the revision: `3FA2C1D9-r2`. */
  reportId: string;
  revision: number;
  digest: string;
  watermark?: string;
  /** How many of the files that the digest covers were not in the folder. */
  missingEvidence: number;
}

/** Once it was recorded, no edit takes it away. */
export function watermarkOf({ attempts }: AcceptanceRecord): string | undefined {
  return attempts.find(({ plan }) => plan.watermark)?.plan.watermark;
}
