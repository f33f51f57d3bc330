import { parseSmi } from "../../../parsers/nvidia-smi.ts";
import { parseNeighbours } from "../../../parsers/smpquery.ts";
import type { Command } from "../../remote/batch-script.ts";
import { type Facts, gpuLabel, portLabel } from "../facts.ts";
import { gpuQuery, query, type Target } from "../gate.ts";
import { addComplaints, addTroubles, addUnreadableGpus } from "../gpu-health.ts";
import { fabricCommands, recordFabric } from "../nvlink.ts";
import type { Sheet } from "../sheet.ts";
import { ADAPTERS_SCRIPT, LEAVES_SCRIPT, PCI_SCRIPT, type PciDevice, readAdapters, readPci } from "../sysfs.ts";
import { LOCATE, locate } from "../tools.ts";

export function deviceCommands(target: Pick<Target, "plan" | "spec">): Command[] {
  const smi = `${LOCATE}\n${locate("nvidia-smi", target.spec)} || exit 127\nexec "$found"`;
  return [
    query(target, "pci", PCI_SCRIPT),
    query(target, "adapters", ADAPTERS_SCRIPT),
    ...(target.spec.virtual ? [] : [query(target, "smpquery", LEAVES_SCRIPT)]),
    gpuQuery(target, "nvidia-smi", `${smi} -q -x`),
    ...fabricCommands(target, smi),
  ];
}

/** Measures the GPUs and adapters that are there. Whether all are there is for the next two gates to say. */
export function measureDevices(sheet: Sheet, { spec }: Pick<Target, "spec">, facts: Facts): void {
  const devices = new Map<string, PciDevice>();
  sheet.side("pci", [], (text) => {
    for (const device of readPci(text)) devices.set(device.pci, device);
  });
  sheet.side("nvidia-smi", ["gpu.vbios", "gpu.inforom", "gpu.gsp", "gpu.serial", "gpu.uuid"], (text) => {
    addComplaints(sheet, text);
    for (const [index, gpu] of parseSmi(text).gpus.entries()) {
      const part = gpuLabel({ index, pci: gpu.pci });
      const { numaNode = null, uplinkWidth } = devices.get(gpu.pci) ?? {};
      facts.gpus.push({ index, pci: gpu.pci, numaNode });
      if (uplinkWidth && !facts.hypervisor) sheet.add("gpu.uplink-width", uplinkWidth, { part });
      const values = {
        name: gpu.name,
        vbios: gpu.vbios,
        inforom: gpu.inforom,
        gsp: gpu.gsp ?? "not in use",
        serial: gpu.serial,
        uuid: gpu.uuid,
      };
      for (const [name, value] of Object.entries(values))
        sheet.add(`gpu.${name}`, gpu.lost ? null : value, { part, note: gpu.lost ?? undefined });
      addTroubles(sheet, gpu, part, spec.traits);
    }
  });
  if (!facts.gpus.length) addUnreadableGpus(sheet);
  recordFabric(sheet, spec, facts.gpus);
  sheet.side("adapters", ["nic.firmware", "nic.guid", "port.link"], (text) => {
    for (const { name, pci, psid, firmware, guid, ports, hasVerbs } of readAdapters(text)) {
      const part = `${name} (${pci})`;
      facts.ports.push(...ports);
      sheet.add("nic.firmware", firmware, { part, like: psid ?? "no PSID" });
      sheet.add("nic.guid", guid, { part });
      const { gen, width } = devices.get(pci ?? "") ?? {};
      const toHost = `${gen && width ? ` on PCIe ${gen} x${width}` : ""}${hasVerbs ? "" : ", with no device file"}`;
      for (const port of ports) {
        const link = port.active ? `active at ${port.rateGbps} Gb/s${toHost}` : "not active";
        sheet.add("port.link", link, { part: portLabel(port) });
      }
    }
  });
  if (spec.virtual) return;
  sheet.side("smpquery", [], (text) => {
    const neighbours = parseNeighbours(text);
    for (const port of facts.ports) {
      port.leaf = neighbours.get(`${port.adapter}:${port.number}`);
      if (port.leaf) sheet.add("port.leaf", `${port.leaf.guid} port ${port.leaf.port}`, { part: portLabel(port) });
    }
  });
}
