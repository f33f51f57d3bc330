// Which switches are leaves, spines and cores. No tool says so, and names need not.

import { cached, distinct, groupBy } from "../../collections.ts";
import type { Fabric, ScannedLink } from "../../model/fabric.ts";
import type { Link, Switch } from "../../model/subject.ts";

/** Leaves that share their spines. A fabric of two levels is one pod. */
export interface FabricPod {
  leaves: number[];
  spines: number[];
}

/** Switches are given by their index in the scan. */
export class Layout {
  /** The switches whose firmware an earlier scan read, and this one could not. */
  readonly fellSilent = new Set<number>();
  /** For each switch: how many links it has to each other one. */
  readonly neighbours: Map<number, number>[];
  /** 0 for a leaf, 1 for a spine, and so on. Undefined for a leaf of other hosts, such as the storage's. */
  readonly levels: (number | undefined)[];
  readonly pods: FabricPod[] = [];
  /** The links that the inventory's nodes depend on. */
  readonly links: ScannedLink[];
  /** Each name, with the GUID where several switches have it. */
  readonly names: string[];
  private ports?: number[][];

  constructor(readonly fabric: Pick<Fabric, "switches" | "links">) {
    const { switches, links } = fabric;
    this.neighbours = switches.map(() => new Map());
    for (const [a, , b] of links) {
      this.neighbours[a]?.set(b, this.between(a, b) + 1);
      if (a !== b) this.neighbours[b]?.set(a, this.between(b, a) + 1);
    }
    this.levels = this.findLevels();
    const alike = groupBy(switches, ({ name }) => name);
    this.names = switches.map(({ name, guid }) =>
      alike.get(name)?.length === 1 && name ? name : `${name} (${guid})`.trim(),
    );
    this.findPods();
    this.dropFalseCores();
    this.links = links.filter(([a, , b]) => this.levels[a] !== undefined && this.levels[b] !== undefined);
  }

  between(a: number, b: number): number {
    return this.neighbours[a]?.get(b) ?? 0;
  }

  on(level: number): number[] {
    return this.levels.flatMap((own, at) => (own === level ? at : []));
  }

  /** The switches that a switch's uplinks lead to. Leaves with no spine above them are linked to each other. */
  above(at: number): number[] {
    const level = this.levels[at] ?? Number.NaN;
    const isFlat = level === 0 && !this.pods.some(({ spines }) => spines.length);
    return [...(this.neighbours[at]?.keys() ?? [])].filter(
      (other) => other !== at && this.levels[other] === (isFlat ? 0 : level + 1),
    );
  }

  uplinks(at: number): number {
    return this.above(at).reduce((sum, other) => sum + this.between(at, other), 0);
  }

  uplinkPorts(at: number): number[] {
    if (!this.ports) {
      this.ports = this.levels.map(() => []);
      for (const [a, aPort, b, bPort] of this.links) {
        const isLower = (this.levels[a] ?? 0) <= (this.levels[b] ?? 0);
        this.ports[isLower ? a : b]?.push(isLower ? aPort : bPort);
      }
    }
    return this.ports[at] ?? [];
  }

  guid(at: number): string {
    return this.fabric.switches[at]?.guid ?? "";
  }

  switchAt(at: number): Switch {
    return { kind: "switch", label: this.names[at] ?? "", guid: this.guid(at) };
  }

  /** The lower switch comes first. An end is `GUID:PORT`. */
  linkOf([from, port, to, itsPort]: ScannedLink): Link {
    if ((this.levels[from] ?? 0) > (this.levels[to] ?? 0)) return this.linkOf([to, itsPort, from, port, ""]);
    const label = `${this.names[from]} port ${port} - ${this.names[to]} port ${itsPort}`;
    return { kind: "link", label, ends: [`${this.guid(from)}:${port}`, `${this.guid(to)}:${itsPort}`] };
  }

  /** A spine may serve a few hosts too, such as the subnet manager's. It is told from a leaf by having one for a neighbour. */
  private findLevels(): (number | undefined)[] {
    const { switches } = this.fabric;
    const ours = switches.flatMap(({ rails }, at) => (rails.length ? at : []));
    const leaves = new Set(ours);
    const byAdapters = [...switches.entries()].sort(([, a], [, b]) => b.adapters - a.adapters);
    for (const [at, { adapters }] of byAdapters) {
      const linked = [...(this.neighbours[at] ?? [])];
      const isLeaf = adapters * 4 >= linked.reduce((sum, [, count]) => sum + count, 1);
      if (isLeaf && !linked.some(([other]) => leaves.has(other))) leaves.add(at);
    }
    const levels: (number | undefined)[] = switches.map(() => undefined);
    // In saved output no rail is known, and every leaf counts.
    for (let [row, level] = [ours.length ? ours : [...leaves], 0]; row.length; level++) {
      for (const at of row) levels[at] = level;
      const next = new Set(row.flatMap((at) => [...(this.neighbours[at]?.keys() ?? [])]));
      row = [...next].filter((at) => levels[at] === undefined && !leaves.has(at));
    }
    return levels;
  }

  /**
   * Cores join pods, and nothing is above them. What else hangs off the spines is a leaf with few hosts. One with none may be
   * a core that has lost its other links.
   */
  private dropFalseCores(): void {
    const podOf = new Map(this.pods.flatMap((pod) => pod.spines.map((spine) => [spine, pod])));
    for (const [at, level = 0] of this.levels.entries()) {
      if (level < 2) continue;
      const pods = distinct([...(this.neighbours[at]?.keys() ?? [])].flatMap((other) => podOf.get(other) ?? []));
      const mayBeCutOff = this.pods.length > 1 && !this.fabric.switches[at]?.adapters;
      if (level > 2 || !(pods.length > 1 || mayBeCutOff)) this.levels[at] = undefined;
    }
  }

  /** A leaf joins the pod that most of its uplinks lead to, so one stray cable does not make two pods one. */
  private findPods(): void {
    const spinesOf = (leaf: number): number[] =>
      [...(this.neighbours[leaf]?.keys() ?? [])].filter((at) => this.levels[at] === 1);
    const podOf = new Map<number, FabricPod>();
    const byName = (a: number, b: number): number =>
      String(this.names[a]).localeCompare(String(this.names[b]), "en", { numeric: true });
    let unlinked: FabricPod | undefined;
    for (const leaf of this.on(0)) {
      const spines = spinesOf(leaf);
      const [most] = [...groupBy(spines, (spine) => podOf.get(spine))].sort((a, b) => b[1].length - a[1].length);
      const pod: FabricPod = most?.[0] ?? (spines.length ? undefined : unlinked) ?? { leaves: [], spines: [] };
      if (!spines.length) unlinked = pod;
      if (!pod.leaves.length) this.pods.push(pod);
      pod.leaves.push(leaf);
      for (const spine of spines) cached(podOf, spine, () => pod);
    }
    // The first leaf to reach a spine may have been the stray one.
    for (const spine of this.on(1)) {
      const linksFrom = ({ leaves }: FabricPod): number => leaves.filter((leaf) => this.between(leaf, spine)).length;
      const own = podOf.get(spine) as FabricPod;
      const home =
        linksFrom(own) * 2 > own.leaves.length
          ? own
          : this.pods.reduce((a, b) => (linksFrom(b) > linksFrom(a) ? b : a));
      home.spines.push(spine);
    }
    for (const { leaves, spines } of this.pods) for (const row of [leaves, spines]) row.sort(byName);
    this.pods.sort((a, b) => byName(a.leaves[0] ?? 0, b.leaves[0] ?? 0));
  }
}
