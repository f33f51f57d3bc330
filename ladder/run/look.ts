// One reading of some nodes that may be at work. It applies no load, takes no lock and stores nothing.

import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import { shortName } from "../../parsers/text.ts";
import { InputError } from "../input-error.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { Plan } from "../inventory/plan.ts";
import { Exceptions } from "../judge/exceptions.ts";
import { gatesWithoutLoad, type Look } from "../judge/health.ts";
import { TOOL_ERROR } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import { forEach, type NodeAccess, runOn } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import { withAccess } from "./access.ts";
import { type ReadingWork, readNodes } from "./read-nodes.ts";
import { ToolsFolders } from "./tools-folder.ts";

/** Shares of the time for all: for one command, and until the end of each round. The rest is for starting and judging. */
const SHARES = { command: 0.5, rounds: [0.65, 0.9] };

/** Without what only a load needs, so that no image is pulled and no benchmark's options are read. */
export function withoutLoad(plan: Plan): Plan {
  const { kubernetes, specs } = plan;
  const hostSpecs = Object.entries(specs).map(([group, spec]) => {
    return [group, { ...spec, versions: { ...spec.versions, imageCuda: undefined, imageNccl: undefined } }];
  });
  return {
    ...plan,
    ...{ fabric: undefined, rdma: undefined, dcgm: undefined, soak: undefined },
    kubernetes: kubernetes && { ...kubernetes, loadImage: undefined },
    specs: Object.fromEntries(hostSpecs),
  };
}

/** The plan of one node that reads itself. It has no way to its BMC or to a scheduler. */
export function fromWithin(plan: Plan, name: string): Plan {
  const specs = Object.entries(plan.specs).map(([group, spec]) => {
    return [group, { ...spec, versions: { ...spec.versions, redfish: {} } }];
  });
  return {
    ...plan,
    transport: "local",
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

async function runSiteChecks(
  access: NodeAccess,
  target: Target,
  signal: AbortSignal,
): Promise<Record<string, Measurement[]>> {
  const exceptions = new Exceptions(access.plan, new Date());
  const gates = gatesWithoutLoad(access.plan).flatMap((gate) =>
    gate.kind === "node" && !exceptions.gateSkip(gate.id, target.name) ? gate : [],
  );
  const measured = await forEach(access, gates, async (gate) => {
    const sheet = await runOn(access, target, gate.commands(target), signal);
    if (!sheet.has(TOOL_ERROR)) gate.measure(sheet, target);
    return [gate.id, sheet.measurements];
  });
  return Object.fromEntries(measured);
}

/**
 * The plan has been through `withoutLoad`. With `seconds` it ends within them, whatever hangs. A node that Ctrl-C kept
 * from being read says so.
 */
export function lookAt(plan: Plan, nodes: string[], stop: AbortSignal, seconds?: number): Promise<Map<string, Look>> {
  const endOf = (share: number): AbortSignal => {
    const end = new AbortController();
    setMaxListeners(0, end.signal);
    stop.addEventListener("abort", () => end.abort());
    setTimeout(() => end.abort(new DOMException("", "TimeoutError")), share * (seconds ?? 0) * 1000).unref();
    return end.signal;
  };
  const hurry = (seconds && SHARES.rounds.map(endOf)) as ReadingWork["hurry"];
  const query = Math.min(durationSeconds(plan.deadlines.query), SHARES.command * (seconds ?? Number.POSITIVE_INFINITY));
  const folders = new ToolsFolders(plan);
  return withAccess({ ...plan, deadlines: { ...plan.deadlines, query: `${query}s` } }, stop, async (access) => {
    const troubles = [{ id: TOOL_ERROR, value: "the check was interrupted" }];
    const looks = new Map(nodes.map((node): [string, Look] => [node, { troubles }]));
    const pending: Promise<unknown>[] = [];
    await readNodes(access, nodes, { folders, known: new Map(), keep() {}, hurry }, (first) => {
      if (!first.target) return void looks.set(first.node, first);
      const ran = runSiteChecks(access, first.target, hurry?.[1] ?? stop);
      pending.push(ran.then((ofSiteChecks) => looks.set(first.node, { ...first, ofSiteChecks })));
    });
    await Promise.all(pending);
    return looks;
  });
}
