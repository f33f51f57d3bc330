import { type Policy, railCount, type Spec } from "../inventory/plan.ts";
import { TOOL_ERROR } from "../model/events.ts";
import type { Area, Kind } from "../model/kind.ts";
import { type Details, type Measurement, measurementOf } from "../model/measurement.ts";
import type { Evidence } from "../remote/batch.ts";
import type { Facts, Port } from "./facts.ts";
import { type Rail, railPart } from "./rails.ts";
import { type Reader, Sheet } from "./sheet.ts";
import type { Setup, Target } from "./target.ts";

/** A value, with what is to be said of it. */
export type Found = Details & { value: Measurement["value"] };

/** A node whose probes have answered. */
export interface ReadNode extends Target {
  /** What another probe of the same reading parsed, if it could. */
  parsed<Parsed>(probe: Probe<Parsed>): Parsed | undefined;
}

/** Takes one measurement from what its probe parsed: once, for each part, or with undefined not at all. */
export type Getter<Parsed> = (parsed: Parsed, node: ReadNode) => Measurement["value"] | Found | Found[] | undefined;

export interface Particulars {
  unit?: string;
  /** Its probe's, unless given. */
  area?: Area | ((measurement: Measurement) => Area);
  /**
   * When two readings of it are held against each other: both between runs and under load, unless given. Never, for a
   * value that drifts by itself, or that only restates others.
   */
  compared?: "between runs" | "under load" | "never";
  /** For a state: it is a little different in every reading, so only its limit tells whether something happened. */
  drifts?: true;
  /** A healthy reading need not hold it. */
  occasional?: true;
  /** For an identity: every such part has one, so a part without it is gone. Otherwise it is only unread. */
  listsParts?: true;
  /** For an identity: no other part in the world has the same. */
  unique?: true;
  /** For an identity: it is unique to a part that several ports may share. */
  sharedSerial?: true;
  /** For a counter: reseating a cable or restarting a switch adds to it. */
  recabling?: "link losses" | "errors";
}

export interface Declaration<Parsed> extends Particulars {
  kind: Kind;
  title: string;
  get: Getter<Parsed>;
}

function declaring(kind: Kind) {
  return <Parsed>(title: string, get: Getter<Parsed>, particulars?: Particulars): Declaration<Parsed> => ({
    kind,
    title,
    get,
    ...particulars,
  });
}

export const identity = declaring("identity");
export const setting = declaring("setting");
export const state = declaring("state");
export const counter = declaring("counter");
export const event = declaring("event");

/** What decides which probes a node is asked. */
export type Asked = Pick<Setup, "spec" | "hasBmc"> & { plan: Policy };

/** One source on a node: its command, its reader, and each measurement that it gives. */
export interface Probe<Parsed = unknown> {
  /** Also the name of its command in the evidence. */
  name: string;
  area: Area;
  applies?(node: Asked): boolean;
  /** Its program need not be there. Where it is not, the report says that this was not tested. */
  adds?: string;
  /** It looks at the programs that apply load, and so runs where they are. */
  place?: "image";
  /** Shell text. The BMC and the scheduler have none: the controller asks them. */
  script?(node: Target): string;
  /** It talks to the GPU driver. */
  gpu?: true;
  /** Its script names the node's GPUs or rails, so it runs once the other probes have told them. */
  needsFacts?: true;
  /** The exit codes that are no error; 0 unless given. */
  exits?: number[] | "any";
  /** What stands for its output where its program is not installed, if that is a valid answer. */
  ifNotInstalled?: Parsed;
  /** Throws Unreadable. The faults that the tool itself reports go on the sheet, and may leave nothing to return. */
  parse(text: string, context: { evidence: Evidence; sheet: Sheet; spec: Spec }): Parsed | undefined;
  /** What it tells about how to address the node. */
  facts?(parsed: Parsed, node: ReadNode): Partial<Facts>;
  measurements: Record<
    string,
    Omit<Declaration<Parsed>, "get"> & { get(...given: Parameters<Getter<Parsed>>): ReturnType<Getter<Parsed>> }
  >;
  /** Why it can measure nothing on this node, though it has answered. */
  obstacle?(parsed: Parsed, node: ReadNode): Found | undefined;
  /** Where one counter's growth can be understood only beside another's. `now` is the later reading. */
  explainGrowth?(grown: Measurement[], now: Measurement[]): Measurement[];
}

/** A virtual machine shows a made-up PCI tree. That alone never makes a check not applicable: the inventory must say so. */
export function onBareMetal<Parsed>(get: Getter<Parsed>): Getter<Parsed> {
  return (parsed, node) => {
    const found = get(parsed, node);
    const isOfNoPart = Array.isArray(found) && !found.length;
    return node.facts.hypervisor && !isOfNoPart ? { value: null, note: "the node is a virtual machine" } : found;
  };
}

export function isBareMetal({ spec }: Pick<Setup, "spec">): boolean {
  return !spec.virtual;
}

export function hasRails({ spec }: Pick<Setup, "spec">): boolean {
  return railCount(spec) !== 0;
}

export function hasLinksGate(node: Asked): boolean {
  return !!node.plan.links && hasRails(node);
}

/** Reads one probe's command. Whatever goes wrong is left on the sheet, as from that probe. */
export function parseWith<Parsed>(probe: Probe<Parsed>, sheet: Sheet, spec: Spec): Parsed | undefined {
  const own = new Sheet(sheet.evidence);
  let parsed = own.find(probe.name).exitCode === 127 ? probe.ifNotInstalled : undefined;
  const read: Reader = (text, evidence) => {
    parsed = probe.parse(text, { evidence, sheet: own, spec });
  };
  if (parsed === undefined) own.read(probe.name, read, probe.exits);
  sheet.measurements.push(...own.measurements.map((one) => ({ ...one, from: probe.name })));
  return parsed;
}

/** All that a probe declares, from what it parsed. */
export function measureWith<Parsed>(probe: Probe<Parsed>, parsed: Parsed, node: ReadNode): Measurement[] {
  const obstacle = probe.obstacle?.(parsed, node);
  if (obstacle) return [measurementOf(TOOL_ERROR, obstacle.value, { from: probe.name, ...obstacle })];
  return Object.entries(probe.measurements).flatMap(([id, { get }]) => {
    const got = get(parsed, node);
    const all = got === undefined ? [] : typeof got === "object" && got ? [got].flat() : [{ value: got }];
    return all.map(({ value, ...details }) => measurementOf(id, value, { from: probe.name, ...details }));
  });
}

/** No value, because another check on the same part fails. */
export const FAILS_ELSEWHERE: Found = { value: null, moot: true };

/** One value for each rail. A rail that the node lacks fails elsewhere. */
export function perRail(rails: Rail[], get: (port: Port) => Found): Found[] {
  return rails.map((rail) => ({ ...(rail.port ? get(rail.port) : FAILS_ELSEWHERE), part: railPart(rail) }));
}
