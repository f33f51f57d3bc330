import { parseLldp } from "../../parsers/lldpctl.ts";
import type { Neighbour } from "../../parsers/smpquery.ts";
import { firstComplaint, lastLine } from "../../parsers/text.ts";
import { cableMeasurements } from "./cables.ts";
import { FAILS_ELSEWHERE, isBareMetal, type Probe, perRail } from "./probe.ts";

/** Most users may not open lldpd's socket. */
const LLDP_SCRIPT = `grep -sq Ethernet "$LADDER_ROOT"/sys/class/infiniband/*/ports/*/link_layer || exit 0
command -v lldpctl >/dev/null || { echo "lldpctl is not installed" >&2; exit 0; }
lldpctl -f json 2>/dev/null || $SUDO lldpctl -f json`;

export interface Heard {
  byInterface: Map<string, Neighbour[]>;
  /** Why a port has no neighbour. */
  whyUnread: string;
}

/** An adapter's firmware may speak LLDP too, and its host hears that. So a switch goes before a station. */
export function neighbourOn(heard: Heard | undefined, name: string | undefined): Neighbour | undefined {
  const all = heard?.byInterface.get(name ?? "") ?? [];
  return all.find(({ isAdapter }) => !isAdapter) ?? all[0];
}

/** The switch port at the far end of each Ethernet link. */
export const lldp: Probe<Heard> = {
  name: "lldpctl",
  area: "nic",
  applies: isBareMetal,
  script: () => LLDP_SCRIPT,
  exits: "any",
  parse: (_, { evidence: { stdout, stderr } }) => ({
    byInterface: stdout.trim() ? parseLldp(stdout) : new Map(),
    whyUnread: firstComplaint(stderr) ?? lastLine(stderr) ?? "lldpd has heard no switch on this port",
  }),
  measurements: cableMeasurements<Heard>("Ethernet", (get, { whyUnread }, { rails, plan }) =>
    perRail(
      rails.filter(({ port }) => plan.links && port?.linkLayer === "Ethernet"),
      ({ active, leaf }) => (leaf ? get(leaf, rails) : active ? { value: null, note: whyUnread } : FAILS_ELSEWHERE),
    ),
  ),
};
