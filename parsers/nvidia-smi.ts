import { asObject, type Json } from "./json.ts";
import { pciAddress } from "./pci.ts";
import { leadingNumber, plain, Unreadable, unreadable } from "./text.ts";
import { each, readXml } from "./xml.ts";

/** Null stands for every way in which nvidia-smi says that it has no value. */
export interface SmiGpu {
  pci: string;
  name: string | null;
  uuid: string | null;
  serial: string | null;
  partNumber: string | null;
  /** Its socket on an HGX baseboard or a tray. */
  moduleId: number | null;
  vbios: string | null;
  inforom: string | null;
  gsp: string | null;
  /** "GPU is lost" and its kin, where they stand in place of a value. */
  lost: string | null;
  memoryTotalMiB: number | null;
  persistence: string | null;
  computeMode: string | null;
  migMode: string | null;
  migPending: string | null;
  eccMode: string | null;
  eccPending: string | null;
  eccUncorrectableVolatile: number | null;
  eccUncorrectableAggregate: number | null;
  eccCorrectableVolatile: number | null;
  eccCorrectableAggregate: number | null;
  sramThresholdExceeded: string | null;
  repairPending: boolean;
  unrepairableMemory: boolean;
  remappedUncorrectable: number | null;
  remapPending: string | null;
  remapFailure: string | null;
  recoveryAction: string | null;
  pcieGen: number | null;
  pcieGenMax: number | null;
  pcieWidth: number | null;
  pcieWidthMax: number | null;
  tempC: number | null;
  /** Degrees left below the GPU's own maximum operating temperature. */
  tempMarginC: number | null;
  powerLimitW: number | null;
  defaultPowerLimitW: number | null;
  activeClockReasons: string[] | null;
  /** Microseconds in hardware thermal slowdown or under the power brake. Older drivers count none of these three. */
  slowdownUs: number | null;
  softThermalUs: number | null;
  powerCapUs: number | null;
  fabricState: string | null;
  fabricStatus: string | null;
  fabricBandwidth: string | null;
  fabricSummary: string | null;
  fabricRouteUnhealthy: boolean;
  /** The multi-node NVLink domain: cluster UUID and clique. */
  nvlinkDomain: string | null;
  computeProcesses: string[] | null;
}

export interface SmiReport {
  driverVersion: string | null;
  cudaVersion: string | null;
  attachedGpus: number | null;
  gpus: SmiGpu[];
}

const NO_VALUE = /^\[?(N\/A|Not Supported|Requested functionality has been deprecated|Insufficient Permissions|)\]?$/i;
const LOST = /GPU is lost|Unknown Error|GPU requires reset|ERR!/i;

/** `nvidia-smi -q -x`. Elements are found by name: the schema number stayed the same across their renames. */
export function parseSmi(output: string): SmiReport {
  const text = plain(output);
  if (text.includes("<!ENTITY")) throw new Unreadable("could not read nvidia-smi XML: it declares entities");
  const closing = "</nvidia_smi_log>";
  const start = text.indexOf("<nvidia_smi_log>");
  const end = text.indexOf(closing, start);
  if (start < 0) throw unreadable("the XML of `nvidia-smi -q -x`", text);
  if (end < 0) throw new Unreadable("could not read nvidia-smi XML: it is cut off");
  let log: Json;
  try {
    log = asObject(readXml(withNamesEscaped(withoutClockTables(text.slice(start, end + closing.length)))));
  } catch (error) {
    throw new Unreadable(`could not read nvidia-smi XML: ${(error as Error).message.split("\n")[0]}`);
  }
  return {
    driverVersion: field(log, "driver_version", "kmd_version"),
    cudaVersion: field(log, "cuda_version", "cuda_umd_version"),
    attachedGpus: leadingNumber(field(log, "attached_gpus")),
    gpus: each(log.gpu).map((gpu) => readGpu(asObject(gpu))),
  };
}

/** A process chooses its own name, such as `ray::<lambda>`, and that must not make its node unreadable. */
function withNamesEscaped(text: string): string {
  return text.replace(/(?<=<process_name>).{1,4096}?(?=<\/process_name>)/g, (name) =>
    name.replace(/[<>]|&(?!(amp|lt|gt|quot|apos);)/g, (char) => `&#${char.charCodeAt(0)};`),
  );
}

/** The supported clocks are most of a report's bytes, and nothing reads them. */
function withoutClockTables(text: string): string {
  return text
    .split(/<\/?supported_clocks>/)
    .filter((_, index) => index % 2 === 0)
    .join("");
}

function element(root: Json, path: string): unknown {
  return path.split("/").reduce<unknown>((parent, name) => asObject(parent)[name], root);
}

/** The first of these paths that holds a value. */
function field(root: Json, ...paths: string[]): string | null {
  for (const path of paths) {
    const value = element(root, path);
    if (typeof value === "string" && !NO_VALUE.test(value)) return value.split(" [Deprecated")[0] ?? value;
  }
  return null;
}

/** The sum of a block's counters whose names match. Unknown if none of them is a number. */
function sum(block: unknown, names: RegExp): number | null {
  const counts = Object.entries(asObject(block))
    .filter(([name]) => names.test(name))
    .map(([, value]) => leadingNumber(typeof value === "string" ? value : field(asObject(value), "total")))
    .filter((count) => count !== null);
  return counts.length ? counts.reduce((a, b) => a + b) : null;
}

function readGpu(gpu: Json): SmiGpu {
  const text = (...paths: string[]): string | null => field(gpu, ...paths);
  const number = (...paths: string[]): number | null => leadingNumber(text(...paths));
  const pci = pciAddress(text("@id") ?? "") ?? pciAddress(text("pci/pci_bus_id") ?? "");
  if (!pci) throw new Unreadable("could not read nvidia-smi XML: a GPU has no PCI address");
  const link = "pci/pci_gpu_link_info";
  const tempC = number("temperature/gpu_temp");
  const maxTempC = number("temperature/gpu_temp_max_gpu_threshold");
  const cluster = text("fabric/clusterUuid");
  const uncorrectable = /uncorrectable(_parity|_secded)?$|^double_bit$/;
  const correctable = /_correctable$|^single_bit$/;
  const resetRequired = text("gpu_reset_status/reset_required");
  return {
    pci,
    name: text("product_name"),
    uuid: text("uuid"),
    serial: text("serial"),
    partNumber: text("board_part_number"),
    moduleId: number("platformInfo/module_id", "gpu_module_id"),
    vbios: text("vbios_version"),
    inforom: text("inforom_version/img_version"),
    gsp: text("gsp_firmware_version"),
    lost: LOST.exec(JSON.stringify({ ...gpu, processes: null }))?.[0] ?? null,
    memoryTotalMiB: number("fb_memory_usage/total"),
    persistence: text("persistence_mode"),
    computeMode: text("compute_mode"),
    migMode: text("mig_mode/current_mig"),
    migPending: text("mig_mode/pending_mig"),
    eccMode: text("ecc_mode/current_ecc"),
    eccPending: text("ecc_mode/pending_ecc"),
    eccUncorrectableVolatile: sum(element(gpu, "ecc_errors/volatile"), uncorrectable),
    eccUncorrectableAggregate: sum(element(gpu, "ecc_errors/aggregate"), uncorrectable),
    eccCorrectableVolatile: sum(element(gpu, "ecc_errors/volatile"), correctable),
    eccCorrectableAggregate: sum(element(gpu, "ecc_errors/aggregate"), correctable),
    sramThresholdExceeded: text("ecc_errors/aggregate/sram_threshold_exceeded"),
    repairPending: ["channel", "tpc"].some((unit) => text(`ecc_errors/${unit}_repair_pending`) === "Yes"),
    unrepairableMemory: text("ecc_errors/unrepairable_memory") === "Yes",
    remappedUncorrectable: number("remapped_rows/remapped_row_unc"),
    remapPending: text("remapped_rows/remapped_row_pending"),
    remapFailure: text("remapped_rows/remapped_row_failure"),
    recoveryAction: text("gpu_recovery_action") ?? (resetRequired && (resetRequired === "No" ? "None" : "Reset")),
    pcieGen: number(`${link}/pcie_gen/current_link_gen`),
    pcieGenMax: number(`${link}/pcie_gen/max_link_gen`),
    pcieWidth: number(`${link}/link_widths/current_link_width`),
    pcieWidthMax: number(`${link}/link_widths/max_link_width`),
    tempC,
    tempMarginC:
      number("temperature/gpu_temp_tlimit") ?? (tempC === null || maxTempC === null ? null : maxTempC - tempC),
    powerLimitW: number(
      "gpu_power_readings/current_power_limit",
      "power_readings/enforced_power_limit",
      "power_readings/power_limit",
    ),
    defaultPowerLimitW: number("gpu_power_readings/default_power_limit", "power_readings/default_power_limit"),
    activeClockReasons: activeReasons(gpu.clocks_event_reasons ?? gpu.clocks_throttle_reasons),
    slowdownUs: sum(gpu.clocks_event_reasons_counters, /hw_therm_slowdown$|power_brake$/),
    softThermalUs: sum(gpu.clocks_event_reasons_counters, /sw_therm_slowdown$/),
    powerCapUs: sum(gpu.clocks_event_reasons_counters, /sw_power_cap$/),
    fabricState: text("fabric/state"),
    fabricStatus: text("fabric/status"),
    fabricBandwidth: text("fabric/health/bandwidth"),
    fabricSummary: text("fabric/health/summary"),
    fabricRouteUnhealthy: text("fabric/health/route_unhealthy") === "True",
    nvlinkDomain: cluster && /[1-9a-f]/i.test(cluster) ? `${cluster}/${text("fabric/cliqueId")}` : null,
    computeProcesses: computeProcesses(gpu.processes),
  };
}

function activeReasons(block: unknown): string[] | null {
  const reasons = Object.entries(asObject(block));
  if (!reasons.some(([, state]) => state === "Active" || state === "Not Active")) return null;
  return reasons.filter(([, state]) => state === "Active").map(([name]) => name.replace(/^clocks_\w+?_reason_/, ""));
}

/** A display server (type G) holds a GPU open without computing on it. */
function computeProcesses(block: unknown): string[] | null {
  if (block === undefined || (typeof block === "string" && block !== "")) return null;
  return each(asObject(block).process_info)
    .map(asObject)
    .filter((process) => process.type !== "G")
    .map((process) => `${field(process, "process_name")} (pid ${field(process, "pid")})`);
}
