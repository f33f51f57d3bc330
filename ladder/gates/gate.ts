import type { Plan, Policy, Spec } from "../inventory/plan.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import type { Workload } from "../jobs/workload.ts";
import type { Area } from "../model/kind.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Probe } from "../probes/probe.ts";
import type { Sheet } from "../probes/sheet.ts";
import type { Setup, Target } from "../probes/target.ts";
import type { Command } from "../remote/batch-script.ts";
import type { GateRule } from "../rules/gate-rule.ts";

export type Scope = (string | [what: string, amount: number])[];

interface GateBase {
  id: string;
  title: string;
  /** The areas whose change makes its result stale, and explains its repair. All of them, unless given. */
  dependsOn?: readonly Area[];
  /** It works the GPUs, so they must be idle, and it runs inside a load window. */
  load?: boolean;
  /** It applies no load, and still needs the GPUs as a job has them. */
  usesCuda?: true;
  /** The inventory defines it, and no release does. */
  ofTheSite?: true;
  /** Of several numbers that its command prints, the one that is stored. */
  keeps?: "lowest" | "highest";
  /** The programs that it needs. Each inner list holds alternatives. */
  tools?(spec: Spec, plan: Plan): ToolName[][];
  /** The errors of programs that are there, in a build that will not do. */
  unfitTools?(target: Target): Measurement[];
  /** Everything but hardware and tools that a result depends on. When it changes, the result is stale. */
  recipe?(setup: Setup): unknown;
  /** What the inventory has it try, besides its checks and the rails. To leave one out or lower it after a failure is to loosen it. */
  scope?(spec: Spec, plan: Plan): Scope;
  /** Its commands as a report shows them. */
  method?(target: Target): string[];
  /** A sentence on what its tool chose to leave out, given what it measured on all nodes. */
  leftUntested?(measurements: Measurement[]): string | undefined;
  rules(spec: Spec, policy: Policy): GateRule[];
}

/** It judges the reading that each run begins with. */
export interface ReadingGate extends GateBase {
  kind: "reading";
  /** The probes whose failure is the gate's error. */
  needs: Probe[];
  /** The probes whose failure only leaves their measurements unread. */
  reads: Probe[];
  /** Neither a restart of the node nor a link that went down and came back can change what it judges. */
  outlastsRestarts?: true;
}

/** One batch of commands of its own on each node, and the measurements read from them. */
export interface NodeGate extends GateBase {
  kind: "node";
  commands(target: Target): Command[];
  measure(sheet: Sheet, target: Target): void;
}

/** Jobs across nodes, in rounds. */
export interface GroupGate extends GateBase {
  kind: "group";
  groups: "pairs" | "units";
  /** Its jobs measure each rail apart. Its workloads are then those within a leaf, across leaves, and to host memory. */
  byRail?: true;
  workloads(spec: Spec, policy: Policy): Workload[];
}

/** Hours of load in segments. A node's result is the total of its segments, in this run and in those that it continues. */
export interface SoakGate extends GateBase {
  kind: "soak";
}

/** It judges the difference across each load window. */
export interface WindowGate extends GateBase {
  kind: "window";
  /** The probes without which a window can be neither opened nor closed. */
  needs: Probe[];
}

/** It holds the other gates' speeds against those of a baseline. */
export interface BaselineGate extends GateBase {
  kind: "baseline";
}

/** It judges the switches and the links between them, from one scan for all the nodes of a fabric. */
export interface ScanGate extends GateBase {
  kind: "scan";
}

export type Gate = ReadingGate | ScanGate | NodeGate | GroupGate | SoakGate | WindowGate | BaselineGate;

/** For work that stays off the network. */
export const INSIDE_THE_NODE: Area[] = ["gpu", "host", "software"];

/** Whether its programs run where a job's would. */
export function runsLikeAJob({ load, usesCuda }: Gate): boolean {
  return !!load || !!usesCuda;
}

export function dependsOn(gate: Gate, area: Area): boolean {
  return gate.dependsOn?.includes(area) ?? true;
}

/** Whether its results hold speeds that a later acceptance can be held to. */
export function measuresSpeeds({ kind }: Gate): boolean {
  return kind === "node" || kind === "group" || kind === "soak";
}
