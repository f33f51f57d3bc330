import { railCount } from "../inventory/plan.ts";
import { type Limit, oneOf, type Rule } from "../model/rule.ts";
import { agreed } from "../model/version-limit.ts";
import { COUNTER_OPTIONS } from "../probes/fabric.ts";
import type { Setup } from "../probes/target.ts";
import { floor } from "../rules/ordered.ts";
import { switchCounterRules } from "../rules/switch-counters.ts";
import type { ScanGate } from "./gate.ts";

export const FABRIC_SCAN = "fabric.scan";

/** Why a node has no fabric to scan, if it has none. */
export function whyNoFabric({ spec, railChoice }: Pick<Setup, "spec" | "railChoice">): string | undefined {
  if (railCount(spec) === 0) return "it has no rails";
  if (spec.virtual) return "a virtual machine cannot scan the fabric";
  return railChoice.linkLayer === "Ethernet" ? "hosts cannot see the links between Ethernet switches" : undefined;
}

/** A link that is down is not listed, and an empty port looks the same. So only counting finds it. */
function enoughLinks(given: unknown, key: string): Limit {
  const ordered = `\`fabric.${key}\` in the inventory`;
  return {
    text: given === undefined ? "as many as like switches have, and as it had before" : "as many as were ordered",
    origin: given === undefined ? "the other switches of its level, and earlier scans" : ordered,
    sense: "min",
    judge: ({ value, usual = 0, due }) =>
      due === undefined
        ? { met: Number(value) >= usual, text: `${usual}, as on like switches or in an earlier scan` }
        : { met: Number(value) >= Number(due), text: due, origin: ordered },
  };
}

const asFastAsTheRest: Limit = {
  text: "the rate of the other links, and at least the rails'",
  origin: "the rails' ordered rate, and the other links of the fabric",
  sense: "min",
  judge: ({ value, usual = 0 }) => ({ met: Number(value) >= usual, text: `${usual} Gb/s` }),
};

export const fabric: ScanGate = {
  kind: "scan",
  id: "fabric",
  title: "Links between switches",
  dependsOn: ["nic"],
  tools: (spec) =>
    railCount(spec) === 0 || spec.virtual || spec.linkLayer === "Ethernet"
      ? []
      : [["ibnetdiscover"], ["ibqueryerrors"], ["sminfo"]],
  method: () => ["ibnetdiscover", "sminfo", `ibqueryerrors ${COUNTER_OPTIONS}`, "vendstat -N LID"],

  rules(spec, policy) {
    const { uplinks, perSpine, firmware } = policy.fabric ?? {};
    const recable = "Find the cables that are unplugged, dead or in another switch, and reseat, replace or move them.";
    const rules: Rule[] = [
      {
        id: FABRIC_SCAN,
        title: "Switches that the scan found",
        side: true,
        limit: {
          text: "a scan that every switch answers",
          origin: "what is not listed cannot be judged",
          judge: () => true,
        },
        remedy: "",
      },
      {
        id: "fabric.subnet-manager",
        title: "Subnet manager",
        side: true,
        limit: oneOf(["master"], "ports stay active without one, and nothing is routed anew"),
        remedy: "Start opensm or UFM, or the manager on a switch, and find why it was not running.",
      },
      {
        id: "fabric.uplinks",
        title: "Uplinks of a switch",
        headline: true,
        limit: enoughLinks(uplinks, "uplinks"),
        remedy: recable,
      },
      {
        id: "fabric.spine-links",
        title: "Links between a leaf and a spine",
        limit: enoughLinks(perSpine, "perSpine"),
        remedy: recable,
      },
      {
        ...floor(spec, "fabric.link-rate", "Gb/s", asFastAsTheRest),
        title: "Rate of a link between switches",
        side: true,
        remedy: "Reseat or replace the cable, and check that neither port is split or limited.",
      },
      {
        id: "fabric.cable",
        title: "Far end of a switch's port",
        kind: "identity",
        limit: policy.switchCables
          ? {
              text: "as in the cable plan",
              origin: "the cable plan",
              judge: ({ value, due }) => ({ met: value === due, text: due, typed: true }),
            }
          : null,
        remedy: "Move the cable to the planned port, or correct the plan.",
      },
      {
        id: "switch.firmware",
        title: "Switch firmware",
        kind: "identity",
        side: true,
        limit: agreed(firmware),
        remedy: "Install the agreed firmware on this switch.",
      },
    ];
    return [
      ...rules.map(
        (rule): Rule => ({
          ...rule,
          parts: 0,
          universal: true,
          bareMetal: true,
          limit: policy.fabric ? rule.limit : null,
        }),
      ),
      ...switchCounterRules(policy).map((rule) => ({ ...rule, title: `${rule.title} since the last run` })),
    ];
  },
};
