// Finds the faulty nodes of a failed unit in few rounds, by running many small jobs at once. The nodes of a job that
// fails are then spread over jobs with nodes that passed, until each suspect has run alone among good ones, on its own
// leaves if possible.

import { cached, distinct, groupBy, without } from "../collections.ts";
import type { Placement, Search, Trial } from "./search.ts";

/** Healthy jobs differ by a few percent, and a fault costs a fifth or more. */
const SLOWER = 0.9;

/** The smallest job that shows what a pair does not. */
export const SMALL = 3;

/** Leaves with fewer uplinks than one for every four nodes are rare. */
const NODES_PER_UPLINK = 4;

const LAST_ROUND_BEFORE_THE_REST = 3;
const MOST_ROUNDS = 8;

interface Run extends Trial {
  hosts: string[];
  /** The most jobs of its round that crossed the spine from one of its leaves, itself among them. */
  sharers: number;
  round: number;
}

/** A node that failed among good ones. `isConfirmed` if they were all on its own leaves, which rules out the fabric. */
export interface Suspect {
  job: string[];
  isConfirmed: boolean;
}

export class GroupSearch {
  readonly suspects = new Map<string, Suspect>();
  private readonly runs: Run[] = [];
  private readonly tried = new Set<string>();
  /** By node: the largest job that it passed in. */
  private proven = new Map<string, number>();
  private failures: Run[] = [];
  private readonly place: Map<string, number>;
  /** How many jobs may cross the spine from one leaf at once. */
  private readonly mostSharers: number;
  private round = 0;

  constructor(
    private readonly layout: Placement,
    private readonly launch: (jobs: string[][]) => Search<string[], Trial[]>,
    /** The job of all that failed first. */
    readonly whole: Trial & { hosts: string[] },
  ) {
    this.place = new Map(layout.order.map((node, index) => [node, index]));
    const leafSizes = [...groupBy(layout.order, (node) => layout.zones[node]).values()].map(({ length }) => length);
    this.mostSharers = Math.ceil(Math.max(...leafSizes) / NODES_PER_UPLINK);
  }

  /** The jobs that were slow, perhaps only because other jobs shared the spine with them. */
  get crowded(): string[][] {
    return this.runs.flatMap((run) => (this.isCrowded(run) ? [run.hosts] : []));
  }

  private isCrowded(run: Run): boolean {
    return !run.ok && !this.failures.includes(run);
  }

  private get showsInPairs(): boolean {
    return this.failures.some(({ hosts }) => hosts.length === 2);
  }

  /** Two jobs of one round share no host, so two failures in a round mean two faults. */
  private get hasSeveralFaults(): boolean {
    const rounds = this.runs.flatMap(({ ok, round }) => (ok ? [] : round));
    return distinct(rounds).length < rounds.length;
  }

  /** Looks for the faults among `nodes` that show in jobs of this size. It goes on from where an earlier call ended. */
  *search(nodes: string[], size: number): Search {
    const open = (): string[] =>
      nodes.filter((node) => !this.suspects.has(node) && (this.proven.get(node) ?? 0) < size);
    const known = this.suspects.size;
    if (!this.runs.some(({ hosts }) => hosts.length >= size)) yield* this.run(this.cut(nodes, size));
    for (let rounds = 0; rounds < MOST_ROUNDS && open().length; rounds++) {
      // Where the faults show in pairs, a pair that passed is proof enough.
      if (this.showsInPairs && open().every((node) => this.proven.has(node)) && this.suspects.size > known) return;
      const hasLead = this.failures.some(({ hosts }) => !hosts.some((node) => this.suspects.has(node)));
      // Usually there is only one fault. The rest of the unit must run anyway, and that job also tests the nodes that
      // only ran beside the suspect.
      if (
        this.suspects.size === 1 &&
        !known &&
        !hasLead &&
        !this.hasSeveralFaults &&
        this.round >= LAST_ROUND_BEFORE_THE_REST
      )
        return;
      if (size > SMALL && this.suspects.size > known && !hasLead) return;
      const jobs = this.inPairs(open(), nodes, size) ?? this.deal(open(), nodes, size);
      if (!jobs.length) return;
      yield* this.run(jobs);
    }
  }

  /** With too few good nodes to go round, pairs tell more in a round, if the fault shows in them. */
  private inPairs(open: string[], nodes: string[], size: number): string[][] | undefined {
    const hasPaired = this.runs.some(({ hosts }) => hosts.length === 2);
    const zones = new Set(open.map((node) => this.layout.zones[node]));
    const near = nodes.filter((node) => zones.has(this.layout.zones[node]));
    const isScarce = this.hasSeveralFaults && open.length > 1 && open.length * 2 > near.length;
    const unpaired = open.filter((node) => !this.proven.has(node));
    const jobs = size === SMALL && (this.showsInPairs || (isScarce && !hasPaired)) ? this.deal(unpaired, nodes, 2) : [];
    return jobs.length ? jobs : undefined;
  }

  private at(node: string): number {
    return this.place.get(node) ?? 0;
  }

  private zonesOf(hosts: string[]): string[] {
    return distinct(hosts.flatMap((node) => this.layout.zones[node] ?? []));
  }

  private crossed(hosts: string[]): string[] {
    const zones = this.zonesOf(hosts);
    return zones.length > 1 ? zones : [];
  }

  /** Groups of at least this size that each stay within their leaves, where those have enough nodes. */
  private cut(nodes: string[], size: number): string[][] {
    const stretches: string[][] = [];
    for (const zone of groupBy(nodes, (node) => this.layout.zones[node]).values()) {
      const last = stretches.at(-1);
      if (last && last.length < size) last.push(...zone);
      else stretches.push([...zone]);
    }
    if ((stretches.at(-1)?.length ?? 0) < size && stretches.length > 1)
      stretches.at(-2)?.push(...(stretches.pop() ?? []));
    return stretches.flatMap((stretch) => {
      const count = Math.max(1, Math.floor(stretch.length / size));
      const end = (index: number): number => Math.round((index * stretch.length) / count);
      return Array.from({ length: count }, (_, index) => stretch.slice(end(index), end(index + 1)));
    });
  }

  /**
   * The next round's jobs. Each unproven node runs alone among good ones, as long as there are enough. The rest are
   * grouped with unproven nodes that they have not run with.
   */
  private deal(open: string[], nodes: string[], size: number): string[][] {
    const { zones } = this.layout;
    const free = new Set(nodes.filter((node) => !this.suspects.has(node) && (this.proven.get(node) ?? 0) >= size));
    const runsOf = new Map<string, Run[]>(open.map((node) => [node, []]));
    for (const run of this.runs) for (const node of run.hosts) runsOf.get(node)?.push(run);
    const left = new Set(this.byUrgency(open, runsOf));
    const leaving = new Map<string, number>();
    const wasCrowded = new Set(this.crowded.flatMap((hosts) => this.crossed(hosts)));
    const hasRoom = (zone: string | undefined): boolean =>
      !zone || (leaving.get(zone) ?? 0) < (wasCrowded.has(zone) ? 1 : this.mostSharers);
    const jobs: string[][] = [];

    /** Fills a job up with good nodes, and takes it if it is new and the spine has room for it. */
    const take = (own: string[], mayCross: boolean): boolean => {
      const [first = ""] = own;
      const distance = (node: string): number =>
        (zones[node] === zones[first] ? 0 : 1e6) + Math.abs(this.at(node) - this.at(first));
      const usable = [...free].filter((node) => zones[node] === zones[first] || (mayCross && hasRoom(zones[node])));
      const mates = usable.sort((a, b) => distance(a) - distance(b));
      const job = [0, 1, 2]
        .map((skip) => [...own, ...mates.slice(skip, skip + size - own.length)])
        .find(
          (hosts) =>
            hosts.length === size && !this.tried.has(hosts.toSorted().join()) && this.crossed(hosts).every(hasRoom),
        );
      if (!job) return false;
      for (const zone of this.crossed(job)) leaving.set(zone, (leaving.get(zone) ?? 0) + 1);
      for (const node of job) free.delete(node) || left.delete(node);
      return jobs.push(job) > 0;
    };
    const met = (a: string, b: string): number =>
      (runsOf.get(a) ?? []).reduce(
        (sum, { hosts }) => sum + (hosts.includes(b) ? 1 / hosts.length ** 2 : 0),
        zones[a] === zones[b] ? 0 : 1,
      );
    const withStrangers = (node: string, count: number): string[] => {
      const own = [node];
      const cost = (other: string): number => own.reduce((sum, one) => sum + met(one, other), 0);
      while (own.length < Math.min(count, left.size))
        own.push(without([...left], own).reduce((a, b) => (cost(b) < cost(a) ? b : a)));
      return own;
    };

    for (const node of left) take([node], false);
    for (const node of left) {
      // A leaf sends only so many jobs, so each may have to try several of the nodes that a failure may be due to.
      const doubted = this.doubtedWith(node, runsOf);
      const each = Math.min(size - 1, Math.floor(doubted.length / Math.max(2, this.mostSharers)));
      take(
        [node, ...doubted.filter((other) => left.has(other) && other !== node).slice(0, Math.max(0, each - 1))],
        true,
      );
    }
    for (const node of left)
      for (let count = 2; count <= Math.min(size, SMALL) && left.has(node); count++)
        take(withStrangers(node, count), true);
    return jobs;
  }

  /**
   * Of the unexplained failures that this node was in, takes the one with the fewest unproven nodes, and returns those.
   */
  private doubtedWith(node: string, runsOf: Map<string, Run[]>): string[] {
    const leads = (runsOf.get(node) ?? []).filter(
      (run) => this.failures.includes(run) && !run.hosts.some((one) => this.suspects.has(one)),
    );
    return (
      leads.map(({ hosts }) => hosts.filter((one) => runsOf.has(one))).sort((a, b) => a.length - b.length)[0] ?? []
    );
  }

  /** One from each failure, the narrowest first, and then the next from each. Of crowded jobs, the slowest come first. */
  private byUrgency(open: string[], runsOf: Map<string, Run[]>): string[] {
    const ranked = open.map((node) => {
      const [doubted, own = []] = [this.doubtedWith(node, runsOf), runsOf.get(node)];
      const last = own.at(-1);
      const crowdedSpeed = (last && this.isCrowded(last) && last.speed) || 0;
      return { node, order: [doubted.length ? 0 : 1, crowdedSpeed, doubted.indexOf(node), doubted.length, own.length] };
    });
    const compare = (a: number[], b: number[]): number => a.map((value, at) => value - (b[at] ?? 0)).find(Boolean) ?? 0;
    return ranked.sort((a, b) => compare(a.order, b.order)).map(({ node }) => node);
  }

  private *run(jobs: string[][]): Search {
    const sharing = groupBy(
      jobs.flatMap((hosts) => this.crossed(hosts)),
      String,
    );
    const round = ++this.round;
    for (const [index, trial] of (yield* this.launch(jobs)).entries()) {
      const hosts = jobs[index] as string[];
      const sharers = Math.max(0, ...this.crossed(hosts).map((zone) => sharing.get(zone)?.length ?? 0));
      this.runs.push({ ok: trial.ok, accused: trial.accused, speed: trial.speed, hosts, sharers, round });
      this.tried.add(hosts.toSorted().join());
    }
    this.weigh();
  }

  /**
   * Works out which nodes are proven and which are suspects. A job proves its hosts if it passed, about as fast as the
   * best job of its size and clearly faster than the failed unit. A job that shared the spine is compared only with
   * jobs of its round that shared as much.
   */
  private weigh(): void {
    const bests = new Map<string, number>();
    const bestBeside = ({ hosts, sharers, round }: Run): number =>
      cached(bests, sharers > 1 ? `${hosts.length} ${round} ${sharers}` : `${hosts.length}`, () => {
        const alike = this.runs.filter(
          (run) =>
            run.hosts.length === hosts.length && (sharers > 1 ? run.round === round && run.sharers >= sharers : run.ok),
        );
        return alike.reduce((best, { speed = 0 }) => Math.max(best, speed), 0);
      });
    const standsOut = (run: Run): boolean => run.speed !== undefined && run.speed < SLOWER * bestBeside(run);
    const isFailure = (run: Run): boolean =>
      run.sharers > 1 && run.speed !== undefined
        ? standsOut(run)
        : !run.ok || (this.whole.speed !== undefined && standsOut(run));
    const isProof = (run: Run): boolean =>
      run.ok && !standsOut(run) && (run.speed ?? Number.POSITIVE_INFINITY) * SLOWER > (this.whole.speed ?? 0);
    this.failures = this.runs.filter(isFailure);
    this.proven = new Map();
    for (const { hosts } of this.runs.filter(isProof))
      for (const node of hosts) this.proven.set(node, Math.max(hosts.length, this.proven.get(node) ?? 0));
    for (const { hosts, ok, accused } of this.failures) {
      const unproven = accused.length ? accused : hosts.filter((node) => (this.proven.get(node) ?? 0) < hosts.length);
      const isWithinALeaf = this.zonesOf(hosts).length === 1 && hosts.every((node) => this.layout.zones[node]);
      for (const node of accused.length || unproven.length === 1 ? unproven : [])
        if (!this.suspects.get(node)?.isConfirmed)
          this.suspects.set(node, {
            job: ok ? this.whole.hosts : hosts,
            isConfirmed: accused.length > 0 || isWithinALeaf,
          });
    }
  }
}
