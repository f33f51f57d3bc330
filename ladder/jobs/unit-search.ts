import { without } from "../collections.ts";
import { type Blame, type Layout, type Search, together } from "./search.ts";

/**
 * Runs a set as a whole, and on failure narrows the fault down. A node is blamed by its own log, or for failing a job
 * whose other hosts all passed together in one at least as large. That holds for a node that is slow only in large
 * jobs too, which a passing half would clear wrongly.
 */
export class UnitSearch {
  private readonly place: Map<string, number>;
  /** The hosts of every job that passed. */
  private readonly passed: string[][] = [];
  private members = new Set<string>();

  constructor(
    private readonly layout: Layout,
    private readonly blame: Blame,
  ) {
    this.place = new Map(layout.order.map((node, index) => [node, index]));
  }

  /** Ends when what is left of the set passes, or no further node can be blamed. */
  *search(nodes: string[]): Search {
    const { culprits, fabric } = this.blame;
    this.members = new Set(nodes);
    for (;;) {
      const rest = without(nodes, culprits.keys());
      const before = culprits.size;
      if (rest.length < 2 || (yield* this.run([rest]))[0]) return;
      if (culprits.size === before) yield* this.narrow(rest);
      if (culprits.size === before || fabric.length) return;
    }
  }

  private *run(jobs: string[][]): Search<string[], boolean[]> {
    const ordered = jobs.map((job) => job.toSorted((a, b) => this.at(a) - this.at(b)));
    const trials = jobs.length ? yield ordered : [];
    return trials.map(({ ok, accused }, index) => {
      const job = ordered[index] as string[];
      if (ok) this.passed.push(job);
      for (const node of accused) if (!this.blame.culprits.has(node)) this.blame.culprits.set(node, job);
      return ok;
    });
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
    const passes = yield* this.run(halves);
    if (passes.includes(false)) {
      yield* together(
        halves.filter((half, index) => !passes[index] && !this.holdsCulprit(half)).map((half) => this.narrow(half)),
      );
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

  /** Tries both halves of a set, each filled up with good nodes. False if neither fails that way. */
  private *padHalves(nodes: string[], pool: string[], size: number): Search<string[], boolean> {
    const halves = this.halves(nodes).filter((half) => half.length);
    const jobs = halves.map((half, turn) => this.padded(half, pool, size, turn));
    const passes = yield* this.run(jobs);
    for (const [index, half] of halves.entries()) {
      const job = jobs[index] as string[];
      if (!passes[index] && !this.blame.fabric.length && !this.holdsCulprit(job))
        yield* this.pad(half, job, pool, size);
    }
    return passes.includes(false);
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
