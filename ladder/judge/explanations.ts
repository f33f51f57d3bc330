// A failure needs an explanation. A restart or a retry is none.

import { dependsOn, type Gate } from "../gates/gate.ts";
import { isDeliberate } from "../model/kind.ts";
import type { Measurement } from "../model/measurement.ts";
import { judgedId, measuredId, none, type Rule } from "../model/rule.ts";
import { isFabricPart, subjectKey } from "../model/subject.ts";
import { areaOf, DECLARED } from "../probes/catalogue.ts";
import type { Attempt } from "../record/entries.ts";
import { quoteAll } from "../remote/shell.ts";
import { withUnit } from "../wording.ts";
import { type Change, changesIn, lasting } from "./changes.ts";
import type { Check, Failure, Judged, Moment } from "./check.ts";
import { difference, valuesOf } from "./difference.ts";
import type { History } from "./history.ts";
import { notesOn, noteWords } from "./notes.ts";
import { isSerial, type Parts } from "./parts.ts";
import { gateOf } from "./terms.ts";

export const INTERMITTENT = "history.intermittent";

/** A rule for a finding about the record itself, which no measurement feeds. */
export function recordRule(id: string, title: string): Rule {
  return { id, title, limit: none("the record"), remedy: "", speaksForItself: true };
}

const UNEXPLAINED = recordRule(INTERMITTENT, "Failure with no explanation");

type Changed = Pick<Change, "declared" | "area" | "subject" | "before">;

/**
 * What changed between two moments and has not changed back. A repair that was undone after the pass does not count.
 */
function changesOn(node: string, from: number, to: number, { timeline }: History): Changed[] {
  const since = timeline
    .of(node)
    .changes.filter(({ seq, what }) => seq > from && what !== "restart" && what !== "recabling");
  const standing = new Set(lasting(since).map(({ first }) => first));
  return lasting(since.filter(({ seq }) => seq <= to)).flatMap(({ first }) => (standing.has(first) ? first : []));
}

/**
 * The same for a machine that was renamed. Its two readings are compared directly, since either name may once have been
 * another machine's.
 */
function changesAcrossNames(then: string, today: string, from: number, to: number, { timeline }: History): Changed[] {
  const readingAt = (node: string, most: number) => timeline.of(node).readings.findLast(({ seq }) => seq <= most);
  const failed = readingAt(then, from);
  const [atPass = [], now = []] = [to, Number.POSITIVE_INFINITY].map((moment) => {
    const later = readingAt(today, moment);
    const all = failed && later ? changesIn(difference(valuesOf(failed), later)) : [];
    return all.filter(({ what }) => what === "identity" || what === "setting");
  });
  return atPass.filter((one) =>
    now.some(({ declared, subject }) => declared === one.declared && subject === one.subject),
  );
}

/** Whether a part, a version or a setting that the gate depends on changed between a failure and `passedAt`. */
function isRepaired(
  { check, seq, attempt }: Failure,
  gate: Gate,
  hosts: string[],
  passedAt: number,
  history: History,
  parts: Parts,
): boolean {
  const declared = DECLARED.get(measuredId(check.rule));
  const ownArea = declared && areaOf(declared, { id: declared.id, value: null, part: check.part ?? undefined });
  // An area that an edit added later explains nothing.
  const asItFailed = gateOf(history.termsOf(attempt), gate.id) ?? gate;
  const [today = ""] = hosts;
  const changedIn = check.node
    ? [
        check.node === today
          ? changesOn(today, seq, passedAt, history)
          : changesAcrossNames(check.node, today, seq, passedAt, history),
      ]
    : hosts.map((host) => changesOn(host, seq, passedAt, history));
  return changedIn.some((changed) => {
    // A part that only moved to another node is still delivered, and its versions went with it.
    const moved = changed.filter(({ declared, before }) => isSerial(declared) && parts.holdersOf(before).length);
    return changed.some(
      ({ area, subject }) =>
        (dependsOn(asItFailed, area) || area === ownArea) && !moved.some((one) => one.subject === subject),
    );
  });
}

/** The last time that a reading showed the failed state, even if the gate was not run then. */
function lastSeen(failure: Failure, names: string[], before: number, { timeline }: History): Failure {
  const { check } = failure;
  const isSame = (one: Measurement): boolean =>
    one.id === judgedId(check.rule) && one.value === check.observed && subjectKey(one) === subjectKey(check);
  const reading = (check.rule.kind === "state" ? names : [])
    .flatMap((name) => timeline.of(name).readings)
    .findLast(({ seq, measurements }) => seq > failure.seq && seq < before && measurements.some(isSame));
  return reading ? { check, attempt: reading.attempt, seq: reading.seq } : failure;
}

/** No work on a node repairs such a failure. */
function isOfTheFabric({ node, subject }: Check, gate: Gate): boolean {
  return !node && (gate.kind === "scan" || isFabricPart(subject));
}

/** The attempts after `moment` whose notes are about a failed check. `names` are those of the node that it is shown on. */
export function notesAbout(
  check: Check,
  moment: Pick<Moment, "attempt">,
  gate: Gate,
  names: string[],
  history: History,
): Attempt[] {
  const { node, hosts = [] } = check;
  return notesOn(moment, node ? names : [], isOfTheFabric(check, gate) ? [] : hosts, history.record.attempts);
}

/** The first attempt whose note explains a failure that a result at `passedAt` no longer shows. */
export function noteExplaining(
  first: Failure,
  gate: Gate,
  names: string[],
  passedAt: number,
  history: History,
): Attempt | undefined {
  return notesAbout(first.check, lastSeen(first, names, passedAt, history), gate, names, history)[0];
}

/**
 * `names` are the node's, today's first. `passes` are the results since the failure that do not show it. A return to a
 * part or version that failed `earlier` is no repair.
 */
export function isExplained(
  first: Failure,
  earlier: Failure[],
  gate: Gate,
  names: string[],
  passes: Judged[],
  history: History,
  parts: Parts,
): boolean {
  const { rule, node, hosts = [] } = first.check;
  if (isDeliberate(rule.kind ?? "state")) return true;
  const passedAt = passes[0]?.seq ?? 0;
  const failure = lastSeen(first, names, passedAt, history);
  // The failure may itself have changed a setting, so the node's state before the load counts as failed too.
  const occasions = [failure, ...earlier].flatMap((one) => (one.window ? [one, { ...one, seq: one.seq - 1 }] : one));
  return (
    !!noteExplaining(first, gate, names, passedAt, history) ||
    (!isOfTheFabric(first.check, gate) &&
      passes.some(({ seq }) =>
        occasions.every((one) => isRepaired(one, gate, node ? names : hosts, seq, history, parts)),
      ))
  );
}

/** The tool has left the failed test out since, which is no pass. */
export function untried({ check, attempt }: Failure, node: string, { terms }: History): Check {
  const waived = terms.exceptions.waive({ ...check, node: check.node && node, waiver: undefined });
  const remedy = `It failed on attempt ${attempt}, and was left out since. Have its tool measure it again.`;
  return { ...waived, outcome: waived.waiver ? "fail" : "unjudged", remedy, isUntried: true };
}

/** The finding for a failure that went away unexplained. A note or a waiver ends it. */
export function unexplained({ check, attempt }: Failure, node: string, passedOn: number, history: History): Check {
  const { exceptions } = history.terms;
  const about = { ...check, node: check.node && node, waiver: undefined };
  const waived = exceptions.waive(about);
  if (waived.waiver)
    return { ...waived, remedy: `It failed on attempt ${attempt}, and has passed since with no explanation.` };
  const needsNoteOn = check.node ? [node] : [];
  const remedyFor = (nodes: string[]): string =>
    `No part, version or setting has changed, so the fault may come and go. Find out why it failed, and record that: ${quoteAll(["ladder", ...noteWords(history.record.folder, nodes)])}`;
  return {
    ...about,
    check: UNEXPLAINED.id,
    title: UNEXPLAINED.title,
    rule: UNEXPLAINED,
    outcome: "unjudged",
    observed: `${check.check} ${check.mishap ?? "failed"} on attempt ${attempt} (${withUnit(check.observed ?? "", check.unit)}), and passed on attempt ${passedOn}`,
    unit: undefined,
    mishap: undefined,
    limit: "a repair or a note between a failure and a pass",
    origin: "the record",
    needsNoteOn,
    remedy: remedyFor(needsNoteOn),
    remedyFor,
  };
}
