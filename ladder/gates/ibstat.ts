import { asksForRdma, railCount } from "../inventory/plan.ts";
import { oneOf } from "../model/rule.ts";
import { byMajority } from "../model/version-limit.ts";
import { adapters } from "../probes/adapters.ts";
import { railStates } from "../probes/ibstat.ts";
import { leaves } from "../probes/leaves.ts";
import { ALLOCATABLE, offer } from "../probes/offer.ts";
import { pci } from "../probes/pci.ts";
import { portCounters } from "../probes/port-counters.ts";
import { cablingRules, planRowsRule } from "../rules/cabling.ts";
import type { GateRule } from "../rules/gate-rule.ts";
import { floor } from "../rules/ordered.ts";
import type { ReadingGate } from "./gate.ts";

export const ibstat: ReadingGate = {
  kind: "reading",
  id: "ibstat",
  title: "Network rails",
  needs: [railStates, adapters],
  reads: [pci, leaves, portCounters, offer],
  dependsOn: ["nic", "host", "software"],
  tools: (spec) => (railCount(spec) === 0 ? [] : [["ibstat"]]),
  recipe: ({ railChoice }) => railChoice,
  method: () => ["ibstat", "smpquery -D nodeinfo"],

  rules(spec, policy) {
    const parts = railCount(spec) ?? 1;
    const reseat = "Reseat the adapter and its riser, and check the slot's settings in the BIOS.";
    const rules: GateRule[] = [
      {
        id: "rail.state",
        universal: true,
        parts,
        limit: oneOf(["Active/LinkUp"], "every ordered rail must carry traffic"),
        remedy: "Reseat or replace the cable and its transceivers, and check the leaf's port.",
      },
      {
        ...floor(spec, "rail.rate", "Gb/s"),
        parts,
        headline: true,
        remedy: "Reseat or replace the cable, and check that the leaf's port is not split or limited.",
      },
      {
        id: "rail.link-layer",
        parts,
        limit: spec.linkLayer
          ? oneOf([spec.linkLayer], "`linkLayer` in the inventory")
          : {
              text: "the rails' link layer",
              origin: "`linkLayer` in the inventory, or else the group's majority",
              judge: (measurement, peers) => byMajority(measurement, peers),
            },
        remedy: "Set the port's LINK_TYPE with mlxconfig, and reboot.",
      },
      {
        id: "rail.device-file",
        parts,
        limit: oneOf(["present"], "programs reach an adapter through /dev/infiniband"),
        remedy: "Load ib_uverbs, and check the udev rules.",
      },
      {
        id: "rail.allocatable",
        limit: asksForRdma(policy) ? oneOf([ALLOCATABLE], "a job gets the adapters by requesting it") : null,
        remedy:
          "Check the RDMA device plugin on this node. If the site's resource has another name, give it under kubernetes.resources.",
      },
      {
        ...floor(spec, "rail.pcie-width", "lanes"),
        parts,
        side: true,
        bareMetal: true,
        remedy: reseat,
      },
      {
        ...floor(spec, "rail.pcie-gen"),
        parts,
        side: true,
        bareMetal: true,
        remedy: reseat,
      },
      ...cablingRules(policy, "InfiniBand", parts),
      planRowsRule(policy),
    ];
    return parts ? rules : rules.map((rule) => ({ ...rule, limit: null }));
  },
};
