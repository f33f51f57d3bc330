import { leadingNumber, lines, sections, unreadable } from "./text.ts";

export interface MemorySlot {
  /** As it is printed on the board, with its bank where that alone tells two slots apart. */
  slot: string;
  /** 0 for an empty slot. */
  sizeGiB: number;
  /** The speed that it runs at, which may be below the one that it is rated for. */
  speedMTs: number | null;
  serial: string | null;
  partNumber: string | null;
}

/** Before release 3.7 dmidecode writes GB and means GiB. */
const GIB_IN: Record<string, number> = { k: 2 ** -20, M: 2 ** -10, G: 1, T: 2 ** 10 };

/** `dmidecode -t 17` */
export function parseMemorySlots(text: string): MemorySlot[] {
  const devices = sections(lines(text), /^Handle 0x\w+, DMI type (\d+)/).filter(({ head }) => head[1] === "17");
  const fields = devices
    .map(({ body }) => {
      const values = new Map(body.map((line) => line.split(/: +(.*)/, 2) as [string, string]));
      return (name: string) => values.get(name) ?? null;
    })
    // Some boards list the chip that holds their firmware.
    .filter((field) => !/^(Flash|ROM)$/.test(field("Type") ?? ""));
  if (!fields.length || fields.some((field) => !field("Size") || !field("Locator")))
    throw unreadable("the memory slots", text);
  const withBanks = new Set(fields.map((field) => field("Locator"))).size < fields.length;
  const seen = new Map<string, number>();
  return fields.map((field) => {
    const [, amount = 0, unit = "G"] = /^(\d+) ([kMGT])i?B$/.exec(field("Size") ?? "") ?? [];
    const name = [withBanks && field("Bank Locator"), field("Locator")].filter(Boolean).join(" ");
    const times = (seen.get(name) ?? 0) + 1;
    seen.set(name, times);
    return {
      slot: times > 1 ? `${name} #${times}` : name,
      sizeGiB: Number(amount) * (GIB_IN[unit] ?? 1),
      speedMTs: leadingNumber(field("Configured Memory Speed") ?? field("Configured Clock Speed")),
      serial: field("Serial Number"),
      partNumber: field("Part Number"),
    };
  });
}
