// A cool Blackwell GPU counts some of its time at the power cap as software thermal slowdown too. So that counter, and
// that state, mean heat only where the GPU is warm or the power cap does not account for them.

import type { SmiGpu } from "../../parsers/nvidia-smi.ts";
import type { Measurement } from "../model/measurement.ts";

export const SLOWDOWN_TIME = "gpu.slowdown-time";
export const SOFT_THERMAL_TIME = "gpu.soft-thermal-time";
export const POWER_CAP_TIME = "gpu.power-cap-time";
export const TEMPERATURE_MARGIN = "gpu.temperature-margin";

/** Degrees below the maximum temperature. */
export const COOL_MARGIN_C = 20;
/** The two counters are not read at the same instant. */
const SLACK = 1.02;

const HARDWARE_SLOWDOWNS = ["hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown"];

/** The harmful reasons that hold the clocks down now. */
export function slowdownState({ activeClockReasons: active, tempMarginC }: SmiGpu): string | null {
  const onlyCapped = active?.includes("sw_power_cap") && (tempMarginC ?? 0) >= COOL_MARGIN_C;
  const harmful = onlyCapped ? HARDWARE_SLOWDOWNS : [...HARDWARE_SLOWDOWNS, "sw_thermal_slowdown"];
  return active && (active.filter((reason) => harmful.includes(reason)).join(", ") || "none");
}

/** The counters' growth, with each GPU's software thermal time added to its slowdown unless the power cap explains it. */
export function withSoftThermal(grown: Measurement[], now: Measurement[]): Measurement[] {
  return grown.flatMap((one) => {
    if (one.id === SOFT_THERMAL_TIME || one.id === POWER_CAP_TIME) return [];
    if (one.id !== SLOWDOWN_TIME || one.value === null) return one;
    const find = (among: Measurement[], id: string): Measurement | undefined =>
      among.find((other) => other.id === id && other.part === one.part);
    const soft = find(grown, SOFT_THERMAL_TIME);
    if (soft?.value === null) return { ...soft, id: SLOWDOWN_TIME };
    if (!soft?.value) return one;
    const ms = Number(soft.value);
    const isCool = Number(find(now, TEMPERATURE_MARGIN)?.value) >= COOL_MARGIN_C;
    return isCool && ms <= Number(find(grown, POWER_CAP_TIME)?.value) * SLACK
      ? one
      : { ...one, value: Number(one.value) + ms };
  });
}
