// Reads the attempts of release 0.1.0 as those of today's format. Their files stay as they are.
//
// That release read a node three ways: a survey, counters before the load, and a `recheck` result that held only what
// had changed since. Here the survey and the counters become one reading, and the closing reading is rebuilt from those
// changes.

import { type Static, Type } from "@sinclair/typebox";
import { pciAddressesIn } from "../../parsers/pci.ts";
import { cached, distinct, groupBy } from "../collections.ts";
import { PART_UNDER_TEST } from "../jobs/workload.ts";
import { isToolTrouble, TOOL_ERROR } from "../model/events.ts";
import { changedId, type Measurement, NO_EVENT, type Reading } from "../model/measurement.ts";
import { pairOf, partAt, type Subject, subjectKey } from "../model/subject.ts";
import { adapters } from "../probes/adapters.ts";
import { DECLARED } from "../probes/catalogue.ts";
import type { Facts } from "../probes/facts.ts";
import { gpus } from "../probes/gpus.ts";
import { BOOT_ID } from "../probes/host.ts";
import { SLOWDOWN_TIME } from "../probes/slowdown.ts";
import { type Attempt, ENTRY_SCHEMAS, type Entry, entry, measured } from "./entries.ts";
import { type Line, Log } from "./log.ts";

const { String: Text, Number: Figure, Boolean: Flag, Optional } = Type;

const Survey = entry("survey", { node: Text(), facts: Type.Unsafe<Facts>({ type: "object" }), ...measured });
const Counters = entry("counters", {
  node: Text(),
  load: Flag(),
  watchSeconds: Optional(Figure()),
  /** It repeats the node's previous counters, whose load no recheck closed. */
  carried: Optional(Flag()),
  ...measured,
});

const { result, series, launch, end } = ENTRY_SCHEMAS;
export const FORMAT_1_SCHEMAS = { survey: Survey, counters: Counters, result, series, launch, end };

type OldResult = Entry<"result"> & { asSurveyed?: boolean; watchedSeconds?: number };
type OldEntry = Static<typeof Survey> | Static<typeof Counters> | OldResult | Entry<"series" | "launch" | "end">;

const NETWORK = "nccl.transport nccl.gpudirect nccl.adapters nccl.nvlink-path nccl.line-rate";
const SETTINGS = "gpu.persistence gpu.compute-mode gpu.mig gpu.ecc-mode gpu.pcie-gen gpu.uplink-width gpu.power-limit";

/** The values of each gate that `recheck` looked at again. */
const STEADY = {
  firmware: "redfish.health",
  "nvidia-smi": SETTINGS,
  ibstat: "rail.device-file rail.pcie-width rail.pcie-gen",
  topo: "nvlink.count nvlink.rate fabric.service fabric.imex",
};

const CHECKS = {
  firmware: `${STEADY.firmware} host.boot-id host.serial host.hypervisor bios.version bmc.version gpu.vbios gpu.inforom
    gpu.gsp nvswitch.firmware nic.firmware redfish.version os.version kernel.version driver.version ofed.version
    cuda.version cudnn.version nccl.version container-toolkit.version redfish.parts driver.flavour
    fabric-manager.version cuda.driver nccl.settings nvlsm.needs os.auto-upgrades driver.next-kernel`,
  "nvidia-smi": `${SETTINGS} gpu.count gpu.pci-count gpu.model gpu.memory gpu.ecc-errors gpu.memory-repair gpu.recovery
    gpu.pcie-width gpu.temperature-margin gpu.slowdown gpu.xid`,
  ibstat: `${STEADY.ibstat} rail.state rail.rate rail.link-layer rail.leaf rail.stray rail.cable`,
  topo: `${STEADY.topo} fabric.state topo.gpu-path topo.p2p topo.nic-path topo.acs host.iommu`,
  "device-query": "cuda.count cuda.model cuda.capability cuda.sms cuda.peer-access",
  bandwidth: "copy.host-to-device copy.device-to-host",
  p2p: "p2p.access p2p.one-way p2p.two-way p2p.latency",
  dcgm: "dcgm.test",
  "nccl-1node": "nccl.node-busbw nccl.host-memory",
  "nccl-2node": `${NETWORK} nccl.pair-busbw nccl.rail-busbw nccl.pair-nvlink-busbw`,
  "nccl-unit": `${NETWORK} nccl.unit-busbw nccl.unit-nvlink-busbw nccl.all_gather-busbw nccl.reduce_scatter-busbw
    nccl.alltoall-busbw unit.reduced`,
  recheck: `new.boot new.xid new.ecc-errors new.gpu-state new.slowdown new.nvlink-errors new.link-downs new.rail-errors
    watch.unfinished ${Object.values(STEADY).join(" ").replace(/\S+/g, changedId)}`,
  baseline: "baseline.regression baseline.not-comparable",
};

export const FORMAT_1_HEAD = {
  format: 1,
  catalogue: Object.fromEntries(Object.entries(CHECKS).map(([gate, ids]) => [gate, ids.split(/\s+/)])),
};

const RENAMED: Record<string, string> = {
  "gpu.name": "gpu.model",
  "nccl.rail": PART_UNDER_TEST,
  "new.boot": BOOT_ID,
  "new.xid": "gpu.xid",
  "new.kernel-error": "kernel.error",
  "new.ecc-errors": "gpu.ecc-errors",
  "new.slowdown": SLOWDOWN_TIME,
  "new.nvlink-errors": "nvlink.errors",
  "new.link-downs": "rail.link-losses",
  "new.rail-errors": "rail.receive-errors",
};

/** `new.gpu-state` stood for several states, which only their words tell apart. */
function gpuState(text: string): Pick<Measurement, "id" | "value"> {
  const width = /^PCIe width x(\d+)/.exec(text)?.[1];
  if (width) return { id: "gpu.pcie-width", value: Number(width) };
  if (/fabric/.test(text)) return { id: "fabric.state", value: text };
  if (/slowdown/.test(text)) return { id: "gpu.slowdown", value: text };
  return { id: /remap|repair|SRAM/.test(text) ? "gpu.memory-repair" : "gpu.recovery", value: text };
}

function linkState(text: string): Pick<Measurement, "id" | "value"> {
  const rate = /^active at (\d+)/.exec(text)?.[1];
  return rate ? { id: "rail.rate", value: Number(rate) } : { id: "rail.state", value: text };
}

const SPLIT: Record<string, typeof gpuState> = { "new.gpu-state": gpuState, "port.link": linkState };

/** Whatever was wrong with a GPU, in words. */
const GPU_TROUBLE = "gpu.trouble";

/** Subjects were stored only as words. */
function subjectOf(label: string): Subject | undefined {
  const [a, b] = label.split(" - ").map((end) => {
    const [address, another] = pciAddressesIn(end);
    const port = Number(/^\w+:(\d+) \(/.exec(end)?.[1]);
    return address && !another ? { ...partAt(address, end), ...(port > 1 && { port }) } : undefined;
  });
  return a && b ? pairOf(a, b) : a;
}

/** So were an Xid's number and severity, and what a cable leads to. */
function detailsOf(id: string, text: string): Pick<Measurement, "xid" | "farEnd"> {
  const [, fromSwitch, code] = /^(S?)Xid (\d+)/.exec(text) ?? [];
  if (id === "gpu.xid" && code)
    return { xid: { code: Number(code), fromSwitch: !!fromSwitch, nonFatal: text.includes("non-fatal") } };
  if (id !== "rail.leaf") return {};
  return { farEnd: { rails: text.split("+").length, isAdapter: text.startsWith("cabled to another adapter") } };
}

const UPGRADED = new WeakMap<Measurement, Measurement>();

function upgraded(old: Measurement): Measurement {
  return cached(UPGRADED, old, () => {
    const id =
      old.like === "symbol errors" ? "rail.symbol-errors" : (RENAMED[old.id] ?? old.id.replace(/^changed\./, ""));
    const part = id === PART_UNDER_TEST ? String(old.value) : old.part;
    return {
      ...old,
      ...(SPLIT[id]?.(String(old.value)) ?? { id }),
      ...detailsOf(id, String(old.value)),
      part,
      subject: part ? subjectOf(part) : undefined,
      mishap:
        id === TOOL_ERROR && old.value === "it did not finish within its deadline" ? ("hung" as const) : undefined,
    };
  });
}

function keyOf(measurement: Measurement): string {
  const isEvent = DECLARED.get(measurement.id)?.kind === "event" && measurement.id !== BOOT_ID;
  return `${measurement.id} ${subjectKey(measurement)}${isEvent ? ` ${measurement.value}` : ""}`;
}

/** `later` takes the place of what `earlier` has of the same parts. */
function readingFrom(earlier: Measurement[], later: Measurement[]): Reading {
  const known = [...earlier, ...later].filter((one) => DECLARED.has(one.id));
  const values = [...new Map(known.map((one) => [keyOf(one), one])).values()];
  // A node that had lost all adapters listed none, and its probe had answered all the same.
  const probes = distinct([adapters.name, ...values.flatMap(({ id }) => DECLARED.get(id)?.probe.name ?? [])]);
  return { probes, measurements: values };
}

function closingReading(opening: Measurement[], changes: Measurement[]): Reading {
  const troubles = changes.filter(isToolTrouble).map((one) => ({ ...one, from: gpus.name }));
  if (!changes.some(({ id }) => id === BOOT_ID)) return { probes: [], measurements: troubles };
  const before = new Map(opening.map((one) => [keyOf(one), one]));
  const now = changes
    .filter(({ value }) => value !== NO_EVENT)
    .map((one) => {
      const isGrowth = DECLARED.get(one.id)?.kind === "counter" && one.value !== null;
      return isGrowth ? { ...one, value: Number(before.get(keyOf(one))?.value) + Number(one.value) } : one;
    });
  const { probes, measurements } = readingFrom(opening, now);
  return { probes, measurements: [...troubles, ...measurements] };
}

/** The gate that judges a measurement's value, unless another value of it only makes results stale. */
function gateJudging({ id, value }: Measurement): string | undefined {
  if (id === GPU_TROUBLE) return "nvidia-smi";
  const { kind = "identity", compared } = DECLARED.get(id) ?? {};
  if (
    value === null ||
    value === NO_EVENT ||
    kind === "identity" ||
    kind === "counter" ||
    compared === "never" ||
    id === BOOT_ID
  )
    return undefined;
  return Object.entries(FORMAT_1_HEAD.catalogue).find(([, ids]) => ids.includes(id))?.[0];
}

/** What a later reading holds that a gate's result does not. */
function newsTo({ measurements }: OldResult, later: Measurement[]): Measurement[] {
  return later.filter((now) => {
    const same = measurements.filter((one) => one.id === now.id && subjectKey(one) === subjectKey(now));
    const { kind = "event", occasional } = DECLARED.get(now.id) ?? {};
    if (!same.length) return kind === "event" || occasional;
    return !same.some(({ value, quote }) => value === now.value && (kind !== "event" || quote === now.quote));
  });
}

/** Converts a folder's attempts, in their order. */
export class Format1Converter {
  /** Each node's windows that no recheck has closed. */
  private readonly open = new Map<string, number[]>();
  /** What each gate last saw, by gate and node. */
  private readonly seen = new Map<string, OldResult>();

  convert(attempt: Attempt, earlier: Attempt[]): Attempt {
    const old = (attempt.entries as OldEntry[]).map((one) =>
      "measurements" in one ? { ...one, measurements: one.measurements.map(upgraded) } : one,
    );
    const surveys = new Map(old.flatMap((one) => (one.kind === "survey" ? [[one.node, one]] : [])));
    const counters = new Map(old.flatMap((one) => (one.kind === "counters" ? [[one.node, one]] : [])));
    const opening = (node: string): Reading =>
      readingFrom(counters.get(node)?.measurements ?? [], [
        // Those from before a killed run say nothing of how the node is now.
        ...(counters.get(node)?.carried ? [] : (counters.get(node)?.measurements ?? [])),
        ...(surveys.get(node)?.measurements ?? []),
      ]);
    const lines = old.flatMap((one): Line | Line[] => {
      const { at } = one;
      switch (one.kind) {
        case "survey": {
          const { node, facts, evidence } = one;
          const closes = counters.get(node)?.carried ? undefined : this.open.get(node);
          if (closes) this.open.delete(node);
          const { watchSeconds } = counters.get(node) ?? {};
          return { kind: "reading", at, node, facts, evidence, closes, watchSeconds, ...opening(node) };
        }
        case "counters": {
          const { node, load, carried } = one;
          this.open.set(node, [...(carried ? (this.open.get(node) ?? []) : []), attempt.number]);
          return { kind: "window", at, node, load };
        }
        case "result": {
          const { gate, node, evidence, watchedSeconds } = one;
          if (gate === "recheck") {
            const closing = closingReading(opening(node).measurements, one.measurements);
            const closes = this.open.get(node);
            if (!closing.measurements.some(({ id }) => id === TOOL_ERROR)) this.open.delete(node);
            return { kind: "reading", at, node, evidence, watchedSeconds, closes, ...closing };
          }
          const measurements = one.asSurveyed ? (surveys.get(node)?.measurements ?? []) : one.measurements;
          const converted = { ...one, measurements, window: counters.has(node) ? attempt.number : undefined };
          this.seen.set(`${gate} ${node}`, converted);
          return converted;
        }
        case "series":
          return { ...one, window: attempt.number };
        default:
          return one;
      }
    });
    const log = new Log(earlier);
    const last = lines.at(-1)?.kind === "end" ? lines.splice(-1) : [];
    const later = [...surveys.values(), ...counters.values()].flatMap((one) => this.resultsFrom(one));
    for (const line of [...lines, ...later, ...last]) log.admit({ ...line });
    // A note was about all the nodes that its run read, or with no run about all.
    const read = attempt.kind === "run" ? [...surveys.keys()] : attempt.plan.nodes.map(({ name }) => name);
    for (const node of Object.values(attempt.baseline?.nodes ?? {})) node.versions = node.versions.map(upgraded);
    return { ...attempt, entries: log.entries, noteNodes: attempt.note ? read : undefined };
  }

  /** That release made a gate stale where a later reading told something new. Here the gate gets a result that holds it. */
  private resultsFrom({ node, at, evidence, measurements }: Static<typeof Survey | typeof Counters>): Line[] {
    return [...groupBy(measurements, gateJudging)].flatMap(([gate, later]) => {
      const seen = this.seen.get(`${gate} ${node}`);
      const news = seen && seen.at < at ? newsTo(seen, later) : [];
      if (!seen || !news.length) return [];
      const judged = news.map((one) =>
        one.id === GPU_TROUBLE
          ? { ...one, id: TOOL_ERROR, value: `a later reading showed ${one.value}`, note: "Run the gate again." }
          : one,
      );
      const merged = new Map([...seen.measurements, ...judged].map((one) => [`${keyOf(one)} ${one.like}`, one]));
      return {
        kind: "result",
        at,
        gate: seen.gate,
        node,
        recipe: seen.recipe,
        ms: 0,
        evidence,
        measurements: [...merged.values()],
      };
    });
  }
}
