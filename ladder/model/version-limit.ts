import type { Measurement } from "./measurement.ts";
import type { Limit, Peers, Ruling } from "./rule.ts";

export function matchesPattern(pattern: string, text = ""): boolean {
  if (pattern === "*") return true;
  if (!pattern.includes("*")) return pattern.toLowerCase() === text.toLowerCase();
  return new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`, "i").test(text);
}

/** The pin for a part: the longest pattern that matches. */
export function pinFor(pins: Record<string, string>, { like }: Measurement): string | undefined {
  let longest = "";
  for (const pattern in pins) if (pattern.length > longest.length && matchesPattern(pattern, like)) longest = pattern;
  return pins[longest];
}

/** A pin may stop at a separator: 12.8 covers 12.8.93, and 2.1 does not cover 2.10. */
export function meetsPin(value: Measurement["value"], pin: string): boolean {
  if (value === pin) return true;
  const version = String(value).toLowerCase();
  return version.startsWith(pin.toLowerCase()) && /^([.+-][^,]*)?$/.test(version.slice(pin.length));
}

const BY_AGREEMENT = "agreement within the group; nothing is pinned";

export function byMajority(measurement: Measurement, peers: Peers, origin?: string): Ruling & { met: boolean } {
  const most = peers.majority(measurement);
  if (!most) return { met: false, text: "one value throughout, but there is a tie and no majority", origin };
  return {
    met: most.value === measurement.value,
    text: `${most.value}, as on ${most.count} of ${peers.count(measurement)}`,
    origin,
  };
}

/** Versions are text, and only equal or not. A pin wins; what no pin settles must agree with the majority. */
export function agreed(pinned: string | Record<string, string> | undefined): Limit {
  const pins = typeof pinned === "string" ? { "*": pinned } : (pinned ?? {});
  const pinnedOrigin = "pinned in the inventory";
  const hasPins = Object.keys(pins).length > 0;
  return {
    text:
      typeof pinned === "string"
        ? pinned
        : hasPins
          ? "as pinned, or else as on the other nodes"
          : "as on the other nodes",
    origin: hasPins ? pinnedOrigin : BY_AGREEMENT,
    pins,
    judge(measurement, peers) {
      const pin = hasPins ? pinFor(pins, measurement) : undefined;
      if (pin === undefined) return byMajority(measurement, peers, BY_AGREEMENT);
      const met = meetsPin(measurement.value, pin);
      const partial = met && String(measurement.value).length > pin.length;
      const ruling = partial ? byMajority(measurement, peers, pinnedOrigin) : { met, text: pin, origin: pinnedOrigin };
      return { ...ruling, typed: true };
    },
  };
}
