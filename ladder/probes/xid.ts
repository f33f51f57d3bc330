import type { KernelEvent } from "../../parsers/kernel-log.ts";
import { groupBy } from "../collections.ts";
import { NO_EVENT } from "../model/measurement.ts";
import { devicePart, type Gpu } from "./facts.ts";
import type { Found } from "./probe.ts";

/** The log line of such an Xid says whether it is fatal. */
function isNvlink5(code: number): boolean {
  return code >= 144 && code <= 150;
}

const MEANINGS: Record<number, string> = {
  13: "a program's graphics engine exception",
  31: "a program's page fault",
  43: "a program was stopped",
  45: "clean-up after another error",
  48: "double-bit ECC error",
  62: "microcontroller halt",
  63: "a row remap was recorded",
  64: "a row remap failed",
  74: "NVLink error",
  79: "the GPU fell off the bus",
  92: "many single-bit ECC errors",
  94: "contained ECC error",
  95: "uncontained ECC error",
  106: "a test message",
  107: "a test message",
  109: "context switch timeout",
  119: "GSP timeout",
  120: "GSP error",
  140: "unrecovered ECC error",
  143: "GPU initialisation failed",
  154: "a recovery action is due",
};

function meaningOf({ kind, code, cited }: KernelEvent, nonFatal: boolean): string | undefined {
  if (kind === "SXid") return nonFatal ? "non-fatal" : "fatal";
  const meaning = isNvlink5(code) ? `${nonFatal ? "non-fatal " : ""}NVLink error` : MEANINGS[code];
  return [meaning, cited && "named as the cause of a later Xid"].filter(Boolean).join(", ");
}

/** An event for each number and device, or the word that there is none: silence would not show that the log was read. */
export function xidsIn(logged: KernelEvent[], gpus: Gpu[]): Found[] {
  const tallies = [...groupBy(logged, ({ kind, code, pci }) => `${kind} ${code} ${pci}`).values()];
  if (!tallies.length) return [{ value: NO_EVENT }];
  return tallies.map((events) => {
    const last = events.at(-1) as KernelEvent;
    const { kind, code, pci, line } = last;
    const fromSwitch = kind === "SXid";
    const nonFatal =
      (fromSwitch || isNvlink5(code)) &&
      !events.some(({ fatal }) => fatal) &&
      events.some(({ fatal }) => fatal === false);
    const meaning = meaningOf(last, nonFatal);
    return {
      value: `${kind === "SXid" ? kind : "Xid"} ${code}${meaning ? ` (${meaning})` : ""}`,
      part: pci ? devicePart(gpus, pci, kind === "SXid" ? "NVSwitch" : "GPU") : undefined,
      quote: line,
      xid: { code, fromSwitch, nonFatal },
    };
  });
}
