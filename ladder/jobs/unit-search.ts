import { distinct, groupBy, sameMembers, without } from "../collections.ts";
import { GroupSearch, SMALL } from "./group-search.ts";
import type { Blame, Placement, Search, Trial } from "./search.ts";

/** Three groups of three. */
const FEWEST_FOR_GROUPS = 9;

/** Small groups, which stay within a leaf, and then as many groups as each has nodes. */
function groupSizes(nodes: number): number[] {
  const square = Math.floor(Math.sqrt(nodes));
  return nodes < FEWEST_FOR_GROUPS ? [] : square >= 2 * SMALL ? [SMALL, square] : [SMALL];
}

/**
 * Runs a set as a whole, and on failure narrows the fault down: in many groups at once, and by halving where it shows in
 * none of those. A node is blamed by its own log, or for failing a job whose other hosts all passed in one at least as
 * large. That holds for a node that is slow only in large jobs too, which a passing half would clear wrongly.
 */
export class UnitSearch {
  private readonly place: Map<string, number>;
  /** The hosts of every job that passed. */
  private readonly passed: string[][] = [];
  private members = new Set<string>();

  constructor(
    private readonly layout: Placement,
    private readonly blame: Blame,
  ) {
    this.place = new Map(layout.order.map((node, index) => [node, index]));
  }

  /** Ends when what is left of the set passes, or no further node can be blamed. */
  *search(nodes: string[]): Search {
    const { culprits, fabric } = this.blame;
    this.members = new Set(nodes);
    let groups: GroupSearch | undefined;
    const rest = (): string[] => without(nodes, [...culprits.keys(), ...(groups?.suspects.keys() ?? [])]);
    for (let left = rest(); left.length > 1; left = rest()) {
      const [whole] = (yield* this.trials([left])) as [Trial];
      if (whole.ok) return yield* this.blameSuspects(groups, left, nodes);
      const isAsBefore = (): boolean => rest().length === left.length;
      groups ??= new GroupSearch(this.layout, (jobs) => this.trials(jobs), { ...whole, hosts: left });
      for (const size of groupSizes(nodes.length)) if (isAsBefore()) yield* groups.search(left, size);
      for (const [node, { job, isConfirmed }] of groups.suspects)
        if (isConfirmed && !culprits.has(node)) culprits.set(node, job);
      this.blame.crowded = groups.crowded;
      if (isAsBefore()) yield* this.narrow(left);
      if (isAsBefore() || fabric.length) return;
    }
  }

  /**
   * Blames the suspects, once the rest of the unit has passed. Suspects that make up a whole leaf, or one end of the
   * order if leaves are unknown, are first run together. If they pass, the fabric is at fault.
   */
  private *blameSuspects(groups: GroupSearch | undefined, rest: string[], nodes: string[]): Search {
    const { culprits, fabric } = this.blame;
    const { zones } = this.layout;
    const passed = new Set(rest);
    const isAloneAtFault = (node: string, job: string[]): boolean =>
      job === groups?.whole.hosts || job.every((host) => host === node || passed.has(host));
    const open = [...(groups?.suspects ?? [])].filter(
      ([node, { job }]) => !culprits.has(node) && isAloneAtFault(node, job),
    );
    const [reached, first, last] = [new Set(rest.map((node) => zones[node])), this.at(rest[0]), this.at(rest.at(-1))];
    const sideOf = (node: string): string | false =>
      zones[node]
        ? !reached.has(zones[node]) && zones[node]
        : (this.at(node) < first && "before") || (this.at(node) > last && "after");
    const sides = [
      ...groupBy(
        open.map(([node]) => node),
        sideOf,
      ),
    ].flatMap(([side, own]) => (side && own.length > 1 ? [own] : []));
    const passes = yield* this.run(sides);
    const sound = sides.filter((_, index) => passes[index]);
    // Two nodes that are slow only in larger jobs pass together too. But one of them also passes with a node of the rest.
    const inDoubt = sound.filter((own) => own.length === 2);
    const crossings = yield* this.run(inDoubt.map(([node = ""], index) => [node, rest[index] ?? ""]));
    const cutOff = without(
      sound,
      inDoubt.filter((_, index) => crossings[index]),
    );
    for (const own of cutOff) fabric.push({ job: groups?.whole.hosts ?? nodes, between: [own, rest] });
    for (const [node, { job }] of open) if (!cutOff.flat().includes(node)) culprits.set(node, job);
  }

  private *trials(jobs: string[][]): Search<string[], Trial[]> {
    const ordered = jobs.map((job) => job.toSorted((a, b) => this.at(a) - this.at(b)));
    const trials = jobs.length ? yield ordered : [];
    for (const [index, { ok, accused }] of trials.entries()) {
      const job = ordered[index] as string[];
      if (ok) this.passed.push(job);
      for (const node of accused) if (!this.blame.culprits.has(node)) this.blame.culprits.set(node, job);
    }
    return trials;
  }

  private *run(jobs: string[][]): Search<string[], boolean[]> {
    return (yield* this.trials(jobs)).map(({ ok }) => ok);
  }

  private at(node: string | undefined): number {
    return this.place.get(node ?? "") ?? 0;
  }

  private holdsCulprit(nodes: string[]): boolean {
    return nodes.some((node) => this.blame.culprits.has(node));
  }

  /** Splits between leaves if such a place is near the middle. */
  private halves(nodes: string[]): [string[], string[]] {
    const { zones } = this.layout;
    const middle = Math.ceil(nodes.length / 2);
    const seams = [...nodes.keys()].filter((at) => at > 0 && zones[nodes[at] ?? ""] !== zones[nodes[at - 1] ?? ""]);
    const [seam] = seams.sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle));
    const cut = seam !== undefined && Math.abs(seam - middle) <= nodes.length / 8 ? seam : middle;
    return [nodes.slice(0, cut), nodes.slice(cut)];
  }

  /** Bisects a failing set, halves side by side, for as long as a half fails by itself. */
  private *narrow(failing: string[]): Search {
    const halves = failing.length > 3 ? this.halves(failing) : [];
    const passes: boolean[] = [];
    // Two jobs that both leave one leaf would share its uplinks.
    const [lower = [], upper = []] = halves.map((half) =>
      distinct(half.flatMap((node) => this.layout.zones[node] ?? [])),
    );
    const areInTheWay = lower.length > 1 && upper.length > 1 && lower.some((zone) => upper.includes(zone));
    for (const jobs of areInTheWay ? halves.map((half) => [half]) : [halves]) passes.push(...(yield* this.run(jobs)));
    if (passes.includes(false)) {
      // One after the other, so that no more than two jobs share the spine.
      for (const half of halves.filter((_, index) => !passes[index]))
        if (!this.holdsCulprit(half)) yield* this.narrow(half);
      return;
    }
    const [pool] = this.pools(failing, failing.length);
    if (pool) {
      if (!(yield* this.padHalves(failing, pool, failing.length)))
        this.blame.fabric.push({ job: failing, between: this.halves(failing) });
      return;
    }
    // A pool that is a little too small often does as well, and saves the search for a larger one.
    const [smaller] = this.pools(failing, Math.ceil(failing.length / 2) + 1);
    if (!smaller || !(yield* this.padHalves(failing, smaller, smaller.length))) yield* this.leaveOut(failing);
  }

  /** Passing jobs of at least this size that share no host with `nodes`, the nearest first. */
  private pools(nodes: string[], size: number): string[][] {
    const inside = new Set(nodes);
    const distance = (pool: string[]): number =>
      Math.min(...[pool[0], pool.at(-1)].map((end) => Math.abs(this.at(end) - this.at(nodes[0]))));
    const usable = this.passed.filter((pool) => pool.length >= size && !pool.some((node) => inside.has(node)));
    const cost = new Map(usable.map((pool) => [pool, (this.sharesLeaves(nodes, pool) ? 0 : 1e6) + distance(pool)]));
    return usable.sort((a, b) => (cost.get(a) ?? 0) - (cost.get(b) ?? 0));
  }

  private sharesLeaves(nodes: string[], others: string[]): boolean {
    const { zones } = this.layout;
    const theirs = new Set(others.map((node) => zones[node]));
    return nodes.every((node) => zones[node] !== undefined && theirs.has(zones[node]));
  }

  /** `nodes` filled up to `size` from the pool, with hosts on their own leaves first. Each `turn` takes others. */
  private padded(nodes: string[], pool: string[], size: number, turn = 0): string[] {
    const { zones } = this.layout;
    const own = new Set(nodes.map((node) => zones[node]));
    const near = pool.filter((node) => own.has(zones[node]));
    const count = size - nodes.length;
    const fill = [...(turn ? near.toReversed() : near), ...without(turn ? pool.toReversed() : pool, near)];
    return [...nodes, ...fill.slice(0, count)];
  }

  /** Tries the halves of a set in turn, each filled up with good nodes. False if neither fails that way. */
  private *padHalves(nodes: string[], pool: string[], size: number): Search<string[], boolean> {
    const halves = this.halves(nodes).filter((half) => half.length);
    for (const [turn, half] of halves.entries()) {
      const job = this.padded(half, pool, size, turn);
      if ((yield* this.run([job]))[0]) continue;
      if (!this.holdsCulprit(job)) yield* this.pad(half, job, pool, size);
      return true;
    }
    return false;
  }

  /** Bisects suspects down to one, with one job for each step: if the first half passes, it is the second. */
  private *pad(suspects: string[], failedAs: string[] | undefined, pool: string[], size: number): Search {
    let [left, job] = [suspects, failedAs];
    while (left.length > 1) {
      const [first, second] = this.halves(left);
      const tried = this.padded(first, pool, size);
      [left, job] = (yield* this.run([tried]))[0] ? [second, undefined] : [first, tried];
      if (this.holdsCulprit(tried)) return;
    }
    const last = job ?? this.padded(left, pool, size);
    if ((job || !(yield* this.run([last]))[0]) && !this.holdsCulprit(last))
      yield* this.confirm(left[0] as string, last);
  }

  /**
   * Blames a node that fails with good ones, unless they are all on other leaves, and a neighbour that it works with
   * fails in its place too. Then the fabric in between is at fault.
   */
  private *confirm(node: string, job: string[]): Search {
    // The same hosts are never run twice, so this may be a job of the groups that was slow only beside the others.
    if (this.blame.crowded.some((hosts) => sameMembers(hosts, job))) return;
    const others = without(job, [node]);
    const [side = 0, otherSide] = new Set(others.map((other) => Math.sign(this.at(other) - this.at(node))));
    const ownJobs = this.passed.filter((passed) => passed.includes(node)).sort((a, b) => b.length - a.length);
    const nearest = (ownJobs[0] ?? []).toSorted(
      (a, b) => Math.abs(this.at(a) - this.at(node)) - Math.abs(this.at(b) - this.at(node)),
    );
    const adjacent = [-side, side]
      .flatMap((step) => this.layout.order[this.at(node) + step] ?? [])
      .filter((one) => this.members.has(one));
    const [neighbour] = without([...nearest, ...adjacent], [...job, ...this.blame.culprits.keys()]);
    const joined =
      otherSide || this.sharesLeaves([node], others) || without(others, ownJobs.flat()).length < others.length;
    if (neighbour && !joined && !(yield* this.run([[neighbour, ...others]]))[0]) {
      const own = nearest.includes(neighbour) ? (ownJobs[0] as string[]) : [node, neighbour];
      if ((yield* this.run([own]))[0]) {
        this.blame.fabric.push({ job, between: [own, others] });
        return;
      }
    }
    this.blame.culprits.set(node, job);
  }

  /** With no pool to pad from, looks for one by leaving out each quarter in turn. If none helps, no one node is the cause. */
  private *leaveOut(failing: string[]): Search {
    const outsiders = without([...new Set(this.passed.flat())], [...failing, ...this.blame.culprits.keys()]);
    const quarters = this.halves(failing).flatMap((half) => this.halves(half));
    for (const quarter of quarters.filter((nodes) => nodes.length)) {
      const pool = [...without(failing, quarter), ...outsiders.slice(0, quarter.length)];
      if (pool.length > 1 && (yield* this.run([pool]))[0]) {
        yield* this.pad(quarter, undefined, pool, pool.length);
        return;
      }
      if (this.holdsCulprit(pool)) return;
    }
    if (failing.length > 3) this.blame.fabric.push({ job: failing, between: this.halves(failing) });
  }
}
