import type { Spec } from "../inventory/plan.ts";
import type { NumberLimitId } from "../inventory/schemas/profile.ts";
import { NO_EVENT } from "../model/measurement.ts";
import { atMost, type Limit, oneOf, readable } from "../model/rule.ts";
import { agreed } from "../model/version-limit.ts";
import { DECLARED } from "../probes/catalogue.ts";
import { DRIVE_SERIAL, driveHealth, drives, smartArguments } from "../probes/drives.ts";
import { BMC_EVENT, EVENT_LOG_ARGUMENTS, eventLog } from "../probes/event-log.ts";
import { DMIDECODE_ARGUMENTS, MODULE_SIZE, memoryModules } from "../probes/memory-modules.ts";
import { processors } from "../probes/processors.ts";
import { type Amount, AS_MOST_NODES, amountLimit, modelLimit } from "../rules/bill-of-materials.ts";
import type { GateRule } from "../rules/gate-rule.ts";
import type { ReadingGate } from "./gate.ts";

const THE_ORDER = "Check the delivery against the order.";

/** The kernel keeps 1.6% of the memory for its table of pages, and a little more. One module of 48 is 2.1%. */
const USABLE_MEMORY: Amount = { ofThePin: 0.97, slack: 0.01 };

function eventLimit(failing: string[], text: string): Limit {
  return {
    text,
    origin: "the IPMI specification's events",
    judge: ({ value, gravity = "" }) =>
      value === NO_EVENT || { met: failing.includes(gravity) ? "fail" : "warn", text: "none" },
  };
}

function amount(spec: Spec, id: NumberLimitId, how: Amount = {}): Pick<GateRule, "id" | "limit"> {
  return { id, limit: amountLimit(spec, id, { unit: DECLARED.get(id)?.unit, ...how }) };
}

/** For what a program adds that need not be there. It is due only where the inventory pins it. */
function ifReadable({ limits }: Spec, pin?: NumberLimitId): Partial<GateRule> {
  return { parts: pin && limits[pin] ? 1 : 0, side: true, mayBeLeftOut: true };
}

export const host: ReadingGate = {
  kind: "reading",
  id: "host",
  title: "CPUs, memory and drives",
  needs: [processors, drives],
  reads: [memoryModules, driveHealth, eventLog],
  dependsOn: ["host", "bmc"],
  recipe: ({ spec }) => spec.virtual,
  method: () => [
    `dmidecode ${DMIDECODE_ARGUMENTS}`,
    `nvme ${smartArguments("DRIVE")}`,
    ...EVENT_LOG_ARGUMENTS.map((words) => `ipmitool ${words}`),
  ],

  rules: (spec) => [
    { id: "cpu.model", limit: modelLimit(spec, "cpu.model"), remedy: THE_ORDER },
    { ...amount(spec, "cpu.sockets"), remedy: "Read the BMC's event log, and reseat or fit the processor." },
    { ...amount(spec, "cpu.cores"), remedy: "Enable all cores in the BIOS, and bring any that are offline online." },
    { id: "cpu.threads", limit: AS_MOST_NODES, remedy: "Set simultaneous multithreading as on the other nodes." },
    {
      ...amount(spec, "memory.size", USABLE_MEMORY),
      headline: true,
      remedy: "A module is missing or was disabled. Find it in the BMC's event log, and reseat or replace it.",
    },
    {
      ...amount(spec, "memory.modules", { listedBy: MODULE_SIZE }),
      ...ifReadable(spec, "memory.modules"),
      bareMetal: true,
      remedy: "Fit or reseat the module, and read the BMC's event log.",
    },
    { id: MODULE_SIZE, limit: AS_MOST_NODES, parts: 0, bareMetal: true, remedy: THE_ORDER },
    {
      ...amount(spec, "memory.speed"),
      ...ifReadable(spec, "memory.speed"),
      bareMetal: true,
      remedy: "Check the modules' part numbers and the BIOS's memory settings. One slow module slows all.",
    },
    {
      ...amount(spec, "nvme.count", { listedBy: DRIVE_SERIAL }),
      remedy: "Fit or reseat the drive, and read the kernel log.",
    },
    { id: DRIVE_SERIAL, limit: readable, parts: 0, side: true, remedy: "Have the vendor program the serial number." },
    { id: "nvme.model", limit: modelLimit(spec, "nvme.model"), parts: 0, remedy: THE_ORDER },
    {
      ...amount(spec, "nvme.capacity", { ofThePin: 0.99, slack: 0.01 }),
      remedy: "Check each drive's size against the order, and that its namespaces fill it.",
    },
    {
      id: "nvme.firmware",
      limit: agreed(spec.versions.nvme),
      parts: 0,
      remedy: "Flash the agreed version, and power-cycle the node to activate it.",
    },
    {
      id: "nvme.state",
      limit: oneOf(["live"], "the kernel's state of a working controller"),
      parts: 0,
      remedy: "Read the kernel log, and reseat or replace the drive.",
    },
    {
      id: "nvme.warning",
      ...ifReadable(spec),
      limit: oneOf(["none"], "the drive's own verdict"),
      remedy: "Replace the drive. If it is only hot, check its airflow.",
    },
    {
      id: "nvme.media-errors",
      ...ifReadable(spec),
      limit: atMost(0, undefined, "a new drive has lost no data"),
      severity: "warn",
      remedy: "The drive has lost data at some time. Ask the supplier to replace it.",
    },
    {
      id: BMC_EVENT,
      ...ifReadable(spec),
      title: "Event in the BMC's log since boot",
      bareMetal: true,
      limit: eventLimit(["fault"], "none; corrected errors and conditions that have ended only warn"),
      underLoad: { id: "new.bmc-event", limit: eventLimit(["fault", "past"], "none; corrected errors only warn") },
      remedy: "Repair the part that the sensor watches, and restart the node.",
    },
  ],
};
