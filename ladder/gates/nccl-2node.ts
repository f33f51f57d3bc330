import { railCount, type Spec } from "../inventory/plan.ts";
import { pairTests, railTest } from "../jobs/nccl/tests.ts";
import { ncclWorkload } from "../jobs/nccl/workload.ts";
import type { Workload } from "../jobs/workload.ts";
import {
  gpuDirectPath,
  jobRecipe,
  jobScope,
  jobTools,
  networkRules,
  railFloor,
  ringFloor,
} from "../rules/nccl-network.ts";
import { floor } from "../rules/ordered.ts";
import type { GroupGate } from "./gate.ts";

/** Where a pair is slow over all rails, one job for each rail names the slow one. */
function workloads(spec: Spec): Workload[] {
  const eachRail = Array.from({ length: railCount(spec) ?? 0 }, (_, position) =>
    ncclWorkload(railTest(spec, position)),
  );
  return pairTests(spec).map((test) => ({
    ...ncclWorkload(test),
    byPart: test.path === "rails" && test.onlyRail === undefined ? eachRail : undefined,
  }));
}

/** Two nodes flatter the network: NCCL's default tree hides a rail at half speed. So Ring is forced, and rails run apart. */
export const nccl2node: GroupGate = {
  kind: "group",
  id: "nccl-2node",
  title: "NCCL in pairs",
  load: true,
  groups: "pairs",
  dependsOn: ["gpu", "nic", "host", "software"],
  workloads,
  tools: (spec, plan) => jobTools(workloads(spec), plan),
  recipe: (node) => jobRecipe(workloads(node.spec), node),
  scope: (spec) => jobScope(workloads(spec)),

  rules(spec, policy) {
    const busbw = { kind: "speed", peers: { percent: 10, outcome: "fail" } } as const;
    const nvlink = floor(spec, "nccl.pair-nvlink-busbw", "GB/s");
    return [
      {
        ...floor(spec, "nccl.pair-busbw", "GB/s", ringFloor(spec)),
        ...busbw,
        title: "Ring busbw of a pair",
        headline: true,
        remedy: `Check ${gpuDirectPath(spec)}. Then check this node's rails for errors (mlxlink), its adapters' PCIe links, and its clocks.`,
      },
      {
        ...floor(spec, "nccl.rail-busbw", "GB/s", railFloor(spec)),
        ...busbw,
        title: "Busbw of the slowest rail",
        remedy:
          "Check this rail's bit errors with mlxlink. Clean, reseat or replace its cable, then try another leaf port.",
      },
      {
        ...nvlink,
        ...busbw,
        limit: spec.traits.multiNodeNvlink ? nvlink.limit : null,
        title: "Busbw of a pair over NVLink",
        remedy: "Check this tray's NVLinks and the switch trays.",
      },
      ...networkRules(spec, policy),
    ];
  },
};
