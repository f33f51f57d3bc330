import { durationSeconds } from "../inventory/duration.ts";
import type { Plan, Spec } from "../inventory/plan.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Command } from "../remote/batch-script.ts";
import { quote } from "../remote/shell.ts";
import type { Facts } from "./facts.ts";
import type { Rail, RailChoice } from "./rails.ts";

/** All of a node that a gate's recipe may depend on. Most nodes of a cluster have the same. */
export interface Setup {
  plan: Plan;
  spec: Spec;
  hasBmc: boolean;
  facts: Pick<Facts, "tools" | "ncclSettings" | "imageDigest">;
  railChoice: RailChoice;
}

/** A node as a gate sees it. */
export interface Target extends Setup {
  name: string;
  unit: string;
  facts: Facts;
  rails: Rail[];
  /** What the probes measured at the start of its latest run. */
  measurements: Measurement[];
}

export function query({ plan }: Pick<Target, "plan">, name: string, script: string): Command {
  return { name, script, seconds: durationSeconds(plan.deadlines.query), leavesNothing: true };
}

export function gpuQuery(target: Pick<Target, "plan">, name: string, script: string): Command {
  return { ...query(target, name, script), gpu: true };
}

export function benchmark({ plan }: Target, name: string, script: string): Command {
  return { name, script, seconds: durationSeconds(plan.deadlines.benchmark), gpu: true };
}

export function toolPath({ facts, spec }: Pick<Target, "facts" | "spec">, name: ToolName): string {
  return facts.tools[name]?.path ?? spec.tools[name] ?? name;
}

/** The tool's path as a shell word. */
export function tool(target: Target, name: ToolName): string {
  return quote(toolPath(target, name));
}
