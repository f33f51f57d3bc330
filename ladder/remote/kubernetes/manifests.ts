// Every object that a run creates.

import type { KubernetesSettings } from "../../inventory/schemas/kubernetes.ts";
import type { Place } from "../batch-script.ts";
import { quoteAll } from "../shell.ts";

export const OURS = "app.kubernetes.io/managed-by=gpu-ladder";
export const RUN_LABEL = "gpu-ladder/run";
export const CONTAINER = "ladder";

/** In memory, and gone with its pod. Below /dev/shm it needs no new folder on the host. */
export const POD_FOLDER = "/dev/shm/ladder";

export function selectorOf(run: string): string {
  return `${OURS},${RUN_LABEL}=${run}`;
}

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string } & Record<string, unknown>;
  spec: object;
}

/** Objects as the input of one call. */
export function listOf(items: object[]): string {
  return JSON.stringify({ apiVersion: "v1", kind: "List", items });
}

/** A run, and the Job whose end takes all its other objects with it. */
export interface Owner {
  run: string;
  job?: { name: string; uid: string };
  /** When the Job ends, unless its deadline is moved. */
  goodUntil?: number;
}

function metadata(name: string, { run, job }: Owner, labels: object = {}): Manifest["metadata"] {
  return {
    name,
    labels: { ...Object.fromEntries([OURS.split("=")]), [RUN_LABEL]: run, ...labels },
    ownerReferences: job && [{ apiVersion: "batch/v1", kind: "Job", ...job }],
  };
}

export const CONTROLLER_NOTE = "gpu-ladder/controller";

/** It starts no pod. Kubernetes deletes it at its deadline, and then all that it owns. */
export function leaseManifest(name: string, run: string, controller: string, seconds: number): Manifest {
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { ...metadata(name, { run }), annotations: { [CONTROLLER_NOTE]: controller } },
    spec: {
      parallelism: 0,
      completions: 1,
      activeDeadlineSeconds: seconds,
      ttlSecondsAfterFinished: 0,
      template: { spec: { restartPolicy: "Never", containers: [{ name: CONTAINER, image: "never-started" }] } },
    },
  };
}

export const COMPUTE_DOMAIN_API = "resource.nvidia.com/v1beta1";

/** It gives pods the IMEX channel that NVLink between nodes needs. With no count of nodes, none waits for the others. */
export function computeDomainManifest(name: string, owner: Owner): Manifest {
  return {
    apiVersion: COMPUTE_DOMAIN_API,
    kind: "ComputeDomain",
    metadata: metadata(name, owner),
    spec: { numNodes: 0, channel: { resourceClaimTemplate: { name } } },
  };
}

const HOST_SHELL = [
  "/usr/bin/env",
  "-i",
  "HOME=/root",
  "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
  "sh",
];

/** An image with nothing but a shell borrows the host's chroot, through the host's loader. */
const ENTER_HOST = `set -- /host ${quoteAll(HOST_SHELL)} "$@"
command -v chroot >/dev/null && exec chroot "$@"
for loader in /host/usr/lib/*-linux-gnu/ld-linux*.so.? /host/usr/lib64/ld-linux*.so.?; do
  [ -x "$loader" ] && exec "$loader" --library-path "\${loader%/*}" /host/usr/sbin/chroot "$@"
done
echo "the image has no chroot" >&2; exit 127`;

/** The words that start a shell in a pod, with these arguments. In a host pod it is the host's, among the host's files. */
export function shellIn(place: Place, ...args: string[]): string[] {
  return place === "host" ? ["sh", "-c", ENTER_HOST, "sh", ...args] : ["sh", ...args];
}

export interface PodOrder {
  name: string;
  place: Place;
  /** The Node object's name. */
  node: string;
  seconds: number;
  /** A folder of the host, to be seen at the same path. */
  folder?: string;
  /** For a load pod. */
  resources?: Record<string, string>;
  computeDomain?: string;
}

const IDLE = "trap exit TERM; while :; do sleep 3600 & wait $! || exit; done";

/** As root, IPC_LOCK lifts the runtime's limit on pinned memory. numactl needs SYS_NICE, and sshd the other two. */
const LOAD_CAPABILITIES = ["IPC_LOCK", "SYS_NICE", "SYS_CHROOT", "AUDIT_WRITE"];

/**
 * All pods are on the host's network: they start where the pod network is broken, and a rail's addresses on RoCE are the
 * host's. `nodeName` goes round the scheduler, so a cordon is no obstacle and no other pod is preempted. Only a claim
 * needs the scheduler.
 */
export function podManifest(order: PodOrder, owner: Owner, settings: KubernetesSettings): Manifest {
  const { name, place, node, seconds, folder, resources, computeDomain } = order;
  const [isHost, isLoad] = [place === "host", place === "load"];
  const root = isHost ? "/host" : "";
  const mounts = [
    // Without propagation, the files of a driver's container that restarts would stay hidden.
    isHost && { path: root, hostPath: { path: "/" }, mount: { mountPropagation: "HostToContainer" } },
    { path: `${root}/dev/shm`, emptyDir: { medium: "Memory" } },
    { path: `${root}${POD_FOLDER}`, emptyDir: { medium: "Memory", sizeLimit: "1Gi" } },
    !isHost && folder && { path: folder, hostPath: { path: folder, type: "Directory" }, mount: { readOnly: true } },
  ].filter((one) => !!one);
  const onNode = { matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] };
  const container = {
    name: CONTAINER,
    image: isHost ? settings.hostImage : settings.loadImage,
    // The load must be of the image that was read at the start of the run.
    imagePullPolicy: isLoad ? "IfNotPresent" : undefined,
    command: shellIn(place, "-c", IDLE),
    // A CUDA image asks NVIDIA's runtime for all GPUs, and does not start where one is lost.
    env: isLoad ? undefined : [{ name: "NVIDIA_VISIBLE_DEVICES", value: "void" }],
    resources: { limits: resources, claims: computeDomain && [{ name: "imex" }] },
    securityContext: {
      runAsUser: 0,
      privileged: isHost || (isLoad && settings.privileged),
      capabilities: isLoad ? { add: LOAD_CAPABILITIES } : undefined,
    },
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: mounts.map(({ path, mount }, at) => ({ name: `v${at}`, mountPath: path, ...mount })),
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: metadata(name, owner, { "gpu-ladder/pod": place }),
    spec: {
      ...(computeDomain
        ? {
            affinity: {
              nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onNode] } },
            },
            resourceClaims: [{ name: "imex", resourceClaimTemplateName: computeDomain }],
          }
        : { nodeName: node }),
      tolerations: [{ operator: "Exists" }],
      hostNetwork: true,
      hostPID: isHost,
      restartPolicy: "Never",
      activeDeadlineSeconds: seconds,
      terminationGracePeriodSeconds: 2,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      runtimeClassName: isLoad ? settings.runtimeClass : undefined,
      imagePullSecrets: settings.imagePullSecrets.map((secret) => ({ name: secret })),
      containers: [container],
      volumes: mounts.map(({ path, mount, ...source }, at) => ({ name: `v${at}`, ...source })),
    },
  };
}
