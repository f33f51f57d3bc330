// The cluster's Node objects: whether each is ready, and what it offers to pods.

import { distinct, groupBy } from "../../collections.ts";
import { isNetworkResource, type PlanNode } from "../../inventory/plan.ts";
import type { Offer } from "../connection.ts";
import { type Kubectl, KubernetesError } from "./kubectl.ts";

export interface KubeNode {
  name: string;
  labels: Record<string, string>;
  allocatable: Record<string, string>;
  /** Absent if it is ready. */
  whyNotReady?: string;
  isCordoned: boolean;
  /** The id of the rollout that cordoned it. */
  cordonedBy?: string;
}

/** A cordon has no owner and no reason, so ours has these annotations. */
export const CORDON_NOTES = { owner: "gpu-ladder/rollout", reason: "gpu-ladder/reason" };

export async function listKubeNodes(kubectl: Kubectl, selector?: string): Promise<KubeNode[]> {
  const fields = [
    ".metadata.name",
    ".spec.unschedulable",
    `.metadata.annotations.${CORDON_NOTES.owner}`,
    ".metadata.labels",
    ".status.allocatable",
    '.status.conditions[?(@.type=="Ready")]',
  ];
  const rows = await kubectl.list(["nodes", "--chunk-size=0", ...(selector ? [`--selector=${selector}`] : [])], fields);
  return rows.map(([name = "", unschedulable, cordonedBy, ...maps]) => {
    const [labels, allocatable, ready] = maps.map((text) => JSON.parse(text || "{}"));
    const why = `the node is not Ready: ${ready.reason ?? "no kubelet has reported"}: ${ready.message ?? ""}`;
    const whyNotReady = ready.status === "True" ? undefined : why.replace(/: $/, "");
    return { name, labels, allocatable, whyNotReady, isCordoned: unschedulable === "true", cordonedBy };
  });
}

export const CHECK_KUBELET = "Check that the node is powered on, that its kubelet runs, and the path to it.";

export interface ListedNode extends KubeNode {
  /** What its load pod requests besides GPUs. */
  resources: Record<string, string>;
}

/** One list serves all the nodes that ask at about the same time. */
export class NodeList {
  private last?: { askedAt: number; isAnswered: boolean; nodes: Promise<Map<string, ListedNode>> };

  constructor(
    private readonly kubectl: Kubectl,
    private readonly planned: PlanNode[],
  ) {}

  /** By its name in the inventory. Rejects with a KubernetesError. */
  async find(name: string, mostAgeMs: number): Promise<ListedNode> {
    if (!this.last || (this.last.isAnswered && Date.now() - this.last.askedAt > mostAgeMs)) {
      const last = { askedAt: Date.now(), isAnswered: false, nodes: this.list() };
      last.nodes.then(
        () => Object.assign(last, { isAnswered: true }),
        () => Object.assign(last, { isAnswered: true, askedAt: 0 }),
      );
      this.last = last;
    }
    const node = (await this.last.nodes).get(name);
    if (node) return node;
    throw new KubernetesError(
      `the context ${this.kubectl.settings.context} has no node of this name`,
      "Check the context. If `kubectl get nodes` calls it otherwise, give that name as its `launchAs`.",
    );
  }

  /** Those of the inventory that the cluster has, by their names in the inventory. */
  async list(): Promise<Map<string, ListedNode>> {
    const all = new Map((await listKubeNodes(this.kubectl)).map((node) => [node.name, node]));
    const found = this.planned.flatMap(({ name, launchAs, address, group }) => {
      const [node] = [launchAs, name, address].flatMap((one = "") => all.get(one.toLowerCase()) ?? []);
      return node ? { name, group, node } : [];
    });
    return new Map(
      [...groupBy(found, ({ group }) => group).values()].flatMap((like) => {
        const resources = this.kubectl.settings.resources ?? usualResources(like.map(({ node }) => node));
        return like.map(({ name, node }): [string, ListedNode] => [name, { ...node, resources }]);
      }),
    );
  }
}

export const GPU_RESOURCE = "nvidia.com/gpu";

/** The shared device plugin's: one of such a resource gives all of its adapters. */
const SHARED_RDMA = /^rdma\//;
/** These count adapters. */
const WHOLE_RDMA = /\/efa$|^nvidia\.com\/(?!gpu|mig)(.*[_.-])?(rdma|roce|hostdev|mlnx|ib)/;

/** Kubernetes prints 1000 as 1k. */
function countOf(quantity = "0"): number {
  return Number.parseInt(quantity, 10) * (quantity.endsWith("k") ? 1000 : 1);
}

/**
 * What load pods ask of like nodes besides their GPUs, unless the inventory says: the RDMA resources that half of them
 * have, in the number that half of them have. So a node with fewer stands out.
 */
export function usualResources(nodes: KubeNode[]): Record<string, string> {
  const names = distinct(nodes.flatMap(({ allocatable }) => Object.keys(allocatable)));
  const usual = names
    .filter((name) => SHARED_RDMA.test(name) || WHOLE_RDMA.test(name))
    .flatMap((name) => {
      const counts = nodes.map(({ allocatable }) => (name in allocatable ? countOf(allocatable[name]) : -1));
      const count = counts.sort((a, b) => a - b)[Math.floor(nodes.length / 2)] ?? -1;
      return count < 0 ? [] : { name, count };
    });
  // A kubelet keeps the name of a plugin that was removed, at 0.
  const inUse = usual.filter(({ name }) => nodes.some(({ allocatable }) => countOf(allocatable[name])));
  return Object.fromEntries(
    (inUse.length ? inUse : usual).map(({ name, count }) => [name, String(SHARED_RDMA.test(name) ? 1 : count || 1)]),
  );
}

export function offerOf({ allocatable }: KubeNode, resources: Record<string, string>): Offer {
  const devices = Object.entries(resources).filter(([name]) => isNetworkResource(name));
  const offered = (name: string): number | null => (name in allocatable ? countOf(allocatable[name]) : null);
  return {
    gpus: { name: GPU_RESOURCE, offered: offered(GPU_RESOURCE) },
    rdma: devices.map(([name, needed]) => ({ name, needed: countOf(needed), offered: offered(name) })),
  };
}

/** A kubelet that has just restarted is not Ready, and then offers no device until its plugins are back. */
export function isRestarting(node: ListedNode): boolean {
  const { gpus, rdma } = offerOf(node, node.resources);
  return !!node.whyNotReady || [gpus, ...rdma].some(({ offered }) => offered === 0);
}
