import { COLLECTIVES } from "../inventory/collectives.ts";
import type { Policy, Spec } from "../inventory/plan.ts";
import { unitTests } from "../jobs/nccl/tests.ts";
import { ncclWorkload } from "../jobs/nccl/workload.ts";
import type { Workload } from "../jobs/workload.ts";
import { none, type Rule } from "../model/rule.ts";
import { jobRecipe, jobScope, jobTools, networkRules, ringFloor, throughTheSpine } from "../rules/nccl-network.ts";
import { floor } from "../rules/ordered.ts";
import type { GroupGate } from "./gate.ts";

export const REDUCED_UNIT = "unit.reduced";

function workloads(spec: Spec, policy: Policy): Workload[] {
  return unitTests(spec, policy).map(ncclWorkload);
}

export const ncclUnit: GroupGate = {
  kind: "group",
  id: "nccl-unit",
  title: "NCCL on the unit",
  load: true,
  groups: "units",
  dependsOn: ["gpu", "nic", "host", "software"],
  workloads,
  tools: (spec, plan) => jobTools(workloads(spec, plan), plan),
  recipe: (node) => [jobRecipe(workloads(node.spec, node.plan), node), node.plan.nccl.acrossUnits],
  scope: (spec, plan) => jobScope(workloads(spec, plan)),

  rules(spec, policy) {
    const busbw = {
      kind: "speed",
      peers: { percent: 10, outcome: "fail" },
      remedy:
        "This node slows larger jobs. Check its rails' error counters and its leaves' uplinks, its clocks, and what else runs on it.",
    } as const;
    const nvlink = floor(spec, "nccl.unit-nvlink-busbw", "GB/s");
    const collectives = COLLECTIVES.map((name): Rule => {
      // No floor follows from the link rates for alltoall, which no ring carries.
      const head = floor(spec, `nccl.${name}-busbw`, "GB/s", name === "alltoall" ? undefined : ringFloor(spec));
      return {
        ...head,
        ...busbw,
        limit: policy.nccl.collectives.includes(name) ? head.limit : null,
        title: `Busbw of ${name} on the unit`,
      };
    });
    const ring = floor(spec, "nccl.unit-busbw", "GB/s", ringFloor(spec));
    return [
      {
        ...ring,
        ...busbw,
        limit: throughTheSpine(ring.limit, policy),
        title: "Ring busbw of the unit",
        headline: true,
      },
      {
        ...nvlink,
        ...busbw,
        limit: spec.traits.multiNodeNvlink ? nvlink.limit : null,
        title: "Busbw of the unit over NVLink",
        remedy: "Check the trays' NVLinks and their error counters, and the switch trays.",
      },
      ...collectives,
      ...networkRules(spec, policy),
      {
        id: REDUCED_UNIT,
        title: "Nodes of the unit left out",
        parts: 0,
        limit: none("a reduced set is not the unit"),
        severity: "unjudged",
        remedy: "Run the whole unit once these nodes pass, or exclude them in the inventory.",
      },
    ];
  },
};
