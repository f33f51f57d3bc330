// One reading of some nodes that may be at work. It applies no load, takes no lock and stores nothing.

import type { Plan } from "../inventory/plan.ts";
import { Exceptions } from "../judge/exceptions.ts";
import { gatesWithoutLoad, type Look } from "../judge/health.ts";
import { TOOL_ERROR } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import { forEach, type NodeAccess, runOn } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import { withAccess } from "./access.ts";
import { type FirstReading, readNodes } from "./read-nodes.ts";
import { ToolsFolders } from "./tools-folder.ts";

/** Each is cut off after `mostSeconds`, if its own deadline is later. */
export async function runSiteChecks(
  access: NodeAccess,
  target: Target,
  signal: AbortSignal,
  mostSeconds = Number.POSITIVE_INFINITY,
): Promise<Record<string, Measurement[]>> {
  const exceptions = new Exceptions(access.plan, new Date());
  const gates = gatesWithoutLoad(access.plan).flatMap((gate) =>
    gate.kind === "node" && !exceptions.gateSkip(gate.id, target.name) ? gate : [],
  );
  const measured = await forEach(access, gates, async (gate) => {
    const commands = gate.commands(target).map((one) => ({ ...one, seconds: Math.min(one.seconds, mostSeconds) }));
    const sheet = await runOn(access, target, commands, signal);
    if (!sheet.has(TOOL_ERROR)) gate.measure(sheet, target);
    return [gate.id, sheet.measurements];
  });
  return Object.fromEntries(measured);
}

/** Reads nodes as a run would, and runs the site checks that need no load. Ctrl-C leaves some out. */
export function lookAt(plan: Plan, nodes: string[], stop: AbortSignal): Promise<Map<string, Look>> {
  const work = { folders: new ToolsFolders(plan), known: new Map(), keep() {} };
  return withAccess(plan, stop, async (access) => {
    const firsts: FirstReading[] = [];
    await readNodes(access, nodes, work, (first) => firsts.push(first));
    const looks = await forEach(
      access,
      firsts,
      async (first): Promise<[string, Look]> => [
        first.node,
        first.target ? { ...first, ofSiteChecks: await runSiteChecks(access, first.target, stop) } : first,
      ],
    );
    return new Map(looks);
  });
}
