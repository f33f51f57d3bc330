import { asObject, asText, embeddedJson } from "./json.ts";
import { leadingNumber, unreadable } from "./text.ts";

export interface SmartLog {
  /** The drive's own critical warnings, in words. */
  warnings: string[];
  mediaErrors: number;
}

/** By bit, as the NVMe specification numbers them. */
const WARNINGS = [
  "spare capacity is low",
  "temperature is out of range",
  "reliability is degraded",
  "it is read-only",
  "its power-loss protection has failed",
  "its persistent memory is unreliable",
];

/** `nvme smart-log DEVICE -o json`. Some releases give the warnings as an object, and wide counters as text. */
export function parseSmartLog(text: string): SmartLog {
  const { critical_warning: warning, media_errors: errors } = embeddedJson(
    text,
    /\{\s*"critical_warning"/,
    "`nvme smart-log`",
  );
  const bits = leadingNumber(asText(asObject(warning).value ?? warning));
  const mediaErrors = leadingNumber(asText(errors)?.replaceAll(",", ""));
  if (bits === null || mediaErrors === null) throw unreadable("`nvme smart-log`", text);
  const set = [0, 1, 2, 3, 4, 5, 6, 7].filter((bit) => bits & (1 << bit));
  return { warnings: set.map((bit) => WARNINGS[bit] ?? `warning bit ${bit}`), mediaErrors };
}
