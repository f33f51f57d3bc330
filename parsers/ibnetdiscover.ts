import { infinibandGbps } from "./mlxlink.ts";
import { plain, unreadable } from "./text.ts";

/** A switch port with a link. Ports that are down are not listed at all. */
export interface SwitchPort {
  port: number;
  /** The GUID of the switch or adapter at the far end. */
  peer: string;
  peerPort: number;
  leadsToSwitch: boolean;
  /** As 4xNDR. */
  link: string;
}

export interface FoundSwitch {
  guid: string;
  name: string;
  /** Its PCI device id, which tells the switch chip. */
  device: string;
  lid: number;
  ports: SwitchPort[];
}

export interface Discovery {
  switches: FoundSwitch[];
  /** The GUIDs of all adapters that answered. */
  adapters: Set<string>;
  /** The first line that says that a part of the fabric did not answer, and so is not listed. */
  complaint: string | null;
}

/** One spelling for a GUID: tools print it with colons, with 0x, or without its leading zeros. */
export function guidOf(written: string): string {
  return `0x${written.replace(/^0x|:/gi, "").toLowerCase().padStart(16, "0")}`;
}

/** A managed switch describes itself as `MF0;NAME:MODEL/U1`, and a module of a chassis has its slot in place of U1. */
export function switchName(description: string): string {
  const [, name, slot] = /^MF\d+;([^:]+):[^/]*(?:\/(?!U\d)([^/]+))?/.exec(description) ?? [];
  return name ? [name, slot].filter(Boolean).join("/") : description;
}

/** Null where the tool is older than the link's speed, and prints `4x???`. */
export function linkGbps(link: string): number | null {
  const [lanes, speed = ""] = link.split("x");
  return infinibandGbps(Number(lanes), speed);
}

const EXPECTED = "ibnetdiscover's topology";
const SWITCH = /^Switch\s+\d+ "S-([0-9a-f]{16})"\s+# "(.*)" (?:base|enhanced) port 0 lid (\d+)/;
const ADAPTER = /^(?:Ca|Rt)\s+\d+ "[HR]-([0-9a-f]{16})"/;
const PORT = /^\[(\d+)\][^"]*"([SHR])-([0-9a-f]{16})"\[(\d+)\][^#]*# "(.*)" lid \d+ (\S+x\S+|\?\?\S*)/;
const NO_ANSWER = /\b(?:ibwarn|iberror|ibpanic)\b.*(?:fail|timeout)|\bquery\b.*\bfailed\b|\bbad status \d/i;

/** `ibnetdiscover` with no options. A switch's own aggregation node is no adapter, and is left out. */
export function parseIbnetdiscover(output: string): Discovery {
  const text = plain(output);
  const found: Discovery = { switches: [], adapters: new Set(), complaint: null };
  let [device, ports]: [string, SwitchPort[] | undefined] = ["", undefined];
  for (const whole of text.split("\n")) {
    // Most lines are an adapter's, and say nothing that its switch's do not.
    if (whole.startsWith("vendid=") || whole.startsWith("sysimgguid=") || whole.startsWith("caguid=")) continue;
    const line = whole.trim().slice(0, 400);
    if (line.startsWith("[")) {
      if (!ports) continue;
      const [, port, kind, peer, peerPort, description = "", link = ""] = PORT.exec(line) ?? [];
      if (!port) throw unreadable(`${EXPECTED} (a port's line is damaged)`, line);
      if (!description.includes("Aggregation Node"))
        ports.push({
          port: Number(port),
          peer: `0x${peer}`,
          peerPort: Number(peerPort),
          leadsToSwitch: kind === "S",
          link,
        });
    } else if (line.startsWith("devid=")) device = line.slice("devid=".length);
    else if (line.startsWith("Switch")) {
      const [, guid, description = "", lid] = SWITCH.exec(line) ?? [];
      if (!guid) throw unreadable(`${EXPECTED} (a switch's line is damaged)`, line);
      ports = [];
      found.switches.push({ guid: `0x${guid}`, name: switchName(description), device, lid: Number(lid), ports });
    } else if (line.startsWith("Ca") || line.startsWith("Rt")) {
      ports = undefined;
      found.adapters.add(`0x${ADAPTER.exec(line)?.[1]}`);
    } else if (line && !/^(?:#|\w+=)/.test(line) && NO_ANSWER.test(line)) found.complaint ??= line;
  }
  if (!found.switches.length && !found.adapters.size) throw unreadable(EXPECTED, text);
  // Adapters are listed last, and every far end is listed itself.
  const listed = new Set(found.switches.map(({ guid }) => guid));
  const isListed = ({ peer, leadsToSwitch }: SwitchPort): boolean =>
    (leadsToSwitch ? listed : found.adapters).has(peer);
  if (!found.switches.every((one) => one.ports.every(isListed))) throw unreadable(`${EXPECTED} (it is cut off)`, text);
  return found;
}
