import type { Spec } from "../inventory/plan.ts";
import { atLeast, type Limit, oneOf } from "../model/rule.ts";
import { byMajority } from "../model/version-limit.ts";
import { NO_GID } from "../probes/roce.ts";
import type { GateRule } from "./gate-rule.ts";
import { floor, ordered } from "./ordered.ts";

const AGREEMENT = "agreement within the group";
const LOSSLESS = "NVIDIA's settings for a lossless RoCE fabric";

/** Two ports that each meet the limit may still not work together. */
function andAgreed({ limit, ...head }: Pick<GateRule, "id" | "limit">): Pick<GateRule, "id" | "limit"> {
  const judge: Limit["judge"] = (measurement, peers, node) => {
    const own = limit?.judge(measurement, peers, node) ?? true;
    // A majority that misses the limit is no reason to fail the rest.
    const most = own === true ? peers.majority(measurement) : null;
    const isOdd =
      most && most.value !== measurement.value && limit?.judge({ ...measurement, value: most.value }, peers, node);
    return isOdd ? byMajority(measurement, peers, AGREEMENT) : own;
  };
  return { ...head, limit: limit && { ...limit, judge } };
}

/** These checks have one value for each Ethernet rail, and none on InfiniBand. */
export function roceRules(spec: Spec): GateRule[] {
  const routable = { text: "one that NCCL would use", origin: "RoCE crosses a router only with such an address" };
  return [
    {
      ...andAgreed({ id: "roce.gid", limit: { ...routable, judge: ({ value }) => value !== NO_GID } }),
      remedy: "Give this rail's interface its IP address, of the same family as the other nodes'.",
    },
    {
      ...andAgreed(
        floor(spec, "roce.mtu", "bytes", atLeast(4096, "bytes", "the largest that RoCE has; 1,024 costs about 6%")),
      ),
      remedy: "Set the interface's MTU to 4200 or more, as on the other nodes.",
    },
    {
      ...andAgreed(ordered(spec, "roce.trust", oneOf(["dscp"], LOSSLESS))),
      remedy: "Set it with `mlnx_qos --trust dscp`. If the switches classify by PCP, say so under `thresholds`.",
    },
    {
      id: "roce.priority",
      limit: {
        text: "as on the other rails",
        origin: AGREEMENT,
        judge: (measurement, peers) => byMajority(measurement, peers),
      },
      remedy: "Give this rail the traffic class and the DSCP map of the others.",
    },
    {
      ...andAgreed(ordered(spec, "roce.pfc", oneOf(["on"], LOSSLESS))),
      remedy:
        "Turn it on for that priority with `mlnx_qos --pfc`. If the fabric was ordered as lossy, say so under `thresholds`.",
    },
    {
      ...andAgreed(ordered(spec, "roce.ecn", oneOf(["on"], LOSSLESS))),
      remedy: "Write 1 to the priority's file in the interface's ecn/roce_np/enable and ecn/roce_rp/enable.",
    },
  ];
}
