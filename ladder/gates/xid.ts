import { type KernelEvent, parseKernelLog } from "../../parsers/kernel-log.ts";
import { groupBy } from "../collections.ts";
import { type Gpu, gpuLabel } from "./facts.ts";
import type { Policy } from "./gate.ts";
import type { Limit } from "./rule.ts";
import type { Sheet } from "./sheet.ts";

export const JOURNAL_ARGUMENTS = "-k -b --no-pager -q -o short-monotonic";

/**
 * The driver's lines since boot, after the log's first line as proof that it can be read. The journal comes first
 * because dmesg's buffer wraps; without rights, journalctl prints nothing and exits 0.
 */
export const KERNEL_LOG_SCRIPT = `journal="journalctl ${JOURNAL_ARGUMENTS}"
for reader in "$journal" "$SUDO $journal" dmesg "$SUDO dmesg"; do
  $reader | awk '/^\\[ *[0-9]/ && !seen++ || /NVRM|SXid/; END { exit !seen }' && exit
done
exit 1`;

/** Caused by programs, or harmless in themselves. Any other number fails: an unknown one is never fine. */
const WARNINGS = new Set([13, 31, 43, 45, 63, 68, 92, 137]);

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
  109: "context switch timeout",
  119: "GSP timeout",
  120: "GSP error",
  140: "unrecovered ECC error",
  143: "GPU initialisation failed",
  149: "NVLink error",
  154: "a recovery action is due",
};

/** In production a program may cause an Xid. Under the ladder's own load nothing else runs, so `anyFails`. */
export function xidLimit({ xids }: Pick<Policy, "xids">, anyFails = false): Limit {
  return {
    text: anyFails ? "none" : `none; Xid ${[...WARNINGS].join(", ")} and non-fatal SXids warn`,
    origin: Object.keys(xids).length ? "NVIDIA's Xid catalogue, and `xids` in the inventory" : "NVIDIA's Xid catalogue",
    judge({ value }) {
      if (value === "none") return true;
      const [, fromSwitch, code] = /^(S?)Xid (\d+)/.exec(String(value)) ?? [];
      const mild = fromSwitch ? String(value).includes("non-fatal") : WARNINGS.has(Number(code));
      const severity = xids[`${fromSwitch}${code}`] ?? (mild && !anyFails ? "warn" : "fail");
      return { met: severity === "ignore" ? "pass" : severity, text: "none" };
    },
  };
}

export interface XidTally {
  value: string;
  part: string | undefined;
  lastLine: string;
}

/** One entry for each number and device, however many lines it took. */
export function tallyXids(text: string, gpus: Gpu[]): XidTally[] {
  return [...groupBy(parseKernelLog(text), ({ kind, code, pci }) => `${kind} ${code} ${pci}`).values()].map(
    (events) => {
      const { kind, code, pci, line } = events.at(-1) as KernelEvent;
      const gpu = gpus.find((known) => known.pci === pci);
      const switchMeaning =
        events.some(({ fatal }) => fatal) || !events.some(({ fatal }) => fatal === false) ? "fatal" : "non-fatal";
      const meaning = kind === "SXid" ? switchMeaning : MEANINGS[code];
      return {
        value: `${kind === "SXid" ? kind : "Xid"} ${code}${meaning ? ` (${meaning})` : ""}`,
        part: gpu ? gpuLabel(gpu) : pci ? `${kind === "SXid" ? "NVSwitch" : "GPU"} ${pci}` : undefined,
        lastLine: line,
      };
    },
  );
}

/** An event for each Xid, or the word that there is none: silence alone would not show that the log was read. */
export function addXids(sheet: Sheet, id: string, tallies: XidTally[]): void {
  for (const { value, part, lastLine } of tallies) sheet.add(id, value, { part, quote: lastLine });
  if (!tallies.length) sheet.add(id, "none");
}
