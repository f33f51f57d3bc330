import { loadImageOf, type Policy, type Spec } from "../inventory/plan.ts";
import { equalsDue, type Limit, oneOf, type Rule, readable } from "../model/rule.ts";
import { agreed } from "../model/version-limit.ts";
import { adapters } from "../probes/adapters.ts";
import { bmc } from "../probes/bmc.ts";
import { DECLARED, type Declared } from "../probes/catalogue.ts";
import { gpus } from "../probes/gpus.ts";
import { BOOT_ID, chassisSerial, host, ipmitool } from "../probes/host.ts";
import { loadImage } from "../probes/load-image.ts";
import { SOFTWARE } from "../probes/software.ts";
import { tools } from "../probes/tools.ts";
import { BMC_RULES, bmcVersionLimit } from "../rules/bmc.ts";
import { driverForToolkit } from "../rules/cuda-driver.ts";
import type { GateRule } from "../rules/gate-rule.ts";
import { ordered } from "../rules/ordered.ts";
import type { ReadingGate } from "./gate.ts";

const FLASH = "Flash the agreed version, and power-cycle the node to activate it.";
const INSTALL = "Install the agreed version, or reimage the node.";

/** The versions that can be pinned: their check, and their key under `versions`. */
export const PINNABLE = [
  ["bios.version", "bios"],
  ["bmc.version", "bmc"],
  ["gpu.vbios", "vbios"],
  ["gpu.inforom", "inforom"],
  ["gpu.gsp", "gsp"],
  ["nvswitch.firmware", "nvswitch"],
  ["nic.firmware", "nic"],
  ["redfish.version", "redfish"],
  ["os.version", "os"],
  ["kernel.version", "kernel"],
  ["driver.version", "driver"],
  ["ofed.version", "ofed"],
  ["cuda.version", "cuda"],
  ["cudnn.version", "cudnn"],
  ["nccl.version", "nccl"],
  ["container-toolkit.version", "containerToolkit"],
  ["image.cuda", "imageCuda"],
  ["image.nccl", "imageNccl"],
] as const;

function isSoftware(id: string): boolean {
  const { area, probe } = DECLARED.get(id) as Declared;
  return (area ?? probe.area) === "software";
}

const ONE_IMAGE = "Name the image with the agreed versions as the load image, by its digest.";

function versionRules(spec: Spec, policy: Policy): GateRule[] {
  const { versions, traits } = spec;
  const ofImage = { remedy: ONE_IMAGE, ...(!loadImageOf(policy) && { limit: null }) };
  const particulars: Record<string, Partial<Rule>> = {
    "bmc.version": { bareMetal: true },
    "gpu.vbios": { headline: true, universal: true },
    "gpu.inforom": { universal: true },
    "gpu.gsp": { universal: true },
    "driver.version": { universal: true },
    "nvswitch.firmware": { bareMetal: true, parts: traits.nvswitches, ...(traits.nvswitches ? {} : { limit: null }) },
    "nic.firmware": { parts: 0 },
    "redfish.version": { parts: 0, bareMetal: true, limit: bmcVersionLimit(spec) },
    "image.cuda": ofImage,
    "image.nccl": ofImage,
  };
  return PINNABLE.map(([id, key]) => ({
    id,
    limit: agreed(versions[key]),
    side: true,
    remedy: isSoftware(id) ? INSTALL : FLASH,
    ...particulars[id],
  }));
}

const ownMachine: Limit = {
  text: "no other node's",
  origin: "each name in the inventory is one machine",
  judge(measurement, peers, node) {
    const others = peers.holders(measurement).filter((holder) => holder !== node());
    return !others.length || { met: false, text: `its own, but ${others.join(", ")} has the same` };
  },
};

/** nvlsm runs on a distribution's own InfiniBand packages too. */
const nvlsmNeeds: Limit = {
  text: "installed; a missing OFED only warns",
  origin: "NVIDIA fabric manager guide",
  judge({ value, part }) {
    if (value === "installed" || part !== "OFED") return { met: value === "installed", text: "installed" };
    const remedy = "NVIDIA's guide asks for OFED. nvlsm also runs on the distribution's InfiniBand packages.";
    return { met: "warn", text: "installed", remedy };
  },
};

export const firmware: ReadingGate = {
  kind: "reading",
  id: "firmware",
  title: "Firmware and software",
  needs: [host, tools],
  reads: [chassisSerial, ipmitool, ...SOFTWARE, loadImage, gpus, adapters, bmc],
  outlastsRestarts: true,
  recipe: ({ spec, hasBmc, facts: { imageDigest } }) => [
    spec.virtual,
    spec.traits.fabricManager,
    hasBmc,
    ...(imageDigest ? [imageDigest] : []),
  ],

  rules: (spec, policy) => [
    {
      id: BOOT_ID,
      kind: "identity",
      limit: ownMachine,
      remedy: "Two names reach one machine. Correct DNS or the addresses in the inventory.",
    },
    {
      id: "host.serial",
      limit: readable,
      side: true,
      bareMetal: true,
      remedy: "Have the vendor program the serial number.",
    },
    {
      id: "host.hypervisor",
      title: "Hypervisor of a node that is declared virtual",
      limit: spec.virtual ? oneOf(["present"], "`virtual: true` in the inventory") : null,
      severity: "error",
      parts: 0,
      remedy:
        "Neither the processor nor the firmware says that this is a guest. Remove `virtual`, which turns checks off. For a guest that hides it, skip this check.",
    },
    ...versionRules(spec, policy),
    ...BMC_RULES,
    {
      id: "driver.flavour",
      limit: ordered(spec, "driver.flavour").limit ?? agreed(undefined),
      side: true,
      remedy: "Install the driver's other flavour of kernel modules, and reboot.",
    },
    {
      id: "fabric-manager.version",
      limit: spec.traits.fabricManager
        ? equalsDue("the loaded driver's", "NVIDIA fabric manager guide: it aborts on any other")
        : null,
      side: true,
      remedy: "Install the fabric manager of the loaded driver's version, and restart it.",
    },
    {
      id: "cuda.driver",
      limit: driverForToolkit,
      parts: 0,
      side: true,
      remedy: "Upgrade the driver, or install an older toolkit.",
    },
    {
      id: "image.digest",
      limit: loadImageOf(policy) ? agreed(undefined) : null,
      severity: "warn",
      side: true,
      remedy: `Its tag stands for another image on this node. ${ONE_IMAGE}`,
    },
    {
      id: "image.driver",
      limit: loadImageOf(policy) ? driverForToolkit : null,
      parts: 0,
      side: true,
      remedy: "Upgrade the driver, or name a load image of an older CUDA.",
    },
    {
      id: "nccl.settings",
      limit: loadImageOf(policy) ? null : agreed(undefined),
      remedy: "Make /etc/nccl.conf, ~/.nccl.conf and the login environment the same as on the other nodes.",
    },
    {
      id: "nvlsm.needs",
      limit: spec.traits.nvlsm ? nvlsmNeeds : null,
      parts: 3,
      side: true,
      remedy: "Install it: the fabric manager reaches these NVSwitches over InfiniBand.",
    },
    {
      id: "os.auto-upgrades",
      limit: oneOf(["off"], "an upgrade would change what was accepted"),
      severity: "warn",
      side: true,
      remedy: "Turn them off, or hold the kernel and NVIDIA packages.",
    },
    {
      id: "driver.next-kernel",
      limit: oneOf(["ready"], "the node must keep its GPUs at the next boot"),
      severity: "warn",
      side: true,
      remedy: "Run `dkms autoinstall -k` for that kernel before the next reboot.",
    },
  ],
};
