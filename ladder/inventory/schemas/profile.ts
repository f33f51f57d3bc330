// A profile, and the limits that it or the inventory may set.

import { type Static, type TSchema, Type } from "@sinclair/typebox";
import { List, Optional, oneOf, section, text } from "./keys.ts";

const NUMBER_LIMITS = [
  "cpu.sockets",
  "cpu.cores",
  "memory.size",
  "memory.modules",
  "memory.speed",
  "nvme.count",
  "nvme.capacity",
  "gpu.count",
  "gpu.memory",
  "gpu.pcie-gen",
  "gpu.pcie-width",
  "gpu.uplink-width",
  "gpu.power-limit",
  "gpu.temperature-margin",
  "rail.count",
  "rail.rate",
  "rail.pcie-width",
  "rail.pcie-gen",
  "roce.mtu",
  "link.raw-ber",
  "link.effective-ber",
  "link.symbol-ber",
  "fabric.link-rate",
  "rdma.rate",
  "rdma.latency",
  "rdma.uplink-rate",
  "nvlink.count",
  "nvlink.rate",
  "cuda.sms",
  "copy.host-to-device",
  "copy.device-to-host",
  "p2p.one-way",
  "p2p.two-way",
  "p2p.latency",
  "nccl.node-busbw",
  "nccl.pair-busbw",
  "nccl.rail-busbw",
  "nccl.pair-nvlink-busbw",
  "nccl.unit-busbw",
  "nccl.unit-nvlink-busbw",
  "nccl.all_gather-busbw",
  "nccl.reduce_scatter-busbw",
  "nccl.alltoall-busbw",
  "gemm.speed",
] as const;
const TEXT_LIMITS = [
  "cpu.model",
  "nvme.model",
  "gpu.model",
  "gpu.persistence",
  "gpu.compute-mode",
  "gpu.mig",
  "gpu.ecc-mode",
  "driver.flavour",
  "topo.gpu-path",
  "topo.nic-path",
  "host.iommu",
  "cuda.capability",
  "roce.trust",
  "roce.pfc",
  "roce.ecn",
] as const;

export type NumberLimitId = (typeof NUMBER_LIMITS)[number];
export type TextLimitId = (typeof TEXT_LIMITS)[number];
export type LimitId = NumberLimitId | TextLimitId;

/** One key for each limit; `wrap` says what stands there. */
export function limitTable<T>(wrap: (value: TSchema) => TSchema, description: string) {
  const entries = [
    ...NUMBER_LIMITS.map((id) => [id, wrap(Type.Number({ minimum: 0 }))]),
    ...TEXT_LIMITS.map((id) => [
      id,
      wrap(Type.Unsafe({ type: ["string", "array"], minLength: 1, minItems: 1, items: { type: "string" } })),
    ]),
  ];
  const properties = Object.fromEntries(entries);
  return Type.Unsafe<Partial<Record<LimitId, T>>>({
    type: "object",
    properties,
    additionalProperties: false,
    default: {},
    description,
  });
}

export type LimitValue = number | string | string[];
export interface SourcedLimit {
  value: LimitValue;
  source: string;
}

const Traits = section({
  nvswitches: Type.Integer({ minimum: 0, description: "NVSwitches whose firmware the host can read" }),
  fabricManager: Type.Boolean({ description: "The fabric manager runs on the node" }),
  nvlsm: Type.Boolean({ description: "The NVLink subnet manager runs too, and needs the InfiniBand user tools" }),
  fabricState: Type.Boolean({ description: "nvidia-smi reports each GPU's fabric registration" }),
  multiNodeNvlink: Type.Boolean({ description: "NVLink joins the nodes, through IMEX" }),
  pciePeers: Type.Boolean({ description: "Peer traffic crosses PCIe switches, so ACS must not redirect it" }),
  ringLimitGBps: Optional(Type.Number({ description: "The busbw that NVLink or PCIe allows a ring" })),
  railPcieGBps: Optional(Type.Number({ description: "What an adapter's PCIe link carries" })),
  railsOneByOne: Optional(
    Type.Boolean({ description: "Each rail is proved by a job of its own; the default where there is no NVLink" }),
  ),
  messageGiB: Type.Integer({ minimum: 1, description: "The message size at which busbw is judged" }),
});
export type Traits = Static<typeof Traits>;

export const Profile = section({
  extends: Optional(text("The profile that this one changes")),
  title: Optional(text("The platform's name in the report")),
  traits: Optional(Type.Unsafe<Partial<Traits>>({ ...Traits, required: [] })),
  limits: limitTable<SourcedLimit>(
    (value) => section({ value, source: text("Where the figure comes from") }),
    "Limits by check",
  ),
  notApplicable: List(oneOf([...NUMBER_LIMITS, ...TEXT_LIMITS]), {
    default: [],
    description: "Limits that the platform has no use for",
  }),
});
export type Profile = Static<typeof Profile>;
