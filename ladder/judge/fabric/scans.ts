// The scans in their order, each held against those before it.

import { cached, distinct } from "../../collections.ts";
import type { Fabric } from "../../model/fabric.ts";
import type { Measurement } from "../../model/measurement.ts";
import type { Subject } from "../../model/subject.ts";
import type { Entry } from "../../record/entries.ts";
import { type Counted, countedIn, growthOn } from "./growth.ts";
import { Layout } from "./layout.ts";
import type { Earlier } from "./measure.ts";

export interface SeenFabric {
  fabric: Fabric;
  layout: Layout;
  grown: Measurement[];
}

/** What one scan tells, whatever the inventory says. */
export class Scan {
  readonly nodes: Set<string>;
  /** By node: what is new in the part of the fabric that it depends on. */
  readonly changes = new Map<string, string>();
  private below?: Map<string, string[]>;

  constructor(
    readonly entry: Entry<"scan">,
    readonly fabrics: SeenFabric[],
    readonly earlier: Earlier,
  ) {
    this.nodes = new Set(entry.nodes);
  }

  get hasCounts(): boolean {
    return this.fabrics.every(({ fabric }) => typeof fabric.counts !== "string");
  }

  /** The nodes that a finding holds up: the one at its cable's end, those on its leaf, or else all. */
  hostsOf(subject: Subject | undefined): string[] {
    this.below ??= new Map(
      this.fabrics.flatMap(({ fabric }) =>
        fabric.switches.map(({ guid, rails }) => [
          guid,
          distinct(rails.map(([, node]) => node)).filter((node) => this.nodes.has(node)),
        ]),
      ),
    );
    const ends = subject?.kind === "link" ? subject.ends : subject?.kind === "switch" ? [subject.guid] : [];
    const cabled = ends.filter((end) => this.nodes.has(end));
    const hosts = cabled.length
      ? cabled
      : distinct(ends.flatMap((end) => this.below?.get(end.replace(/:\d+$/, "")) ?? []));
    return hosts.length ? hosts : this.entry.nodes;
  }
}

interface KnownSwitch {
  firmware?: string;
  mostUplinks: number;
  /** By its own port: the far end of each uplink that it has had, and the link in words. */
  uplinks: Map<number, [end: string, name: string, port: number]>;
}

export class Scans {
  readonly all: Scan[] = [];
  private readonly counted: Counted = new Map();
  private readonly known = new Map<string, KnownSwitch>();

  /** `entries` are the gate's own. */
  catchUp(entries: Entry[]): void {
    const last = this.all.at(-1)?.entry.seq ?? 0;
    for (const entry of (entries.at(-1)?.seq ?? 0) > last ? entries : [])
      if (entry.kind === "scan" && entry.seq > last) this.add(entry);
  }

  of(node: string): Scan[] {
    return this.all.filter(({ nodes }) => nodes.has(node));
  }

  private add(entry: Entry<"scan">): void {
    const fabrics = entry.fabrics.map((fabric) => {
      const [layout, now] = [new Layout(fabric), countedIn(fabric, entry.at)];
      const grown = growthOn(layout, fabric, this.counted, now, !!entry.afterLoad);
      for (const [guid, own] of now) this.counted.set(guid, own);
      return { fabric, layout, grown };
    });
    const scan = new Scan(entry, fabrics, new Map());
    for (const { layout } of fabrics) this.compare(layout, scan);
    this.all.push(scan);
  }

  private compare(layout: Layout, scan: Scan): void {
    const { switches } = layout.fabric;
    const wasKnown = switches.some(({ guid }) => this.known.has(guid));
    const changes = new Map<string[], string>();
    const note = (at: number, what: string): void => void changes.set(scan.hostsOf(layout.switchAt(at)), what);
    const knownAt = (at: number): KnownSwitch =>
      cached(this.known, layout.guid(at), () => ({ mostUplinks: 0, uplinks: new Map() }));
    const linked = switches.map(() => new Set<number>());
    for (const [a, aPort, b, bPort] of layout.fabric.links) {
      linked[a]?.add(aPort);
      linked[b]?.add(bPort);
    }
    for (const [a, aPort, b, bPort] of layout.links) {
      const [low, port, high, itsPort] =
        (layout.levels[a] ?? 0) > (layout.levels[b] ?? 0) ? [b, bPort, a, aPort] : [a, aPort, b, bPort];
      const [then, guid] = [knownAt(low).uplinks.get(port), layout.guid(high)];
      if (then?.[0] === guid && then[2] === itsPort) continue;
      knownAt(low).uplinks.set(port, [guid, layout.names[high] ?? "", itsPort]);
      if (wasKnown) note(low, `${layout.names[low]} port ${port} has a new link`);
    }
    for (const [at, { guid, firmware }] of switches.entries()) {
      if (layout.levels[at] === undefined) continue;
      const [known, uplinks] = [knownAt(at), layout.uplinks(at)];
      if (firmware && known.firmware && firmware !== known.firmware)
        note(at, `the firmware of ${layout.names[at]} went from ${known.firmware} to ${firmware}`);
      if (!firmware && known.firmware) layout.fellSilent.add(at);
      if (uplinks < known.mostUplinks) {
        const gone = [...known.uplinks].flatMap(([port, [, name, itsPort]]) =>
          linked[at]?.has(port) ? [] : `port ${port} - ${name} port ${itsPort}`,
        );
        // A link that is still there, and only counts as something else now, is not lost.
        scan.earlier.set(guid, { uplinks: Math.min(known.mostUplinks, uplinks + gone.length), gone });
      }
      Object.assign(known, { firmware: firmware ?? known.firmware, mostUplinks: Math.max(uplinks, known.mostUplinks) });
    }
    for (const [hosts, what] of changes) for (const host of hosts) scan.changes.set(host, what);
  }
}
