// The fabric as leaves below their spines. Sound links are faint, or one band where they are too many to tell apart.

import { distinct, groupBy } from "../../ladder/collections.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { type Check, involvedIn, statusOf } from "../../ladder/judge/check.ts";
import type { FabricPod, Layout } from "../../ladder/judge/fabric/layout.ts";
import type { Scan } from "../../ladder/judge/fabric/scans.ts";
import type { History } from "../../ladder/judge/history.ts";
import { isFabricPart } from "../../ladder/model/subject.ts";
import { count, rounded, shortened, some, withCommas } from "../../ladder/wording.ts";
import { findingLine } from "../finding-groups.ts";
import { capped } from "./capped.ts";

/** The latest scan of each fabric. */
export function latestScans({ scans }: History): Pick<Scan, "fabrics">[] {
  const seen = new Set<string>();
  return scans.all.toReversed().flatMap((scan) => {
    const fabrics = scan.fabrics.filter(({ fabric }) => !fabric.switches.some(({ guid }) => seen.has(guid)));
    for (const { fabric } of fabrics) for (const { guid } of fabric.switches) seen.add(guid);
    return fabrics.length ? { fabrics } : [];
  });
}

/** A finding with its number in the list below the picture, and the switches that it names. */
interface Fault {
  number: number;
  at: number[];
}

function faultsOn(layout: Layout, findings: Check[]): Fault[] {
  const index = new Map(layout.fabric.switches.map(({ guid }, at) => [guid, at]));
  return findings.flatMap(({ subject }, place) => {
    const ends = subject?.kind === "link" ? subject.ends : subject?.kind === "switch" ? [subject.guid] : [];
    const at = distinct(ends.flatMap((end) => index.get(end.replace(/:\d+$/, "")) ?? []));
    return at.length ? { number: place + 1, at } : [];
  });
}

const WIDTH = 660;
const MOST_LINES = 400;
/** Narrower boxes have no room for a name, and only the faulty ones get one. */
const LEAST_STEP_FOR_A_NAME = 8;
const MOST_PODS_IN_FULL = 3;
const MOST_SMALL_PODS = 96;
const ROWS = { spines: 64, leaves: 136 };

function rowOf(
  layout: Layout,
  row: number[],
  faults: Fault[],
  width: number,
): { x: Map<number, number>; boxes: object[] } {
  const step = width / Math.max(1, row.length);
  const x = new Map(row.map((at, place) => [at, rounded((place + 0.5) * step)]));
  const size = rounded(Math.min(step * 0.8, 34));
  let lastNamed = Number.NEGATIVE_INFINITY;
  const boxes = row.map((at) => {
    const [middle = 0, own] = [x.get(at), faults.filter((fault) => fault.at.includes(at))];
    const isNamed = step >= LEAST_STEP_FOR_A_NAME || (own.length > 0 && middle - lastNamed >= LEAST_STEP_FOR_A_NAME);
    if (isNamed) lastNamed = middle;
    const numbers = own.length
      ? ` (${some(
          own.map(({ number }) => String(number)),
          2,
        )})`
      : "";
    const name = isNamed && `${shortened(layout.names[at] ?? "", 20)}${numbers}`;
    return {
      left: rounded(middle - size / 2),
      size,
      middle,
      name,
      isNoted: own.length > 0,
      bad: own.some((fault) => fault.at.length === 1),
    };
  });
  return { x, boxes };
}

/** A pair of switches is marked if a finding names both, or one that lacks links to the other. */
function podPicture(layout: Layout, { leaves, spines }: FabricPod, faults: Fault[], width: number): object {
  const [below, above] = [rowOf(layout, leaves, faults, width), rowOf(layout, spines, faults, width)];
  const line = (leaf: number, spine: number): string =>
    `M${below.x.get(leaf)} ${ROWS.leaves}L${above.x.get(spine)} ${ROWS.spines + 7}`;
  const pairs = leaves.flatMap((leaf) => spines.map((spine) => ({ leaf, spine, links: layout.between(leaf, spine) })));
  const most = new Map(
    [...groupBy(pairs, ({ spine }) => spine)].map(([spine, own]) => [
      spine,
      Math.max(...own.map(({ links }) => links)),
    ]),
  );
  const named = groupBy(
    faults.flatMap((fault) => fault.at.map((at) => ({ at, fault }))),
    ({ at }) => at,
  );
  const namesOf = (leaf: number): Fault[] => named.get(leaf)?.map(({ fault }) => fault) ?? [];
  const bad = pairs.filter(({ leaf, spine }) => namesOf(leaf).some(({ at }) => at.includes(spine)));
  const thin = pairs.filter(
    ({ leaf, spine, links }) => links < (most.get(spine) ?? 0) && namesOf(leaf).some(({ at }) => at.length === 1),
  );
  const linked = pairs.filter(({ links }) => links);
  const path = (own: typeof pairs): string => own.map(({ leaf, spine }) => line(leaf, spine)).join("");
  const corners = (x: Map<number, number>, y: number): string[] =>
    [Math.min, Math.max].map((end) => `${end(...x.values())},${y}`);
  const isBand = linked.length > MOST_LINES || width < WIDTH;
  return {
    caption: `${count(leaves.length, "leaf", "leaves")}, ${count(spines.length, "spine")}, ${count(
      linked.reduce((sum, { links }) => sum + links, 0),
      "link",
    )}`,
    from: shortened(layout.names[leaves[0] ?? 0] ?? "", 24),
    leaves: below.boxes,
    spines: above.boxes,
    band:
      isBand &&
      spines.length > 0 &&
      [...corners(below.x, ROWS.leaves), ...corners(above.x, ROWS.spines + 7).reverse()].join(" "),
    sound: !isBand && path(linked),
    bad: path(bad),
    thin: path(thin),
    isFaulty: faults.some(({ at }) => at.some((one) => below.x.has(one) || above.x.has(one))),
  };
}

function firmwareLine(layout: Layout): string | undefined {
  const read = layout.fabric.switches.filter(({ firmware }, at) => firmware && layout.levels[at] !== undefined);
  const versions = [...groupBy(read, ({ firmware }) => firmware)].sort((a, b) => b[1].length - a[1].length);
  return read.length
    ? some(
        versions.map(([version, own]) => `${version} on ${withCommas(own.length)}`),
        4,
      )
    : undefined;
}

const SMALL_WIDTH = 150;

/** Pods with a finding are drawn in full, and so are the first few where there is none. The rest are small. */
export function fabricPicture({ history, plan, findings }: Acceptance): object | undefined {
  const layouts = (plan.fabric ? latestScans(history) : []).flatMap(({ fabrics }) =>
    fabrics.map(({ layout }) => layout),
  );
  if (!layouts.length) return undefined;
  const named = findings.filter(({ subject }) => isFabricPart(subject));
  const pods = layouts.flatMap((layout) => {
    const faults = faultsOn(layout, named);
    const touched = new Set(faults.flatMap(({ at }) => at));
    return layout.pods.map((pod) => ({
      layout,
      pod,
      faults,
      isFaulty: [...pod.leaves, ...pod.spines].some((at) => touched.has(at)),
    }));
  });
  const inFull = (pods.length > 2 ? pods.filter(({ isFaulty }) => isFaulty) : pods).slice(0, MOST_PODS_IN_FULL);
  const cores = layouts.reduce((sum, layout) => sum + layout.levels.filter((level = 0) => level > 1).length, 0);
  const draw =
    (width: number) =>
    ({ layout, pod, faults }: (typeof pods)[number]) =>
      podPicture(layout, pod, faults, width);
  const small = capped(pods.length > 2 ? pods : [], MOST_SMALL_PODS);
  return {
    summary: [
      layouts.length > 1 && count(layouts.length, "fabric"),
      count(
        layouts.reduce((sum, { levels }) => sum + levels.filter((level) => level !== undefined).length, 0),
        "switch",
        "switches",
      ),
      cores > 0 && `${withCommas(cores)} of them above the spines, not drawn`,
      `${count(
        layouts.reduce((sum, { links }) => sum + links.length, 0),
        "link",
      )} between them`,
    ]
      .filter(Boolean)
      .join(", "),
    firmware: distinct(layouts.flatMap((layout) => firmwareLine(layout) ?? [])).join("; "),
    small: { ...small, rows: small.rows.map(draw(SMALL_WIDTH)) },
    full: inFull.map(draw(WIDTH)),
    faults: capped(
      named.map((check, place) => ({
        number: place + 1,
        status: statusOf(check),
        gate: check.gate,
        nodes: toHostlist(involvedIn(check)),
        text: shortened(`${check.title}: ${findingLine(check)}`, 200),
      })),
      24,
    ),
  };
}
