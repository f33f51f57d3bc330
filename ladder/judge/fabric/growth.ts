// What the switches' ports counted between two scans.

import { type Fabric, SWITCH_COUNTERS } from "../../model/fabric.ts";
import type { Measurement } from "../../model/measurement.ts";
import type { Link } from "../../model/subject.ts";
import { SWITCH_GROWTH } from "../../rules/switch-counters.ts";
import { FEW_LINK_LOSSES } from "../between-runs.ts";
import { secondsBetween } from "../difference.ts";
import type { Layout } from "./layout.ts";
import { about } from "./measure.ts";

type Counts = Record<string, number>;

/** By GUID: when a switch's counters were last read, and those of its ports that were not zero. */
export type Counted = Map<string, { at: string; ports: Map<number, Counts> }>;

type Kind = keyof typeof SWITCH_COUNTERS;
const KINDS = Object.keys(SWITCH_COUNTERS) as Kind[];

/** A number, or why it is not known. */
function growthOf(kind: Kind, before: Counts = {}, after: Counts = {}): number | string {
  let sum = 0;
  let doubt: string | undefined;
  for (const [name, most] of Object.entries(SWITCH_COUNTERS[kind])) {
    const grown = (after[name] ?? 0) - (before[name] ?? 0);
    if (grown > 0) sum += grown;
    else if (grown < 0) doubt = `${name} was cleared during the run`;
    else if (after[name] === most) doubt = `${name} is stuck at its maximum, until \`perfquery -R\` clears it`;
  }
  return sum || (doubt ?? 0);
}

export function countedIn({ switches, counts }: Fabric, at: string): Counted {
  if (typeof counts === "string") return new Map();
  const ports = switches.map(() => new Map<number, Counts>());
  for (const [index, port, own] of counts) ports[index]?.set(port, own);
  return new Map(switches.map(({ guid }, index) => [guid, { at, ports: ports[index] as Map<number, Counts> }]));
}

/** A cable with the switch ports that count its errors. */
interface Cable {
  subject(): Link;
  ends: [at: number, port: number][];
  kinds: Kind[];
}

/** A node sees only the errors that come down to it, so those on the way up are the leaf's to count. It counts link losses itself. */
function cablesOf(layout: Layout): Cable[] {
  const rails = layout.fabric.switches.flatMap((own, at) =>
    own.rails.map(
      ([port, node, adapter]): Cable => ({
        subject: () => ({
          kind: "link",
          label: `${layout.names[at]} port ${port} - ${node} ${adapter}`,
          ends: [`${own.guid}:${port}`, node],
        }),
        ends: [[at, port]],
        kinds: ["symbolErrors", "receiveErrors"],
      }),
    ),
  );
  return rails.concat(
    layout.links.map(
      (link): Cable => ({
        subject: () => layout.linkOf(link),
        ends: [
          [link[0], link[1]],
          [link[2], link[3]],
        ],
        kinds: KINDS,
      }),
    ),
  );
}

/**
 * Each growth that is held to a rule. Between runs people reseat cables and restart switches: a counter that went back says
 * nothing then, and a link that was lost a few times has its errors forgiven too.
 */
export function growthOn(
  layout: Layout,
  fabric: Fabric,
  before: Counted,
  now: Counted,
  isAfterLoad: boolean,
): Measurement[] {
  const everywhere = (value: number | null, more?: Partial<Measurement>): Measurement[] =>
    isAfterLoad ? KINDS.map((kind) => ({ id: SWITCH_GROWTH[kind], value, from: "ibqueryerrors", ...more })) : [];
  if (typeof fabric.counts === "string") return everywhere(null, { note: fabric.counts });
  const [then, read] = [before, now].map((all) => fabric.switches.map(({ guid }) => all.get(guid)));
  const lacksFirstReading = layout.levels.some((level, at) => level !== undefined && !then?.[at]);

  const grown = cablesOf(layout).flatMap(({ subject, ends, kinds }) => {
    const known = ends.filter(([at, port]) => then?.[at] && (then[at].ports.has(port) || read?.[at]?.ports.has(port)));
    const [first] = known;
    if (!first) return [];
    const overSeconds = secondsBetween(then?.[first[0]] ?? { at: "" }, read?.[first[0]] ?? { at: "" });
    const growthAtEnds = (kind: Kind): (number | string)[] =>
      known.map(([at, port]) => growthOf(kind, then?.[at]?.ports.get(port), read?.[at]?.ports.get(port)));
    const own = kinds.flatMap((kind): Measurement | [] => {
      const each = growthAtEnds(kind);
      const value = Math.max(...each.map((one) => Number(one) || 0));
      const doubt = isAfterLoad ? each.find((one) => typeof one === "string") : undefined;
      const more = { from: "ibqueryerrors", overSeconds, note: value ? undefined : doubt };
      return value || doubt ? about(subject(), SWITCH_GROWTH[kind], value || null, more) : [];
    });
    const losses = Math.max(...growthAtEnds("linkLosses").map((one) => Number(one) || 0));
    // A rail's losses are its node's to judge, however many.
    const wasRecabled = losses > 0 && (losses <= FEW_LINK_LOSSES || !kinds.includes("linkLosses"));
    return !isAfterLoad && wasRecabled ? [] : own;
  });
  const unread = { note: "the scan before the load lacks these counters", transient: true } as const;
  return [...(lacksFirstReading ? everywhere(null, unread) : everywhere(0)), ...grown];
}
