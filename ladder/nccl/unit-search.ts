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

  constructor(
    private readonly layout: Layout,
    private readonly blame: Blame,
  ) {
    this.place = new Map(layout.order.map((node, index) => [node, index]));
  }

  /** Ends when what is left of the set passes, or no further node can be blamed. */
  *search(nodes: string[]): Search {
    const { culprits, fabric } = this.blame;
    for (;;) {
      const rest = without(nodes, culprits.keys());
      const before = culprits.size;
      if (rest.length < 2 || (yield* this.run([rest]))[0]) break;
      if (culprits.size === before) yield* this.narrow(rest);
      if (culprits.size === before || fabric.length) return;
    }
    yield* this.acquitTogether(nodes);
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
    if (pool) yield* this.pad(this.halves(failing), pool, failing.length, failing);
    else yield* this.leaveOut(failing);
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

  /** Bisects suspects in jobs that good nodes fill up to the size at which the fault showed. */
  private *pad(suspects: string[][], pool: string[], size: number, failing: string[]): Search {
    const jobs = suspects.map((part, turn) => this.padded(part, pool, size, turn));
    const passes = yield* this.run(jobs);
    const bad = [...suspects.keys()].filter((index) => !passes[index]);
    const whole = suspects.flat();
    const isOriginal = whole.length === failing.length;
    if (!bad.length && isOriginal) this.blame.fabric.push({ job: failing, between: this.halves(failing) });
    // A set that passes alone, and of which each half fails with outsiders, is across a bad stretch of fabric from them.
    if (
      bad.length === 2 &&
      !isOriginal &&
      whole.length > 2 &&
      !this.sharesLeaves(whole, pool) &&
      this.passedAlone(whole)
    ) {
      this.blame.fabric.push({ job: jobs[0] as string[], between: [whole, pool] });
      return;
    }
    for (const index of bad) {
      const [part, job] = [suspects[index] as string[], jobs[index] as string[]];
      if (this.holdsCulprit(job)) continue;
      if (part.length > 1) yield* this.pad(this.halves(part), pool, size, failing);
      else yield* this.confirm(part, job, size);
    }
  }

  private passedAlone(nodes: string[]): boolean {
    return this.passed.some((job) => job.length === nodes.length && without(job, nodes).length === 0);
  }

  /** Blames one node, unless it passes with good nodes from its other side: then the fabric in between is at fault. */
  private *confirm(suspect: string[], job: string[], size: number): Search {
    const [node = ""] = suspect;
    const others = without(job, suspect);
    const sides = new Set(others.map((other) => Math.sign(this.at(other) - this.at(node))));
    const beyond = this.pools(job, size).find((pool) =>
      pool.every((other) => !sides.has(Math.sign(this.at(other) - this.at(node)))),
    );
    const second = beyond && !this.sharesLeaves(suspect, others) ? this.padded(suspect, beyond, size) : undefined;
    if (second && (yield* this.run([second]))[0]) this.blame.fabric.push({ job, between: [others, second] });
    else this.blame.culprits.set(node, job);
  }

  /** With no pool to pad from, looks for one by leaving out each quarter in turn. If none helps, no one node is the cause. */
  private *leaveOut(failing: string[]): Search {
    const outsiders = without([...new Set(this.passed.flat())], [...failing, ...this.blame.culprits.keys()]);
    const quarters = this.halves(failing)
      .flatMap((half) => this.halves(half))
      .filter((quarter) => quarter.length);
    for (const quarter of quarters) {
      const pool = [...without(failing, quarter), ...outsiders.slice(0, quarter.length)];
      if (pool.length < 2 || !(yield* this.run([pool]))[0]) {
        if (this.holdsCulprit(pool)) return;
        continue;
      }
      yield* this.pad(quarter.length > 1 ? this.halves(quarter) : [quarter], pool, pool.length, failing);
      return;
    }
    if (failing.length > 3) this.blame.fabric.push({ job: failing, between: this.halves(failing) });
  }

  /** The last few nodes beyond a bad stretch of fabric each fail with all the others, and pass with each other. */
  private *acquitTogether(nodes: string[]): Search {
    const { culprits, fabric } = this.blame;
    const blamed = nodes.filter((node) => culprits.has(node));
    const rest = without(nodes, blamed);
    const atOneEnd = [nodes.slice(0, blamed.length), nodes.slice(-blamed.length)].some(
      (end) => !without(end, blamed).length,
    );
    const apart = atOneEnd && !blamed.some((node) => this.sharesLeaves([node], rest));
    if (blamed.length < 2 || !rest.length || !apart || !(yield* this.run([blamed]))[0]) return;
    fabric.push({ job: nodes, between: [rest, blamed] });
    for (const node of blamed) culprits.delete(node);
  }
}
