import { numberLimit, type Spec } from "../inventory/plan.ts";
import { SOAK } from "../jobs/soak/checks.ts";
import { type Limit, USUAL_QUANTILE, unknownLimit } from "../model/rule.ts";
import { withUnit } from "../wording.ts";
import type { GateRule } from "./gate-rule.ts";

const UNIT = "TFLOPS";
const MOST_PERCENT_BELOW = 10;

export function lags(speed: number, usual: number): boolean {
  return !speed || speed < usual * (1 - MOST_PERCENT_BELOW / 100);
}

/** A floor belongs to one tool, precision and size, so none is shipped. A median would side with one slow node of two. */
function gemmLimit(spec: Spec): Limit {
  const bound = numberLimit(spec, SOAK.gemm);
  const floor = bound === undefined ? undefined : `at least ${withUnit(bound, UNIT)}`;
  return {
    text: `${floor ? `${floor}, and ` : ""}within ${MOST_PERCENT_BELOW}% of like GPUs`,
    origin: "gpu-fryer's rule for a straggler",
    sense: "min",
    bound,
    judge(measurement, peers, node) {
      const value = Number(measurement.value);
      if (value < (bound ?? 0)) return { met: false, text: floor, origin: spec.limits[SOAK.gemm]?.source };
      const { usual = peers.quantile(measurement, USUAL_QUANTILE) } = measurement;
      const isAlone = !measurement.usual && peers.count(measurement) < 2;
      if (!floor && isAlone && value > 0) return unknownLimit().judge(measurement, peers, node);
      return {
        met: !lags(value, usual),
        text: `within ${MOST_PERCENT_BELOW}% of like GPUs, ${withUnit(usual, UNIT)}`,
      };
    },
  };
}

export function gemmRule(spec: Spec, parts: number): GateRule {
  return {
    id: SOAK.gemm,
    kind: "speed",
    title: "GEMM speed",
    unit: UNIT,
    parts,
    universal: true,
    limit: gemmLimit(spec),
    remedy: "Compare this GPU's clock, power and temperature with its neighbours'. Check its cooling, or replace it.",
  };
}
