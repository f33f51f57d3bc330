import { cached } from "../collections.ts";
import type { FabricSettings, RdmaSettings, SoakSettings } from "./schemas/gates.ts";
import type { Inventory, NodeEntry } from "./schemas/inventory.ts";
import type { KubernetesSettings } from "./schemas/kubernetes.ts";
import type { LimitId, SourcedLimit, Traits } from "./schemas/profile.ts";
import type { Versions } from "./schemas/versions.ts";

/** What one group of nodes was ordered as: its profile with the inventory's changes. */
export interface Spec {
  profile: string;
  title: string;
  traits: Traits;
  limits: Partial<Record<LimitId, SourcedLimit>>;
  notApplicable: LimitId[];
  virtual: boolean;
  /** Null where the inventory leaves them to be inferred. */
  rails: string[] | null;
  linkLayer: "InfiniBand" | "Ethernet" | null;
  versions: Versions;
  tools: Inventory["tools"];
}

export interface PlanNode extends NodeEntry {
  group: string;
  unit: string;
  /** The reason, for a node that is not contacted. */
  excluded?: string;
  excludedBy?: string;
}

export interface Skip {
  gate?: string;
  check?: string;
  /** Absent for all nodes. */
  nodes?: string[];
  reason: string;
  approver?: string;
}

export interface Cable {
  node: string;
  rail: string;
  /** A GUID or a node description. */
  leaf: string;
  port: number | string;
}

/** A planned link between two switches, each by its GUID or its name. */
export type SwitchCable = [from: string, port: number, to: string, itsPort: number];

type Resolved =
  | "links"
  | "fabric"
  | "rdma"
  | "soak"
  | "nodes"
  | "racks"
  | "rollout"
  | "launcher"
  | "groups"
  | "units"
  | "profiles"
  | "skip"
  | "exclude"
  | "bmc"
  | "thresholds"
  | keyof Spec;

/** The inventory with hostlists, profiles and paths resolved. Each attempt stores one, so judging needs no other file. */
export interface Plan extends Omit<Inventory, Resolved> {
  nodes: PlanNode[];
  launcher: Inventory["launcher"] & Required<Pick<Inventory["launcher"], "type">>;
  specs: Record<string, Spec>;
  skip: Skip[];
  cables: Cable[] | null;
  switchCables?: SwitchCable[];
  /** Each is there if its gate is on. */
  links?: true;
  fabric?: FabricSettings;
  rdma?: RdmaSettings;
  soak?: Soak;
}

export interface Soak extends SoakSettings {
  /** The last `--soak` that a run in the folder was given. */
  asked?: string;
}

export function soakOf(key: Inventory["soak"]): Soak | undefined {
  return typeof key === "string" ? { duration: key } : key;
}

/** The gates below NCCL that run only where the inventory has their key. */
export const NETWORK_GATES = ["links", "fabric", "rdma"] as const;
export type NetworkGateId = (typeof NETWORK_GATES)[number];

export const EVERY_OPTIONAL_GATE: Pick<Plan, NetworkGateId> = { links: true, fabric: {}, rdma: {} };

export const DEFAULT_GROUP = "default";

export function specOf(plan: Plan, node: { group: string }): Spec {
  const spec = plan.specs[node.group];
  if (!spec) throw new Error(`the plan has no group ${node.group}`);
  return spec;
}

/** A node's rack and its position there. One text may hold both, as `R07 U12` does. */
export function placeOf({ rack, position }: Pick<PlanNode, "rack" | "position">): { rack?: string; position?: string } {
  const [, own = rack, within] = /^(.+?)[\s,/-]+(R?U ?\d+(?:-U?\d+)?)$/i.exec(rack ?? "") ?? [];
  return position ? { rack, position: position.replace(/^(?=\d+$)/, "U") } : { rack: own, position: within };
}

const BY_NAME = new WeakMap<Plan, Map<string, PlanNode>>();

export function nodeNamed(plan: Plan, name: string): PlanNode | undefined {
  return cached(BY_NAME, plan, () => new Map(plan.nodes.map((node) => [node.name, node]))).get(name);
}

/** Undefined for a node that the plan lacks or excludes. */
export function activeNode(plan: Plan, name: string): PlanNode | undefined {
  const node = nodeNamed(plan, name);
  return node?.excluded ? undefined : node;
}

export function activeNodes(plan: Plan): PlanNode[] {
  return plan.nodes.filter((node) => !node.excluded);
}

export function numberLimit(spec: Spec, id: LimitId): number | undefined {
  const value = spec.limits[id]?.value;
  return typeof value === "number" ? value : undefined;
}

export function gpuCount(spec: Spec): number {
  return numberLimit(spec, "gpu.count") ?? 0;
}

export function hasNvlink(spec: Spec): boolean {
  return !spec.notApplicable.includes("nvlink.count");
}

/** Units with the same text here can run one job together, and be held to one floor. */
export function networkOf(spec: Spec): string {
  const { limits } = spec;
  // Where units differ, it is the RoCE one that an inventory marks.
  const linkLayer = spec.linkLayer ?? "InfiniBand";
  return [
    gpuCount(spec),
    limits["cuda.capability"]?.value,
    railCount(spec),
    limits["rail.rate"]?.value,
    linkLayer,
  ].join();
}

export function railCount(spec: Spec): number | undefined {
  return spec.rails?.length ?? numberLimit(spec, "rail.count");
}

/** The work folder as an absolute path, or as one relative to a node's home folder. */
export function workPathOf({ workFolder }: Pick<Plan, "workFolder">): string {
  return workFolder.replace(/^~\//, "");
}

/** What rules and workloads may depend on besides the spec. Saved output is judged without a whole plan. */
export type Policy = Pick<
  Plan,
  "xids" | "cabling" | "cables" | "nccl" | "links" | "fabric" | "rdma" | "soak" | "switchCables" | "kubernetes"
> &
  Partial<Pick<Plan, "launcher">>;

/** Whether load runs as a scheduler's tenant, on the devices that the scheduler gives it, and not on the host itself. */
export function runsAsTenant({ launcher }: Policy): boolean {
  return launcher?.type === "kubernetes";
}

/** The image that a tenant's load runs in. */
export function loadImageOf(policy: Policy): string | undefined {
  return runsAsTenant(policy) ? policy.kubernetes?.loadImage : undefined;
}

/** All that the inventory says of how a tenant's load gets its devices. */
export function tenancyOf(policy: Policy): object | undefined {
  const { resources, privileged, runtimeClass } = policy.kubernetes ?? {};
  const requests =
    resources &&
    (Object.entries(resources)
      .map((pair) => pair.join(": "))
      .sort()
      .join(", ") ||
      "only GPUs");
  return runsAsTenant(policy) ? { requests, privileged: privileged || undefined, runtimeClass } : undefined;
}

export function whereIn({ context, namespace }: KubernetesSettings): string {
  return `Kubernetes context ${context}, namespace ${namespace}`;
}

/** Of the resources that the inventory lists. Only a device's name has a domain. */
export function isNetworkResource(name: string): boolean {
  return name.includes("/") && !name.startsWith("nvidia.com/gpu");
}

/** Whether a tenant gets RDMA by asking for a resource. The inventory may list resources with no device among them. */
export function asksForRdma(policy: Policy): boolean {
  const listed = policy.kubernetes?.resources;
  return runsAsTenant(policy) && (!listed || Object.keys(listed).some(isNetworkResource));
}
