import type { Plan } from "../inventory/plan.ts";
import type { AcceptanceRecord } from "../record/entries.ts";
import { latestAttempt } from "../record/read.ts";
import { type Acceptance, Judge } from "./acceptance.ts";
import { withBaseline } from "./regression.ts";

/** A record's verdict: under its own latest inventory unless another is given, and against its baseline if it has one. */
export function judgeRecord(
  record: AcceptanceRecord,
  plan: Plan = latestAttempt(record).plan,
  now = new Date(),
): Acceptance {
  return withBaseline(new Judge(record, plan, now).judge(), record.baseline);
}
