import { firmwarePart, isAbsent, parseRedfishFirmware } from "../../../parsers/redfish.ts";
import { Unreadable } from "../../../parsers/text.ts";
import { groupBy } from "../../collections.ts";
import type { Sheet } from "../sheet.ts";

export function measureRedfish(sheet: Sheet): void {
  sheet.side("redfish", ["redfish.version"], (_, { stdout, exitCode }) => {
    const entries = exitCode ? [] : stdout.split("\n").filter(Boolean).map(parseRedfishFirmware);
    if (!entries.length) throw new Unreadable("the BMC lists no firmware");
    for (const [name, same] of groupBy(entries, firmwarePart)) {
      for (const [index, entry] of same.entries()) {
        const part = same.length > 1 ? `${name} #${index + 1}` : name;
        sheet.add("redfish.version", isAbsent(entry) ? "absent" : entry.version, { part, like: part });
        if (entry.health && entry.health !== "OK")
          sheet.add("redfish.health", `${entry.health}, ${entry.state}`, { part });
      }
    }
    sheet.add("redfish.parts", entries.length);
  });
}
