// One reading of some nodes that may be at work. It applies no load, takes no lock and stores nothing.

import { hostname } from "node:os";
import { shortName } from "../../parsers/text.ts";
import { InputError } from "../input-error.ts";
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

/** Without what only a load needs, so that no image is pulled and no benchmark's options are read. */
export function withoutLoad(plan: Plan): Plan {
  const { kubernetes, specs } = plan;
  const hostSpecs = Object.entries(specs).map(([group, spec]) => {
    return [group, { ...spec, versions: { ...spec.versions, imageCuda: undefined, imageNccl: undefined } }];
  });
  return {
    ...plan,
    ...{ fabric: undefined, rdma: undefined, dcgm: undefined, soak: undefined },
    nccl: {
      ...plan.nccl,
      env: Object.fromEntries(Object.entries(plan.nccl.env).filter(([, value]) => typeof value === "string")),
    },
    kubernetes: kubernetes && { ...kubernetes, loadImage: undefined },
    specs: Object.fromEntries(hostSpecs),
  };
}

/** The plan of one node that reads itself. It has no way to its BMC or to a scheduler, and may lack the controller's variables. */
export function fromWithin(plan: Plan, name: string): Plan {
  const specs = Object.entries(plan.specs).map(([group, spec]) => {
    return [group, { ...spec, versions: { ...spec.versions, redfish: {} } }];
  });
  return {
    ...plan,
    transport: "local",
    env: Object.fromEntries(
      Object.entries(plan.env).filter(([, value]) => typeof value === "string" || process.env[value.fromEnv]),
    ),
    kubernetes: undefined,
    launcher: { ...plan.launcher, type: "mpirun" },
    nodes: plan.nodes.map((node) => (node.name === name ? { ...node, bmc: undefined } : node)),
    specs: Object.fromEntries(specs),
  };
}

/** This machine's name in the inventory. */
export function ownName(plan: Plan): string {
  const names = [process.env.SLURMD_NODENAME, hostname(), shortName(hostname())].flatMap((name) => name ?? []);
  for (const own of names.map((name) => name.toLowerCase())) {
    const node = plan.nodes.find(({ name, launchAs = name, address = name }) =>
      [name, shortName(name), launchAs, address].some((one) => one.toLowerCase() === own),
    );
    if (node) return node.name;
  }
  throw new InputError(`--local: the inventory has no node called ${hostname()}. Give its name there with --nodes.`);
}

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
