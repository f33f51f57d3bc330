import { capture, lines, sections, unreadable } from "./text.ts";

/** From `ipmitool mc info`. Two builds can share major.minor and differ only in the auxiliary bytes. */
export function parseBmcVersion(text: string): string {
  const all = lines(text);
  const revision = capture(all, /^Firmware Revision\s+: (\S+)/);
  if (!revision) throw unreadable("`ipmitool mc info`", text);
  const auxiliary = sections(all, /^Aux Firmware Rev Info/)[0]?.body.filter((line) => /^0x[0-9a-f]{2}$/i.test(line));
  return auxiliary?.length ? `${revision}+${auxiliary.map((byte) => byte.slice(2)).join("")}` : revision;
}
