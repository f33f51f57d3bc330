import { InputError } from "../input-error.ts";
import { judgeRecord } from "../judge/acceptance.ts";
import { snapshotOf } from "../judge/compare.ts";
import { isAcceptance, readHeader, readRecord } from "../record/read.ts";
import type { Snapshot } from "../record/snapshot.ts";

/** An acceptance as the baseline for the folder `out`. One that is compared with itself could never regress. */
export function baselineFor(out: string, folder: string): Snapshot {
  const record = readRecord(folder);
  if (isAcceptance(out) && readHeader(out).id === record.header.id)
    throw new InputError(
      `--baseline: ${folder} is the same acceptance as ${out}. Name an earlier one, or use another --out.`,
    );
  return snapshotOf(judgeRecord(record));
}
