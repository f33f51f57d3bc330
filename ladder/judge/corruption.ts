// Corruption follows the part: its suspects are GPUs by serial number, wherever they move.

import { distinct, groupBy, sameMembers, withFreshKeys, without } from "../collections.ts";
import type { Gate } from "../gates/gate.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { activeNode } from "../inventory/plan.ts";
import { CORRUPTION } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import { subjectKey } from "../model/subject.ts";
import { areaOf, DECLARED } from "../probes/catalogue.ts";
import { gpus } from "../probes/gpus.ts";
import type { Entry } from "../record/entries.ts";
import { quoteAll } from "../remote/shell.ts";
import { count } from "../wording.ts";
import { type Check, type Failure, isComplete, isNarrowerThan, stops } from "./check.ts";
import { uniqueParts, valuesOf } from "./difference.ts";
import { recordRule } from "./explanations.ts";
import type { History } from "./history.ts";
import { loosened } from "./loosening.ts";
import { notesOn, noteWords } from "./notes.ts";
import type { Parts } from "./parts.ts";
import { stillTries } from "./scope.ts";
import type { Terms } from "./terms.ts";

export const PASSES_DUE = 3;

/** A soak passes its job in each of its segments. */
function passesDueAt({ kind }: Gate): number {
  return kind === "soak" ? 1 : PASSES_DUE;
}

const NOT_REPAIRED = recordRule("history.corruption", "Corruption that only a note answers");

/** One time that data came back wrong. */
interface Incident extends Failure {
  gate: Gate;
  /** Those of the smallest job that showed it, or the one node that it was traced to. */
  hosts: string[];
  /** The serial numbers and UUIDs of their GPUs. */
  suspects: string[];
  /** Each incident up to this one that had one of these suspects. */
  occasions: Pick<Incident, "hosts" | "seq">[];
}

/** What an incident means for one node at the gate that showed it. */
export interface Suspicion {
  gate: string;
  finding: Check;
  /** Its repair is known, and the job is still to pass this often. */
  passesDue: number;
}

function smallestJob({ check, attempt }: Failure, gate: Gate, history: History): string[] {
  const within = new Set(check.hosts);
  const jobs = history
    .entries(gate)
    .flatMap((entry) => (entry.kind === "launch" && entry.attempt === attempt ? entry : []))
    .filter(
      ({ hosts, measurements }) =>
        hosts.every((host) => within.has(host)) && measurements.some(({ id }) => id === CORRUPTION),
    );
  return jobs.map(({ hosts }) => hosts).sort((a, b) => a.length - b.length)[0] ?? [...within];
}

function gpusIn(host: string, seq: number, { timeline }: History): string[] {
  const reading = timeline.of(host).readings.findLast((one) => one.seq < seq);
  const serials = reading ? uniqueParts(valuesOf(reading)).filter(({ from }) => from === gpus.name) : [];
  return serials.map(({ value }) => String(value));
}

/** Oldest first. An incident is dropped if a later one at the same gate has the same suspects, or only some of them. */
function incidentsIn(gates: Gate[], history: History): Incident[] {
  const all = gates.flatMap((gate) => {
    const failures = [...history.past(gate).values()].flat().flatMap(({ result }) => result.failures);
    const own = withFreshKeys(
      failures.filter(({ check }) => check.check === CORRUPTION),
      ({ check, seq }) => [`${seq} ${check.node ?? check.hosts}`],
    );
    return own.map((failure): Incident => {
      const hosts = failure.check.node ? [failure.check.node] : smallestJob(failure, gate, history);
      return {
        ...failure,
        gate,
        hosts,
        occasions: [],
        suspects: hosts.flatMap((host) => gpusIn(host, failure.seq, history)),
      };
    });
  });
  all.sort((a, b) => a.seq - b.seq || b.hosts.length - a.hosts.length);
  const covers = (later: Incident, earlier: Incident): boolean =>
    later.gate === earlier.gate &&
    !without(later.suspects, earlier.suspects).length &&
    (later.suspects.length > 0 || sameMembers(later.hosts, earlier.hosts));
  return all.flatMap((incident, index) =>
    all.slice(index + 1).some((later) => covers(later, incident))
      ? []
      : {
          ...incident,
          occasions: all
            .slice(0, index + 1)
            .filter(({ suspects }) => suspects.some((one) => incident.suspects.includes(one))),
        },
  );
}

function startOf(attempt: number, { record }: History): number {
  return record.attempts.slice(0, attempt - 1).reduce((count, { entries }) => count + entries.length, 0);
}

/** The moment from which a suspect was out of the cluster for good: taken out of its node, or gone with it. */
function leftAt(suspect: string, history: History): number {
  const { timeline, record } = history;
  const moments = timeline.nodes.flatMap((node) => {
    const { changes, known } = timeline.of(node);
    if (!uniqueParts(known).some(({ value }) => value === suspect))
      return changes.flatMap(({ before, seq }) => (before === suspect ? seq : []));
    return startOf((record.attempts.findLast(({ plan }) => activeNode(plan, node))?.number ?? 0) + 1, history);
  });
  return Math.max(...moments);
}

/** The firmware and software that a GPU ran with, if the reading shows it: its own, and that of its node's other kinds of part. */
function versionsOf(
  suspect: string,
  { measurements }: Entry<"reading">,
): Map<string, Measurement["value"]> | undefined {
  const own = measurements.find(({ value, from }) => value === suspect && from === gpus.name);
  const versions = measurements.flatMap((one): [string, Measurement["value"]][] => {
    const declared = DECLARED.get(one.id);
    if (!own || !declared || declared.kind !== "identity" || declared.unique || declared.compared === "never")
      return [];
    if (one.value === null || !["gpu", "software"].includes(areaOf(declared, one))) return [];
    if (declared.probe !== gpus) return [[`${one.id} ${subjectKey(one)}`, one.value]];
    return subjectKey(one) === subjectKey(own) ? [[one.id, one.value]] : [];
  });
  return own && new Map(versions);
}

/** Since when a suspect GPU has run other firmware or software than at each incident, in whichever node it is now. */
function updatedAt(suspect: string, { occasions, suspects, seq }: Incident, history: History, parts: Parts): number[] {
  const readingsOf = (node: string): Entry<"reading">[] => history.timeline.of(node).readings;
  const suspected = occasions.map((occasion) => {
    const readings = occasion.hosts.flatMap((host) => readingsOf(host).findLast((one) => one.seq < occasion.seq) ?? []);
    const versionsThen = (gpu: string) => readings.map((reading) => versionsOf(gpu, reading)).find(Boolean);
    // A GPU that was fitted later is compared with the versions of a GPU that was there at the time.
    return versionsThen(suspect) ?? suspects.map(versionsThen).find(Boolean);
  });
  const isUpdated = (reading: Entry<"reading">): boolean | undefined => {
    const now = reading.seq > seq ? versionsOf(suspect, reading) : new Map();
    return now && suspected.every((then) => [...now].some(([key, value]) => (then?.get(key) ?? value) !== value));
  };
  return parts.holdersOf(suspect).flatMap((node) => {
    const readings = readingsOf(node);
    const since = readings.slice(readings.findLastIndex((one) => isUpdated(one) === false) + 1);
    return since.find(isUpdated)?.seq ?? [];
  });
}

/** When the first suspect left the cluster, or was updated. */
function repairedAt(incident: Incident, history: History, parts: Parts): number | undefined {
  const moments = incident.suspects.flatMap((suspect) =>
    parts.holdersOf(suspect).length ? updatedAt(suspect, incident, history, parts) : leftAt(suspect, history),
  );
  return moments.length ? Math.max(incident.seq, Math.min(...moments)) : undefined;
}

function isTriedUnder(terms: Terms, incident: Incident, node: string, history: History): boolean {
  return stillTries(
    incident,
    incident.gate.id,
    [node, node],
    history.forToday(history.termsOf(incident.attempt)),
    terms,
    history,
  );
}

/** How often the job that showed it has passed on this node since then. */
function passesSince(seq: number, incident: Incident, node: string, history: History): number {
  const results = (history.past(incident.gate).get(node) ?? []).map(({ result }) => result);
  const hosts = incident.hosts.length > 1 ? incident.hosts.filter((host) => activeNode(history.terms.plan, host)) : [];
  const passed = results.filter(
    (result) =>
      result.seq > seq &&
      isComplete(result) &&
      !isNarrowerThan(result, hosts) &&
      (!result.soak || startOf(result.soak.begunIn + 1, history) > seq) &&
      !result.findings.some(stops) &&
      isTriedUnder(history.termsOf(result.attempt), incident, node, history),
  );
  return distinct(passed.map((result) => result.seq)).length;
}

function suspicionsOf(incident: Incident, history: History, parts: Parts): [string, Suspicion][] {
  const { gate, check, hosts, suspects, attempt } = incident;
  const { record, terms } = history;
  const passes = passesDueAt(gate);
  const times = passes > 1 ? `${passes} times` : "once";
  const stayed = hosts.filter((host) => activeNode(terms.plan, host));
  const holders = suspects.length ? distinct(suspects.flatMap((suspect) => parts.holdersOf(suspect))) : stayed;
  const repaired = repairedAt(incident, history, parts);
  const [note] = notesOn(incident, check.node ? distinct([...hosts, ...holders]) : [], hosts, record.attempts);
  const since = repaired ?? (note && startOf(note.number, history));
  // Where all suspects have left a node, the job must still pass with what took their place.
  const nodes = holders.length ? holders : stayed;
  const observed = `${check.observed} on attempt ${attempt}${sameMembers(nodes, hosts) ? "" : `, with GPUs that were then in ${toHostlist(hosts)}`}`;
  const owed = new Map(
    nodes.map((node) => [
      node,
      since === undefined ? 0 : Math.max(0, passes - passesSince(since, incident, node, history)),
    ]),
  );
  const dueOn = (node: string): number => owed.get(node) ?? 0;
  const isDropped = nodes.some((node) => dueOn(node) && !isTriedUnder(terms, incident, node, history));
  const findingOf = (due: number): Partial<Check> | undefined => {
    if (since === undefined) {
      const command = quoteAll(["ladder", ...noteWords(record.folder, check.node ? nodes : [])]);
      return {
        remedy: `Run the vendor's field diagnostics, and replace one of these GPUs or change their firmware or software. Then the job must pass ${times}. This cannot be waived. After any other repair the acceptance keeps an exception: ${command}`,
      };
    }
    if (due && isDropped) {
      const { check: id, title, outcome, edits, remedy } = loosened(check, "", history.termsOf(attempt), history, true);
      return { check: id, title, outcome, edits, remedy };
    }
    if (due)
      return {
        outcome: "unjudged",
        remedy: `Since the repair, this job is still to pass ${count(due, "time")}. The next run does that.`,
      };
    if (repaired !== undefined) return undefined;
    return {
      check: NOT_REPAIRED.id,
      title: NOT_REPAIRED.title,
      outcome: "warn",
      edits: [],
      remedy: `The job has passed ${times} since the note "${note?.note}". The same GPUs are delivered, with the same firmware and software.`,
    };
  };
  const mostDue = nodes.reduce((most, node) => Math.max(most, dueOn(node)), 0);
  const ofAll = findingOf(mostDue);
  const untraced = ofAll && { ...check, observed, hosts: nodes, part: toHostlist(nodes), ...ofAll };
  return nodes.flatMap((node): [string, Suspicion][] => {
    const own = findingOf(dueOn(node));
    const finding = check.node ? own && { ...check, observed, node, ...own } : untraced;
    return finding ? [[node, { gate: gate.id, finding, passesDue: isDropped ? 0 : dueOn(node) }]] : [];
  });
}

/** By node, newest first. */
export function suspicions(gates: Gate[], history: History, parts: Parts): Map<string, Suspicion[]> {
  const all = incidentsIn(gates, history).flatMap((incident) => suspicionsOf(incident, history, parts));
  const byNode = groupBy(all.reverse(), ([node]) => node);
  return new Map([...byNode].map(([node, own]) => [node, own.map(([, suspicion]) => suspicion)]));
}
