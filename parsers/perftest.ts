import { capture, lines, unreadable, words } from "./text.ts";

export interface WriteRun {
  device: string | null;
  mtu: number | null;
  /** `Transport type` says IB on RoCE too. */
  linkLayer: string | null;
  /** Only the lines before the table tell. */
  showsGpuMemory: boolean;
  isBidirectional: boolean;
  /** Of the largest message, and the slowest run of that size. */
  bytes: number;
  rateGbps: number;
}

/** The rows of numbers below the heading that has this column, as the message size and that column. */
function column(all: string[], title: RegExp): { unit: string; rows: [bytes: number, value: number][] } | undefined {
  const at = all.findIndex((line) => line.startsWith("#bytes") && title.test(line));
  const titles = (all[at] ?? "").replaceAll("BW ", "BW_").split(/\s+/);
  const index = titles.findIndex((one) => title.test(one.replace("BW_", "BW ")));
  // A row that was cut off within this column must not be read, so the next column has to be there too.
  const rows = all
    .slice(at + 1)
    .map((line) => words(line).map(Number))
    .filter((cells) => cells.length > index + 1 && cells.every(Number.isFinite));
  const unit = /\[(.*)\]/.exec(titles[index] ?? "")?.[1];
  return unit && rows.length
    ? { unit, rows: rows.map((cells) => [cells[0] as number, cells[index] as number]) }
    : undefined;
}

/** What perftest calls MB is 2^20 bytes. */
const GBPS_BY_UNIT: Record<string, number> = { "Gb/sec": 1, "MB/sec": 2 ** 23 / 1e9, "MiB/sec": 2 ** 23 / 1e9 };

/** `--out_json` has no unit, and is not valid JSON in older releases. The message rate gives the speed in any case. */
function fromJson(text: string): [bytes: number, rateGbps: number][] {
  const number = (name: string): number => Number(new RegExp(`\\b${name}"?: ([\\d.]+)\\s*[,}]`).exec(text)?.[1]);
  const [bytes, messagesPerMicrosecond] = [number("MsgSize"), number("MsgRate")];
  return bytes && messagesPerMicrosecond >= 0 ? [[bytes, (bytes * 8 * messagesPerMicrosecond) / 1000]] : [];
}

/** `ib_write_bw`. The peak is 0.00 in a timed run, so only the average is read. */
export function parseWriteBandwidth(text: string): WriteRun {
  const all = lines(text);
  const table = column(all, /BW average/);
  const factor = GBPS_BY_UNIT[table?.unit ?? ""];
  const rows = table && factor ? table.rows.map(([bytes, rate]) => [bytes, rate * factor] as const) : fromJson(text);
  const [largest] = rows.toSorted((a, b) => b[0] - a[0] || a[1] - b[1]);
  if (!largest) throw unreadable("ib_write_bw's table", text);
  const setting = (name: string): string | null => capture(all, new RegExp(`\\b${name}"?\\s*: "?(\\w+)`));
  return {
    device: setting("Device"),
    mtu: Number(setting("Mtu")) || null,
    linkLayer: setting("Link.type"),
    showsGpuMemory: /allocated GPU buffer|cuda_device/.test(text),
    isBidirectional: /Bidirectional/.test(text),
    bytes: largest[0],
    rateGbps: Math.round(largest[1] * 100) / 100,
  };
}

/** `ib_write_lat`: the typical latency in microseconds. */
export function parseWriteLatency(text: string): number {
  const [row] = column(lines(text), /t_typical/)?.rows ?? [];
  if (!row) throw unreadable("ib_write_lat's table", text);
  return row[1];
}
