// Whose totals get the measurements of a soak's all-reduce: all its hosts', a culprit's, or nobody's.

import { toHostlist } from "../inventory/hostlist.ts";
import { SOAK, totalIn } from "../jobs/soak/checks.ts";
import { isFailure, isFault } from "../judge/check.ts";
import { CORRUPTION } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Looped, Traced } from "./soak-jobs.ts";
import type { SoakingNode } from "./soak-node.ts";
import type { Samples } from "./soak-samples.ts";

function isCorrupt({ stoppers }: Looped): boolean {
  return stoppers.some(({ check }) => check === CORRUPTION);
}

function hostsOf({ hosts }: Looped, nodes: SoakingNode[]): SoakingNode[] {
  const own = new Set(hosts);
  return nodes.filter(({ target }) => own.has(target));
}

/** A job's measurements as those of the job, and of none of its hosts. */
export function asShared(job: Looped): Measurement[] {
  const hosts = job.hosts.length > 1 ? toHostlist(job.hosts.map(({ name }) => name)) : undefined;
  return job.measurements.map(({ node, ...one }) => ({ ...one, hosts }));
}

function share(job: Looped, hosts: SoakingNode[], when: string): void {
  const measurements = asShared(job);
  for (const node of hosts) {
    node.add(measurements, when);
    if (!node.segment) continue;
    node.segment.seconds += job.seconds;
    if (!job.stoppers.length) node.course.widestJob = Math.max(node.course.widestJob, job.hosts.length);
    node.segment.busbwGBps = totalIn(measurements, SOAK.busbw) || undefined;
    if (job.stoppers.length) node.evidence = job.evidence;
  }
}

/**
 * Adds a job's measurements to its hosts' totals. Returns false if it failed and a search must find the node to blame.
 * A host that went down or lost a link explains the failure by itself.
 */
export function settle(job: Looped, nodes: SoakingNode[], { bad, away }: Samples, when: string): boolean {
  const hosts = hostsOf(job, nodes);
  // A host that is unreachable or hung explains the failure only if the job did not finish and names no other host.
  const mayAccountFor = ({ target }: SoakingNode): boolean =>
    !job.measurements.some(({ id, node = target.name }) => id === SOAK.busbw || node !== target.name);
  const hasBadHost = hosts.some(
    (node) => bad.get(node)?.findings.some(isFault) || ((bad.has(node) || away.has(node)) && mayAccountFor(node)),
  );
  if (!job.stoppers.length || (isCorrupt(job) && hasBadHost)) share(job, hosts, when);
  else if (hasBadHost) return true;
  else if (job.stoppers.some(isFailure)) return false;
  else {
    const causes = job.measurements.map(({ node, ...one }) => ({ ...one, part: node ?? one.part }));
    for (const node of hosts) node.lose(causes, when);
  }
  return true;
}

/**
 * Adds a failed job to the totals of the nodes that the search blamed. If it blamed a borrowed partner or nobody, all
 * hosts share the failure. They also share corruption that only the search's jobs showed.
 */
export function blame(job: Looped, { culprits, jobs }: Traced, nodes: SoakingNode[], when: string): void {
  const hosts = hostsOf(job, nodes);
  const blamed = hosts.filter(({ target }) => culprits.has(target.name));
  const isTraced = blamed.length > 0 && blamed.length === culprits.size;
  const isAccountedFor = (part: Looped): boolean =>
    isTraced && part.hosts.some(({ name }) => culprits.has(name) && isCorrupt(culprits.get(name) as Looped));
  const corrupt = jobs.find((part) => isCorrupt(part) && !isAccountedFor(part));
  if (!isTraced) share(job, hosts, when);
  if (corrupt && (isTraced || !isCorrupt(job))) share({ ...corrupt, hosts: job.hosts }, hosts, when);
  for (const node of isTraced ? blamed : []) {
    const { name } = node.target;
    const { measurements, evidence } = culprits.get(name) as Looped;
    node.add(
      measurements.filter((one) => (one.node ?? name) === name),
      when,
    );
    node.evidence = evidence;
  }
}
