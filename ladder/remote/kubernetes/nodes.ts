// The cluster's Node objects: whether each is ready, and what it offers to pods.

import type { KubernetesSettings } from "../../inventory/schema.ts";
import type { Offer } from "../connection.ts";
import { type Kubectl, KubernetesError } from "./kubectl.ts";

export interface KubeNode {
  name: string;
  labels: Record<string, string>;
  allocatable: Record<string, string>;
  /** Absent if it is ready. */
  whyNotReady?: string;
}

export async function listNodes(kubectl: Kubectl, selector?: string): Promise<KubeNode[]> {
  const fields = [
    ".metadata.name",
    ".metadata.labels",
    ".status.allocatable",
    '.status.conditions[?(@.type=="Ready")]',
  ];
  const rows = await kubectl.list(["nodes", "--chunk-size=0", ...(selector ? [`--selector=${selector}`] : [])], fields);
  return rows.map(([name = "", ...maps]) => {
    const [labels, allocatable, ready] = maps.map((text) => JSON.parse(text || "{}"));
    const why = `the node is not Ready: ${ready.reason ?? "no kubelet has reported"}: ${ready.message ?? ""}`;
    return { name, labels, allocatable, whyNotReady: ready.status === "True" ? undefined : why.replace(/: $/, "") };
  });
}

export const CHECK_KUBELET = "Check that the node is powered on, that its kubelet runs, and the path to it.";

/** One list serves all the nodes that ask at about the same time. */
export class NodeList {
  private last?: { askedAt: number; isAnswered: boolean; nodes: Promise<Map<string, KubeNode>> };

  constructor(private readonly kubectl: Kubectl) {}

  /** The node that has the first of these names. Rejects with a KubernetesError. */
  async find(names: string[], mostAgeMs: number): Promise<KubeNode> {
    if (!this.last || (this.last.isAnswered && Date.now() - this.last.askedAt > mostAgeMs)) {
      const nodes = listNodes(this.kubectl).then((all) => new Map(all.map((node) => [node.name, node])));
      const last = { askedAt: Date.now(), isAnswered: false, nodes };
      nodes.then(
        () => Object.assign(last, { isAnswered: true }),
        () => Object.assign(last, { isAnswered: true, askedAt: 0 }),
      );
      this.last = last;
    }
    const nodes = await this.last.nodes;
    const [node] = names.flatMap((name) => nodes.get(name.toLowerCase()) ?? []);
    if (node) return node;
    throw new KubernetesError(
      `the context ${this.kubectl.settings.context} has no node of this name`,
      "Check the context. If `kubectl get nodes` calls it otherwise, give that name as its `launchAs`.",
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

/** What a load pod asks of this node besides its GPUs. */
export function resourcesOf({ allocatable }: KubeNode, { resources }: KubernetesSettings): Record<string, string> {
  const found = Object.entries(allocatable).flatMap(([name, offered]) =>
    SHARED_RDMA.test(name) ? [[name, "1"]] : WHOLE_RDMA.test(name) ? [[name, countOf(offered) ? offered : "1"]] : [],
  );
  return resources ?? Object.fromEntries(found);
}

export function offerOf(node: KubeNode, settings: KubernetesSettings): Offer {
  const devices = Object.entries(resourcesOf(node, settings)).filter(([name]) => name.includes("/"));
  return {
    gpus: { name: GPU_RESOURCE, offered: countOf(node.allocatable[GPU_RESOURCE]) },
    rdma: devices.map(([name, needed]) => ({
      name,
      needed: countOf(needed),
      offered: countOf(node.allocatable[name]),
    })),
  };
}
