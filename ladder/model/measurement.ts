import { cached } from "../collections.ts";
import type { Subject } from "./subject.ts";

/** One flat fact about a node or a part of it. Its unit is its rule's. */
export interface Measurement {
  id: string;
  /** Null means that it could not be read, and the note says why. */
  value: number | string | null;
  /** What it is about, in words. */
  part?: string;
  /** The same as data, where the words are more than a name. */
  subject?: Subject;
  /** It is compared only with measurements that have the same text here: a PSID, a topology class. */
  like?: string;
  /** What the value must equal, where that is another fact about the same node. */
  due?: string;
  /** For an Xid or an SXid: what its value says in words. */
  xid?: { code: number; fromSwitch: boolean; nonFatal: boolean };
  /** For an event in a BMC's log: a fault, one that has ended or may be from before the boot, or a mere sign of wear. */
  gravity?: "fault" | "past" | "minor";
  /** For a cable: how many of the node's rails its far end serves, and whether that end is an adapter. */
  farEnd?: { rails: number; isAdapter: boolean };
  /** For a sensor: the range that its own part allows. */
  range?: [low: number, high: number];
  /** For a link's errors: its rate, which makes a bit error rate of them. `isCorrected` if a later stage may still repair them. */
  link?: { rateGbps: number; isCorrected?: true };
  /** For a value with no number in the inventory: what like parts had at the time, or what it had itself. */
  usual?: number;
  /** For a job's speed: each of its hops went through the spine. */
  crossesSpine?: true;
  /** The cause and what to do, where the value says more than the rule's remedy can. */
  note?: string;
  /** It has no value because another check on this part fails, as a rail that is down has no rate. */
  moot?: true;
  /** It has no value for a reason that another load may not meet. */
  transient?: true;
  /** For a tool's error: what no lack of access or set-up explains. */
  mishap?: "hung" | "crashed";
  /** For a counter: it counts no further, and its note says so. Growth up to there is real, and none since proves nothing. */
  atMaximum?: true;
  /** For a counter that grew: over how long. */
  overSeconds?: number;
  /** The lines of output that show it. */
  quote?: string;
  /** The name of the command that it came from. */
  from?: string;
  /** In a multi-node job, the one host that it is about. */
  node?: string;
  /** Where a node keeps the measurement of a whole job: that job's hosts, as a hostlist. To miss its limit blames none of them. */
  hosts?: string;
  /** In a long load, the time at which it happened: "at ..." or "between ... and ...". */
  when?: string;
}

/** What a probe or a gate may add to a value. */
export type Details = Omit<Measurement, "id" | "value" | "part" | "subject"> & { part?: string | Subject };

const LONGEST_TEXT = 1000;

export function measurementOf(
  id: string,
  value: Measurement["value"],
  { part, ...details }: Details = {},
): Measurement {
  const kept = typeof value === "string" ? value.slice(0, LONGEST_TEXT) : Number.isFinite(value) ? value : null;
  return {
    id,
    value: kept,
    ...details,
    ...(typeof part === "object" ? { part: part.label, subject: part } : { part }),
  };
}

/** Some probes' results on one node at one time. */
export interface Reading {
  /** The names of the probes that were run, whether or not they answered. */
  probes: string[];
  measurements: Measurement[];
}

/** Kept, because a string that is built on each call must be hashed again at each look-up in a map. */
const CHANGED_IDS = new Map<string, string>();

/** The id under which a difference between two readings of a measurement is judged. */
export function changedId(id: string): string {
  return cached(CHANGED_IDS, id, () => `changed.${id}`);
}

/** The value of an event's measurement where there was none. Silence would not show that its source was read. */
export const NO_EVENT = "none";
