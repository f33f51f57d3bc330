import type { Policy } from "../inventory/plan.ts";
import { NO_EVENT } from "../model/measurement.ts";
import type { Limit } from "../model/rule.ts";

/** Caused by programs, or harmless in themselves. Any other number fails: an unknown one is never fine. */
const WARNINGS = new Set([13, 31, 43, 45, 63, 68, 92, 137]);

/** The BMC's test messages, which say nothing of the GPU. */
const TEST_MESSAGES = [106, 107];

/** In production a program may cause an Xid. Under the ladder's own load nothing else runs, so `anyFails`. */
export function xidLimit({ xids }: Pick<Policy, "xids">, anyFails = false): Limit {
  return {
    text: `none; Xid ${[...(anyFails ? [] : WARNINGS), ...TEST_MESSAGES].sort((a, b) => a - b).join(", ")}, and ${anyFails ? "" : "SXids and "}Xid 144 to 150 that are non-fatal, warn`,
    origin: Object.keys(xids).length ? "NVIDIA's Xid catalogue, and `xids` in the inventory" : "NVIDIA's Xid catalogue",
    judge({ value, xid }) {
      if (value === NO_EVENT) return { met: true, text: "none" };
      if (!xid) return { met: false, text: "none" };
      const { code, fromSwitch, nonFatal } = xid;
      const mild = fromSwitch
        ? nonFatal && !anyFails
        : nonFatal || TEST_MESSAGES.includes(code) || (WARNINGS.has(code) && !anyFails);
      const severity = xids[`${fromSwitch ? "S" : ""}${code}`] ?? (mild ? "warn" : "fail");
      const remedy =
        mild && severity === "warn" ? "It needs no repair by itself. Watch whether it returns." : undefined;
      return { met: severity === "ignore" ? "pass" : severity, text: "none", remedy };
    },
  };
}
