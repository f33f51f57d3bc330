import { type IbPort, parseIbstat } from "../../parsers/ibstat.ts";
import { portLabel } from "./facts.ts";
import {
  FAILS_ELSEWHERE,
  type Found,
  type Getter,
  hasRails,
  type Probe,
  type ReadNode,
  setting,
  state,
} from "./probe.ts";
import { DECLARE_RAILS, portsOf, railPart } from "./rails.ts";
import { located } from "./tools.ts";

const STATE_CAUSES: Record<string, string> = {
  "Initializing/LinkUp":
    "The link is up, but no subnet manager has configured it. Check that one runs and reaches this leaf.",
  "Armed/LinkUp": "The subnet manager has not finished with this port. Check its log.",
  "Down/Disabled": "The port is disabled, or has no cable or transceiver. Check both ends.",
};

const MISSING: Found = {
  value: "missing",
  note: "The adapter is gone or unreadable. Read the kernel log for mlx5 errors, power-cycle the node, and reseat or replace the adapter.",
};

function ofEachRail(get: (listed: IbPort, node: ReadNode) => Found, ifMissing = FAILS_ELSEWHERE): Getter<IbPort[]> {
  return (all, node) =>
    node.rails.map((rail) => {
      const listed = all.find(({ ca, port }) => ca === rail.port?.adapter && port === rail.port.number);
      return { ...(listed ? get(listed, node) : ifMissing), part: railPart(rail) };
    });
}

function obstacleTo(listed: IbPort[], { railChoice: { ambiguity }, rails, spec, facts }: ReadNode): Found | undefined {
  if (!listed.length && portsOf(rails).length)
    return { value: "it printed nothing, though the node has adapters", part: "ibstat" };
  if (ambiguity) {
    const seen = facts.ports.map((port) => `${portLabel(port)} ${port.active ? `${port.rateGbps} Gb/s` : "down"}`);
    return {
      value: ambiguity,
      part: "rails",
      note: `${DECLARE_RAILS} This node has: ${seen.join(", ") || "no adapter"}.`,
    };
  }
  if (!facts.ports.length || portsOf(rails).length || spec.rails) return undefined;
  return {
    value: "its adapters are at other PCI addresses than those of its group",
    part: "rails",
    note: `${DECLARE_RAILS} Give such nodes a group of their own.`,
  };
}

/** Only the rails are measured: storage, unused and NVSwitch bridge ports may be in any state. */
export const railStates: Probe<IbPort[]> = {
  name: "ibstat",
  area: "nic",
  applies: hasRails,
  script: ({ spec }) => located("ibstat", spec),
  // It exits 0 with no output when there is no adapter, and 255 after good ones when another is unreadable.
  exits: "any",
  parse: (text, { evidence }) => (evidence.exitCode || text.trim() ? parseIbstat(text).ports : []),
  obstacle: obstacleTo,
  measurements: {
    "rail.state": state(
      "Rail state",
      ofEachRail((port) => {
        const value = `${port.state}/${port.physicalState}`;
        // RoCE has no subnet manager.
        return {
          value,
          note: port.linkLayer === "InfiniBand" || port.state === "Down" ? STATE_CAUSES[value] : undefined,
        };
      }, MISSING),
    ),
    // A port that is down prints a rate all the same.
    "rail.rate": state(
      "Rail rate",
      ofEachRail((port) => (port.state === "Active" ? { value: port.rateGbps } : FAILS_ELSEWHERE)),
      { unit: "Gb/s" },
    ),
    "rail.link-layer": setting(
      "Link layer",
      ofEachRail(({ linkLayer }) => ({ value: linkLayer })),
      { compared: "between runs" },
    ),
  },
};
