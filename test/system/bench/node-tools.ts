// Puts the real nvidia-smi, lspci and infiniband-diags in place of the simulator's, and gives them what they read.
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { listedGpus, nicAddress } from "../../../fixtures/model.ts";
import { deviceFolder, PCI_IDS, pciTree } from "../../../fixtures/render/pci.ts";
import { shellWord } from "../../../fixtures/render/script.ts";
import { NVIDIA_SMI } from "../../../scripts/system-programs.js";
import { which } from "../../support/needs.ts";
import { onAdapter } from "./fabric.ts";

const [IDLE, HARDWARE_SLOWDOWN, HARDWARE_THERMAL] = [0x1, 0x8, 0x40];

/** The variables that nvml.c reads, without their prefix. */
function nvmlValues(node, burning) {
  const { platform, versions, conditions } = node;
  const gpus = node.gpus.some(({ state }) => state === "lost") ? node.gpus : listedGpus(node);
  const perGpu = gpus.flatMap((gpu, index) =>
    Object.entries({
      ...gpu,
      index,
      name: platform.gpuName,
      lost: gpu.state === "lost",
      inforom: "G520.0200.00.05",
      gsp: versions.driver,
      brand: 14,
      architecture: 9,
      computeMode: gpu.exclusive ? 3 : 0,
      mostGen: platform.pcieGen,
      gen: gpu.idlesAtGen1 ? 1 : platform.pcieGen,
      mostWidth: 16,
      width: gpu.pcieWidth,
      powerLimit: gpu.powerLimitW * 1000,
      defaultPowerLimit: platform.powerW * 1000,
      memoryMiB: platform.memoryMiB,
      correctable: gpu.lifetimeCorrectable,
      reasons: gpu.thermalSlowdown ? HARDWARE_SLOWDOWN | HARDWARE_THERMAL : IDLE,
      nvlinkMBps: platform.nvlinkGBps * 1000,
    }).map(([key, value]) => [`${index}_${key}`, value]),
  );
  const places = [...node.gpus.map((gpu) => ({ bus: gpu.bus, gpu })), ...node.nics.filter(({ gpu }) => gpu)].flatMap(
    ({ bus, gpu }) => [
      [`bus${bus}_switch`, gpu.bus],
      [`bus${bus}_socket`, gpu.socket + 1],
    ],
  );
  const own = {
    gpus: gpus.length,
    burning,
    driver: versions.driver,
    busy: conditions.has("busy"),
    mismatch: conditions.has("library-mismatch"),
  };
  return [...Object.entries(own), ...perGpu, ...places];
}

const PORT_TYPES = { "Root Port": 4, "Upstream Port": 5, "Downstream Port": 6 };

/** A header, the PCI Express capability, and ACS as the first extended one. */
function configSpace({ kind, acs }) {
  const space = Buffer.alloc(4096);
  const [express, extended] = [0x40, 0x100];
  space.writeUInt16LE(Number(PCI_IDS[kind].vendor), 0x00);
  space.writeUInt16LE(0x10, 0x06);
  space.writeUIntLE(Number(PCI_IDS[kind].class), 0x09, 3);
  space[0x0e] = kind in PORT_TYPES ? 1 : 0;
  space[0x34] = express;
  space[express] = 0x10;
  space[express + 2] = ((PORT_TYPES[kind] ?? 0) << 4) | 2;
  if (acs === undefined) return space;
  const validateAndRedirect = 0b11101;
  space.writeUInt32LE(0x0001_000d, extended);
  space.writeUInt16LE(validateAndRedirect, extended + 4);
  space.writeUInt16LE(acs ? validateAndRedirect : 0, extended + 6);
  return space;
}

/** What only the real programs want below /sys. */
function sysFiles(node) {
  const inFolder = (folder, files) => Object.entries(files).map(([name, contents]) => [`${folder}/${name}`, contents]);
  const devices = pciTree(node).flatMap((device) =>
    inFolder(deviceFolder(device), {
      ...PCI_IDS[device.kind],
      config: configSpace(device),
      device: "0x0000",
      irq: "0",
      resource: "0x0 0x0 0x0",
    }),
  );
  const adapters = node.nics.flatMap(({ name, type, guid }) => {
    const grouped = guid.replace(/(.{4})(?=.)/g, "$1:");
    const port = { lid: "0x1", lid_mask_count: "0", sm_lid: "0x1", sm_sl: "0", cap_mask: "0xa751e848" };
    return [
      ...inFolder(`class/infiniband/${name}`, {
        node_type: "1: CA",
        hw_rev: "0x0",
        hca_type: type,
        sys_image_guid: grouped,
      }),
      ...inFolder(`class/infiniband/${name}/ports/1`, {
        ...port,
        "gids/0": `fe80:0000:0000:0000:${grouped}`,
        "pkeys/0": "0xffff",
      }),
    ];
  });
  return [...devices, ...adapters];
}

export function installRealTools(hardware, node, { nvml, fabric }) {
  const write = (path, contents) => {
    const file = join(hardware.nodeFolder(node.name), path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, typeof contents === "string" ? `${contents}\n` : contents);
  };
  for (const [path, contents] of sysFiles(node)) write(`root/sys/${path}`, contents);
  // nvidia-smi finds the adapters through their driver.
  const pci = join(hardware.nodeFolder(node.name), "root/sys/bus/pci");
  mkdirSync(join(pci, "drivers/mlx5_core"), { recursive: true });
  for (const nic of node.nics) {
    mkdirSync(join(pci, "devices", nicAddress(nic), "infiniband", nic.name), { recursive: true });
    symlinkSync(`../../devices/${nicAddress(nic)}`, join(pci, "drivers/mlx5_core", nicAddress(nic)));
  }
  const variables = nvmlValues(node, join(hardware.nodeFolder(node.name), "burning")).map(
    ([key, value]) => `NVML_${key}=${shellWord(String(typeof value === "boolean" ? Number(value) : value))}`,
  );
  write("tools/nvidia-smi", `${variables.join(" ")} LD_LIBRARY_PATH=${nvml} exec ${NVIDIA_SMI} "$@"`);
  write("tools/lspci", `exec ${which("lspci")} "$@"`);
  write("tools/ibstat", `exec ${which("ibstat")} "$@"`);
  for (const name of ["smpquery", "ibnetdiscover", "ibqueryerrors", "sminfo", "vendstat"])
    write(
      `tools/${name}`,
      `adapter=$2; shift 2; ${onAdapter(fabric, `${node.name}-$adapter`, `${which(name)} -C ibsim0 "$@"`)}`,
    );
}
