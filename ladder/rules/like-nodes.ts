import { type Limit, USUAL_QUANTILE } from "../model/rule.ts";

/** Counts a node's results, since one that is missing or is no number may have been its worst. */
export const asManyAsLikeNodes: Limit = {
  text: "as many as on like nodes",
  origin: "the node's group",
  sense: "min",
  judge(measurement, peers) {
    const usual = peers.quantile(measurement, USUAL_QUANTILE);
    const text = `${usual}, as on like nodes`;
    if (Number(measurement.value) <= usual) return { met: measurement.value === usual, text };
    return {
      met: "unjudged",
      text,
      remedy: "Either this node prints too many, or most others too few. Read their output.",
    };
  },
};
