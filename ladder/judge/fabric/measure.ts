// What one scan shows of a fabric, as measurements. They are derived when it is judged, since most are never a finding.

import { guidOf, linkGbps } from "../../../parsers/ibnetdiscover.ts";
import { groupBy, without } from "../../collections.ts";
import { FABRIC_SCAN } from "../../gates/fabric.ts";
import { numberLimit, type Policy, type Spec } from "../../inventory/plan.ts";
import type { Fabric } from "../../model/fabric.ts";
import type { Measurement } from "../../model/measurement.ts";
import { USUAL_QUANTILE } from "../../model/rule.ts";
import type { Link, Subject } from "../../model/subject.ts";
import { pinFor } from "../../model/version-limit.ts";
import { spellingsOf } from "../../rules/cabling.ts";
import { count, some } from "../../wording.ts";
import type { FabricPod, Layout } from "./layout.ts";

/** What earlier scans showed of a switch that has lost uplinks since: the most that it had, and the links that are gone. */
export type Earlier = Map<string, { uplinks: number; gone: string[] }>;

export function about(
  subject: Subject,
  id: string,
  value: Measurement["value"],
  more?: Partial<Measurement>,
): Measurement {
  return { id, value, part: subject.label, subject, from: "ibnetdiscover", ...more };
}

function usualOf(values: number[]): number {
  return Float64Array.from(values).sort()[Math.ceil(values.length * USUAL_QUANTILE) - 1] ?? 0;
}

function orderedUplinks({ fabric }: Policy, name: string): number | undefined {
  const given = fabric?.uplinks;
  if (typeof given !== "object") return given;
  const pattern = Object.fromEntries(Object.entries(given).map(([names, uplinks]) => [names, String(uplinks)]));
  const pinned = pinFor(pattern, { id: "", value: null, like: name });
  return pinned === undefined ? undefined : Number(pinned);
}

/** The spines that a leaf has too few links to, or else its first. Where the uplinks do not divide evenly, the smaller share is due. */
function toSpines(
  layout: Layout,
  leaf: number,
  bySpine: Map<number, number>,
  uplinksDue: number,
  policy: Policy,
): Measurement[] {
  const { perSpine } = policy.fabric ?? {};
  const all = [...bySpine].map(([spine, most]) => ({
    spine,
    usual: Math.min(most, Math.floor(uplinksDue / bySpine.size)),
  }));
  const short = all.filter(({ spine, usual }) => layout.between(leaf, spine) < (perSpine ?? usual));
  return (short.length ? short : all.slice(0, 1)).map(({ spine, usual }) => {
    const label = `${layout.names[leaf]} - ${layout.names[spine]}`;
    const subject: Link = { kind: "link", label, ends: [layout.guid(leaf), layout.guid(spine)] };
    return about(subject, "fabric.spine-links", layout.between(leaf, spine), { usual, due: perSpine?.toString() });
  });
}

function usualBySpine(layout: Layout, { leaves, spines }: FabricPod): Map<number, number> {
  return new Map(spines.map((spine) => [spine, usualOf(leaves.map((leaf) => layout.between(leaf, spine)))]));
}

/** The ports on which most leaves of its pod have an uplink, and this one has none. */
function emptyPorts(layout: Layout, leaf: number): number[] {
  const { leaves = [] } = layout.pods.find((pod) => pod.leaves.includes(leaf)) ?? {};
  const used = groupBy(
    leaves.flatMap((at) => layout.uplinkPorts(at)),
    Number,
  );
  const usual = [...used].flatMap(([port, same]) => (same.length * 2 > leaves.length ? port : []));
  return without(usual, layout.uplinkPorts(leaf)).sort((a, b) => a - b);
}

/** Where to look for a switch's missing uplinks. */
function whereShort(layout: Layout, at: number, pairs: Measurement[], gone: string[] = []): string | undefined {
  const short = pairs.flatMap(({ value, usual = 0, due = usual, part }) =>
    Number(value) < Number(due) ? `${part} has ${value} of ${due}` : [],
  );
  const empty = gone.length ? [] : emptyPorts(layout, at);
  const told = [
    short.length && `${some(short, 6)}.`,
    gone.length && `Gone since an earlier scan: ${some(gone, 6)}.`,
    empty.length && `It has no uplink on port ${some(empty.map(String), 8)}, where most leaves have one.`,
  ].filter(Boolean);
  return told.length ? `${told.join(" ")} Find the cables that are unplugged, dead or in another switch.` : undefined;
}

const UNNAMED = "no name under fabric.uplinks matches this leaf; correct it, or add `*` for the rest";

/** A leaf that is short of uplinks is one finding, which says towards which spines. */
function uplinksOf(layout: Layout, policy: Policy, earlier: Earlier): Measurement[] {
  const podOf = new Map(
    layout.pods.flatMap((pod) => {
      const usual = usualBySpine(layout, pod);
      return pod.leaves.map((leaf) => [leaf, usual]);
    }),
  );
  const top = layout.levels.reduce<number>((most, level = 0) => Math.max(most, level), 0);
  return Array.from({ length: top + 1 }, (_, level) => layout.on(level)).flatMap((row, level) => {
    const counts = row.map((at) => layout.uplinks(at));
    const ofTheRow = usualOf(counts);
    return row.flatMap((at, index) => {
      const [value = 0, before] = [counts[index], earlier.get(layout.guid(at))];
      const usual = Math.max(ofTheRow, before?.uplinks ?? 0);
      const due = level ? undefined : orderedUplinks(policy, layout.fabric.switches[at]?.name ?? "");
      const isUnnamed = !level && due === undefined && policy.fabric?.uplinks !== undefined;
      if (isUnnamed && value >= usual) return about(layout.switchAt(at), "fabric.uplinks", null, { note: UNNAMED });
      if (!usual && due === undefined) return [];
      const pairs = level ? [] : toSpines(layout, at, podOf.get(at) ?? new Map(), due ?? usual, policy);
      const isShort = value < (due ?? usual);
      const note = isShort ? whereShort(layout, at, pairs, before?.gone) : undefined;
      return [
        about(layout.switchAt(at), "fabric.uplinks", value, { usual, due: due?.toString(), note }),
        ...(isShort ? [] : pairs),
      ];
    });
  });
}

/**
 * An uplink that is slower than the rails were ordered is a fault even if all are. The links that are all alike, or as fast
 * as most, are one measurement.
 */
function ratesOf(layout: Layout, railGbps: number): Measurement[] {
  const kinds = [...groupBy(layout.links, ([, , , , link]) => link)].map(([link, same]) => ({
    link,
    same,
    rate: linkGbps(link),
  }));
  const usual = Math.max(railGbps, usualOf(kinds.flatMap(({ same, rate }) => (rate ? same.map(() => rate) : []))));
  return kinds.flatMap(({ link, same, rate }) => {
    const slow = `It trained at ${link}. Reseat or replace the cable, and check that neither port is split or limited.`;
    const note =
      rate === null ? `ibnetdiscover prints ${link}; XDR needs rdma-core 50 or later` : rate < usual ? slow : undefined;
    const id = "fabric.link-rate";
    if (same.length > 1 && (kinds.length === 1 || Number(rate) >= usual))
      return { id, value: rate, part: `${count(same.length, "link")} at ${link}`, usual, note, from: "ibnetdiscover" };
    return same.map((one) => about(layout.linkOf(one), id, rate, { usual, note }));
  });
}

/** Where a version is pinned, a switch that does not tell its own is unread. Otherwise the report lists it as not tested. */
function firmwareOf(layout: Layout, { fabric }: Policy): Measurement[] {
  return layout.fabric.switches.flatMap(({ firmware = null, device }, at) => {
    const measurement = about(layout.switchAt(at), "switch.firmware", firmware, { like: device, from: "vendstat" });
    const isDue = layout.fellSilent.has(at) || pinFor(fabric?.firmware ?? {}, measurement);
    if (layout.levels[at] === undefined || (!firmware && !isDue)) return [];
    return firmware ? measurement : { ...measurement, note: "vendstat does not give this switch's version" };
  });
}

/** Each planned link. One whose switches no scan lists is judged only if `isWhole`: it may be on a fabric that was not scanned. */
export function plannedLinks(layouts: Layout[], { switchCables = [] }: Policy, isWhole: boolean): Measurement[] {
  if (!switchCables.length) return [];
  const guids = new Map(
    layouts.flatMap(({ fabric }) => fabric.switches.flatMap((one) => spellingsOf(one).map((name) => [name, one.guid]))),
  );
  const farEnds = new Map<string, { end: string; label: string }>();
  for (const layout of layouts)
    for (const [a, aPort, b, bPort] of layout.fabric.links) {
      const [from, to] = [[a, aPort] as const, [b, bPort] as const].map(([at, port]) => ({
        end: `${layout.guid(at)}:${port}`,
        label: `${layout.names[at]} port ${port}`,
      }));
      if (from && to) farEnds.set(from.end, to).set(to.end, from);
    }
  return switchCables.flatMap(([from, port, to, itsPort]) => {
    const [own, other] = [from, to].map((name) => guids.get(name.toLowerCase()) ?? guids.get(guidOf(name)));
    if (!own && !other && !isWhole) return [];
    const [end, due] = [`${own ?? from}:${port}`, `${to} port ${itsPort}`];
    const found = farEnds.get(end);
    const value = found?.end === `${other}:${itsPort}` ? due : (found?.label ?? (own ? "no link" : "no such switch"));
    return about({ kind: "link", label: `${from} port ${port}`, ends: [end, end] }, "fabric.cable", value, { due });
  });
}

export function measureFabric(
  layout: Layout,
  fabric: Pick<Fabric, "complaint" | "manager" | "reader">,
  policy: Policy,
  spec: Spec | undefined,
  earlier: Earlier,
): Measurement[] {
  const { complaint, manager, reader } = fabric;
  const part = reader ? `the fabric of ${layout.names[layout.pods[0]?.leaves[0] ?? 0]}` : undefined;
  const state = manager && ("state" in manager ? { value: manager.state } : { value: null, note: manager.problem });
  const ofTheWhole: Measurement[] = [
    {
      id: FABRIC_SCAN,
      part,
      value: complaint ? null : layout.fabric.switches.length,
      note: complaint,
      from: "ibnetdiscover",
    },
    ...(state ? [{ id: "fabric.subnet-manager", part, from: "sminfo", ...state }] : []),
  ];
  return ofTheWhole.concat(
    uplinksOf(layout, policy, earlier),
    ratesOf(layout, (spec && numberLimit(spec, "rail.rate")) ?? 0),
    firmwareOf(layout, policy),
  );
}
