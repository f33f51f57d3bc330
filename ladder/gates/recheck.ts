import { none } from "../model/rule.ts";
import { DECLARED, isWatchedUnderLoad } from "../probes/catalogue.ts";
import { gpus } from "../probes/gpus.ts";
import { host } from "../probes/host.ts";
import { differenceRules } from "../rules/differences.ts";
import { completed } from "../rules/gate-rule.ts";
import { switchCounterRules } from "../rules/switch-counters.ts";
import { INSIDE_THE_NODE, type ReadingGate, type WindowGate } from "./gate.ts";
import { links } from "./links.ts";

export const UNFINISHED_WATCH = "watch.unfinished";

/** `readingGates` give the limits that a value is held to when it changes. */
export function recheckAfter(readingGates: ReadingGate[]): WindowGate {
  return {
    kind: "window",
    id: "recheck",
    title: "New errors under load",
    needs: [host, gpus],
    dependsOn: INSIDE_THE_NODE,

    rules(spec, policy) {
      const values = readingGates.flatMap((gate) => gate.rules(spec, policy)).map(completed);
      const watched = [...DECLARED.values()].filter(isWatchedUnderLoad);
      return [
        ...differenceRules(watched, values, spec, policy).map((rule) => ({
          ...rule,
          partOf: links.reads.some(({ measurements }) => Object.hasOwn(measurements, rule.differenceOf ?? ""))
            ? links.id
            : undefined,
          remedy: `${rule.remedy} Then the node's load gates run again.`,
        })),
        ...switchCounterRules(policy),
        {
          id: UNFINISHED_WATCH,
          title: "Unfinished watch",
          parts: 0,
          limit: none("--watch on the command line"),
          severity: "unjudged",
          remedy: "Watch again, for the whole time.",
        },
      ];
    },
  };
}
