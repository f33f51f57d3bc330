import {
  KERNEL_WORDS,
  type KernelError,
  type KernelEvent,
  parseKernelErrors,
  parseKernelLog,
} from "../../parsers/kernel-log.ts";
import { unreadable } from "../../parsers/text.ts";
import { groupBy } from "../collections.ts";
import { devicePart, type Gpu } from "./facts.ts";
import { event, type Found, type Probe } from "./probe.ts";
import { xidsIn } from "./xid.ts";

export const JOURNAL_ARGUMENTS = "-k -b --no-pager -q -o short-monotonic";

/**
 * The lines that matter, after the log's first line as proof that it can be read. A storm of corrected errors would pass
 * the limit on output, so of each message the first few and the latest are kept.
 */
const FILTER = `/^\\[ *[0-9]/ && !seen++ || /${KERNEL_WORDS}/ {
  key = $0; sub(/^[^]]*]/, "", key); gsub(/0x[0-9a-f]+|pid=[0-9]+|[{][0-9]+[}]|(TSC|ADDR|MISC|TIME) [0-9a-f]+/, "", key)
  if (++times[key] > 20) delete kept[last[key]]
  kept[last[key] = ++count] = $0
}
END { for (at = 1; at <= count; at++) if (at in kept) print kept[at]; exit !seen }`;

/**
 * The log since boot through an awk program, which fails unless it has seen a line of it. The journal comes first
 * because dmesg's buffer wraps; without rights, journalctl prints nothing and exits 0.
 */
export function kernelLogScript(filter: string): string {
  return `journal="journalctl ${JOURNAL_ARGUMENTS}"
for reader in "$journal" "$SUDO $journal" dmesg "$SUDO dmesg"; do
  $reader | awk '${filter}' && exit
done
exit 1`;
}

const SOURCES: Record<KernelError["source"], [name: string, repair: string]> = {
  driver: [
    "the NVIDIA driver",
    "Power-cycle the node. If the error returns, send nvidia-bug-report.sh's output to the supplier.",
  ],
  pcie: [
    "PCIe",
    "Reseat the device at this address and its riser or cable, and reboot. Replace it if the error returns.",
  ],
  machine: ["processor or memory", "Find the memory module or processor in the BMC's event log, and have it replaced."],
  adapter: [
    "network adapter",
    "Check the adapter's cooling and firmware, and power-cycle the node. Replace it if the error returns.",
  ],
};

export const SEVERE = "severe";

const MOST_COMPLAINTS = 5;

/** A severe error's first line stands for its echoes. Among complaints that are not known, any may be the one that matters. */
function worthShowing(same: KernelError[]): KernelError[][] {
  if (same[0]?.severe) return [same];
  return [...groupBy(same, ({ message }) => message.replace(/[\da-f]*\d[\da-fx]*/gi, "")).values()].slice(
    -MOST_COMPLAINTS,
  );
}

/** By source, device and severity. */
function errorsIn(logged: KernelError[], gpus: Gpu[]): Found[] {
  const errors = groupBy(logged, ({ source, severe, pci }) => `${source} ${severe} ${pci}`);
  return [...errors.values()].flatMap(worthShowing).map((same) => {
    const { source, severe, pci, message } = same[0] as KernelError;
    const [name, repair] = SOURCES[source];
    return {
      value: message,
      part: pci ? devicePart(gpus, pci, name) : name,
      like: severe ? SEVERE : undefined,
      note: severe ? repair : undefined,
      quote: same.at(-1)?.line,
    };
  });
}

/** An event quotes its last line, whose timestamp tells that it came again, even where the log has wrapped since. */
export const kernelLog: Probe<{ xids: KernelEvent[]; errors: KernelError[] }> = {
  name: "kernel log",
  area: "host",
  script: () => kernelLogScript(FILTER),
  parse(text, { evidence }) {
    if (evidence.exitCode) throw unreadable("the kernel log", text);
    return { xids: parseKernelLog(evidence.stdout), errors: parseKernelErrors(evidence.stdout) };
  },
  measurements: {
    "gpu.xid": event("Xid or SXid", ({ xids }, { facts }) => xidsIn(xids, facts.gpus), { area: "gpu" }),
    "kernel.error": event("Other error in the kernel log", ({ errors }, { facts }) => errorsIn(errors, facts.gpus), {
      occasional: true,
    }),
  },
};
