// Waiting for a pod to run, and saying in Kubernetes' own words why it does not.

import { durationSeconds } from "../../inventory/duration.ts";
import { elapsed } from "../../wording.ts";
import { CHECK_ACCESS, type Kubectl, KubernetesError } from "./kubectl.ts";
import { CHECK_KUBELET } from "./nodes.ts";
import { type PodState, type PodStates, whyGone, worded } from "./pod-states.ts";

const CHECK_IMAGE = "Check the image's name, kubernetes.imagePullSecrets, and that the node reaches the registry.";
const FREE_THE_NODE = "End the pods that hold this node's GPUs or RDMA resources, and check its device plugins.";
const READ_EVENTS =
  "Read the namespace's events and the kubelet's log. If the image is only slow to pull, raise kubernetes.startDeadline.";

export function adviceOnLoss(reason: string): string {
  if (/^(OutOf|UnexpectedAdmissionError)/.test(reason)) return FREE_THE_NODE;
  if (/^StartError|\(exit 12[67]\)$/.test(reason))
    return "Check that the image has a shell, and the node's container runtime.";
  return "Find out what ended it, such as a drain, a full disk or a restart of the node. Then run again.";
}

/** The kubelet's next pull may get through. */
const BUSY_REGISTRY =
  /too ?many ?requests|QPS exceeded|: 50[0234] |reset by peer|unexpected EOF|context canceled|failed to copy/i;

interface Hindrance {
  /** Absent where only an event could tell. */
  words?: string;
  advice: string;
  mostMs: number;
}

function hindranceOf({ status }: PodState, { connectMs, reconnectMs, settings }: Kubectl): Hindrance {
  const waiting = status.containerStatuses?.[0]?.state?.waiting;
  const unscheduled = status.conditions?.find((one) => one.type === "PodScheduled" && one.status === "False");
  if (unscheduled) return { words: worded(unscheduled), advice: FREE_THE_NODE, mostMs: reconnectMs };
  if (!waiting)
    return { words: "no kubelet has taken it up", advice: CHECK_KUBELET, mostMs: Math.max(connectMs, reconnectMs) };
  const startMs = durationSeconds(settings.startDeadline) * 1000;
  if (waiting.reason === "ContainerCreating") return { advice: READ_EVENTS, mostMs: startMs };
  const words = worded(waiting);
  const advice = /Image/.test(waiting.reason ?? "") ? CHECK_IMAGE : READ_EVENTS;
  return { words, advice, mostMs: BUSY_REGISTRY.test(words) ? startMs : connectMs };
}

const EVENTS = new WeakMap<Kubectl, Promise<string[][]>>();

/** Pods that run out of time together share one list. */
async function lastEvent(kubectl: Kubectl, pod: string): Promise<string | undefined> {
  const args = ["events", "--field-selector=involvedObject.kind=Pod", "--sort-by=.metadata.creationTimestamp"];
  const all =
    EVENTS.get(kubectl) ??
    kubectl
      .list(args, [".involvedObject.name", ".reason", ".message"])
      .catch(() => [])
      .finally(() => EVENTS.delete(kubectl));
  EVENTS.set(kubectl, all);
  const [, reason, message] = (await all).findLast(([name]) => name === pod) ?? [];
  return reason && worded({ reason, message });
}

/** Resolves once its container runs. `title` is what messages call it. Rejects with a KubernetesError. */
export async function untilRunning(kubectl: Kubectl, states: PodStates, pod: string, title: string): Promise<void> {
  /** For how long each kind of hindrance has been seen. A pull that fails goes back and forth between two. */
  const since = new Map<string, number>();
  for (; !kubectl.isClosing; await states.change(pod)) {
    const state = states.of(pod);
    const gone = whyGone(state);
    if (gone) throw new KubernetesError(`the ${title} did not start: ${gone}`, adviceOnLoss(gone));
    if (state.status.containerStatuses?.[0]?.state?.running) return;
    const { words, advice, mostMs } = states.problem
      ? {
          words: states.problem,
          advice: CHECK_ACCESS,
          mostMs: kubectl.isRefusal(states.problem) ? 0 : kubectl.reconnectMs,
        }
      : hindranceOf(state, kubectl);
    const kind = `${advice} ${mostMs}`;
    since.set(kind, since.get(kind) ?? Date.now());
    if (Date.now() - (since.get(kind) ?? 0) < mostMs) continue;
    const why = words ?? `after ${elapsed(mostMs)}: ${(await lastEvent(kubectl, pod)) ?? "ContainerCreating"}`;
    throw new KubernetesError(`the ${title} stays Pending: ${why.replaceAll(pod, "POD")}`, advice);
  }
  throw new KubernetesError("the run has ended");
}
