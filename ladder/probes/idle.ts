import { lines } from "../../parsers/text.ts";
import { BUSY } from "../model/events.ts";
import type { Command } from "../remote/batch-script.ts";
import type { Sheet } from "./sheet.ts";
import { query, type Target, tool } from "./target.ts";

/** It leads every batch that applies load. By process, because utilisation also rises while ECC memory is scrubbed. */
export function idleGuard(node: Target): Command {
  return {
    ...query(
      node,
      "idle check",
      `${tool(node, "nvidia-smi")} --query-compute-apps=pid,process_name --format=csv,noheader`,
    ),
    guard: true,
  };
}

/** Whether the guard let the batch go on. If not, the sheet says why. */
export function wasIdle(sheet: Sheet): boolean {
  const jobs = lines(sheet.evidence[0]?.stdout ?? "").filter((line) => /^\d+, /.test(line));
  if (jobs.length) sheet.add(BUSY, [...new Set(jobs)].join("; "), { from: "idle check" });
  else sheet.read("idle check", () => {});
  return sheet.measurements.length === 0;
}
