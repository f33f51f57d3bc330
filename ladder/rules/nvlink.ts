import { gpuCount, hasNvlink, type Spec } from "../inventory/plan.ts";
import { oneOf } from "../model/rule.ts";
import { FABRIC_READY } from "../probes/gpus.ts";
import { LINK_REMEDY } from "../probes/nvlink.ts";
import { servicesOf } from "../probes/services.ts";
import { type GateRule, GPU_STATE } from "./gate-rule.ts";
import { domainRules } from "./nvlink-domain.ts";
import { floor } from "./ordered.ts";

/** Where the NVLink fabric is managed from. */
export function fabricLog({ traits }: Spec): string {
  return traits.multiNodeNvlink ? "the NVLink switch trays' logs" : "the fabric manager's log";
}

/** What to look at where GPUs of one node cannot reach each other. */
export function peerPathRemedy(spec: Spec): string {
  if (!hasNvlink(spec)) return "Check ACS, the IOMMU, and that the chipset supports peer traffic.";
  const { fabricManager, multiNodeNvlink } = spec.traits;
  return `Check the NVLinks${fabricManager || multiNodeNvlink ? ` and ${fabricLog(spec)}` : ""}.`;
}

export function nvlinkRules(spec: Spec): GateRule[] {
  const parts = gpuCount(spec);
  const guide = "NVIDIA fabric manager guide";
  const { fabricManager, fabricState } = spec.traits;
  return [
    { ...floor(spec, "nvlink.count", "links"), parts, headline: true, remedy: LINK_REMEDY },
    { ...floor(spec, "nvlink.rate", "GB/s"), parts, remedy: LINK_REMEDY },
    {
      id: "fabric.service",
      parts: servicesOf(spec).length,
      limit: fabricManager ? oneOf(["running"], guide) : null,
      remedy: "Read /var/log/fabricmanager.log, and start nvidia-fabricmanager.",
    },
    {
      id: "fabric.state",
      universal: true,
      underLoad: GPU_STATE,
      parts,
      limit: fabricState ? oneOf([FABRIC_READY], guide) : null,
      remedy: `Read ${fabricLog(spec)}, and reset the GPUs${fabricManager ? ", then restart the fabric manager" : ""}.`,
    },
    ...domainRules(spec),
  ];
}
