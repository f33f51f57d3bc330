// Scans one InfiniBand fabric from one adapter. Every command only reads.

import { type Discovery, guidOf, parseIbnetdiscover } from "../../parsers/ibnetdiscover.ts";
import { type PortErrors, parseIbqueryerrors } from "../../parsers/ibqueryerrors.ts";
import { Unreadable } from "../../parsers/text.ts";
import { parseSwitchFirmware } from "../../parsers/vendstat.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { type Fabric, NO_MANAGER, type PortCounts, type ScannedLink, SWITCH_COUNTERS } from "../model/fabric.ts";
import type { Evidence } from "../remote/batch.ts";
import type { Command } from "../remote/batch-script.ts";
import { quote } from "../remote/shell.ts";
import { type Port, physicalAdapter, withPort } from "./facts.ts";
import { portsOf } from "./rails.ts";
import { type NodeAccess, runOn } from "./run-on.ts";
import { type Reader, Sheet } from "./sheet.ts";
import { query, type Target, tool } from "./target.ts";

/** Without `--skip-sl` it needs a subnet manager, and a site's file of thresholds would hide counts. */
export const COUNTER_OPTIONS = "--switch --skip-sl --threshold-file /dev/null -s PortXmitWait";

/** A three-level fabric of 4,096 nodes is about 30 MB of text. */
const MOST_SCAN_BYTES = 200_000_000;

/** A rail whose link is InfiniBand, with its adapter's GUID. Names of adapters in a scan are often the factory's. */
export interface FabricRail {
  target: Target;
  port: Port;
  guid: string;
}

export function fabricRailsOf(target: Target): FabricRail[] {
  const guids = target.measurements.filter(({ id }) => id === "nic.guid");
  return portsOf(target.rails).flatMap((port) => {
    const own = guids.find(
      ({ subject }) => subject?.kind === "part" && subject.address === (port.physical ?? port).pci,
    );
    return port.linkLayer === "InfiniBand" && port.active
      ? { target, port, guid: guidOf(String(own?.value ?? "")) }
      : [];
  });
}

export function railKey(guid: string, port: number): string {
  return `${guid}:${port}`;
}

function through(port: Port): string {
  return `-C ${quote(physicalAdapter(port))} -P ${port.number}`;
}

function slow(node: Target, name: string, script: string): Command {
  const seconds = durationSeconds(node.plan.deadlines.benchmark);
  return { ...query(node, name, script), seconds, mostBytes: MOST_SCAN_BYTES };
}

export function discoverCommand(node: Target, port: Port): Command {
  return slow(node, "ibnetdiscover", `$SUDO ${tool(node, "ibnetdiscover")} ${through(port)}`);
}

export function followUpCommands(node: Target, port: Port, lids: (number | string)[]): Command[] {
  // Where switches do not answer it, each would cost seconds.
  const firmware = `silent=0; for lid in ${lids.join(" ")}; do
  echo "lid $lid"; $SUDO vendstat ${through(port)} -N "$lid" && silent=0 || [ $((silent += 1)) -lt 3 ] || break
done 2>&1`;
  const manager = `$SUDO ${tool(node, "sminfo")} ${through(port)}`;
  return [
    // A manager that is sweeping may miss one query.
    query(node, "sminfo", `${manager} || { sleep 2; ${manager}; }`),
    slow(node, "ibqueryerrors", `$SUDO ${tool(node, "ibqueryerrors")} ${through(port)} ${COUNTER_OPTIONS}`),
    slow(node, "vendstat", firmware),
  ];
}

/** The switches and links of a discovery. `rails` are by `railKey`, and those that it holds are taken out. */
export function fabricOf(
  { switches, complaint }: Discovery,
  rails = new Map<string, FabricRail>(),
): Omit<Fabric, "reader" | "counts"> {
  const index = new Map(switches.map(({ guid }, at) => [guid, at]));
  const links: ScannedLink[] = [];
  const scanned = switches.map(({ guid, name, device, ports }, from) => {
    const own: Fabric["switches"][number] = { guid, name, device, adapters: 0, rails: [] };
    for (const { port, peer, peerPort, leadsToSwitch, link } of ports) {
      const to = leadsToSwitch ? (index.get(peer) as number) : undefined;
      if (to !== undefined && (from < to || (from === to && port < peerPort)))
        links.push([from, port, to, peerPort, link]);
      if (leadsToSwitch) continue;
      own.adapters++;
      const rail = rails.get(railKey(peer, peerPort));
      if (rail) own.rails.push([port, rail.target.name, withPort(rail.port.adapter, rail.port)]);
      rails.delete(railKey(peer, peerPort));
    }
    return own;
  });
  return { switches: scanned, links, complaint: complaint ?? undefined };
}

/** A scan that saw only its own adapter has measured nothing. */
export function readDiscovery(text: string): Discovery {
  const found = parseIbnetdiscover(text);
  if (!found.switches.length) throw new Unreadable("the scan found no switch");
  return found;
}

/** What one command gave, or why it gave nothing. */
function read<Value>(
  evidence: Evidence[],
  name: string,
  parse: (...given: Parameters<Reader>) => Value,
  exits: number[] | "any",
): Value | string {
  const sheet = new Sheet(evidence);
  let value: Value | undefined;
  sheet.read(
    name,
    (...given) => {
      value = parse(...given);
    },
    exits,
  );
  return sheet.measurements[0] ? `${name}: ${sheet.measurements[0].value}` : (value as Value);
}

function managerIn(text: string): { state: string } {
  const state = /\bSMINFO_(\w+)/.exec(text)?.[1]?.toLowerCase();
  if (state) return { state };
  if (/iberror: failed: (query|can't resolve sm port)/.test(text)) return { state: NO_MANAGER };
  throw new Unreadable("could not read the subnet manager's state");
}

const DAMAGE = Object.values(SWITCH_COUNTERS).flatMap(Object.keys);

function damageIn(ports: PortErrors[], { switches }: Discovery): PortCounts[] {
  const index = new Map(switches.map(({ guid }, at) => [guid, at]));
  return ports.flatMap(({ guid, port, counts }): PortCounts[] => {
    const [at, own] = [index.get(guid), Object.entries(counts).filter(([name]) => DAMAGE.includes(name))];
    return at !== undefined && own.length ? [[at, port, Object.fromEntries(own)]] : [];
  });
}

/** The fabric that a rail is on, or why it could not be scanned. Its rails are taken out of `unseen`. */
export async function scanFrom(
  access: NodeAccess,
  { target, port }: FabricRail,
  unseen: Map<string, FabricRail>,
  signal: AbortSignal,
  keep: (evidence: Evidence[]) => string,
): Promise<Fabric | { problem: string; evidence?: string }> {
  const first = await runOn(access, target, [discoverCommand(target, port)], signal);
  if (!first.evidence.length) return { problem: String(first.measurements[0]?.value) };
  const evidence = keep(first.evidence);
  const found = read(first.evidence, "ibnetdiscover", readDiscovery, [0]);
  if (typeof found === "string") return { problem: found, evidence };

  const commands = followUpCommands(
    target,
    port,
    found.switches.map(({ lid }) => lid),
  );
  const rest = await runOn(access, target, commands, signal);
  if (!rest.evidence.length) return { problem: String(rest.measurements[0]?.value), evidence };
  keep(rest.evidence);
  const manager = read(rest.evidence, "sminfo", managerIn, "any");
  // It exits 1 if it lists any count.
  const counts = read(
    rest.evidence,
    "ibqueryerrors",
    (text) => damageIn(parseIbqueryerrors(text, found.switches.length), found),
    [0, 1],
  );
  const firmware = parseSwitchFirmware(rest.find("vendstat").stdout);
  const fabric = fabricOf(found, unseen);
  for (const [at, one] of fabric.switches.entries()) one.firmware = firmware.get(found.switches[at]?.lid ?? 0);
  return {
    ...fabric,
    reader: target.name,
    evidence,
    counts,
    manager: typeof manager === "string" ? { problem: manager } : manager,
  };
}
