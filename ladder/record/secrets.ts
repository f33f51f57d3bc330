// Values from the controller's environment are masked on their way to the disk, and not before: one that happens to be
// a user's name or an adapter's must not garble what the gates read.

import type { Mask } from "../inventory/private-text.ts";
import { NCCL_WARNING } from "../jobs/nccl/read-failure.ts";
import { BUSY, TOOL_ERROR, TOOL_FAULT } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Evidence } from "../remote/batch.ts";
import type { NewEntry } from "./entries.ts";

/** The checks whose value is whatever a program printed or was given. */
const FREE_TEXT = new Set([TOOL_ERROR, TOOL_FAULT, BUSY, NCCL_WARNING, "nccl.settings", "kernel.error"]);

export function maskedEvidence(commands: Evidence[], mask: Mask): Evidence[] {
  return commands.map((one) => ({
    ...one,
    script: mask(one.script),
    stdout: mask(one.stdout),
    stderr: mask(one.stderr),
  }));
}

function maskedMeasurement(one: Measurement, mask: Mask): Measurement {
  const { id, value, note, quote } = one;
  const shown = typeof value === "string" && FREE_TEXT.has(id) ? mask(value) : value;
  return { ...one, value: shown, note: note && mask(note), quote: quote && mask(quote) };
}

export function maskedEntry(entry: NewEntry, mask: Mask): NewEntry {
  if (!("measurements" in entry)) return entry;
  const measurements = entry.measurements.map((one) => maskedMeasurement(one, mask));
  if (entry.kind !== "reading" || !entry.facts) return { ...entry, measurements };
  const ncclSettings = entry.facts.ncclSettings.map((setting) => mask(setting));
  return { ...entry, measurements, facts: { ...entry.facts, ncclSettings } };
}
