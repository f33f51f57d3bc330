import { firmwarePart, isAbsent, parseRedfishFirmware } from "../../../parsers/redfish.ts";
import { Unreadable } from "../../../parsers/text.ts";
import { groupBy } from "../../collections.ts";
import type { Evidence } from "../../remote/batch.ts";
import { changedId } from "../growth.ts";
import type { Measurement } from "../measurement.ts";
import { Sheet } from "../sheet.ts";

export const BMC_HEALTH = "redfish.health";

export function measureRedfish(sheet: Sheet): void {
  sheet.side("redfish", ["redfish.version"], (_, { stdout, exitCode }) => {
    const entries = exitCode ? [] : stdout.split("\n").filter(Boolean).map(parseRedfishFirmware);
    if (!entries.length) throw new Unreadable("the BMC lists no firmware");
    for (const [name, same] of groupBy(entries, firmwarePart)) {
      for (const [index, entry] of same.entries()) {
        const part = same.length > 1 ? `${name} #${index + 1}` : name;
        sheet.add("redfish.version", isAbsent(entry) ? "absent" : entry.version, { part, like: part });
        if (entry.health && entry.health !== "OK") sheet.add(BMC_HEALTH, `${entry.health}, ${entry.state}`, { part });
      }
    }
    sheet.add("redfish.parts", entries.length);
  });
}

/** The parts that the BMC calls unhealthy now, and did not in the survey. As there, an outage of the BMC is no change. */
export function newlyUnhealthy(survey: Measurement[], redfish: Evidence): Measurement[] {
  const sheet = new Sheet([redfish]);
  measureRedfish(sheet);
  return sheet.measurements
    .filter(
      ({ id, part, value }) => id === BMC_HEALTH && !survey.some((old) => old.part === part && old.value === value),
    )
    .map((now) => ({ ...now, id: changedId(BMC_HEALTH) }));
}
