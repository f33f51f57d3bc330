import { asArray, asObject, asText, embeddedJson } from "./json.ts";
import { leadingNumber, lines, unreadable } from "./text.ts";

/** A sensor's value for each lane, and the range outside which the module itself raises an alarm. */
export interface Sensor {
  values: number[];
  range: [low: number, high: number] | null;
}

export interface LinkReport {
  /** Whether the sections of `-m` and of `-c` are there. */
  hasModule: boolean;
  hasCounters: boolean;
  state: string | null;
  rateGbps: number | null;
  serial: string | null;
  partNumber: string | null;
  firmware: string | null;
  /** Null where the cable does not say. Copper has no light to measure. */
  isOptical: boolean | null;
  temperatureC: Sensor | null;
  receivedDbm: Sensor | null;
  sentDbm: Sensor | null;
  /** Bit error rates are averages since the counters were last cleared. */
  rawBer: number | null;
  effectiveBer: number | null;
  effectiveErrors: number | null;
  /** Only InfiniBand from HDR on counts these. */
  symbolBer: number | null;
  symbolErrors: number | null;
  /** What mlxlink said of a part that it could not read. */
  complaint: string | null;
}

const EXPECTED = "mlxlink's report";

const LANE_GBPS: Record<string, number> = {
  SDR: 2.5,
  DDR: 5,
  QDR: 10,
  FDR10: 10,
  FDR: 14,
  EDR: 25,
  HDR: 50,
  NDR: 100,
  XDR: 200,
};

/** The nominal rate of an InfiniBand link. Null for a speed that this release does not know. */
export function infinibandGbps(lanes: number, speed: string): number | null {
  return lanes * (LANE_GBPS[speed] ?? 0) || null;
}

function fromJson(text: string): { fields: Map<string, string>; complaint: string | null } {
  const { result, status } = embeddedJson(text, /\{\s*"(?:result|status)"/, EXPECTED);
  const entries = Object.values(asObject(asObject(result).output)).flatMap((section) =>
    Object.entries(asObject(section)),
  );
  const { code, message } = asObject(status);
  return {
    fields: new Map(entries.map(([name, value]) => [name, asText(value) ?? asArray(asObject(value).values).join()])),
    complaint: code ? (lines(asText(message) ?? "")[0] ?? `status ${code}`) : null,
  };
}

function fromTable(text: string): ReturnType<typeof fromJson> {
  const all = lines(text);
  const pairs = all.flatMap((line): [string, string][] => {
    const at = line.indexOf(": ");
    return at > 0 ? [[line.slice(0, at).trim(), line.slice(at + 2).trim()]] : [];
  });
  return { fields: new Map(pairs), complaint: all.find((line) => line.startsWith("-E-")) ?? null };
}

/** `3.6,3.2 [-9.9..7]`. A module with no such sensor gives zeros for its range. */
function sensorOf(text: string | null): Sensor | null {
  const [, values, low, high] =
    /^(-?[\d.]+(?:, ?-?[\d.]+)*)(?: \[(-?\d+(?:\.\d+)?)\.\.(-?[\d.]+)\])?$/.exec(text ?? "") ?? [];
  if (!values) return null;
  return {
    values: values.split(",").map(Number),
    range: Number(low) < Number(high) ? [Number(low), Number(high)] : null,
  };
}

/** With no error at all, mlxlink prints 15E-255. */
function errorRateOf(text: string | null): number | null {
  const rate = leadingNumber(text);
  return rate !== null && rate < 1e-100 ? 0 : rate;
}

/** `mlxlink -m -c` or `mstlink`, with or without `--json`. */
export function parseMlxlink(text: string): LinkReport {
  const { fields, complaint } = /^\s*\{/m.test(text) ? fromJson(text) : fromTable(text);
  const field = (name: string): string | null => {
    const value = fields.get(name)?.trim();
    return value && value !== "N/A" ? value : null;
  };
  const [hasModule, hasCounters] = [fields.has("Vendor Serial Number"), fields.has("Effective Physical BER")];
  if (!hasModule && !hasCounters) throw unreadable(EXPECTED, complaint ?? text);
  const speed = field("Speed") ?? "";
  const cable = `${field("Cable Type")} ${field("Cable Technology")}`.replace("active copper / optics", "");
  return {
    hasModule,
    hasCounters,
    state: field("State"),
    rateGbps: leadingNumber(speed) ?? infinibandGbps(leadingNumber(field("Width")) ?? 0, speed.replace("IB-", "")),
    serial: field("Vendor Serial Number"),
    partNumber: field("Vendor Part Number"),
    firmware: field("FW Version"),
    isOptical: /copper|twisted/i.test(cable) ? false : /optical|nm\b/i.test(cable) || null,
    temperatureC: sensorOf(field("Temperature [C]")),
    receivedDbm: sensorOf(field("Rx Power Current [dBm]")),
    sentDbm: sensorOf(field("Tx Power Current [dBm]")),
    rawBer: errorRateOf(field("Raw Physical BER")),
    effectiveBer: errorRateOf(field("Effective Physical BER")),
    effectiveErrors: leadingNumber(field("Effective Physical Errors")),
    symbolBer: errorRateOf(field("Symbol BER")),
    symbolErrors: leadingNumber(field("Symbol Errors")),
    complaint,
  };
}
