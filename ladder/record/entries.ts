import { type Static, type TProperties, Type } from "@sinclair/typebox";
import { InputError } from "../input-error.ts";
import type { Plan } from "../inventory/plan.ts";
import type { Fabric } from "../model/fabric.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Facts } from "../probes/facts.ts";
import type { Snapshot } from "./snapshot.ts";

/** Raised with any change that an older release would misread. Folders of every earlier format must still open. */
export const FORMAT = 2;

const { String: Text, Number: Figure, Boolean: Flag, Array: List, Optional } = Type;

export const Header = Type.Object({ format: Figure(), id: Text(), cluster: Text(), createdAt: Text() });
export type Header = Static<typeof Header>;

/** What one invocation was asked to do, and under which inventory. */
export const AttemptHead = Type.Object({
  /** That of its log. A folder that was begun in an earlier format holds attempts of both. */
  format: Figure(),
  /** A review only records an edited inventory, and a note only itself. Neither contacts a node. */
  kind: Type.Union([Type.Literal("run"), Type.Literal("review"), Type.Literal("note")]),
  startedAt: Text(),
  operator: Text(),
  note: Optional(Text()),
  /** The nodes that the note is about. judge/notes.ts says what it is about without them. */
  noteNodes: Optional(List(Text())),
  toolVersion: Text(),
  /** The gates and checks of the release that wrote it. Its results are not expected to have any others. */
  catalogue: Type.Record(Text(), List(Text())),
  /** The options that narrowed or widened the run, as they would be typed. */
  request: Text(),
  /** The command that made a run, if it was not `run`. It needs no inventory to be named. */
  command: Optional(Text()),
  inventoryPath: Text(),
  plan: Type.Unsafe<Plan>({ type: "object", required: ["nodes", "specs"] }),
});
export type AttemptHead = Static<typeof AttemptHead>;

/** A position among a line's measurements, and either its value or the whole measurement. */
export type Deviation = [index: number, other: Measurement["value"] | Measurement];

const valueOrMeasurement = Type.Unsafe({ type: ["object", "string", "number", "null"], required: ["id", "value"] });

/** What a line may hold in place of `measurements`: those of an earlier line, and how its own differ. */
export const Abridged = Type.Partial(
  Type.Object({
    asLine: Type.Integer(),
    except: List(Type.Unsafe<Deviation>(Type.Tuple([Type.Integer(), valueOrMeasurement]))),
  }),
);
export type Abridged = Static<typeof Abridged>;

export const measured = {
  measurements: Type.Unsafe<Measurement[]>({ type: "array", items: { type: "object", required: ["id", "value"] } }),
  /** A path below the acceptance folder. Absent where no command could be run. */
  evidence: Optional(Text({ pattern: "^attempts(/[\\w-][\\w.-]*)+$" })),
};

export function entry<K extends string, P extends TProperties>(kind: K, properties: P) {
  return Type.Object({ kind: Type.Literal(kind), at: Text(), ...properties });
}

const Reading = entry("reading", {
  node: Text(),
  probes: List(Text()),
  ...measured,
  /** For the reading that a run begins with: how to address the node, and the recipe of each gate that judges it. */
  facts: Optional(Type.Unsafe<Facts>({ type: "object" })),
  recipes: Optional(Type.Record(Text(), Text())),
  /** The length of the watch that its run was asked for. */
  watchSeconds: Optional(Figure()),
  /** The load windows that it closes. */
  closes: Optional(List(Figure())),
  watchedSeconds: Optional(Figure()),
  /** In a soak: the time of the last sample that showed no fault. */
  cleanAt: Optional(Text()),
});

/** Opens a load window, from the node's latest reading. A node has one in an attempt at most, which gives it its number. */
const Window = entry("window", { node: Text(), load: Flag() });

/** A gate begins to load its nodes. If it is cut short, nothing else tells that it ran. */
const Load = entry("load", { gate: Text() });

const Result = entry("result", {
  gate: Text(),
  node: Text(),
  recipe: Text(),
  ms: Figure(),
  ...measured,
  /** Its measurements are in the node's latest reading. */
  fromReading: Optional(Flag()),
  /** The load window that it was measured in. */
  window: Optional(Figure()),
  /** For a soak: the attempt that gave its first segment, and the most hosts that its all-reduce has had. */
  soak: Optional(Type.Object({ begunIn: Figure(), widestJob: Figure() })),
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
  /** The load window that its jobs run in, on each of their hosts. */
  window: Optional(Figure()),
});
const Launch = entry("launch", {
  gate: Text(),
  test: Text(),
  hosts: List(Text()),
  round: Figure(),
  ms: Figure(),
  ...measured,
});
/** One look at every InfiniBand fabric that some nodes are on. */
const Scan = entry("scan", {
  gate: Text(),
  /** The nodes whose rails are all on these fabrics. */
  nodes: List(Text()),
  fabrics: List(Type.Unsafe<Fabric>({ type: "object", required: ["switches", "links", "counts"] })),
  /** The network was loaded or watched since the scan before. */
  afterLoad: Optional(Flag()),
  /** No node's result was due. */
  routine: Optional(Flag()),
});
const End = entry("end", { interrupted: Flag() });

export const ENTRY_SCHEMAS = {
  reading: Reading,
  window: Window,
  load: Load,
  result: Result,
  series: Series,
  launch: Launch,
  scan: Scan,
  end: End,
};

type Kinds = { [K in keyof typeof ENTRY_SCHEMAS]: Static<(typeof ENTRY_SCHEMAS)[K]> };
export type NewEntry = { [K in keyof Kinds]: Omit<Kinds[K], "at"> }[keyof Kinds];

/** A line of an attempt's log, with its attempt's number and its place in the whole record. */
export type Entry<K extends keyof Kinds = keyof Kinds> = Kinds[K] & { attempt: number; seq: number };

export interface Attempt extends AttemptHead {
  number: number;
  entries: Entry[];
  /** The last one that a run was given. It holds for the later attempts too. */
  baseline?: Snapshot;
}

/** What an attempt was asked for, from its `request`. */
export function optionsOf({ request }: Attempt): { gate?: string; nodes?: string; watch?: string; keepGoing: boolean } {
  const [gate, nodes, watch] = ["gate", "nodes", "watch"].map(
    (name) => new RegExp(`--${name} (.+?)(?= --|$)`, "s").exec(request)?.[1],
  );
  return { gate, nodes, watch, keepGoing: request.includes("--keep-going") };
}

/** An acceptance folder as read. */
export interface AcceptanceRecord {
  folder: string;
  header: Header;
  attempts: Attempt[];
}

export function entriesOf<K extends keyof Kinds>(attempts: Attempt[], kind: K): Entry<K>[] {
  return attempts.flatMap(({ entries }) => entries.filter((entry) => entry.kind === kind)) as unknown as Entry<K>[];
}

export function latestAttempt({ folder, attempts }: AcceptanceRecord): Attempt {
  const attempt = attempts.at(-1);
  if (!attempt) throw new InputError(`${folder} holds no attempt yet. Start with \`ladder run\`.`);
  return attempt;
}

/** The totals of the nodes that are still in a soak, as lines of the log. It is replaced after each segment. */
export const UNFINISHED_FILE = "unfinished.jsonl";

export function attemptFolder(number: number): string {
  return `attempts/${String(number).padStart(4, "0")}`;
}
