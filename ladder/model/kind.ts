export const AREAS = ["gpu", "nic", "bmc", "host", "software"] as const;

/** A side of a node that can change by itself. A result counts only while the areas that it depends on stay as they were. */
export type Area = (typeof AREAS)[number];

/**
 * What a difference between two readings of a measurement means.
 *
 * - identity: a part or its version changed, so results that depend on its area are stale.
 * - setting: someone changed it, and the new value is held to its rule.
 * - state: the new value is held to its rule.
 * - counter: its growth is held to a rule.
 * - event: a new one is held to its rule.
 * - speed: it is compared with a floor, with peers and with a baseline.
 */
export type Kind = "identity" | "setting" | "state" | "counter" | "event" | "speed";

/**
 * These change only when someone changes them. So a new value needs no note, and counts as a repair of what depends on
 * it.
 */
export function isDeliberate(kind: Kind): boolean {
  return kind === "identity" || kind === "setting";
}
