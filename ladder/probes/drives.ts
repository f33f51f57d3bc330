import { firstLine, matchPaths, parseFiles } from "../../parsers/files.ts";
import { parseSmartLog, type SmartLog } from "../../parsers/nvme.ts";
import { lastLine, Unreadable, unreadable } from "../../parsers/text.ts";
import { partAt } from "../model/subject.ts";
import { counter, type Found, type Getter, identity, type Probe, state } from "./probe.ts";

interface Drive {
  /** As in /dev. It may be another at each boot. */
  name: string;
  pci: string;
  slot?: string;
  model: string | null;
  serial: string | null;
  firmware: string | null;
  state: string | null;
  sizeGB: number;
}

const END = "listed:all";

const DRIVES_SCRIPT = `cd "$LADDER_ROOT/sys" || exit
set -- bus/pci/slots/*/address
for file in model serial firmware_rev state address 'nvme*/size'; do set -- "$@" class/nvme/nvme*/$file; done
grep -sH '' "$@"; echo ${END}`;

/** A cloud's network disks pose as drives, and come and go with a tenant's volumes. */
const NETWORK_DISK = /Elastic Block Store|^nvme_card-pd|MSFT NVMe Accelerator/;

/** Smallest first and then by address, so that like nodes list like drives in one order. A drive over a fabric has no PCI address. */
function readDrives(text: string): Drive[] {
  if (!text.includes(END)) throw unreadable("the drives in /sys", text);
  const files = parseFiles(text);
  const slots = matchPaths(files, /^(bus\/pci\/slots\/(.+)\/address)$/);
  const drives = matchPaths(files, /^class\/nvme\/(nvme\d+)\/address$/).map(([name = ""]): Drive => {
    const field = (file: string): string | null => firstLine(files, `class/nvme/${name}/${file}`);
    const pci = field("address") ?? "";
    const namespaces = matchPaths(files, new RegExp(`^class/nvme/${name}/(.+/size)$`));
    const sectors = namespaces.reduce((sum, [file = ""]) => sum + Number(field(file)), 0);
    return {
      ...{ name, pci, model: field("model"), serial: field("serial"), firmware: field("firmware_rev") },
      slot: slots.find(([path = ""]) => firstLine(files, path) === pci.slice(0, -2))?.[1],
      state: field("state"),
      sizeGB: Math.round((sectors * 512) / 1e9),
    };
  });
  return drives
    .filter(({ pci, model }) => /^\w+:\w\w:\w\w\.\d$/.test(pci) && !NETWORK_DISK.test(model ?? ""))
    .sort((a, b) => a.sizeGB - b.sizeGB || a.pci.localeCompare(b.pci));
}

function placeOf({ pci, slot }: Drive): string {
  return slot ? `slot ${slot} at ${pci}` : pci;
}

function about(drive: Drive, found: Found): Found {
  return { ...found, part: partAt(drive.pci, `${drive.name} (${placeOf(drive)})`) };
}

function ofEachDrive(get: (drive: Drive, place: string) => Found): Getter<Drive[]> {
  return (all) => all.map((drive, index) => about(drive, get(drive, `${index + 1} of ${all.length}`)));
}

export const DRIVE_SERIAL = "nvme.serial";

const restated = { compared: "never" } as const;

export const drives: Probe<Drive[]> = {
  name: "drives",
  area: "host",
  script: () => DRIVES_SCRIPT,
  parse: readDrives,
  measurements: {
    "nvme.count": state("NVMe drives", (all) => all.length, { compared: "between runs" }),
    // Nodes with another number of drives are not compared, so that a missing drive is one finding.
    "nvme.capacity": state(
      "NVMe capacity",
      (all) => ({ value: all.reduce((sum, { sizeGB }) => sum + sizeGB, 0), like: `${all.length} drives` }),
      { unit: "GB", compared: "between runs" },
    ),
    "nvme.model": identity(
      "Drive model",
      ofEachDrive(({ model }, place) => ({ value: model, like: place })),
      restated,
    ),
    "nvme.size": identity(
      "Drive size",
      ofEachDrive(({ sizeGB }) => ({ value: sizeGB })),
      { ...restated, unit: "GB" },
    ),
    [DRIVE_SERIAL]: identity(
      "Drive serial",
      ofEachDrive((drive) => ({ value: drive.serial, like: placeOf(drive) })),
      { listsParts: true, sharedSerial: true },
    ),
    "nvme.firmware": identity(
      "Drive firmware",
      ofEachDrive(({ firmware, model }) => ({ value: firmware, like: model ?? undefined })),
    ),
    "nvme.state": state(
      "Drive's controller",
      ofEachDrive((drive) => ({ value: drive.state })),
      { occasional: true },
    ),
  },
};

export function smartArguments(drive: string): string {
  return `smart-log /dev/${drive} -o json`;
}

const HEALTH_SCRIPT = `for path in "$LADDER_ROOT"/sys/class/nvme/nvme*; do
  [ -e "$path" ] || continue
  name=\${path##*/}; echo "drive $name"; $SUDO nvme ${smartArguments("$name")} || failed=1
done
exit \${failed:-0}`;

/** By drive: its log, or else why there is none. */
type Logs = Map<string, SmartLog | string>;

function readLogs(stdout: string, stderr: string): Logs {
  const logs: Logs = new Map();
  for (const block of stdout.split(/^drive /m).slice(1)) {
    const [name = ""] = block.split("\n", 1);
    try {
      logs.set(name, parseSmartLog(block));
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      logs.set(name, lastLine(stderr) ?? error.message);
    }
  }
  const [first] = logs.values();
  if (first && [...logs.values()].every((log) => typeof log === "string")) throw new Unreadable(String(first));
  return logs;
}

function ofEachLog(get: (log: SmartLog) => Found["value"]): Getter<Logs> {
  return (logs, node) =>
    (node.parsed(drives) ?? []).map((drive) => {
      const log = logs.get(drive.name) ?? "nvme was not asked for it";
      return about(drive, typeof log === "string" ? { value: null, note: log } : { value: get(log) });
    });
}

export const driveHealth: Probe<Logs> = {
  name: "nvme",
  area: "host",
  adds: "The drives' health",
  script: () => HEALTH_SCRIPT,
  exits: "any",
  parse: (_, { evidence }) => readLogs(evidence.stdout, evidence.stderr),
  measurements: {
    "nvme.warning": state(
      "Drive's critical warning",
      ofEachLog(({ warnings }) => warnings.join(", ") || "none"),
      { occasional: true },
    ),
    "nvme.media-errors": counter(
      "Media errors of a drive",
      ofEachLog(({ mediaErrors }) => mediaErrors),
      { occasional: true },
    ),
  },
};
