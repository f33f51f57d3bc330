import { pciAddress } from "./pci.ts";
import { lines, unreadable } from "./text.ts";

export interface KernelEvent {
  /** An Xid comes from a GPU and an SXid from an NVSwitch. A GPU can also be lost with neither. */
  kind: "Xid" | "SXid" | "lost";
  code: number;
  pci: string | null;
  /** Whether the line itself says that the error is fatal; null where it does not say. */
  fatal: boolean | null;
  line: string;
}

/** The prefixes of dmesg, dmesg -T, /dev/kmsg, journalctl and its JSON; or the driver's own name. */
const KERNEL_LINE =
  /^(<\d+>)?\[ *\d+\.\d+\] |^\[\w{3} \w{3} +\d+ [\d:]+ \d{4}\] |^\d+,\d+,\d+,[^;]*;|\skernel: |"_TRANSPORT" ?: ?"kernel"|NVRM: |nvidia-nvswitch\d*: /;
const XID = /\b(S?Xid) \((?:PCI:)?([0-9a-f:.]+)[^)]{0,40}\): (\d+),/i;

/** A log that may not be read looks like one without errors, so some kernel line must be there. */
export function parseKernelLog(text: string): KernelEvent[] {
  const all = lines(text);
  if (!all.some((line) => KERNEL_LINE.test(line))) throw unreadable("a kernel log line", text);
  const events = all.flatMap((line, index): KernelEvent[] => {
    const xid = XID.exec(line);
    if (xid) {
      const fatal = /\bnon-?fatal\b/i.test(line) ? false : /\bfatal\b/i.test(line) || null;
      const kind = xid[1]?.toLowerCase() === "sxid" ? "SXid" : "Xid";
      return [{ kind, code: Number(xid[3]), pci: pciAddress(xid[2] ?? ""), fatal, line }];
    }
    if (!line.includes("fallen off the bus")) return [];
    // In the long form of this message, the address stands up to two lines earlier.
    const nearby = [line, all[index - 1], all[index - 2]].join(" ");
    const address = /GPU (?:at )?(?:PCI:)?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})/i.exec(nearby)?.[1];
    return [{ kind: "lost", code: 79, pci: pciAddress(address ?? ""), fatal: true, line }];
  });
  const reportedLost = new Set(events.filter(({ kind, code }) => kind === "Xid" && code === 79).map(({ pci }) => pci));
  return events.filter(({ kind, pci }) => kind !== "lost" || !reportedLost.has(pci));
}
