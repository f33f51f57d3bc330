// The jobs from which a search drew its conclusion.

import { cached, distinct } from "../collections.ts";
import { workloadsOf } from "../gates/catalogue.ts";
import type { GroupGate } from "../gates/gate.ts";
import type { Workload } from "../jobs/workload.ts";
import { type Check, involvedIn } from "./check.ts";
import type { History } from "./history.ts";
import type { JudgedLaunch } from "./launches.ts";
import { replayLast, seriesOf } from "./series.ts";
import { gateOf } from "./terms.ts";

export type JudgedJob = JudgedLaunch & { workload: Workload };

/** The jobs of one series, by host. */
type Searched = Map<string, JudgedJob[]>;

const SEARCHES = new WeakMap<History, Map<string, Map<string | undefined, () => Searched>>>();

/** By each job's evidence: the series that it belongs to, which is judged when it is first asked for. */
function searchesOf(gate: GroupGate, history: History): Map<string | undefined, () => Searched> {
  const { terms } = history;
  const all = seriesOf(history.entries(gate));
  const workloads = Object.values(terms.plan.specs)
    .flatMap((spec) => workloadsOf(gate, spec, terms.plan))
    .flatMap((workload) => [workload, ...(workload.byPart ?? [])]);
  return new Map(
    all.flatMap(({ launches }, index) => {
      let searched: Searched | undefined;
      const judge = (): Searched => {
        const replay = replayLast(gate, all.slice(0, index + 1), terms);
        const byHost = new Map<string, JudgedJob[]>();
        for (const { test, hosts } of launches) {
          const workload = workloads.find(({ id }) => id === test);
          const judged = workload && replay.launches.find(workload, hosts);
          const job = judged && { ...judged, workload };
          if (job) for (const host of hosts) cached(byHost, host, () => []).push(job);
        }
        return byHost;
      };
      return launches.map(({ evidence }) => [evidence, () => (searched ??= judge())]);
    }),
  );
}

/**
 * The failed jobs of the blamed node, and the passing jobs that cleared its partners. Empty if the finding came from no
 * job.
 */
export function jobsBehind(check: Check, history: History): JudgedJob[] {
  const gate = gateOf(history.terms, check.gate);
  if (gate?.kind !== "group" || !check.evidence) return [];
  const byGate = cached(SEARCHES, history, () => new Map());
  const searches: ReturnType<typeof searchesOf> = cached(byGate, `${gate.id} ${history.entries(gate).length}`, () =>
    searchesOf(gate, history),
  );
  const byHost = searches.get(check.evidence)?.();
  const jobsOf = (host: string): JudgedJob[] => byHost?.get(host) ?? [];
  const failed = distinct(involvedIn(check).flatMap(jobsOf)).filter(({ ok }) => !ok);
  const clearing = failed.flatMap(({ launch: { hosts, test } }) =>
    hosts
      .filter((host) => host !== check.node)
      .flatMap((host) => jobsOf(host).findLast(({ ok, launch }) => ok && launch.test === test) ?? []),
  );
  return [...failed, ...distinct(clearing)];
}
