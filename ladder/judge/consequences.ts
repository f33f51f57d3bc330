// Which failures follow from which others on the same node. A consequence is listed under its cause. Where the cause
// also says how bad the consequence can be, a waiver of the cause covers it that far.

import { groupBy } from "../collections.ts";
import { REGRESSION } from "../gates/baseline.ts";
import { hasNvlink } from "../inventory/plan.ts";
import { SOAK } from "../jobs/soak/checks.ts";
import { TOOL_FAULT } from "../model/events.ts";
import { type Part, subjectKey } from "../model/subject.ts";
import type { Target } from "../probes/target.ts";
import type { Check } from "./check.ts";

/** What tells how a node's parts hang together. */
export type Build = Pick<Target, "spec" | "facts">;

type Test = (cause: Check, effect: Check, build: Build) => boolean;

interface Relation {
  causes: string[];
  effects: string[];
  /** All of these must hold. */
  when: Test[];
  /** The cause accounts for the whole effect, so one waiver covers both. */
  isWaivedWith?: true;
  /** The effect may have other causes. This one reaches it only through one of these checks, which must show it too. */
  through?: string[];
}

function partsOf({ subject }: Check): Part[] {
  return subject?.kind === "pair" ? subject.ends : subject?.kind === "part" ? [subject] : [];
}

/** A tool that fails may name a GPU by its index alone, and a count names what it lacks only in words. */
function isAbout(check: Check, { address, label }: Part): boolean {
  return (
    partsOf(check).some((own) => (own.address ? own.address === address : label.startsWith(`${own.label} (`))) ||
    (!check.subject && !!address && !!check.part?.includes(address))
  );
}

const onItsPart: Test = (cause, effect) =>
  (!!cause.part && subjectKey(cause) === subjectKey(effect)) ||
  (cause.subject?.kind === "part" &&
    !cause.subject.port &&
    !partsOf(effect).some(({ port }) => port) &&
    isAbout(effect, cause.subject)) ||
  (!cause.subject && partsOf(effect).some((part) => isAbout(cause, part)));

const onItsRail: Test = (cause, effect, { facts }) =>
  facts.ports.some(({ pci, nearGpu }) => nearGpu?.pci === subjectKey(cause) && partsOf(effect)[0]?.address === pci);

const besideItsGpu: Test = (cause, effect, { facts }) =>
  facts.ports.some(
    ({ pci, nearGpu }) => partsOf(effect)[0]?.address === pci && !!nearGpu && !!cause.part?.includes(nearGpu.pci),
  );

const overPcie: Test = (_, __, { spec }) => !hasNvlink(spec);

/** ipmitool adds a build's bytes after a plus sign, which a BMC spells in its own way. */
const sameVersion: Test = (cause, effect) =>
  String(effect.observed).toLowerCase().startsWith(String(cause.observed).toLowerCase().replace(/\+.*/, "")) &&
  (cause.check === "bmc.version"
    ? /BMC|iDRAC|iLO|XCC/i.test(effect.part ?? "")
    : String(effect.observed).length === String(cause.observed).length);

/** How much of its limit a value reached. Each generation of PCIe doubles the speed. */
function shareOf({ check, observed, bound = Number.NaN }: Check): number {
  return check.endsWith(".pcie-gen") ? 2 ** (Number(observed) - bound) : Number(observed) / bound;
}

/** Two measurements of one slow link differ a little. */
const SPREAD = 0.9;

const inProportion: Test = (cause, effect) => shareOf(effect) >= shareOf(cause) * SPREAD;

const ofMemory: Test = (_, effect) =>
  !effect.check.endsWith(".xid") || /^Xid (48|63|64|92|94|95|140|154)\b/.test(String(effect.observed));

/** A path's two directions may differ, as NV18/NV17: nvidia-smi counts the links at the end that it starts from. */
const hasItsLinks: Test = ({ observed, bound }, effect) =>
  !observed ||
  String(effect.observed)
    .split("/")
    .every((way) => way === `NV${observed}` || way === `NV${bound}`);

const isUnread: Test = (_, effect) => effect.observed === null;

const COPIES = ["copy.host-to-device", "copy.device-to-host"];
const PEER_COPIES = ["p2p.one-way", "p2p.two-way"];
const GPU_LINK = ["gpu.pcie-width", "gpu.pcie-gen", "gpu.uplink-width"];
const RAIL_LINK = ["rail.rate", "rail.pcie-width", "rail.pcie-gen"];
const RAIL_SPEEDS = ["rdma.rate", "nccl.rail-busbw"];
/** A ring is as fast as its slowest rail. */
const PAIR_RING = "nccl.pair-busbw";
const UNIT_RINGS = ["unit", "all_gather", "reduce_scatter", "alltoall"].map((job) => `nccl.${job}-busbw`);

function inProportionTo(causes: string[], effects: string[], ...where: Test[]): Relation {
  return { causes, effects, when: [...where, inProportion], isWaivedWith: true };
}

/** Checks that see one fault of a part from several sides, the most telling first. */
function sidesOf(checks: string[]): Relation[] {
  return checks.map((check, at) => ({ causes: [check], effects: checks.slice(at + 1), when: [onItsPart] }));
}

const RELATIONS: Relation[] = [
  {
    causes: ["bios.version", "bmc.version", "gpu.vbios", "nvswitch.firmware", "nic.firmware"],
    effects: ["redfish.version"],
    when: [sameVersion],
    isWaivedWith: true,
  },
  { causes: ["cpu.model"], effects: ["cpu.cores", "cpu.threads"], when: [] },
  { causes: ["cpu.sockets"], effects: ["cpu.cores", "cpu.threads", "memory.modules", "memory.size"], when: [] },
  inProportionTo(["memory.modules"], ["memory.size"]),
  inProportionTo(["nvme.count"], ["nvme.capacity"]),

  { causes: [TOOL_FAULT, "gpu.count"], effects: ["gpu.count", "gpu.xid", "kernel.error"], when: [onItsPart] },
  { causes: ["gpu.xid"], effects: ["gpu.recovery", "kernel.error"], when: [onItsPart] },
  { causes: [TOOL_FAULT, "gpu.count"], effects: ["gpu.pci-count", "gpu.allocatable"], when: [] },
  { causes: [TOOL_FAULT, "gpu.count"], effects: ["topo.nic-path"], when: [besideItsGpu] },
  { causes: ["fabric-manager.version"], effects: ["fabric.service"], when: [] },
  { causes: [TOOL_FAULT], effects: ["gpu.count"], when: [(_, effect) => !effect.part] },
  { causes: ["gpu.count"], effects: ["gpu.xid"], when: [(_, effect) => /^Xid 79\b/.test(String(effect.observed))] },
  {
    causes: [TOOL_FAULT],
    effects: ["driver.version", "driver.flavour", "fabric-manager.version", "cuda.driver", "image.driver"],
    when: [isUnread],
  },
  {
    causes: ["gpu.memory-repair"],
    effects: ["gpu.ecc-errors", "gpu.xid", "gpu.recovery"],
    when: [onItsPart, ofMemory],
    isWaivedWith: true,
  },
  { causes: ["gpu.ecc-errors"], effects: ["gpu.xid", "gpu.recovery"], when: [onItsPart, ofMemory] },
  { causes: ["new.ecc-errors"], effects: ["new.xid", "new.gpu-state"], when: [onItsPart, ofMemory] },
  {
    causes: ["gpu.slowdown"],
    effects: ["gpu.temperature-margin"],
    when: [onItsPart, (cause) => /thermal/.test(String(cause.observed))],
    isWaivedWith: true,
  },

  inProportionTo(GPU_LINK, [...COPIES, SOAK.pcieWidth, SOAK.pcieGen], onItsPart),
  inProportionTo(GPU_LINK, PEER_COPIES, onItsPart, overPcie),
  inProportionTo(GPU_LINK, ["nccl.node-busbw"], overPcie),
  inProportionTo(GPU_LINK, RAIL_SPEEDS, onItsRail),
  inProportionTo(COPIES, COPIES, onItsPart),
  inProportionTo(["p2p.one-way"], ["p2p.two-way"], onItsPart),

  {
    causes: ["nvlink.count"],
    effects: ["topo.gpu-path"],
    when: [onItsPart, hasItsLinks],
    isWaivedWith: true,
  },
  {
    causes: ["nvlink.count"],
    effects: [TOOL_FAULT, "topo.p2p"],
    when: [onItsPart, (cause, effect) => !cause.observed && /^NS$|links are inactive/i.test(String(effect.observed))],
    isWaivedWith: true,
  },
  inProportionTo(["nvlink.count", "nvlink.rate"], PEER_COPIES, onItsPart),
  inProportionTo(["nvlink.count", "nvlink.rate"], ["nccl.node-busbw"]),

  ...["rail", "roce"].flatMap((layer) =>
    sidesOf([`${layer}.cable`, `${layer}.leaf`, `${layer}.stray`]).map(
      (relation): Relation => ({ ...relation, isWaivedWith: true }),
    ),
  ),
  ...sidesOf([
    ...["rail.state", "module.sent-light", "module.received-light", "rail.rate"],
    ...["link.effective-ber", "link.symbol-ber", "link.raw-ber", "changed.rail.state"],
    ...["new.link-downs", "new.link-errors", "new.rail-errors", "new.damaged-frames", "new.retries"],
  ]),
  inProportionTo(RAIL_LINK, RAIL_SPEEDS, onItsPart),
  inProportionTo(["rdma.rate"], ["nccl.rail-busbw"], onItsPart),
  inProportionTo([...GPU_LINK, ...RAIL_LINK, ...RAIL_SPEEDS], [PAIR_RING]),
  {
    ...inProportionTo([...GPU_LINK, ...RAIL_LINK, ...RAIL_SPEEDS], UNIT_RINGS),
    through: [PAIR_RING, ...RAIL_SPEEDS],
  },
  {
    causes: ["nccl.transport", "nccl.gpudirect", "nccl.adapters"],
    effects: ["nccl.rail-busbw", PAIR_RING, ...UNIT_RINGS],
    when: [(cause, effect) => cause.gate === effect.gate],
  },
  { causes: ["nccl.host-memory"], effects: ["nccl.node-busbw"], when: [] },
  { causes: ["new.boot"], effects: ["new.fabric-restart"], when: [] },
  { causes: [REGRESSION], effects: [REGRESSION], when: [] },
];

const BY_EFFECT = groupBy(
  RELATIONS.flatMap((relation) => relation.effects.map((effect) => ({ effect, relation }))),
  ({ effect }) => effect,
);

function relationsOf(cause: string, effect: Check): Relation[] {
  return (BY_EFFECT.get(effect.check) ?? []).flatMap(({ relation }) =>
    relation.causes.includes(cause) ? relation : [],
  );
}

/** A node as it was when a result was measured. */
export interface Before {
  build: Build;
  /** Its failures, with those of this check among them. */
  failuresOf(check: string): Check[];
}

function holds({ when, through }: Relation, cause: Check, effect: Check, { build, failuresOf }: Before): boolean {
  const isShownBy = (id: string): boolean =>
    failuresOf(id).some((one) => one.check === id && one.node === effect.node && inProportion(one, effect, build));
  return when.every((test) => test(cause, effect, build)) && (through?.some(isShownBy) ?? true);
}

/** Both are checks of one node. */
export function followsFrom(cause: Check, effect: Check, node: Before): boolean {
  return relationsOf(cause.check, effect).some((relation) => holds(relation, cause, effect, node));
}

/** Whether a waiver of this check could reach the effect at all. */
export function mayBeWaivedWith(cause: string, effect: Check): boolean {
  return cause !== effect.check && relationsOf(cause, effect).some(({ isWaivedWith }) => isWaivedWith);
}

export function isWaivedWith(cause: Check, effect: Check, node: Before): boolean {
  return relationsOf(cause.check, effect).some(
    (relation) => relation.isWaivedWith && holds(relation, cause, effect, node),
  );
}

/** The ids that the relations name. */
export const RELATED_CHECKS: string[] = RELATIONS.flatMap(({ causes, effects }) => [...causes, ...effects]);
