import type { Spec } from "../inventory/plan.ts";
import type { Limit } from "../model/rule.ts";
import { agreed } from "../model/version-limit.ts";
import { NOT_FITTED } from "../probes/signal.ts";
import type { GateRule } from "./gate-rule.ts";

/** `isNear` tells a value that is still inside the range, and has no margin left. */
function ownRange(unit: string, margin: string, isNear: (value: number, low: number) => boolean): Limit {
  return {
    text: `within the module's own range; ${margin} warns`,
    origin: "the module's alarm limits",
    sense: unit === "C" ? "max" : "min",
    judge({ value, range }) {
      if (!range) return { met: "not-applicable", text: "no such sensor" };
      const [low, high] = range;
      const text = `${low} to ${high} ${unit}, the module's own range`;
      if (Number(value) < low || Number(value) > high) return { met: false, text };
      return isNear(Number(value), low) ? { met: "warn", text: `${text}; ${margin} warns` } : { met: true, text };
    },
  };
}

/** NVIDIA UFM isolates a port above this. */
const WARM_C = 70;
const LIGHT_MARGIN_DB = 1;

const light = ownRange(
  "dBm",
  `less than ${LIGHT_MARGIN_DB} dB above its lower end`,
  (value, low) => value < low + LIGHT_MARGIN_DB,
);

/** Many modules cannot be updated, and spares come with what they have. So only a pin makes another version a fault. */
function moduleFirmware({ versions }: Spec): Limit {
  const limit = agreed(versions.modules);
  return {
    ...limit,
    judge(measurement, peers, node) {
      if (measurement.value === NOT_FITTED) return { met: "not-applicable", text: "no firmware" };
      const ruling = limit.judge(measurement, peers, node);
      return typeof ruling === "object" && !ruling.met && !ruling.typed ? { ...ruling, met: "warn" } : ruling;
    },
  };
}

export function moduleRules(spec: Spec): GateRule[] {
  return [
    {
      id: "module.received-light",
      limit: light,
      remedy:
        "Inspect and clean both ends of the fibre. If the light stays outside the range, replace the fibre, then the module at the leaf.",
    },
    { id: "module.sent-light", limit: light, remedy: "Replace this module." },
    {
      id: "module.temperature",
      limit: ownRange("C", `more than ${WARM_C} C`, (value) => value > WARM_C),
      remedy:
        "Check the airflow at this cage, and that the module has the heat sink that the cage needs. Otherwise replace it.",
    },
    {
      id: "module.firmware",
      limit: moduleFirmware(spec),
      remedy: "Update the module's firmware with flint, or replace it.",
    },
  ];
}
