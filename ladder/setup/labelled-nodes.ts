// Nodes by their Kubernetes labels, and the racks that those labels give.

import { distinct } from "../collections.ts";
import { InputError } from "../input-error.ts";
import type { Plan } from "../inventory/plan.ts";
import { Kubectl } from "../remote/kubernetes/kubectl.ts";
import { listKubeNodes } from "../remote/kubernetes/nodes.ts";

/** No label is standard. One that says "rack" goes first, and then those that stand for a rack on NVL72. */
const RACK_LABELS = [/[/._-]rack([._-]?(id|name))?$|^rack$/i, /\/gce-topology-subblock$/, /^nvidia\.com\/gpu\.clique$/];

export interface LabelledNodes {
  names: string[];
  /** The label that was taken for the rack, and each node's value of it. */
  racks?: { label: string; byNode: Map<string, string> };
}

export async function readSelector(plan: Plan, selector: string, rackLabel?: string): Promise<LabelledNodes> {
  const nodes = await listKubeNodes(new Kubectl(plan), selector).catch(({ message }: Error) => {
    throw new InputError(`--selector: ${message}`);
  });
  if (!nodes.length)
    throw new InputError(`--selector ${selector}: no node of ${plan.kubernetes?.context} has such labels`);
  const known = distinct(nodes.flatMap(({ labels }) => Object.keys(labels))).sort();
  if (rackLabel && !known.includes(rackLabel)) throw new InputError(`--rack-label: no such node has ${rackLabel}`);
  const label = rackLabel ?? RACK_LABELS.flatMap((pattern) => known.filter((one) => pattern.test(one)))[0];
  const placed = nodes.flatMap(({ name, labels }): [string, string][] => {
    const rack = label && labels[label];
    return rack ? [[name, rack]] : [];
  });
  return { names: nodes.map(({ name }) => name), racks: label ? { label, byNode: new Map(placed) } : undefined };
}
