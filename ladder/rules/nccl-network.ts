import { transportOf } from "../../parsers/nccl-log.ts";
import { distinct } from "../collections.ts";
import { gpuCount, numberLimit, type Plan, type Policy, railCount, type Spec } from "../inventory/plan.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import { LAUNCHER_TOOLS } from "../jobs/launchers/launcher.ts";
import { NCCL_WARNING } from "../jobs/nccl/read-failure.ts";
import type { Workload } from "../jobs/workload.ts";
import { atLeast, atMost, equalsDue, type Limit, none, oneOf, type Rule } from "../model/rule.ts";
import type { Setup } from "../probes/target.ts";
import { rounded } from "../wording.ts";

export const NCCL_TRANSPORT = "nccl.transport";

/** Healthy runs reach 92 to 98% of the line rate. */
const SHARE = 0.8;

function railGBps(spec: Spec): number | undefined {
  const rateGbps = numberLimit(spec, "rail.rate");
  return rateGbps === undefined ? undefined : rateGbps / 8;
}

function lineRateGBps(spec: Spec): number | undefined {
  const [rail, count] = [railGBps(spec), railCount(spec)];
  return rail && count ? rail * count : undefined;
}

/** For a ring over all rails at once. */
export function ringFloor(spec: Spec): Limit | undefined {
  const rails = lineRateGBps(spec);
  const ring = spec.traits.ringLimitGBps;
  // Over PCIe, a ring's speed depends on how the server is built.
  if (!rails || (spec.traits.railsOneByOne && !ring)) return undefined;
  const origin = ring
    ? `${SHARE} x the lesser of the rails' ${rails} GB/s and the platform's ring limit of ${ring}`
    : `${SHARE} x the rails' ${rails} GB/s`;
  return atLeast(rounded(SHARE * Math.min(rails, ring ?? rails)), "GB/s", origin);
}

/** A ring whose every hop crosses an oversubscribed spine gets only its share of the rails. */
export function throughTheSpine(limit: Limit | null, { cabling: { oversubscription = 1 } }: Policy): Limit | null {
  if (!limit?.bound || oversubscription === 1) return limit;
  const share = atLeast(
    rounded(limit.bound / oversubscription),
    "GB/s",
    `${limit.origin}, divided by cabling.oversubscription`,
  );
  return {
    ...limit,
    text: `${limit.text}; through the spine, ${share.text}`,
    judge(measurement, peers, node) {
      const { text, origin, judge } = measurement.crossesSpine ? share : limit;
      return { met: !!judge(measurement, peers, node), text, origin };
    },
  };
}

/** For one rail alone. */
export function railFloor(spec: Spec): Limit | undefined {
  const rail = railGBps(spec);
  const pcie = spec.traits.railPcieGBps;
  if (!rail) return undefined;
  const origin = pcie
    ? `${SHARE} x the lesser of the rail's ${rail} GB/s and its PCIe link's ${pcie}`
    : `${SHARE} x the rail's ${rail} GB/s`;
  return atLeast(rounded(SHARE * Math.min(rail, pcie ?? rail)), "GB/s", origin);
}

function rdma({ nccl }: Policy): Limit {
  return {
    text: "RDMA",
    origin: "NCCL's channel lines",
    judge({ value, like }) {
      const kinds = String(value)
        .split(", ")
        .map((network) => {
          const kind = transportOf(network, like ?? null);
          return kind === "unknown" && nccl.rdmaPlugins.includes(network) ? "rdma" : kind;
        });
      if (kinds.includes("socket")) return false;
      return (
        !kinds.includes("unknown") || {
          met: "unjudged",
          remedy: "This network plugin is not known. If it is RDMA, name it under nccl.rdmaPlugins.",
        }
      );
    },
  };
}

export const WARNING_RULE: Rule = {
  id: NCCL_WARNING,
  universal: true,
  title: "NCCL warned in a job that finished",
  parts: 0,
  severity: "warn",
  limit: none("NCCL's log"),
  remedy: "This warning is not one that the ladder knows. Read NCCL's log in the evidence.",
};

/** What holds back traffic between a GPU and a rail that is itself sound. */
export function gpuDirectPath({ traits }: Spec): string {
  return traits.pciePeers ? "GPUDirect, which ACS or the IOMMU can slow" : "GPUDirect";
}

/** The rules about how a multi-node job used the network. Their measurements exist for each host of a job that does. */
export function networkRules(spec: Spec, policy: Policy): Rule[] {
  const lineRate = lineRateGBps(spec);
  return [
    {
      id: NCCL_TRANSPORT,
      universal: true,
      title: "NCCL transport",
      limit: rdma(policy),
      remedy:
        "NCCL fell back to TCP here. Check libibverbs, /dev/infiniband, and NCCL_IB_DISABLE, NCCL_IB_HCA and NCCL_NET in the node's settings.",
    },
    {
      id: "nccl.gpudirect",
      universal: true,
      title: "Network channels without GPUDirect",
      limit: atMost(0, undefined, "NCCL's channel lines"),
      remedy: `GPUDirect is off here. Load nvidia-peermem, or use the open driver with DMA-BUF. Check NCCL_NET_GDR_LEVEL in the node's settings${spec.traits.pciePeers ? ", and ACS" : ""}.`,
    },
    {
      id: "nccl.adapters",
      title: "Adapters that NCCL used",
      side: true,
      limit: equalsDue("the rails", "NCCL's channel lines"),
      remedy:
        "Check NCCL_IB_HCA and any topology file in the node's settings, and that the rail was active during the job.",
    },
    {
      id: "nccl.nvlink-path",
      title: "Path between trays",
      limit: spec.traits.multiNodeNvlink ? oneOf(["P2P/MNNVL"], "NCCL's channel lines") : null,
      remedy: "Check the IMEX domain, and this user's access to /dev/nvidia-caps-imex-channels.",
    },
    {
      id: "nccl.line-rate",
      title: "Ring busbw against the line rate",
      unit: "GB/s",
      severity: "error",
      limit: lineRate ? atMost(rounded(lineRate * 1.02), "GB/s", "the rails' line rate, and 2% for timing") : null,
      remedy: `No ring is faster than its rails, so the network was not what was measured. Check for SHARP${spec.traits.multiNodeNvlink ? ", multi-node NVLink" : ""} or a tuner plugin, and the declared rails and rate.`,
    },
    WARNING_RULE,
  ];
}

/** In a container, the binaries are the image's. A launcher on another host is looked for there. */
export function jobTools(workloads: Workload[], { launcher }: Plan): ToolName[][] {
  const binaries = launcher.container
    ? []
    : distinct(workloads.flatMap((workload) => ("binary" in workload ? workload.binary : [])));
  return [...binaries, ...(launcher.host ? [] : LAUNCHER_TOOLS[launcher.type])].map((name) => [name]);
}

export function jobRecipe(workloads: Workload[], { plan, facts, railChoice, spec }: Setup): unknown {
  const commands = workloads.map(({ recipe }) => recipe);
  return [
    commands,
    gpuCount(spec),
    plan.nccl.env,
    plan.launcher.container?.image,
    facts.ncclSettings,
    railChoice.names,
  ];
}

/** What was tested. A rerun with a smaller message, or with one test fewer, could hide what failed. */
export function jobScope(workloads: Workload[]): string[] {
  return workloads.map(({ recipe }) => JSON.stringify(recipe));
}
