import { firstLine, parseFiles } from "../../parsers/files.ts";
import { parseSmi } from "../../parsers/nvidia-smi.ts";
import { parseNvlinkErrors } from "../../parsers/nvlink.ts";
import { leadingNumber, unreadable } from "../../parsers/text.ts";
import { gpuCount, railCount } from "../inventory/plan.ts";
import type { Command } from "../remote/batch-script.ts";
import { quote } from "../remote/shell.ts";
import { gpuLabel, portLabel } from "./facts.ts";
import { firmware } from "./firmware.ts";
import { type ClosingGate, gpuQuery, query, type Target, tool } from "./gate.ts";
import { addSmiFailures, FABRIC_READY, harmfulStates, recordGpu, registrationOf } from "./gpu-health.ts";
import { changedId, NEW_BOOT } from "./growth.ts";
import { ibstat } from "./ibstat.ts";
import { nvidiaSmi } from "./nvidia-smi.ts";
import { hasNvlink, smiLabel } from "./nvlink.ts";
import { atMost, equalsDue, NO_LIMIT, none, TOOL_FAULT } from "./rule.ts";
import type { Sheet } from "./sheet.ts";
import { recordSteady, steadyCommands } from "./steady.ts";
import { BMC_HEALTH } from "./survey/redfish.ts";
import { topo } from "./topo.ts";
import { addXids, KERNEL_LOG_SCRIPT, tallyXids, xidLimit } from "./xid.ts";

/** Port counters by the check that they feed, with the value at which each sticks. Congestion counters are no damage. */
const PORT_COUNTERS: Record<string, Record<string, number>> = {
  "new.link-downs": { link_downed: 255, link_error_recovery: 255 },
  "new.rail-errors": {
    symbol_error: 65_535,
    port_rcv_errors: 65_535,
    local_link_integrity_errors: 15,
    excessive_buffer_overrun_errors: 15,
  },
};

const STEADY_GATES = [nvidiaSmi, ibstat, topo];
export const STEADY_IDS = STEADY_GATES.flatMap(({ steady = [] }) => steady);

/** The same commands are run before the load and after it. */
export function counterCommands(node: Target): Command[] {
  const smi = tool(node, "nvidia-smi");
  const names = Object.values(PORT_COUNTERS).flatMap(Object.keys);
  const folders = node.rails.flatMap(({ port }) => (port ? quote(`${port.adapter}/ports/${port.number}`) : []));
  const ports = `cd "$LADDER_ROOT/sys/class/infiniband" || exit 0
for at in ${folders.join(" ")}; do set -- "$@" "$at/state" ${names.map((name) => `"$at/counters/${name}"`).join(" ")}; done
grep -sH '' "$@"; exit 0`;
  return [
    query(node, "boot id", 'cat "$LADDER_ROOT/proc/sys/kernel/random/boot_id"'),
    query(node, "kernel log", KERNEL_LOG_SCRIPT),
    query(node, "port counters", ports),
    gpuQuery(node, "nvidia-smi", `${smi} -q -x`),
    ...steadyCommands(node, smi),
    ...(hasNvlink(node.spec) ? [gpuQuery(node, "nvlink errors", `${smi} nvlink -e`)] : []),
  ];
}

/** The counters as they stand, each under the id of the check that its growth feeds. */
export function measureCounters(sheet: Sheet, node: Target): void {
  const { gpus } = node.facts;
  const ports = node.rails.flatMap(({ port }) => port ?? []);
  sheet.main("boot id", (text) => {
    const id = /^[0-9a-f-]{36}$/m.exec(text)?.[0];
    if (!id) throw unreadable("the boot id", text);
    sheet.add(NEW_BOOT, id, { due: node.facts.bootId });
  });
  sheet.side("kernel log", ["new.xid"], (_, { stdout }) => {
    addXids(sheet, "new.xid", tallyXids(stdout, gpus));
  });
  sheet.side("port counters", Object.keys(PORT_COUNTERS), (text) => {
    const files = parseFiles(text);
    for (const port of ports) {
      const at = `${port.adapter}/ports/${port.number}`;
      if (port.active && firstLine(files, `${at}/state`) !== "4: ACTIVE") {
        sheet.add(TOOL_FAULT, "the rail is no longer active", {
          part: portLabel(port),
          note: "Reseat or replace the cable, and check the adapter.",
        });
      }
      for (const [id, counters] of Object.entries(PORT_COUNTERS)) {
        const read = Object.entries(counters).map(([name, stuckAt]) => ({
          name,
          stuckAt,
          count: leadingNumber(firstLine(files, `${at}/counters/${name}`)),
        }));
        const stuck = read.find(({ count, stuckAt }) => count === stuckAt);
        const known = read.flatMap(({ count }) => count ?? []);
        const note = stuck && `${stuck.name} is stuck at its maximum`;
        sheet.add(id, known.length && !stuck ? known.reduce((a, b) => a + b) : null, { part: portLabel(port), note });
      }
    }
  });
  sheet.main("nvidia-smi", (text) => {
    if (!addSmiFailures(sheet, text)) return;
    const found = parseSmi(text).gpus;
    for (const gpu of gpus) {
      const now = found.find(({ pci }) => pci === gpu.pci);
      const part = gpuLabel(gpu);
      const state = now ? now.lost : "the GPU is gone";
      if (state) sheet.add(TOOL_FAULT, state, { part, note: "Read the kernel log, and reset or replace the GPU." });
      if (!now) continue;
      recordGpu(sheet, now, part, node.spec.traits);
      for (const harm of harmfulStates(now)) sheet.add("new.gpu-state", harm, { part });
      if (node.spec.traits.fabricState && registrationOf(now) !== FABRIC_READY)
        sheet.add("new.gpu-state", `fabric ${registrationOf(now)}`, { part });
      sheet.add("new.ecc-errors", now.eccUncorrectableVolatile, { part });
      if (now.slowdownUs !== null) sheet.add("new.slowdown", now.slowdownUs / 1000, { part });
    }
  });
  recordSteady(sheet, node, ports);
  if (!hasNvlink(node.spec)) return;
  sheet.side("nvlink errors", ["new.nvlink-errors"], (text) => {
    for (const [index, errors] of parseNvlinkErrors(text))
      sheet.add("new.nvlink-errors", errors, { part: smiLabel(gpus, index) });
  });
}

export const UNFINISHED_WATCH = "watch.unfinished";

export const recheck: ClosingGate = {
  kind: "closing",
  id: "recheck",
  title: "New errors under load",

  rules(spec, policy) {
    const gpus = gpuCount(spec);
    const rails = railCount(spec) ?? 0;
    const origin = "the ladder's own load is all that ran";
    const zero = atMost(0, undefined, origin);
    const again = "Then the node's load gates run again.";
    const cable = `Clean and reseat the cable at both ends, or replace it. ${again}`;
    return [
      {
        id: NEW_BOOT,
        title: "Boot id after the load",
        limit: equalsDue("the one at the start of the run", "the node must not restart"),
        remedy: `The node restarted. Read the previous boot's log and the BMC's event log. ${again}`,
      },
      {
        id: "new.xid",
        title: "New Xid or SXid",
        side: true,
        headline: true,
        limit: xidLimit(policy, true),
        remedy: `Find the cause in the kernel log, repair it, and reboot. ${again}`,
      },
      {
        id: "new.ecc-errors",
        title: "New uncorrectable ECC errors",
        parts: gpus,
        side: true,
        limit: zero,
        remedy: `Reset the GPU, and replace it if errors return. ${again}`,
      },
      {
        id: "new.gpu-state",
        title: "New memory repair, recovery action, slowdown, degraded link or lost NVLink fabric",
        parts: 0,
        limit: none(origin),
        remedy: `Reset the GPU, or for a slowdown check cooling and power, or reseat a narrow link, or read the fabric manager's log. Replace it if the state returns. ${again}`,
      },
      {
        id: "new.slowdown",
        title: "Time in thermal or power-brake slowdown",
        unit: "ms",
        parts: 0,
        side: true,
        limit: atMost(0, "ms", origin),
        remedy: `Check cooling and the power supplies. ${again}`,
      },
      {
        id: "new.nvlink-errors",
        title: "New NVLink errors",
        parts: gpus,
        side: true,
        limit: hasNvlink(spec) ? zero : null,
        remedy: `Reset the GPUs, and have the board replaced if errors return. ${again}`,
      },
      {
        id: "new.link-downs",
        title: "New link losses on a rail",
        parts: rails,
        side: true,
        limit: zero,
        remedy: cable,
      },
      {
        id: "new.rail-errors",
        title: "New symbol and receive errors on a rail",
        parts: rails,
        side: true,
        limit: zero,
        remedy: cable,
      },
      ...[firmware, ...STEADY_GATES]
        .flatMap((gate) => gate.rules(spec, policy))
        .filter(({ id }) => id === BMC_HEALTH || STEADY_IDS.includes(id))
        .map(({ id, title, unit, limit, bareMetal, remedy }) => ({
          id: changedId(id),
          title: `${title} (changed under load)`,
          unit,
          limit: limit?.text === NO_LIMIT ? none(origin) : limit,
          bareMetal,
          parts: 0,
          side: true,
          remedy: `${remedy} ${again}`,
        })),
      {
        id: UNFINISHED_WATCH,
        title: "Unfinished watch",
        parts: 0,
        limit: { ...none("--watch on the command line"), judge: () => ({ met: "unjudged" }) },
        remedy: "Watch again, for the whole time.",
      },
    ];
  },
};
