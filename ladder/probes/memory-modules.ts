import { type MemorySlot, parseMemorySlots } from "../../parsers/dmidecode.ts";
import { some } from "../wording.ts";
import { isRealSerial } from "./host.ts";
import { type Found, type Getter, identity, isBareMetal, type Probe, state } from "./probe.ts";

export const DMIDECODE_ARGUMENTS = "-t 17";
export const MODULE_SIZE = "dimm.size";

function ofEachModule(get: (slot: MemorySlot) => Found): Getter<MemorySlot[]> {
  return (slots) => slots.filter(({ sizeGiB }) => sizeGiB).map((slot) => ({ ...get(slot), part: slot.slot }));
}

function countOf(slots: MemorySlot[]): Found {
  const empty = slots.flatMap(({ slot, sizeGiB }) => (sizeGiB ? [] : slot));
  return {
    value: slots.length - empty.length,
    note: empty.length
      ? `Fit or reseat the module, and read the BMC's event log. The BIOS lists these slots as empty: ${some(empty, 16)}.`
      : undefined,
  };
}

const atRest = { compared: "between runs" } as const;

/** The BIOS writes this table as the node starts, so no load changes it. */
export const memoryModules: Probe<MemorySlot[]> = {
  name: "dmidecode",
  area: "host",
  applies: isBareMetal,
  adds: "Memory modules' slots, speeds and serials",
  script: () => `$SUDO dmidecode ${DMIDECODE_ARGUMENTS}`,
  parse: parseMemorySlots,
  measurements: {
    "memory.modules": state("Memory modules", countOf, atRest),
    [MODULE_SIZE]: identity(
      "Memory module's size",
      ofEachModule(({ sizeGiB, slot }) => ({ value: sizeGiB, like: slot })),
      { ...atRest, unit: "GiB", listsParts: true },
    ),
    "memory.speed": state(
      "Memory speed",
      (slots) => {
        const timed = slots.filter(({ sizeGiB, speedMTs }) => sizeGiB && speedMTs);
        const slowest = Math.min(...timed.map(({ speedMTs }) => Number(speedMTs)));
        const slow = timed.filter(({ speedMTs }) => speedMTs === slowest).map(({ slot }) => slot);
        return timed.length
          ? { value: slowest, part: slow.length < timed.length ? some(slow, 8) : undefined }
          : undefined;
      },
      { ...atRest, unit: "MT/s" },
    ),
    "dimm.serial": identity(
      "Memory module's serial",
      ofEachModule(({ serial }) => ({ value: serial && isRealSerial(serial) ? serial : null })),
      { sharedSerial: true },
    ),
    "dimm.part-number": identity(
      "Memory module's part number",
      ofEachModule(({ partNumber }) => ({ value: partNumber })),
      { compared: "never" },
    ),
  },
};
