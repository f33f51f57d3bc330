// What a cluster must allow before any pod can start: rights, a namespace, and Pod Security.

import { stringify } from "yaml";
import { groupBy } from "../collections.ts";
import { loadImageOf, type Plan } from "../inventory/plan.ts";
import type { RolloutSettings } from "../inventory/rollout.ts";
import type { KubernetesSettings } from "../inventory/schemas/kubernetes.ts";
import type { Place } from "../remote/batch-script.ts";
import { Kubectl, KubernetesError, withContext } from "../remote/kubernetes/kubectl.ts";
import { listOf, podManifest } from "../remote/kubernetes/manifests.ts";
import { titleOf } from "../remote/kubernetes/pod.ts";
import { hasComputeDomains } from "../remote/kubernetes/pods.ts";
import { loadInventory } from "../run/load-inventory.ts";
import type { Problem } from "./problem.ts";

interface Right {
  group: string;
  resource: string;
  verbs: string[];
}

const OF_THE_CLUSTER: Right[] = [{ group: "", resource: "nodes", verbs: ["list"] }];

/** What a rollout needs besides, to cordon nodes and to empty them. */
function toDrain({ scheduler, allow }: RolloutSettings): Right[] {
  const mayDelete = allow.includes("kill-jobs") || allow.includes("force-eviction");
  const rights = [
    { group: "", resource: "nodes", verbs: ["get", "patch"] },
    { group: "", resource: "pods", verbs: ["list", ...(mayDelete ? ["get", "delete"] : [])] },
    { group: "", resource: "pods/eviction", verbs: ["create"] },
  ];
  return scheduler === "kubernetes" ? rights : [];
}

/** `kubectl exec` gets the pod first, and opens its stream by either verb, depending on the release. */
function inTheNamespace(hasNvlinkDomains: boolean): Right[] {
  return [
    { group: "", resource: "pods", verbs: ["create", "get", "list", "watch", "deletecollection"] },
    { group: "", resource: "pods/exec", verbs: ["create", "get"] },
    { group: "", resource: "events", verbs: ["list"] },
    { group: "batch", resource: "jobs", verbs: ["create", "get", "list", "patch", "deletecollection"] },
    ...(hasNvlinkDomains
      ? [{ group: "resource.nvidia.com", resource: "computedomains", verbs: ["create", "deletecollection"] }]
      : []),
  ];
}

function rightsOf(plan: Plan): Right[] {
  return inTheNamespace(!!loadImageOf(plan) && Object.values(plan.specs).some(({ traits }) => traits.multiNodeNvlink));
}

const RBAC = "rbac.authorization.k8s.io";

/** The namespace and the least rights that a run needs, for `kubectl apply`. */
export function roleManifest(plan: Plan, user = "YOUR-USER", rollout?: RolloutSettings): string {
  const { namespace } = plan.kubernetes as KubernetesSettings;
  const granted = (kind: string, metadata: { name: string; namespace?: string }, rights: Right[]): object[] => [
    {
      apiVersion: `${RBAC}/v1`,
      kind,
      metadata,
      rules: rights.map(({ group, resource, verbs }) => ({ apiGroups: [group], resources: [resource], verbs })),
    },
    {
      apiVersion: `${RBAC}/v1`,
      kind: `${kind}Binding`,
      metadata,
      roleRef: { apiGroup: RBAC, kind, name: metadata.name },
      subjects: [{ apiGroup: RBAC, kind: "User", name: user }],
    },
  ];
  const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
  const objects = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } },
    ...granted("Role", { name: "gpu-ladder", namespace }, rightsOf(plan)),
    ...granted("ClusterRole", { name: `gpu-ladder-nodes-${namespace}` }, [
      ...OF_THE_CLUSTER,
      ...(rollout ? toDrain(rollout) : []),
    ]),
  ];
  return objects.map((one) => stringify(one, { version: "1.1" })).join("---\n");
}

/** The name that the API server knows this login by. A server before 1.28 cannot tell. */
export function userOf(plan: Plan): Promise<string | undefined> {
  return new Kubectl(plan)
    .call(["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"])
    .catch(() => undefined);
}

/** For the Role before there is an inventory: the current context, the usual namespace, and NVL72 if the cluster may have it. */
export async function planWithoutInventory(): Promise<Plan> {
  const planOf = (profile: string): Promise<Plan> => {
    const kubernetes = { hostImage: "any", loadImage: "any" };
    const text = stringify({ cluster: "any", profile, nodes: ["any"], transport: "kubernetes", kubernetes });
    return withContext(loadInventory("inventory.yaml", text).plan);
  };
  const plain = await planOf("hgx-h100");
  return (await hasComputeDomains(new Kubectl(plain)).catch(() => false)) ? planOf("gb200-nvl72") : plain;
}

const CREATE = ["create", "--validate=false", "-f", "-"];

/** As `create, get pods`. */
async function missingRights(kubectl: Kubectl, plan: Plan): Promise<string[]> {
  const each = (rights: Right[], namespace?: string): (Right & { verb: string; namespace?: string })[] =>
    rights.flatMap((right) => right.verbs.map((verb) => ({ ...right, verb, namespace })));
  const all = [...each(rightsOf(plan), kubectl.settings.namespace), ...each(OF_THE_CLUSTER)];
  const reviews = all.map(({ group, verb, namespace, resource: path }) => {
    const [resource, subresource] = path.split("/");
    const spec = { resourceAttributes: { group, resource, subresource, verb, namespace } };
    return { apiVersion: "authorization.k8s.io/v1", kind: "SelfSubjectAccessReview", spec };
  });
  const answers = await kubectl.call([...CREATE, "-o", "jsonpath={.status.allowed},"], listOf(reviews));
  const missing = all.filter((_, at) => answers.split(",")[at] !== "true");
  return [...groupBy(missing, ({ resource }) => resource)].map(
    ([resource, own]) => `${own.map(({ verb }) => verb).join(", ")} ${resource}`,
  );
}

/** The API server is asked whether it would admit each kind of pod. Nothing is created. */
async function refusedPods(kubectl: Kubectl, plan: Plan): Promise<string[]> {
  const places: Place[] = [
    ...(plan.transport === "kubernetes" ? (["host"] as const) : []),
    ...(loadImageOf(plan) ? (["load"] as const) : []),
  ];
  const answers = places.map((place) => {
    const order = { name: "ladder-trial", place, node: "any", seconds: 60 };
    const pod = JSON.stringify(podManifest(order, { run: "trial" }, kubectl.settings));
    return kubectl.call([...CREATE, "--dry-run=server"], pod).then(
      () => [],
      ({ message }: Error) => `a ${titleOf(place)} would be refused: ${message.replace('"ladder-trial" ', "")}`,
    );
  });
  return (await Promise.all(answers)).flat();
}

/** What keeps every pod from starting. The plan has been through `withContext`. */
export async function accessProblems(plan: Plan): Promise<Problem[]> {
  if (!plan.kubernetes) return [];
  const kubectl = new Kubectl(plan);
  const { context, namespace } = kubectl.settings;
  const problem = (what: string, fix: string): Problem => ({ topic: "kubernetes", nodes: "", what, fix });
  const grant = async (): Promise<string> =>
    `Have an administrator apply this, which \`ladder doctor --role\` prints too:\n${roleManifest(plan, await userOf(plan))}`;
  try {
    const missing = await missingRights(kubectl, plan);
    if (missing.length) return [problem(`this login may not: ${missing.join("; ")}`, await grant())];
    const [refused] = await refusedPods(kubectl, plan);
    if (!refused) return [];
    const isOfTheNamespace = /violates PodSecurity|namespaces ".*" not found/.test(refused);
    return [
      problem(refused, isOfTheNamespace ? await grant() : `Have the namespace ${namespace} exempted from that policy.`),
    ];
  } catch (error) {
    if (!(error instanceof KubernetesError)) throw error;
    return [problem(error.message, `Log in, and see that \`kubectl --context ${context} get nodes\` answers.`)];
  }
}
