import { type Static, type TProperties, Type } from "@sinclair/typebox";
import type { Facts } from "../gates/facts.ts";
import type { Measurement } from "../gates/measurement.ts";
import type { Plan } from "../inventory/plan.ts";
import type { Snapshot } from "./snapshot.ts";

/** Raised with any change that an older release would misread. Folders of every earlier format must still open. */
export const FORMAT = 1;

const { String: Text, Number: Figure, Boolean: Flag, Array: List, Optional } = Type;

export const Header = Type.Object({ format: Figure(), id: Text(), cluster: Text(), createdAt: Text() });
export type Header = Static<typeof Header>;

/** What one invocation was asked to do, and under which inventory. */
export const AttemptHead = Type.Object({
  /** A review only records an edited inventory, and contacts no node. */
  kind: Type.Union([Type.Literal("run"), Type.Literal("review")]),
  startedAt: Text(),
  operator: Text(),
  note: Optional(Text()),
  toolVersion: Text(),
  /** The options that narrowed or widened the run, as they would be typed. */
  request: Text(),
  inventoryPath: Text(),
  plan: Type.Unsafe<Plan>({ type: "object", required: ["nodes", "specs"] }),
});
export type AttemptHead = Static<typeof AttemptHead>;

/** A position among a line's measurements, and either its value or the whole measurement. */
export type Difference = [index: number, other: Measurement["value"] | Measurement];

/** What a line may hold in place of `measurements`: those of an earlier line, and how its own differ. */
export const Abridged = Type.Partial(
  Type.Object({
    asLine: Type.Integer(),
    except: List(Type.Unsafe<Difference>(Type.Tuple([Type.Integer(), Type.Unknown()]))),
  }),
);
export type Abridged = Static<typeof Abridged>;

const measured = {
  measurements: Type.Unsafe<Measurement[]>({ type: "array", items: { type: "object", required: ["id", "value"] } }),
  /** A path below the acceptance folder. Absent where no command could be run. */
  evidence: Optional(Text({ pattern: "^attempts(/[\\w-][\\w.-]*)+$" })),
};

function entry<K extends string, P extends TProperties>(kind: K, properties: P) {
  return Type.Object({ kind: Type.Literal(kind), at: Text(), ...properties });
}

const Survey = entry("survey", { node: Text(), facts: Type.Unsafe<Facts>({ type: "object" }), ...measured });
const Result = entry("result", {
  gate: Text(),
  node: Text(),
  recipe: Text(),
  ms: Figure(),
  ...measured,
  watchedSeconds: Optional(Figure()),
  /** Its measurements are those of the node's survey in this attempt, and are not stored twice. */
  asSurveyed: Optional(Flag()),
});
/** A node's counters before its first load in an attempt, or before a watch. */
const Counters = entry("counters", {
  node: Text(),
  load: Flag(),
  watchSeconds: Optional(Figure()),
  /** It repeats the node's previous reading, whose load no recheck closed. */
  carried: Optional(Flag()),
  ...measured,
});

const NodeSet = Type.Object({
  name: Text(),
  subjects: List(Text()),
  /** Nodes that passed earlier, and may be borrowed as partners. */
  spares: List(Text()),
  /** All nodes of the unit at the time, which are more than the subjects in a reduced run. */
  members: List(Text()),
  /** It joins all units, and runs once each has passed. */
  across: Optional(Flag()),
});
export type NodeSet = Static<typeof NodeSet>;

/** Opens a group gate's jobs. The launches that follow in the log belong to it. */
const Series = entry("series", {
  gate: Text(),
  sets: List(NodeSet),
  order: List(Text()),
  zones: Type.Record(Text(), Text()),
  recipes: Type.Record(Text(), Text()),
});
const Launch = entry("launch", {
  gate: Text(),
  test: Text(),
  hosts: List(Text()),
  round: Figure(),
  ms: Figure(),
  ...measured,
});
const End = entry("end", { interrupted: Flag() });

export const ENTRY_SCHEMAS = {
  survey: Survey,
  result: Result,
  counters: Counters,
  series: Series,
  launch: Launch,
  end: End,
};

type Kinds = { [K in keyof typeof ENTRY_SCHEMAS]: Static<(typeof ENTRY_SCHEMAS)[K]> };
export type NewEntry = { [K in keyof Kinds]: Omit<Kinds[K], "at"> }[keyof Kinds];

/** A line of an attempt's log, with its attempt's number and its place in the whole record. */
export type Entry<K extends keyof Kinds = keyof Kinds> = Kinds[K] & { attempt: number; seq: number };

export interface Attempt extends AttemptHead {
  number: number;
  entries: Entry[];
}

/** An acceptance folder as read. */
export interface AcceptanceRecord {
  folder: string;
  header: Header;
  attempts: Attempt[];
  /** The last one that a run was given. It holds for the later runs too. */
  baseline?: Snapshot;
}

export function entriesOf<K extends keyof Kinds>(attempts: Attempt[], kind: K): Entry<K>[] {
  return attempts.flatMap(({ entries }) => entries.filter((entry) => entry.kind === kind)) as unknown as Entry<K>[];
}

export function attemptFolder(number: number): string {
  return `attempts/${String(number).padStart(4, "0")}`;
}
