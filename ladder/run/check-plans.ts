// The plan, cut down to what `ladder check` and a rollout's watch can use.

import { hostname } from "node:os";
import { shortName } from "../../parsers/text.ts";
import { InputError } from "../input-error.ts";
import type { Plan } from "../inventory/plan.ts";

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
