// One run's pods. Each is made when a command first needs it, and again if it was lost.

import { setTimeout as sleep } from "node:timers/promises";
import { cached } from "../../collections.ts";
import { durationSeconds } from "../../inventory/duration.ts";
import { gpuCount, nodeNamed, type Plan, type PlanNode, specOf } from "../../inventory/plan.ts";
import type { Place } from "../batch-script.ts";
import type { Connection, Offer } from "../connection.ts";
import { Creator } from "./creator.ts";
import { Kubectl, KubernetesError } from "./kubectl.ts";
import { Lease } from "./lease.ts";
import { COMPUTE_DOMAIN_API, computeDomainManifest, type Owner, type PodOrder, podManifest } from "./manifests.ts";
import { CHECK_KUBELET, GPU_RESOURCE, isRestarting, type ListedNode, NodeList, offerOf } from "./nodes.ts";
import { Pod, titleOf } from "./pod.ts";
import { untilRunning } from "./pod-start.ts";
import { hasLeft, PodStates } from "./pod-states.ts";

/** How old the list of nodes may be, for what it says now, and for what seldom changes. */
const FRESH_MS = 1000;
const RECENT_MS = 60_000;

const SLOW_START_MS = 30_000;

/** A pod's own deadline only stands behind the lease. A pod that reaches it is replaced. */
const POD_SECONDS = 24 * 3600;

export async function hasComputeDomains(kubectl: Kubectl): Promise<boolean> {
  return kubectl.call(["get", "--raw", `/apis/${COMPUTE_DOMAIN_API}`]).then(
    (text) => text.includes('"computedomains"'),
    (error: Error) => (error.message.startsWith("NotFound") ? false : Promise.reject(error)),
  );
}

export class Pods {
  private readonly kubectl: Kubectl;
  private readonly creator: Creator;
  private readonly lease: Lease;
  private readonly states: PodStates;
  private readonly nodes: NodeList;
  /** By place and node: the pod that is there or on its way. */
  private readonly pods = new Map<string, Promise<Pod | undefined>>();
  private readonly loadPods = new Map<string, Pod>();
  private readonly awaySince = new Map<string, number>();
  private readonly folders = new Map<string, string>();
  private readonly domains = new Map<Owner, Promise<string | undefined>>();
  private made = 0;
  private hasTold = false;

  constructor(
    private readonly plan: Plan,
    private readonly notice: (text: string) => void,
  ) {
    this.kubectl = new Kubectl(plan);
    this.creator = new Creator(this.kubectl);
    this.lease = new Lease(this.kubectl, this.creator);
    this.states = new PodStates(this.kubectl, this.lease.run);
    this.nodes = new NodeList(this.kubectl, plan.nodes);
  }

  /** The node's pods that are made from now on see this folder of its host. */
  share(node: string, folder: string): void {
    this.folders.set(node, folder);
  }

  /** Rejects with a KubernetesError. */
  connect(node: string, place: Place): Promise<Connection> {
    return this.start(node, place).catch(async (error: unknown) => {
      const wasTooEarly = place === "load" && isRestarting(await this.nodes.find(node, FRESH_MS));
      return wasTooEarly && !isRestarting(await this.settled(node)) ? this.start(node, place) : Promise.reject(error);
    });
  }

  async offer(name: string): Promise<Offer> {
    const node = await this.settled(name);
    if (node.whyNotReady) throw new KubernetesError(node.whyNotReady, CHECK_KUBELET);
    return offerOf(node, node.resources);
  }

  /** Ends the load that a dead run or a broken connection left on this node, lest it be taken for someone's job. */
  async sweep(node: string): Promise<void> {
    await this.lease.clearDeadRuns();
    await this.loadPods.get(node)?.sweep();
  }

  /** Rejects with a KubernetesError if something may be left. */
  close(): Promise<void> {
    // The API server deletes one pod after the other.
    this.kubectl.close(3000 + 50 * this.made);
    return this.lease.end();
  }

  private async start(node: string, place: Place): Promise<Pod> {
    const key = `${place} ${node}`;
    const before = this.pods.get(key) ?? Promise.resolve(undefined);
    const made = before.then((last) => (last?.alive() ? last : this.replace(last, node, place)));
    this.pods.set(
      key,
      made.catch(() => before),
    );
    const pod = await made;
    if (place === "load") this.loadPods.set(node, pod);
    const slow = setTimeout(() => this.tellOfSlowStart(), SLOW_START_MS).unref();
    await untilRunning(this.kubectl, this.states, pod.name, titleOf(place)).finally(() => clearTimeout(slow));
    return pod;
  }

  /** The node once its kubelet and its device plugins are back. They are waited for once in each outage. */
  private async settled(name: string): Promise<ListedNode> {
    for (; ; await sleep(2 * FRESH_MS)) {
      const node = await this.nodes.find(name, FRESH_MS);
      const since = cached(this.awaySince, name, Date.now);
      if (!isRestarting(node)) this.awaySince.delete(name);
      if (!isRestarting(node) || this.kubectl.isClosing || Date.now() - since > this.kubectl.reconnectMs) return node;
    }
  }

  private tellOfSlowStart(): void {
    const { startDeadline } = this.kubectl.settings;
    if (!this.hasTold)
      this.notice(`Waiting for pods to start, for up to ${startDeadline}. An image's first pull can take minutes.`);
    this.hasTold = true;
  }

  private async readyNode(name: string, mostAgeMs: number): Promise<ListedNode> {
    const known = await this.nodes.find(name, mostAgeMs);
    const node = known.whyNotReady ? await this.nodes.find(name, FRESH_MS) : known;
    if (node.whyNotReady) throw new KubernetesError(node.whyNotReady, CHECK_KUBELET, "unreachable");
    return node;
  }

  private async replace(last: Pod | undefined, name: string, place: Place): Promise<Pod> {
    const { kubectl, states, plan } = this;
    const node = await this.readyNode(name, last ? FRESH_MS : RECENT_MS);
    for (const since = Date.now(); last && !hasLeft(states.of(last.name)) && Date.now() - since < kubectl.connectMs; )
      await states.change(last.name);
    const owner = await this.lease.owner();
    const order: PodOrder = {
      name: `ladder-${owner.run}-${place}-${++this.made}`,
      place,
      node: node.name,
      seconds: POD_SECONDS + 2 * Math.ceil(durationSeconds(plan.soak?.duration ?? "1s")),
      folder: this.folders.get(name),
    };
    if (place === "load") {
      const spec = specOf(plan, nodeNamed(plan, name) as PlanNode);
      order.resources = { ...node.resources, [GPU_RESOURCE]: String(gpuCount(spec)) };
      order.computeDomain = spec.traits.multiNodeNvlink ? await this.computeDomain(owner) : undefined;
    }
    const whyNotReady = (): Promise<string | undefined> =>
      this.nodes.find(name, FRESH_MS).then(
        (now) => now.whyNotReady,
        () => undefined,
      );
    await this.creator.create(podManifest(order, owner, kubectl.settings));
    return new Pod(order.name, place, { kubectl, states, whyNotReady, owner, usesDcgm: !!(plan.dcgm || plan.soak) });
  }

  /** Its name, where the cluster has them. One serves all racks: NVIDIA's driver keeps each NVLink domain apart. */
  private computeDomain(owner: Owner): Promise<string | undefined> {
    return cached(this.domains, owner, async () => {
      if (!(await hasComputeDomains(this.kubectl))) return undefined;
      const name = `ladder-${owner.run}-nvlink-${++this.made}`;
      await this.creator.create(computeDomainManifest(name, owner));
      this.lease.hasComputeDomain = true;
      return name;
    });
  }
}
