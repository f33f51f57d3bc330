import {
  firmwarePart,
  isAbsent,
  MANAGES,
  type Managed,
  parseRedfishFirmware,
  type RedfishFirmware,
} from "../../parsers/redfish.ts";
import { Unreadable } from "../../parsers/text.ts";
import { groupBy } from "../collections.ts";
import type { Area } from "../model/kind.ts";
import type { Measurement } from "../model/measurement.ts";
import { isRealSerial } from "./host.ts";
import { identity, type Probe, state } from "./probe.ts";

export const BMC_HEALTH = "redfish.health";
export const BMC_SYSTEM = "redfish.system";
export const ABSENT = "absent";
/** Redfish's state for a part that is fitted and cannot be used. */
export const OFFLINE = "UnavailableOffline";

const NOT_UPDATEABLE = "The BMC cannot update this part. Ask the supplier to update or replace it.";

interface Inventoried {
  parts: (RedfishFirmware & { part: string })[];
  managed: Managed[];
}

/** A BMC lists the firmware of every area, and tells them apart only by name. */
function areaByName({ part = "" }: Measurement): Area {
  if (/BMC|iDRAC|iLO|XCC|PSU|Power.?Supply/i.test(part)) return "bmc";
  if (/(^|_)(NIC|CX\d)|ConnectX|InfiniBand/i.test(part)) return "nic";
  return /GPU|NVSwitch/i.test(part) ? "gpu" : "host";
}

const restated = { compared: "never", occasional: true } as const;

export const bmc: Probe<Inventoried> = {
  name: "redfish",
  area: "bmc",
  applies: ({ spec, hasBmc }) => hasBmc && !spec.virtual,
  parse(_, { evidence: { stdout, exitCode } }) {
    const answers = exitCode ? [] : stdout.split("\n").filter(Boolean);
    const entries = answers.filter((line) => !line.startsWith(MANAGES)).map(parseRedfishFirmware);
    if (!entries.length) throw new Unreadable("the BMC lists no firmware");
    return {
      parts: [...groupBy(entries, firmwarePart)].flatMap(([name, same]) =>
        same.map((entry, index) => ({ ...entry, part: same.length > 1 ? `${name} #${index + 1}` : name })),
      ),
      managed: answers.filter((line) => line.startsWith(MANAGES)).map((line) => JSON.parse(line.slice(MANAGES.length))),
    };
  },
  measurements: {
    "redfish.version": identity(
      "Firmware behind the BMC",
      ({ parts }) =>
        parts.map((entry) => ({
          value: isAbsent(entry) ? ABSENT : entry.version,
          part: entry.part,
          like: entry.part,
          note: entry.updateable ? undefined : NOT_UPDATEABLE,
        })),
      { area: areaByName, listsParts: true },
    ),
    [BMC_HEALTH]: state(
      "Unhealthy part behind the BMC",
      ({ parts }) =>
        parts
          .filter((entry) => (entry.health && entry.health !== "OK") || entry.state === OFFLINE)
          .map((entry) => ({ value: `${entry.health}, ${entry.state}`, part: entry.part })),
      { occasional: true },
    ),
    "redfish.parts": state("Parts behind the BMC", ({ parts }) => parts.length, restated),
    [BMC_SYSTEM]: identity(
      "System behind the BMC",
      // The serial number also tells one BMC that has two addresses.
      ({ managed }) =>
        managed.map(({ address, systems, serial }) => ({
          value: serial && isRealSerial(serial) ? serial : address,
          due: String(systems),
        })),
      restated,
    ),
  },
};
