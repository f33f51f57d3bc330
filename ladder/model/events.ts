// What can happen at any gate.

import type { Measurement } from "./measurement.ts";
import { none, type Rule } from "./rule.ts";

export const TOOL_ERROR = "tool.error";
export const TOOL_FAULT = "tool.fault";
export const CORRUPTION = "data.corruption";
export const BUSY = "node.busy";

/** The part of an error that says only that a node had no other to run with. */
export const PARTNER = "partner";

/** A tool could not measure, or says itself that something is wrong. What it left out then proves nothing. */
export function isToolTrouble({ id }: Measurement): boolean {
  return id === TOOL_ERROR || id === TOOL_FAULT;
}

/** Every gate has these, ahead of its own. */
export const EVENT_RULES: Rule[] = (
  [
    {
      id: TOOL_ERROR,
      title: "Could not measure",
      parts: 0,
      severity: "error",
      limit: none("not measured is never green"),
      remedy: "Read the command's output in the evidence, remove the cause, and run again.",
    },
    {
      id: TOOL_FAULT,
      title: "The tool reported a fault",
      parts: 0,
      limit: none("the tool's own verdict"),
      remedy: "Read the command's output in the evidence and the node's kernel log.",
    },
    {
      id: CORRUPTION,
      title: "Data came back wrong",
      parts: 0,
      limit: none("the benchmark's own data check"),
      remedy: "Take the hardware out of service and run the vendor's field diagnostics. This cannot be waived.",
    },
    {
      id: BUSY,
      title: "A job is using the GPUs",
      parts: 0,
      severity: "error",
      limit: none("a busy GPU is never loaded"),
      remedy: "Drain the node, wait for the job to end, and run again.",
    },
  ] satisfies Rule[]
).map((rule) => ({ ...rule, kind: "event", universal: true, speaksForItself: true }));
