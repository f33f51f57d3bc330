import type { Plan } from "../../inventory/plan.ts";
import type { RolloutSettings } from "../../inventory/rollout.ts";
import type { KubernetesSettings } from "../../inventory/schemas/kubernetes.ts";
import { Kubectl, KubernetesError } from "../../remote/kubernetes/kubectl.ts";
import { RUN_LABEL } from "../../remote/kubernetes/manifests.ts";
import { CORDON_NOTES, type KubeNode, NodeList } from "../../remote/kubernetes/nodes.ts";
import { quoteAll } from "../../remote/shell.ts";
import { BEING_UPGRADED, type Drain, type Scheduler, SchedulerError, type SchedulerView } from "./scheduler.ts";

/** Their pods start again elsewhere. Any other pod is a job, which an eviction would end for good. */
const OF_A_SERVICE = ["ReplicaSet", "StatefulSet", "ReplicationController"];
/** Their pods belong to the node, and come back with it. */
const OF_THE_NODE = ["DaemonSet", "Node"];

const POD_FIELDS = [
  ".metadata.namespace",
  ".metadata.name",
  ".status.phase",
  ".metadata.deletionTimestamp",
  ".metadata.ownerReferences[?(@.controller==true)].kind",
  `.metadata.labels.${RUN_LABEL}`,
  ".spec.volumes[*].emptyDir",
];

/** The plan with a section `kubernetes`, where the cluster is only the scheduler and has none. */
export function withScheduler(plan: Plan, { context }: RolloutSettings): Plan {
  return { ...plan, kubernetes: plan.kubernetes ?? ({ context, namespace: "default" } as KubernetesSettings) };
}

/** `kubectl drain` would evict jobs, and refuse the ladder's own pods. So pods are asked to leave one by one. */
export class Kubernetes implements Scheduler {
  private readonly kubectl: Kubectl;

  /** The plan has been through `withScheduler` and `withContext`. */
  constructor(
    private readonly plan: Plan,
    private readonly settings: RolloutSettings,
    private readonly id: string,
  ) {
    this.kubectl = new Kubectl(plan);
  }

  async viewOf(nodes: string[]): Promise<Map<string, SchedulerView>> {
    const found = await this.find(nodes);
    return new Map(nodes.map((node) => [node, this.standingOf(found.get(node))]));
  }

  async drain(drains: Drain[]): Promise<void> {
    const found = await this.find(drains.map(({ node }) => node));
    for (const { node, reason } of drains) {
      const own = found.get(node);
      if (own && !this.standingOf(own).heldByOther) await this.call(this.patch(own.name, reason));
    }
  }

  async occupants(nodes: string[], overdue: string[]): Promise<Map<string, string[]>> {
    const each = [...(await this.find(nodes))].map(async ([node, { name }]): Promise<[string, string[]]> => {
      const pods = await this.asked(this.kubectl.list(podsOn(name), POD_FIELDS));
      const staying = await Promise.all(pods.map((pod) => this.askToLeave(pod, overdue.includes(node))));
      return [node, staying.flatMap((why) => why ?? [])];
    });
    return new Map(await Promise.all(each));
  }

  /** The ladder's pods name their node, so a cordon does not keep them off. */
  async reserve(): Promise<undefined> {}

  async unreserve(): Promise<void> {}

  async release(nodes: Map<string, SchedulerView>): Promise<void> {
    const ours = [...nodes].flatMap(([node, { isOurs }]) => (isOurs ? node : []));
    for (const { name } of (await this.find(ours)).values()) await this.call(this.patch(name));
  }

  describe(_: number, nodes: string[]): ReturnType<Scheduler["describe"]> {
    const names = this.plan.nodes.flatMap(({ name, launchAs = name }) => (nodes.includes(name) ? launchAs : []));
    const typed = (words: string[]): string => quoteAll(["kubectl", ...words]);
    return {
      drain: [
        ...names.flatMap((name) => [typed(this.patch(name, BEING_UPGRADED)), typed(["get", ...podsOn(name)])]),
        typed(evictionOf("NAMESPACE", "EACH_POD_OF_A_SERVICE")),
      ],
      reserve: [],
      unreserve: [],
      release: names.map((name) => typed(this.patch(name))),
    };
  }

  private standingOf(node: KubeNode | undefined): SchedulerView {
    const isOurs = !!node?.isCordoned && node.cordonedBy === this.id;
    return {
      isOurs,
      heldByOther: node?.isCordoned && !isOurs ? "it is cordoned" : undefined,
      whyDown: node ? node.whyNotReady : "Kubernetes has no node of this name",
    };
  }

  /** Returns the pod and why it is still there, or nothing if it is not in the way. */
  private async askToLeave(pod: string[], isOverdue: boolean): Promise<string | undefined> {
    const [namespace = "", name = "", phase, deleted, owner = "", isOurs, emptyDirs] = pod;
    if (isOurs || OF_THE_NODE.includes(owner) || phase === "Succeeded" || phase === "Failed") return undefined;
    const { allow } = this.settings;
    const stays = (why: string): string => `pod ${namespace}/${name} (${why})`;
    if (deleted) return stays("it is ending");
    if (!OF_A_SERVICE.includes(owner) && !(isOverdue && allow.includes("kill-jobs"))) return stays("a job");
    if (emptyDirs && !allow.includes("delete-pod-data")) return stays("it has data in an emptyDir");
    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
    const { ok, said } = await this.kubectl.once(evictionOf(namespace, name), JSON.stringify(eviction));
    const complaint = said.at(-1) ?? "";
    if (ok || complaint.startsWith("NotFound")) return stays("it is ending");
    if (/cannot create resource/.test(complaint)) throw new SchedulerError(`${complaint}. ${GRANT}`);
    if (!/disruption ?budget/i.test(said.join())) return stays(complaint);
    if (isOverdue && allow.includes("force-eviction"))
      await this.call(["delete", "pod", name, `--namespace=${namespace}`, "--wait=false", "--ignore-not-found"]);
    return stays("its disruption budget allows no eviction");
  }

  /** With no reason it lifts the cordon. */
  private patch(name: string, reason?: string): string[] {
    const annotations = { [CORDON_NOTES.owner]: reason ? this.id : null, [CORDON_NOTES.reason]: reason ?? null };
    const patch = { metadata: { annotations }, spec: { unschedulable: !!reason } };
    return ["patch", "node", name, "--type=merge", "-p", JSON.stringify(patch)];
  }

  /** By the inventory's names, from a list that is fetched now. */
  private async find(nodes: string[]): Promise<Map<string, KubeNode>> {
    const all = await this.asked(new NodeList(this.kubectl, this.plan.nodes).list());
    return new Map([...all].filter(([node]) => nodes.includes(node)));
  }

  private call(words: string[]): Promise<string> {
    return this.asked(this.kubectl.call(words));
  }

  private asked<T>(answer: Promise<T>): Promise<T> {
    return answer.catch((error: unknown) => {
      if (!(error instanceof KubernetesError)) throw error;
      throw new SchedulerError(`Kubernetes: ${error.message}${/forbidden/i.test(error.message) ? `. ${GRANT}` : ""}`);
    });
  }
}

const GRANT = "A rollout must be allowed to get, list and patch nodes, to list all pods, and to create pods/eviction";

function podsOn(node: string): string[] {
  return ["pods", "--all-namespaces", `--field-selector=spec.nodeName=${node}`];
}

function evictionOf(namespace: string, pod: string): string[] {
  return ["create", "--raw", `/api/v1/namespaces/${namespace}/pods/${pod}/eviction`, "-f", "-"];
}
