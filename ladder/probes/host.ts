import { type Files, firstLine, matchPaths, parseFiles } from "../../parsers/files.ts";
import { parseBmcVersion } from "../../parsers/ipmitool.ts";
import { capture, lines, Unreadable, unreadable } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import { loadImageOf } from "../inventory/plan.ts";
import { partAt } from "../model/subject.ts";
import { event, type Getter, identity, isBareMetal, type Probe, type ReadNode, setting } from "./probe.ts";

export const NCCL_SETTINGS_SCRIPT = `env | sed -n 's/^NCCL_/nccl:&/p'
sed -n 's/^ *\\(NCCL_\\)/nccl:\\1/p' "$LADDER_ROOT/etc/nccl.conf" "$HOME/.nccl.conf" \${NCCL_CONF_FILE:+"$NCCL_CONF_FILE"} 2>/dev/null`;

const HOST_SCRIPT = `echo "hostname:$(uname -n)"; echo "kernel:$(uname -r)"; echo "home:$HOME"
${NCCL_SETTINGS_SCRIPT}
cd "$LADDER_ROOT/" || exit
grep -sH '' proc/sys/kernel/random/boot_id sys/class/dmi/id/bios_version sys/class/dmi/id/sys_vendor sys/class/dmi/id/product_name \\
  etc/os-release proc/driver/nvidia/version proc/driver/nvidia-nvswitch/devices/*/information sys/module/nvidia_peermem/version \\
  sys/class/infiniband_mad/abi_version
if grep -qsw hypervisor proc/cpuinfo; then echo hypervisor:yes
elif ! grep -qs '^flags' proc/cpuinfo; then echo "arm-guest:$(systemd-detect-virt --vm 2>/dev/null)"; fi
exit 0`;

const PLACEHOLDER =
  /^(to be filled.*|default string|not (specified|applicable)|system serial number|none|unknown|n\/a|0+|0?123456789?0?)$/i;

export function isRealSerial(serial: string): boolean {
  return !PLACEHOLDER.test(serial);
}

const VIRTUAL_MODEL = /\b(QEMU|KVM|VMware|Xen|OpenStack|KubeVirt|Cloud Hypervisor|Virtual Machine)\b/i;
/** On x86 these clouds also sell bare metal under the same words, and the processor's flag tells. */
const CLOUD_MODEL = /^Amazon EC2 (?!.*\.metal)|^Google/;

/** Arm's cpuinfo has no flag for a hypervisor, and guests with GPUs often hide x86's. */
function isGuest(files: Files, model: string): boolean {
  if (files.has("hypervisor") || VIRTUAL_MODEL.test(model)) return true;
  const detected = firstLine(files, "arm-guest");
  return detected ? detected !== "none" : files.has("arm-guest") && CLOUD_MODEL.test(model);
}

const BOOT_ID_FILE = "proc/sys/kernel/random/boot_id";
const DRIVER_FILE = "proc/driver/nvidia/version";

export const BOOT_ID = "host.boot-id";

function modelOf(files: Files): string {
  return ["sys_vendor", "product_name"]
    .map((name) => firstLine(files, `sys/class/dmi/id/${name}`))
    .join(" ")
    .trim();
}

export function loadedDriver(files: Files | undefined): string | null {
  return /\s(\d{3}\.\d+(\.\d+)?)\s/.exec(`${files && firstLine(files, DRIVER_FILE)} `)?.[1] ?? null;
}

function ofDriver(get: (version: string, files: Files) => string): Getter<Files> {
  return (files) => {
    const version = loadedDriver(files);
    return version ? get(version, files) : { value: null, note: "the NVIDIA driver is not loaded" };
  };
}

function ofEachNvswitch(pattern: RegExp): Getter<Files> {
  return (files) =>
    matchPaths(files, /^(proc\/driver\/nvidia-nvswitch\/devices\/(.+)\/information)$/).map(([path = "", at = ""]) => ({
      value: capture(files.get(path) ?? [], pattern),
      part: partAt(at, `NVSwitch ${at}`),
    }));
}

const software = { area: "software" } as const;

/** What the inventory's `env` adds to a command's environment is no setting of the node, and neither are a load image's. */
function ownNcclSettings({ facts, plan }: ReadNode): string | undefined {
  if (loadImageOf(plan)) return undefined;
  return facts.ncclSettings.filter((line) => !Object.hasOwn(plan.env, line.split("=")[0] ?? "")).join(" ") || "none";
}

/** The chassis, the operating system and the loaded driver, from /proc, /sys and /etc. */
export const host: Probe<Files> = {
  name: "host",
  area: "host",
  script: () => HOST_SCRIPT,
  parse(text) {
    const files = parseFiles(text);
    if (!firstLine(files, BOOT_ID_FILE)) throw unreadable("the boot id in /proc", text);
    return files;
  },
  facts: (files) => ({
    hostname: firstLine(files, "hostname") ?? "",
    home: firstLine(files, "home") ?? "",
    bootId: firstLine(files, BOOT_ID_FILE) ?? "",
    hypervisor: isGuest(files, modelOf(files)),
    ncclSettings: distinct(files.get("nccl") ?? []).sort(),
  }),
  measurements: {
    [BOOT_ID]: event("Boot id", (files) => firstLine(files, BOOT_ID_FILE)),
    "host.hypervisor": identity("Hypervisor", (_, { facts }) => (facts.hypervisor ? "present" : "absent"), {
      compared: "never",
    }),
    "host.model": identity("Server model", (files) => modelOf(files) || null),
    "bios.version": identity("BIOS", (files) => firstLine(files, "sys/class/dmi/id/bios_version")),
    "os.version": identity(
      "Operating system",
      (files) => capture(files.get("etc/os-release") ?? [], /^PRETTY_NAME="?([^"]+)/),
      software,
    ),
    "kernel.version": identity("Kernel", (files) => firstLine(files, "kernel"), software),
    "driver.version": identity(
      "Driver",
      ofDriver((version) => version),
      software,
    ),
    "driver.flavour": identity(
      "Kernel module flavour",
      ofDriver((_, files) => (firstLine(files, DRIVER_FILE)?.includes("Open Kernel Module") ? "open" : "proprietary")),
      software,
    ),
    "driver.peermem": identity(
      "nvidia-peermem",
      (files) => (files.has("sys/module/nvidia_peermem/version") ? "loaded" : "not loaded"),
      { area: "nic" },
    ),
    "nccl.settings": setting("Site-wide NCCL settings", (_, node) => ownNcclSettings(node), {
      ...software,
      compared: "between runs",
    }),
    "nvswitch.firmware": identity("NVSwitch firmware", ofEachNvswitch(/^BIOS Version:\s*(?!N\/A)(\S+)/), {
      area: "gpu",
    }),
    "nvswitch.uuid": identity("NVSwitch UUID", ofEachNvswitch(/^UUID:\s*(\S+)/), {
      area: "gpu",
      listsParts: true,
      unique: true,
    }),
  },
};

const CHASSIS_SERIAL = "host.serial";

export const chassisSerial: Probe<string> = {
  name: "serial",
  area: "host",
  applies: isBareMetal,
  script: () => '$SUDO cat "$LADDER_ROOT/sys/class/dmi/id/product_serial"',
  parse(_, { evidence: { stdout, exitCode } }) {
    const [serial = ""] = lines(stdout);
    if (exitCode || !serial || !isRealSerial(serial))
      throw new Unreadable(`the firmware gives "${serial}" for a serial number`);
    return serial;
  },
  measurements: { [CHASSIS_SERIAL]: identity("Chassis serial", (serial) => serial, { unique: true }) },
};

export const ipmitool: Probe<string> = {
  name: "ipmitool",
  area: "bmc",
  applies: isBareMetal,
  script: () => "$SUDO ipmitool mc info",
  exits: "any",
  parse: parseBmcVersion,
  measurements: { "bmc.version": identity("BMC", (version) => version) },
};
