import { groupBy } from "../collections.ts";

/** What one job showed. */
export interface Trial {
  ok: boolean;
  /** Hosts whose own log or error shows them at fault. */
  accused: string[];
  /** What it carried, if nothing but that can be wrong with it. */
  speed?: number;
}

/**
 * A pure plan for finding faults. It yields the jobs that it wants next and is given their trials. Nothing else goes
 * in, so replaying it over the stored jobs derives the same blame again.
 */
export type Search<Job = string[], Result = void> = Generator<Job[], Result, Trial[]>;

export interface Blame {
  /** Each node at fault, with the hosts of the job that shows it. */
  culprits: Map<string, string[]>;
  /** A job that fails with no node at fault, and the two sets that are each good alone. */
  fabric: { job: string[]; between: [string[], string[]] }[];
  /** Jobs that were slow while they shared the spine with others of the search. They say nothing against their hosts. */
  crowded: string[][];
}

/** The nodes of one search in the order of their places in the fabric, and the leaves that each is cabled to if known. */
export interface Placement {
  order: string[];
  zones: Record<string, string>;
}

/** Runs searches side by side: each round holds the next jobs of all of them. */
export function* together<Job>(searches: Search<Job>[]): Search<Job> {
  let running = searches.map((search) => ({ search, step: search.next() })).filter(({ step }) => !step.done);
  while (running.length) {
    const trials = yield running.flatMap(({ step }) => step.value ?? []);
    let at = 0;
    for (const one of running) {
      const wanted = one.step.value?.length ?? 0;
      one.step = one.search.next(trials.slice(at, at + wanted));
      at += wanted;
    }
    running = running.filter(({ step }) => !step.done);
  }
}

/** Of the jobs that are wanted, as many as can run at once: no host is in two. */
export function nextRound<Job>(jobs: Job[], hostsOf: (job: Job) => string[]): Job[] {
  const taken = new Set<string>();
  return jobs.filter((job) => {
    const free = !hostsOf(job).some((host) => taken.has(host));
    if (free) for (const host of hostsOf(job)) taken.add(host);
    return free;
  });
}

/** Hosts taken in turn from each set of leaves, or with only one set, from its two halves. */
export function interleave<T>(hosts: T[], zoneOf: (host: T) => string | undefined): T[] {
  const zones = [...groupBy(hosts, zoneOf).values()];
  const middle = Math.ceil(hosts.length / 2);
  const lanes = zones.length > 1 && zones.length < hosts.length ? zones : [hosts.slice(0, middle), hosts.slice(middle)];
  const placed = lanes.flatMap((lane) => lane.map((host, index) => ({ host, at: (index + 0.5) / lane.length })));
  return placed.sort((a, b) => a.at - b.at).map(({ host }) => host);
}
