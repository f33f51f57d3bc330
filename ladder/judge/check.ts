import type { Waiver } from "../inventory/schemas/inventory.ts";
import { PARTNER, TOOL_ERROR } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import { isAccepted, type Outcome, STATUSES, type Status, verdictOf } from "../model/outcome.ts";
import type { Rule } from "../model/rule.ts";
import { isFabricPart, type Subject, subjectKey } from "../model/subject.ts";
import type { Entry } from "../record/entries.ts";

/** One measurement held against its rule. */
export interface Check {
  gate: string;
  check: string;
  title: string;
  rule: Rule;
  /** Null where no single node is to blame. Then `hosts` are those involved. */
  node: string | null;
  hosts?: string[];
  part: string | null;
  subject?: Subject;
  outcome: Outcome;
  observed: number | string | null;
  unit?: string;
  limit: string;
  origin: string;
  remedy: string;
  /** Which way a number is worse. */
  sense?: "min" | "max";
  /** The number that it was held to. */
  bound?: number;
  like?: string;
  /** The limit is a value that someone copied into the inventory, and may have mistyped. */
  typed?: true;
  /** The failure was accepted. It stays a failure, and no longer stops the ladder. */
  waiver?: Waiver;
  /** It failed, and passes only because of these edits of the inventory. */
  edits?: string[];
  /** It failed, and passes with no explanation. A note on these nodes would give one; with none, a note that names no node. */
  needsNoteOn?: string[];
  /** Its remedy, where these nodes all need a note. */
  remedyFor?(nodes: string[]): string;
  /** It has no value of its own to show: a measurement that was due is not there, perhaps because of another fault. */
  absent?: true;
  /** It failed, and has not been measured since. */
  isUntried?: true;
  /** It could not be judged around this load, and may be around the next. */
  transient?: true;
  mishap?: Measurement["mishap"];
  when?: string;
  evidence?: string;
  command?: string;
  quote?: string;
}

/** The node that it blames, or else all that took part. */
export function involvedIn({ node, hosts }: Check): string[] {
  return node ? [node] : (hosts ?? []);
}

export function stops({ outcome, waiver }: Check): boolean {
  return outcome === "error" || (outcome === "fail" && !waiver);
}

/** Whether it needs more than another run. A node that only lacked a partner does not. */
export function needsRepair(check: Check): boolean {
  return stops(check) && !(check.check === TOOL_ERROR && check.part === PARTNER);
}

export function isFault(check: Check): boolean {
  return check.outcome === "fail" && !check.waiver;
}

/** It will need an explanation: a fault, or a tool that hung or crashed. */
export function isFailure(check: Check): boolean {
  return isFault(check) || !!check.mishap;
}

export function isFinding({ outcome }: Check): boolean {
  return outcome !== "pass" && outcome !== "not-applicable";
}

/** A fact that could not be read, as opposed to one with no limit. Measuring again may settle it. */
export function isUnread({ outcome, observed }: Check): boolean {
  return outcome === "unjudged" && observed === null;
}

export function statusOf(check: Check): Status {
  return check.waiver || check.edits ? "waived" : check.outcome;
}

/** Whether it stands in the way of a pass. */
export function isOpen(check: Check): boolean {
  return !isAccepted(verdictOf([statusOf(check)]));
}

/** Of checks of one rule, the one with the worst outcome, and among those the worst value. */
export function worstCheck(checks: Check[]): Check | undefined {
  const rank = (check: Check): number => STATUSES.indexOf(statusOf(check));
  const margin = ({ observed, sense }: Check): number =>
    typeof observed === "number" && sense ? (sense === "min" ? observed : -observed) : Number.POSITIVE_INFINITY;
  let worst: Check | undefined;
  for (const check of checks) {
    if (!worst || rank(check) < rank(worst) || (rank(check) === rank(worst) && margin(check) < margin(worst)))
      worst = check;
  }
  return worst;
}

/** A place in the record. */
export interface Moment {
  attempt: number;
  seq: number;
}

/** A check that failed, waived or not, or a tool that hung or crashed. Only what comes after its moment can explain it. */
export interface Failure extends Moment {
  check: Check;
  /** The attempt that applied the load, which a later one may have found the effect of. */
  window?: number;
}

export function failuresAmong(checks: Check[], { attempt, seq }: Moment, window?: number): Failure[] {
  return checks
    .filter(({ outcome, mishap }) => outcome === "fail" || mishap)
    .map((check) => ({ check, attempt, seq, window }));
}

/** The part that a check is about. Empty if it names no part, or only the nodes of a failed job. */
export function topicOf(check: Check): string {
  return check.node || isFabricPart(check.subject) ? subjectKey(check) : "";
}

/** Whether two findings are of the same check and part. One that names no part matches every part. */
export function isSameTopic(a: Check, b: Check): boolean {
  const [one, other] = [a, b].map(topicOf);
  return a.check === b.check && (!one || !other || one === other);
}

/** One node's stored result at one gate, judged. */
export interface Judged extends Moment {
  at: string;
  evidence?: string;
  status: Status;
  /** What a person should read: each cause once. */
  findings: Check[];
  /** Each failure, also those that one finding stands for. */
  failures: Failure[];
  /** All checks, passing ones too. They are made on demand, because a large cluster has close to a million. Those that `only` does not name may be left out. */
  checks(only?: Set<string>): Check[];
  /** The same check of the same subject, where `checks` gives only a few of very many. */
  find?(check: Check): Check | undefined;
  /** The id of a check that this run left out. An earlier result still decides that check. */
  untried?: string;
  /** The check was left out because too few nodes of the unit ran. */
  amongFew?: boolean;
  /** The recipe of each node that the result rests on: the node itself, and in a job the other hosts. */
  recipes: Record<string, string>;
  /** The load window that it was measured in, or that it judges. */
  window?: number;
  /** Why a node has no verdict of its own, although its job ran. */
  held?: string;
  /** For a unit: the nodes that ran, and the unit's members at the time. */
  unit?: { subjects: string[]; members: string[] };
  soak?: Entry<"result">["soak"];
}

/** A part of a unit is a smaller job, and its pass says nothing of a failure of the whole. */
export function isNarrowerThan({ unit, soak }: Judged, hosts: string[]): boolean {
  return soak ? soak.widestJob < hosts.length : !!unit && unit.subjects.length < unit.members.length;
}

/** Whether it measured all that it set out to. Only then does a failure that it lacks count as gone. */
export function isComplete({ held, findings }: Judged): boolean {
  return !held && !findings.some(({ outcome }) => outcome === "error");
}
