// A host's parts are held to the inventory's pin where there is one, and to the node's group on top of that.

import { numberLimit, type Spec } from "../inventory/plan.ts";
import type { NumberLimitId, TextLimitId } from "../inventory/schemas/profile.ts";
import { type Limit, USUAL_QUANTILE } from "../model/rule.ts";
import { byMajority, matchesPattern } from "../model/version-limit.ts";
import { some, withUnit } from "../wording.ts";

const PINNED = "pinned in the inventory";
const GROUP = "the node's group; nothing is pinned";

const CHECK_THE_ORDER = "Either this node has more than was ordered, or the others have less. Check against the order.";

export interface Amount {
  unit?: string;
  /** The share of the pinned amount that a healthy node shows at least. */
  ofThePin?: number;
  /** The share by which healthy nodes differ. */
  slack?: number;
  /** The measurement that lists the parts, each with its place in `like`. It names those that are missing. */
  listedBy?: string;
}

export function amountLimit(spec: Spec, id: NumberLimitId, { unit, ofThePin = 1, slack = 0, listedBy }: Amount): Limit {
  const pin = numberLimit(spec, id);
  const pinText = `at least ${ofThePin < 1 ? `${ofThePin * 100}% of ` : ""}${withUnit(pin ?? 0, unit)}`;
  return {
    text: pin === undefined ? "as on like nodes" : `${pinText}, and as on like nodes`,
    origin: pin === undefined ? GROUP : PINNED,
    sense: "min",
    judge(measurement, peers, node) {
      const [value, usual] = [Number(measurement.value), peers.quantile(measurement, USUAL_QUANTILE)];
      const isShort = value < usual * (1 - slack);
      const lacking = isShort && listedBy ? peers.oddKinds(listedBy, node()).lacking : [];
      // Where the parts' places differ from node to node, they name nothing.
      const part = lacking.length === usual - value && isShort ? `lacks ${some(lacking, 8)}` : undefined;
      if (pin !== undefined && value < pin * ofThePin)
        return { met: false, text: pinText, part, bound: pin, typed: true };
      const likeOthers = { text: `${withUnit(usual, unit)}, as on like nodes`, origin: "the node's group" };
      if (isShort) return { ...likeOthers, met: false, part, bound: usual };
      if (pin !== undefined) return { met: true, typed: true };
      return value > usual * (1 + slack) ? { ...likeOthers, met: false, remedy: CHECK_THE_ORDER } : true;
    },
  };
}

/** The pin is one name or several, in which `*` matches any text. */
export function modelLimit({ limits }: Spec, id: TextLimitId): Limit {
  const patterns = [limits[id]?.value ?? []].flat().map(String);
  if (!patterns.length) return AS_MOST_NODES;
  return {
    text: patterns.join(" or "),
    origin: PINNED,
    judge: ({ value }) => ({ met: patterns.some((pattern) => matchesPattern(pattern, String(value))), typed: true }),
  };
}

export const AS_MOST_NODES: Limit = {
  text: "as on the other nodes",
  origin: GROUP,
  judge: (measurement, peers) => byMajority(measurement, peers),
};
