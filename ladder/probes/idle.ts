import { lines } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import { BUSY } from "../model/events.ts";
import type { Command } from "../remote/batch-script.ts";
import type { Sheet } from "./sheet.ts";
import { query, type Target, tool } from "./target.ts";

export const JOBS_QUERY = "--query-compute-apps=pid,process_name --format=csv,noheader";

/** Each process once, though it is listed for each of its GPUs. */
export function jobsIn(answer: string): string[] {
  return distinct(lines(answer).filter((line) => /^\d+, /.test(line)));
}

/** It leads every batch that applies load. By process, because utilisation also rises while ECC memory is scrubbed. */
export function idleGuard(node: Target): Command {
  return {
    ...query(node, "idle check", `${tool(node, "nvidia-smi")} ${JOBS_QUERY}`),
    guard: true,
  };
}

/** Whether the guard let the batch go on. If not, the sheet says why. */
export function wasIdle(sheet: Sheet): boolean {
  const jobs = jobsIn(sheet.evidence[0]?.stdout ?? "");
  if (jobs.length) sheet.add(BUSY, jobs.join("; "), { from: "idle check" });
  else sheet.read("idle check", () => {});
  return sheet.measurements.length === 0;
}
