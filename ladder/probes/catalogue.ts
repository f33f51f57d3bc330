import { distinct } from "../collections.ts";
import type { Area } from "../model/kind.ts";
import type { Measurement } from "../model/measurement.ts";
import { adapterLabels } from "./adapter-labels.ts";
import { adapters } from "./adapters.ts";
import { addresses } from "./addresses.ts";
import { bmc } from "./bmc.ts";
import { driveHealth, drives } from "./drives.ts";
import { eventLog } from "./event-log.ts";
import { gpus } from "./gpus.ts";
import { chassisSerial, host, ipmitool } from "./host.ts";
import { railStates } from "./ibstat.ts";
import { acs, iommu } from "./isolation.ts";
import { kernelLog } from "./kernel-log.ts";
import { leaves } from "./leaves.ts";
import { lldp } from "./lldp.ts";
import { loadImage } from "./load-image.ts";
import { memoryModules } from "./memory-modules.ts";
import { nvlinkErrors, nvlinks } from "./nvlink.ts";
import { offer } from "./offer.ts";
import { pci } from "./pci.ts";
import { perftest } from "./perftest.ts";
import { portCounters } from "./port-counters.ts";
import type { Declaration, Probe } from "./probe.ts";
import { processors } from "./processors.ts";
import { retries } from "./retries.ts";
import { ethernetCounters, roceSettings } from "./roce.ts";
import { rocePorts } from "./roce-ports.ts";
import { imex, services } from "./services.ts";
import { signal } from "./signal.ts";
import { SOFTWARE } from "./software.ts";
import { tools } from "./tools.ts";
import { gpuPaths, peerSupport } from "./topo.ts";

/** In the order in which they run. The facts of one are known to those after it. */
export const PROBES: Probe[] = [
  host,
  chassisSerial,
  ipmitool,
  processors,
  memoryModules,
  drives,
  driveHealth,
  eventLog,
  tools,
  addresses,
  ...SOFTWARE,
  pci,
  leaves,
  lldp,
  rocePorts,
  adapters,
  adapterLabels,
  railStates,
  gpus,
  nvlinks,
  nvlinkErrors,
  gpuPaths,
  peerSupport,
  services,
  imex,
  acs,
  kernelLog,
  portCounters,
  signal,
  roceSettings,
  ethernetCounters,
  retries,
  loadImage,
  perftest,
  iommu,
  bmc,
  offer,
];

/** A measurement as its probe declares it. */
export interface Declared extends Omit<Declaration<unknown>, "get"> {
  id: string;
  probe: Probe;
}

export const DECLARED: Map<string, Declared> = new Map(
  PROBES.flatMap((probe) => Object.entries(probe.measurements).map(([id, own]) => [id, { ...own, id, probe }])),
);

export function areaOf({ area, probe }: Declared, measurement: Measurement): Area {
  return typeof area === "function" ? area(measurement) : (area ?? probe.area);
}

/** Whether a difference across a load is held to a rule. Another version or serial only makes results stale. */
export function isWatchedUnderLoad({ kind, compared = "under load", listsParts }: Declared): boolean {
  return compared === "under load" && (kind !== "identity" || !!listsParts);
}

export function isWatchedBetweenRuns({ compared = "between runs" }: Declared): boolean {
  return compared === "between runs";
}

/** The probes that close a load window. */
export const CLOSING_PROBES: Probe[] = distinct(
  [...DECLARED.values()].filter(isWatchedUnderLoad).map(({ probe }) => probe),
);
