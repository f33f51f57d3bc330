import { none } from "../model/rule.ts";
import type { BaselineGate } from "./gate.ts";

export const REGRESSION = "baseline.regression";
export const NOT_COMPARABLE = "baseline.not-comparable";

/** It measures nothing. It holds the current results against an earlier acceptance, where a run was given one. */
export const baseline: BaselineGate = {
  kind: "baseline",
  id: "baseline",
  title: "Against the baseline",
  rules: () => [
    {
      id: REGRESSION,
      title: "Drop from the baseline",
      kind: "speed",
      unit: "%",
      parts: 0,
      limit: {
        text: "within the tolerance",
        origin: "`regressionTolerance` in the inventory, or for latency its own",
        sense: "max",
        judge: ({ value, due }) => ({ met: Number(value) <= Number(due), text: `at most ${due} %` }),
      },
      remedy: "See what changed on this node since the baseline, and roll it back or take it up with the vendor.",
    },
    {
      id: NOT_COMPARABLE,
      title: "Not comparable with the baseline",
      parts: 0,
      limit: none("only like runs are compared"),
      severity: "unjudged",
      remedy: "Run with the baseline's gates, binaries, arguments and nodes, or skip this check.",
    },
  ],
};
