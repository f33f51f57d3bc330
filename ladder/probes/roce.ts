// How each RoCE rail is set up for NCCL's traffic, and what its Ethernet port counts.

import { parseEthtoolCounters } from "../../parsers/ethtool.ts";
import { type Files, firstLine } from "../../parsers/files.ts";
import { parseMlnxQos, type Qos } from "../../parsers/mlnx-qos.ts";
import { unreadable } from "../../parsers/text.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import { quote } from "../remote/shell.ts";
import { type ByRail, ofEachRail, onEachRail, parseByRail } from "./by-rail.ts";
import { type Port, physicalAdapter } from "./facts.ts";
import {
  counter,
  FAILS_ELSEWHERE,
  type Found,
  type Getter,
  hasLinksGate,
  type Probe,
  perRail,
  type ReadNode,
  setting,
} from "./probe.ts";
import { portsOf } from "./rails.ts";
import { interfaceSetting, rocePorts, routableGids } from "./roce-ports.ts";
import { type Setup, type Target, tool } from "./target.ts";

export const NO_GID = "none";

function isRoce({ rails }: Pick<Target, "rails">): boolean {
  return portsOf(rails).some(({ linkLayer }) => linkLayer === "Ethernet");
}

/** A number that NCCL is told: by the inventory, or else by the node's own settings. */
export function ncclNumber({ plan, facts }: Pick<Setup, "plan" | "facts">, name: string): number | undefined {
  const onNode = facts.ncclSettings.findLast((line) => line.startsWith(`${name}=`))?.slice(name.length + 1);
  // NCCL reads numbers as C does: 0x begins a hexadecimal one, and 0 an octal one.
  const text = String(plan.nccl.env[name] ?? plan.env[name] ?? onNode).trim();
  const value = Number.parseInt(text, /^0x/i.test(text) ? 16 : text.startsWith("0") ? 8 : 10);
  return value >= 0 ? value : undefined;
}

/** The GID that NCCL would send from. */
export function gidOf(node: Target, { roce }: Port): number | undefined {
  return ncclNumber(node, "NCCL_IB_GID_INDEX") ?? roce?.gids[0];
}

function filesOf(node: ReadNode): Files {
  return node.parsed(rocePorts) ?? new Map();
}

/** A class that is forced on the adapter overrides the one that a program asks for. */
function trafficClassOf(node: ReadNode, { adapter, number }: Port): number {
  const forced = /^Global tclass=(\d+)/.exec(
    firstLine(filesOf(node), `${adapter}/tc/${number}/traffic_class`) ?? "",
  )?.[1];
  return forced ? Number(forced) : (ncclNumber(node, "NCCL_IB_TC") ?? 0);
}

/** A traffic class is a DSCP value and two ECN bits. Where the adapter trusts PCP, the service level is the priority. */
function priorityOf(node: ReadNode, port: Port, { trust, priorityByDscp }: Qos): number {
  return (trust === "dscp" ? priorityByDscp[trafficClassOf(node, port) >> 2] : ncclNumber(node, "NCCL_IB_SL")) ?? 0;
}

function onInterfaces(node: Target, name: ToolName, option: string): string {
  return onEachRail(
    node.rails,
    ({ roce }) => roce?.interface && `${tool(node, name)} ${option} ${quote(roce.interface)}`,
  );
}

function ofEachPort<Parsed>(get: (parsed: Parsed, port: Port, node: ReadNode) => Found): Getter<ByRail<Parsed>> {
  return (all, node) =>
    isRoce(node) ? ofEachRail(all, node.rails, (parsed, port) => get(parsed, port, node)) : undefined;
}

function fromSysfs(get: (port: Port, node: ReadNode) => Found): Getter<unknown> {
  return (_, node) => {
    if (!isRoce(node)) return undefined;
    const unread = { value: null, note: "the ports' files in /sys could not be read" };
    return perRail(node.rails, (port) =>
      !port.active ? FAILS_ELSEWHERE : node.parsed(rocePorts) ? get(port, node) : unread,
    );
  };
}

function gidFamily(port: Port, node: ReadNode): Found {
  const gids = routableGids(filesOf(node), port);
  const chosen = gids.find(({ index }) => index === gidOf(node, port));
  if (chosen || !gids[0]) return { value: chosen?.family ?? NO_GID };
  return {
    value: NO_GID,
    note: `NCCL_IB_GID_INDEX is ${gidOf(node, port)}, and this port's is at ${gids[0].index}. Leave it unset: NCCL finds the index from 2.21 on.`,
  };
}

/** The headers that the kernel leaves room for in a frame. */
const HEADER_BYTES = 96;
const RDMA_MTUS = [4096, 2048, 1024, 512, 256];

function rdmaMtu(port: Port, node: ReadNode): Found {
  const own = interfaceSetting(filesOf(node), port.adapter, "mtu");
  if (!own) return { value: null, note: "the adapter has no network interface here" };
  const fitting = (frameBytes: number): number => RDMA_MTUS.find((mtu) => mtu + HEADER_BYTES <= frameBytes) ?? 0;
  const leaf = port.leaf?.frameBytes || own;
  const note = `Its leaf's port takes frames of ${leaf} bytes only. Raise the MTU there.`;
  return { value: fitting(Math.min(own, leaf)), note: fitting(leaf) < fitting(own) ? note : undefined };
}

function ecnOf(qos: Qos, port: Port, node: ReadNode): Found {
  const flags = ["np", "rp"].map((side) =>
    interfaceSetting(filesOf(node), physicalAdapter(port), `ecn/roce_${side}/enable/${priorityOf(node, port, qos)}`),
  );
  if (flags.includes(null))
    return { value: null, note: "this driver has no ecn folder in /sys/class/net; that of DOCA or OFED has" };
  return { value: flags.includes(0) ? "off" : "on" };
}

const ON_NO_PRIORITY =
  "NCCL is given no traffic class, so it sends on priority 0. Set NCCL_IB_TC under nccl.env, as the site's jobs do.";

function flowControlOf(qos: Qos, port: Port, node: ReadNode): Found {
  const isOn = qos.paused.includes(priorityOf(node, port, qos));
  const lacksClass = !isOn && qos.paused.length > 0 && !trafficClassOf(node, port);
  return { value: isOn ? "on" : "off", note: lacksClass ? ON_NO_PRIORITY : undefined };
}

const atRest = { compared: "between runs" } as const;

export const roceSettings: Probe<ByRail<Qos>> = {
  name: "mlnx_qos",
  area: "nic",
  applies: hasLinksGate,
  needsFacts: true,
  // With any other option it would write.
  script: (node) => onInterfaces(node, "mlnx_qos", "-i"),
  parse: (text) => parseByRail(text, parseMlnxQos),
  measurements: {
    "roce.gid": setting("Routable RoCE v2 address", fromSysfs(gidFamily), atRest),
    "roce.mtu": setting("RoCE MTU", fromSysfs(rdmaMtu), { ...atRest, unit: "bytes" }),
    "roce.trust": setting(
      "What gives a packet its priority",
      ofEachPort(({ trust }) => ({ value: trust })),
      atRest,
    ),
    "roce.priority": setting(
      "Class and priority of NCCL's traffic",
      ofEachPort((qos, port, node) => ({
        value: `class ${trafficClassOf(node, port)}, priority ${priorityOf(node, port, qos)}`,
      })),
      atRest,
    ),
    "roce.pfc": setting("Flow control on the traffic's priority", ofEachPort(flowControlOf), atRest),
    "roce.ecn": setting("ECN on the traffic's priority", ofEachPort(ecnOf), atRest),
  },
};

type Counts = Map<string, number>;

function sumOf(names: RegExp): Getter<ByRail<Counts>> {
  return ofEachPort((counts, { rateGbps }) => {
    const own = [...counts].flatMap(([name, count]) => (names.test(name) ? count : []));
    return own.length
      ? { value: own.reduce((a, b) => a + b), link: { rateGbps: rateGbps ?? 0 } }
      : { value: null, note: "ethtool does not list this counter" };
  });
}

/** Pauses and congestion notices are no damage, and FEC has repaired the errors of single lanes. */
const DAMAGE = /^rx_(crc_errors|symbol_err)_phy$/;
const DISCARDS = /^rx_prio\d(_buf|_cong)?_discards?$/;
const LINK_LOSSES = /^link_down_events_phy$/;

/** A port lists thousands of counters, of which a few are kept. */
function readCounts(text: string): Counts {
  const all = parseEthtoolCounters(text);
  if (!all.size) throw unreadable("ethtool's counters", text);
  return new Map([...all].filter(([name]) => [DAMAGE, DISCARDS, LINK_LOSSES].some((names) => names.test(name))));
}

export const ethernetCounters: Probe<ByRail<Counts>> = {
  name: "ethtool",
  area: "nic",
  applies: hasLinksGate,
  needsFacts: true,
  script: (node) =>
    onEachRail(
      node.rails,
      ({ roce }) =>
        roce?.interface && `${tool(node, "ethtool")} -S ${quote(roce.interface)} 2>&1 | grep -Ev '^ *(rx|tx|ch)[0-9]'`,
    ),
  parse: (text) => parseByRail(text, readCounts),
  measurements: {
    "roce.link-losses": counter("Link losses on an Ethernet port", sumOf(LINK_LOSSES), { recabling: "link losses" }),
    "roce.damaged-frames": counter("Damaged frames", sumOf(DAMAGE), { recabling: "errors" }),
    "roce.discards": counter("Discarded frames", sumOf(DISCARDS), { compared: "under load" }),
  },
};
