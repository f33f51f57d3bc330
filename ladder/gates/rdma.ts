import { numberLimit, type Policy, railCount, type Spec } from "../inventory/plan.ts";
import { RDMA_LATENCY, RDMA_RATE, writeWorkloads } from "../jobs/rdma/workload.ts";
import type { Workload } from "../jobs/workload.ts";
import { TOOL_ERROR } from "../model/events.ts";
import { atLeast, atMost, type Limit } from "../model/rule.ts";
import { ncclNumber } from "../probes/roce.ts";
import { jobScope } from "../rules/nccl-network.ts";
import { ceiling, floor } from "../rules/ordered.ts";
import { rounded } from "../wording.ts";
import type { GroupGate } from "./gate.ts";

export const UPLINK_RATE = "rdma.uplink-rate";

/** Healthy ports carry 96% or more. */
const SHARE = 0.9;

function workloads(spec: Spec, { rdma }: Policy): Workload[] {
  return writeWorkloads(spec, rdma?.memory ?? "gpu");
}

function lineRateFloor(spec: Spec): Limit | undefined {
  const railGbps = numberLimit(spec, "rail.rate");
  if (!railGbps) return undefined;
  const pcieGbps = (spec.traits.railPcieGBps ?? Number.POSITIVE_INFINITY) * 8;
  const origin =
    pcieGbps < railGbps
      ? `${SHARE} x the ${pcieGbps} Gb/s of the rail's PCIe link`
      : `${SHARE} x the rail's ${railGbps} Gb/s`;
  return atLeast(rounded(SHARE * Math.min(railGbps, pcieGbps)), "Gb/s", origin);
}

/** Whole leaves send at once and share the spines, so what is due follows from what the other leaves get. */
function likeOtherLeaves(spec: Spec): Limit {
  const least = numberLimit(spec, UPLINK_RATE) ?? 0;
  return {
    text: `within ${100 - SHARE * 100}% of the other leaves${least ? `, and at least ${least} Gb/s` : ""}`,
    origin: "the leaves that sent as much at the same time",
    sense: "min",
    judge({ value, usual = 0 }) {
      const due = Math.max(least, SHARE * usual);
      const text =
        due > least
          ? `within ${100 - SHARE * 100}% of the other leaves' ${rounded(usual)} Gb/s`
          : `at least ${least} Gb/s`;
      return { met: Number(value) >= due, text };
    },
  };
}

const WITHOUT_CUDA =
  "Debian's package is such a build. Build perftest with CUDA_H_PATH set, or take DOCA's. With `rdma: { memory: host }` the rails are measured without GPUDirect.";

export const rdma: GroupGate = {
  kind: "group",
  id: "rdma",
  title: "RDMA on each rail",
  load: true,
  groups: "pairs",
  byRail: true,
  dependsOn: ["gpu", "nic", "host", "software"],
  workloads,
  tools: (spec) => (railCount(spec) === 0 ? [] : [["ib_write_bw"], ["ib_write_lat"]]),
  unfitTools({ plan, spec, facts: { perftestOptions = [] } }) {
    if (railCount(spec) === 0 || plan.rdma?.memory === "host" || perftestOptions.includes("--use_cuda_bus_id"))
      return [];
    return perftestOptions.length
      ? [{ id: TOOL_ERROR, value: "it was built without CUDA", part: "ib_write_bw", note: WITHOUT_CUDA }]
      : [
          {
            id: TOOL_ERROR,
            value: "it does not start",
            part: "ib_write_bw",
            note: "Run `ib_write_bw --help` on the node, and install the library that it lacks.",
          },
        ];
  },
  recipe: (node) => [
    workloads(node.spec, node.plan).map(({ recipe }) => recipe),
    node.plan.rdma?.args,
    node.railChoice.names,
    ["NCCL_IB_TC", "NCCL_IB_SL"].map((name) => ncclNumber(node, name)),
  ],
  scope: (spec, plan) => [...jobScope(workloads(spec, plan)), `arguments ${plan.rdma?.args ?? ""}`],

  rules: (spec) => [
    {
      ...floor(spec, RDMA_RATE, "Gb/s", lineRateFloor(spec)),
      kind: "speed",
      title: "RDMA write on a rail",
      headline: true,
      peers: { percent: 10, outcome: "fail" },
      remedy:
        "Clean, reseat or replace this rail's cable, check its adapter's PCIe link, and then try another leaf port.",
    },
    {
      ...ceiling(
        spec,
        RDMA_LATENCY,
        "us",
        atMost(spec.traits.multiNodeNvlink ? 9 : 5, "us", "Oracle's health checks, oci-hpc"),
      ),
      kind: "speed",
      title: "RDMA write latency on a rail",
      tolerance: 50,
      remedy: "Check the processor's power states and this adapter's PCIe link.",
    },
    {
      id: UPLINK_RATE,
      title: "RDMA write through a leaf's uplinks",
      unit: "Gb/s",
      limit: likeOtherLeaves(spec),
      remedy: "Its ports are fast within the leaf. Check its uplinks, and the routing over them.",
    },
  ],
};
