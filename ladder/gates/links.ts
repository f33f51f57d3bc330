import { railCount } from "../inventory/plan.ts";
import { atMost } from "../model/rule.ts";
import { lldp } from "../probes/lldp.ts";
import { retries } from "../probes/retries.ts";
import { ethernetCounters, ncclNumber, roceSettings } from "../probes/roce.ts";
import { MLXLINK_OPTIONS, signal } from "../probes/signal.ts";
import { cablingRules } from "../rules/cabling.ts";
import type { GateRule } from "../rules/gate-rule.ts";
import { moduleRules } from "../rules/modules.ts";
import { ceiling } from "../rules/ordered.ts";
import { MOST_EFFECTIVE_BER } from "../rules/rail-errors.ts";
import { roceRules } from "../rules/roce.ts";
import type { ReadingGate } from "./gate.ts";

const REPAIR =
  "Inspect and clean both ends of the fibre, then replace the cable or its modules. The rate is an average since the counters were cleared, so afterwards restart the node or clear them with `mlxlink --pc`.";

export const links: ReadingGate = {
  kind: "reading",
  id: "links",
  title: "Signal and optics",
  needs: [],
  reads: [signal, roceSettings, ethernetCounters, retries, lldp],
  dependsOn: ["nic", "host", "software"],
  tools: (spec) => (railCount(spec) === 0 || spec.virtual ? [] : [["mlxlink", "mstlink"]]),
  recipe: (node) => [
    node.railChoice,
    ["NCCL_IB_TC", "NCCL_IB_SL", "NCCL_IB_GID_INDEX"].map((name) => ncclNumber(node, name)),
  ],
  method: ({ railChoice }) => [
    `mlxlink -d ADAPTER ${MLXLINK_OPTIONS}`,
    ...(railChoice.linkLayer === "Ethernet"
      ? ["mlnx_qos -i INTERFACE", "ethtool -S INTERFACE", "lldpctl -f json"]
      : []),
  ],

  rules(spec, policy) {
    const parts = railCount(spec) ?? 1;
    const specified = atMost(MOST_EFFECTIVE_BER, undefined, "the InfiniBand and Ethernet specifications");
    const ofSignal: GateRule[] = [
      { ...ceiling(spec, "link.effective-ber", undefined, specified), remedy: REPAIR },
      { ...ceiling(spec, "link.symbol-ber", undefined, specified), parts: 0, remedy: REPAIR },
      {
        ...ceiling(spec, "link.raw-ber", undefined, atMost(1e-5, undefined, "Oracle's health checks, oci-dr-hpc-v2")),
        headline: true,
        remedy: REPAIR,
      },
      ...moduleRules(spec),
    ];
    const rules = [
      ...ofSignal.map((rule) => ({ parts, bareMetal: true, universal: true, ...rule })),
      ...roceRules(spec).map((rule) => ({ ...rule, parts: 0 })),
      ...cablingRules(policy, "Ethernet", 0),
    ];
    return rules.map((rule) => ({ ...rule, side: true, limit: parts && policy.links ? rule.limit : null }));
  },
};
