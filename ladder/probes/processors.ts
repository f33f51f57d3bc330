import { type Files, parseFiles } from "../../parsers/files.ts";
import { unreadable } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import { identity, type Probe, setting, state } from "./probe.ts";

/**
 * One process for hundreds of files. Arm's cpuinfo has neither names nor sockets. On Grace the GPUs' memory is NUMA nodes
 * too, so only that of the nodes with processors is counted.
 */
const SCRIPT = `cd "$LADDER_ROOT/" || exit
cpus=sys/devices/system/cpu nodes=sys/devices/system/node
grep -sHE '^(model name|CPU implementer|CPU part|[0-9])|MemTotal' proc/cpuinfo proc/meminfo $nodes/node*/cpulist $nodes/node*/meminfo \\
  $cpus/cpu[0-9]*/topology/physical_package_id $cpus/cpu[0-9]*/topology/thread_siblings_list | awk -F: '
  /^proc.cpuinfo/ { sub(/[ \\t]+$/, "", $2); if (!seen[$2 $3]++) print $2 ":" $3 }
  /physical_package_id/ { threads++; sockets += !seen["socket" $2]++ }
  /thread_siblings_list/ { cores += !seen["core" $2]++ }
  /cpulist/ { sub(/cpulist/, "meminfo", $1); near[$1] }
  /^proc.meminfo/ { whole = $3 + 0 }
  $1 in near && /MemTotal/ { kib += $3 }
  END { printf "sockets:%d\\ncores:%d\\nthreads:%d\\nKiB:%.0f\\n", sockets, cores, threads, kib ? kib : whole }'`;

const ARM_CORES: Record<string, string> = { "0x41 0xd4f": "Neoverse-V2" };

function modelOf(files: Files): string | null {
  const names = files.get("model name")?.map((name) => name.replace(/\s+/g, " "));
  const cores = files.get("CPU part")?.map((part) => `${files.get("CPU implementer")?.[0]} ${part}`);
  return distinct(names ?? cores?.map((id) => ARM_CORES[id] ?? `Arm ${id}`) ?? []).join(" and ") || null;
}

function counted(name: string): (files: Files) => number | null {
  return (files) => Number(files.get(name)?.[0]) || null;
}

const atRest = { compared: "between runs" } as const;

/** The processors and the memory that the kernel has, from /proc and /sys. */
export const processors: Probe<Files> = {
  name: "processors",
  area: "host",
  script: () => SCRIPT,
  parse(text) {
    const files = parseFiles(text);
    if (!counted("KiB")(files)) throw unreadable("the memory's size in /proc", text);
    return files;
  },
  measurements: {
    "cpu.model": identity("CPU model", modelOf),
    "cpu.sockets": state("CPU sockets", counted("sockets"), atRest),
    "cpu.cores": state("CPU cores", counted("cores"), atRest),
    "cpu.threads": setting(
      "Threads of each core",
      (files) => {
        const [threads, cores] = [counted("threads")(files), counted("cores")(files)];
        return threads && cores && Math.round((100 * threads) / cores) / 100;
      },
      atRest,
    ),
    "memory.size": state("Usable memory", (files) => Math.round(Number(counted("KiB")(files)) / 2 ** 20), {
      ...atRest,
      unit: "GiB",
    }),
  },
};
