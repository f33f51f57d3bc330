import { lines, unreadable } from "./text.ts";

export interface BmcEvent {
  sensor: string;
  what: string;
  /** False where it says that the condition has ended. */
  asserted: boolean;
  line: string;
  /** It came after the last entry from before the boot, at a time that the BMC did not know. */
  mayBeOlder: boolean;
}

export interface EventLog {
  sinceBoot: BmcEvent[];
  /** Its last entry says that it takes no more. */
  isFull: boolean;
}

/** ipmitool 1.8.18 writes four digits of the year. Later releases follow the locale, and add the zone. */
const TIME = /^(\d\d)\/(\d\d)\/(?:20)?(\d\d)[ |]+(\d\d):(\d\d):(\d\d)(?: ([AP])M)?/;

/** By the BMC's clock, whatever its zone. */
function secondsAt(text: string): number | undefined {
  const [, month, day, year, hour, minute, second, half] = TIME.exec(text) ?? [];
  if (!month) return undefined;
  const hours = half ? (Number(hour) % 12) + (half === "P" ? 12 : 0) : Number(hour);
  return Date.UTC(2000 + Number(year), Number(month) - 1, Number(day), hours, Number(minute), Number(second)) / 1000;
}

/**
 * The output of `ipmitool sel elist`, `ipmitool sel time get` and /proc/uptime. BMCs' clocks are often wrong, so the boot
 * is placed by the BMC's own.
 */
export function parseEventLog(text: string): EventLog {
  const all = lines(text);
  const now = all.map(secondsAt).find(Boolean);
  const uptime = Number(all.find((line) => /^\d+\.\d+ \d+\.\d+$/.test(line))?.split(" ")[0]);
  const entries = all.flatMap((line) => {
    const [id = "", date, time, sensor = "", what = "", direction] = line.split("|").map((cell) => cell.trim());
    if (!/^[0-9a-f]+$/.test(id) || date === undefined) return [];
    return { at: secondsAt(`${date} ${time}`), sensor, what, asserted: direction !== "Deasserted", line };
  });
  if (!now || !uptime || !(entries.length || all.includes("SEL has no entries")))
    throw unreadable("the BMC's event log and its clock", text);
  // The log is in order. An entry from before the BMC had set its clock, or one dated in the future, is placed by its position alone.
  const first = entries.findIndex(({ at = 0 }) => at >= now - uptime && at <= now);
  const undated = entries.findLastIndex(({ at }, index) => at && (first < 0 || index < first)) + 1;
  const last = entries.at(-1);
  return {
    sinceBoot: entries
      .map(({ at, ...event }, index) => ({ ...event, mayBeOlder: first < 0 || index < first }))
      .slice(undated),
    isFull: !!last?.asserted && last.what === "Log full",
  };
}
