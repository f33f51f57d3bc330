import { withUnit } from "../wording.ts";
import type { Kind } from "./kind.ts";
import type { Measurement } from "./measurement.ts";
import { changedId } from "./measurement.ts";
import type { Outcome } from "./outcome.ts";

/** What like parts of other nodes measured. */
export interface Peers {
  /** Null with fewer than three values. */
  median(measurement: Measurement): number | null;
  /**
   * The lowest value that this share of the parts does not exceed. Unlike the median, it finds a fault that half of the
   * parts have.
   */
  quantile(measurement: Measurement, share: number): number;
  /** The kinds of part with this id that are usual and this node lacks, and its own that are not usual. */
  oddKinds(id: string, node: string): { lacking: string[]; extra: string[] };
  /** Null in a tie. */
  majority(measurement: Measurement): { value: Measurement["value"]; count: number } | null;
  count(measurement: Measurement): number;
  /** The first few nodes, of any group, with this very value. */
  holders(measurement: Measurement): string[];
}

/**
 * Parts go missing far more often than they are fitted unasked. So a part is expected if over a quarter of the nodes
 * have it.
 */
export const USUAL_QUANTILE = 0.75;

export function isUsual(nodesWithIt: number, nodes: number): boolean {
  return nodesWithIt > nodes * (1 - USUAL_QUANTILE);
}

/** A limit's answer where yes or no does not say enough. `met` is short for pass or the rule's severity. */
export type Ruling = {
  text?: string;
  origin?: string;
  part?: string;
  /** The number that it was held to, where that is not the limit's own. */
  bound?: number;
  /** It was held to a value that someone copied into the inventory, as a pin is, and may have mistyped. */
  typed?: true;
  /** What to do, in place of the rule's remedy. */
  remedy?: string;
} & (
  | { met: boolean | Exclude<Outcome, "unjudged"> }
  // The rule's remedy is a repair, which a value that is only unjudged is not known to need.
  | { met: "unjudged"; remedy: string }
);

export interface Limit {
  text: string;
  origin: string;
  /** For numbers: which way is worse, and the bound if one is known. */
  sense?: "min" | "max";
  bound?: number;
  /** No figure is known, so it judges nothing. */
  unknown?: true;
  /** For versions: the agreed ones, by a pattern over `like`. */
  pins?: Record<string, string>;
  /**
   * Call `node` only if the ruling depends on it. Otherwise the ruling is reused for other nodes with the same
   * measurement.
   */
  judge(measurement: Measurement, peers: Peers, node: () => string): boolean | Ruling;
}

export interface Rule {
  /** Its measurements are compared only with those of the same unit. */
  withinUnit?: true;
  id: string;
  /** It judges how this measurement differs between two readings, and not a value of its own id. */
  differenceOf?: string;
  /** That of its probe's measurement, or else a state, unless given. */
  kind?: Kind;
  title: string;
  unit?: string;
  /** Null where the check does not apply to what was ordered. */
  limit: Limit | null;
  /** For a value that changes under load: the check's id and limit then, where they are not `changed.ID` and the same. */
  underLoad?: { id?: string; limit?: Limit };
  /** How many measurements are expected; 1 unless given. 0 is for an event, where the good case is to have none. */
  parts?: number;
  /** The outcome when the limit is not met; fail unless given. */
  severity?: "warn" | "unjudged" | "error";
  /** A side fact: if it cannot be read, that is unjudged and does not stop the ladder. */
  side?: boolean;
  /** It does not apply to virtual machines. */
  bareMetal?: boolean;
  /** The second test: how far from the median of like parts a value may be, on its worse side. */
  peers?: { percent: number; outcome: "fail" | "warn" };
  /** For a speed whose healthy values spread widely: how much worse than its baseline it may be, in percent. */
  tolerance?: number;
  /** At `recheck`: the gate whose probe it rests on. Where that is skipped, this is too. */
  partOf?: string;
  /**
   * Its tool may be absent, or may skip tests, which `like` names. A test that once failed must run and pass: to be
   * skipped is not enough.
   */
  mayBeLeftOut?: true;
  /** It holds on any platform, so saved output is held to it with no profile. */
  universal?: boolean;
  /** Its value is a sentence that needs no limit beside it. */
  speaksForItself?: boolean;
  /** It stands for its gate on the report's first page. */
  headline?: boolean;
  remedy: string;
  /** Names the parts that the platform does not have, which no advice may send anyone to. */
  absentParts?: RegExp;
}

export function atLeast(bound: number, unit: string | undefined, origin: string): Limit {
  return {
    text: `at least ${withUnit(bound, unit)}`,
    origin,
    sense: "min",
    bound,
    judge: ({ value }) => Number(value) >= bound,
  };
}

export function atMost(bound: number, unit: string | undefined, origin: string): Limit {
  const text = bound === 0 ? withUnit(0, unit) : `at most ${withUnit(bound, unit)}`;
  return { text, origin, sense: "max", bound, judge: ({ value }) => Number(value) <= bound };
}

export function oneOf(values: (string | number)[], origin: string): Limit {
  const allowed = new Set(values.map((value) => String(value).toLowerCase()));
  return { text: values.join(" or "), origin, judge: ({ value }) => allowed.has(String(value).toLowerCase()) };
}

/** For an event: to be measured at all is to miss the limit. */
export function none(origin: string): Limit {
  return { text: "none", origin, judge: () => false };
}

export function equalsDue(text: string, origin: string): Limit {
  return { text, origin, judge: ({ value, due }) => ({ met: value === due, text: `${due} (${text})` }) };
}

export const readable: Limit = { text: "readable", origin: "the asset list", judge: () => true };

export const NO_LIMIT = "no limit known";

export function unknownLimit(sense?: Limit["sense"]): Limit {
  const remedy = "Agree on a limit with the supplier, and put it under `thresholds` in the inventory.";
  return {
    text: NO_LIMIT,
    origin: "no healthy figure is published",
    unknown: true,
    sense,
    judge: () => ({ met: "unjudged", remedy }),
  };
}

/** The measurement that a rule is about, whether it judges the value or its change. */
export function measuredId({ id, differenceOf }: Pick<Rule, "id" | "differenceOf">): string {
  return differenceOf ?? id;
}

/** The id of the measurements that a rule judges. */
export function judgedId({ id, differenceOf }: Rule): string {
  return differenceOf ? changedId(differenceOf) : id;
}
