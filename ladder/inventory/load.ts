import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { distinct, groupBy } from "../collections.ts";
import { readCablePlan } from "./cable-plan.ts";
import { durationSeconds } from "./duration.ts";
import { checkKubernetes } from "./kubernetes.ts";
import { listNodes, placeNodes, seatSpares, selectNodes } from "./nodes.ts";
import { DEFAULT_GROUP, gpuCount, type Plan, type PlanNode, railCount, type Spec, soakOf, specOf } from "./plan.ts";
import { placeInRacks } from "./racks.ts";
import { type RolloutSettings, resolveRollout } from "./rollout.ts";
import { Inventory } from "./schemas/inventory.ts";
import { railName, resolveSpec } from "./specs.ts";
import validators from "./validators.ts";
import { readYaml, type YamlFile } from "./yaml-file.ts";

export interface LoadedInventory {
  path: string;
  text: string;
  plan: Plan;
  /** It has no part in judging, so it is not stored with the plan. */
  rollout?: RolloutSettings;
}

/** Reads an inventory and resolves it into a plan, or throws all its errors at once. `checkReferences` adds those that take the gates to see. */
export function resolveInventory(
  path: string,
  text: string | undefined,
  checkReferences: (file: YamlFile<Inventory>, nodes: PlanNode[]) => void,
): LoadedInventory {
  const file = readYaml(path, Inventory, validators.inventory, text);
  const local = (written: string): string => resolve(dirname(path), written.replace(/^~(?=\/|$)/, homedir()));
  const listed = file.wellFormed("nodes") ? listNodes(file) : [];
  if (listed.length) placeNodes(file, listed);
  const nodes = seatSpares(file, listed);
  const specs = resolveSpecs(file, nodes);
  checkReferences(file, listed);
  file.refuseIfWrong();

  const {
    groups,
    units,
    profiles,
    exclude,
    bmc,
    thresholds,
    profile,
    virtual,
    rails,
    linkLayer,
    versions,
    tools,
    links,
    fabric,
    rdma,
    soak,
    racks,
    rollout: _,
    ...settings
  } = file.data;
  const { ssh, cabling, deadlines, maxAge } = settings;
  for (const key of ["identityFile", "knownHosts", "config"] as const) {
    if (ssh[key] && ssh[key] !== "none") ssh[key] = local(ssh[key]);
  }
  for (const spec of Object.values(specs)) spec.tools.folder &&= local(spec.tools.folder);
  for (const node of bmc || nodes.some((node) => node.bmc) ? nodes : []) {
    const access = { ...bmc, ...node.bmc };
    if (/\[[\d,-]+\]/.test(access.address ?? ""))
      file.complain(
        ["nodes"],
        `the BMC address ${access.address} is a hostlist. Use {node}, or list the nodes one by one`,
      );
    if (node.bmc && !access.address) file.complain(["nodes"], `${node.name} has a bmc with no address`);
    node.bmc = access.address
      ? { ...access, address: access.address.replaceAll("{node}", node.name), ca: access.ca && local(access.ca) }
      : undefined;
  }
  if (bmc && !nodes.some((node) => node.bmc)) file.complain(["bmc", "address"], "missing here and on every node");
  for (const [key, value] of Object.entries(deadlines)) file.at(["deadlines", key], () => durationSeconds(value));
  file.at(["maxAge"], () => durationSeconds(maxAge));
  const { duration, segment, load, command } = soakOf(soak) ?? {};
  for (const value of [duration, segment]) if (value) file.at(["soak"], () => durationSeconds(value));
  if (load && command) file.complain(["soak"], "expected either load or command");
  if (racks) file.at(["racks"], () => placeInRacks(local(racks), nodes));
  const names = listed.map(({ name }) => name);
  const planned = file.at(["cabling", "plan"], () =>
    cabling.plan ? readCablePlan(local(cabling.plan), names) : undefined,
  );
  if (planned?.betweenSwitches.length && !fabric)
    file.complain(
      ["cabling", "plan"],
      "it lists links between switches, which only the gate fabric checks. Add `fabric: true`",
    );
  const plan: Plan = {
    ...settings,
    ...networkGates(file.data),
    soak: soakOf(soak),
    launcher: { type: settings.transport === "kubernetes" ? "kubernetes" : "mpirun", ...settings.launcher },
    nodes,
    specs,
    skip: settings.skip.map((skip) => ({
      ...skip,
      nodes: skip.nodes ? selectNodes(skip.nodes, listed).map(({ name }) => name) : undefined,
    })),
    cables: planned?.ofRails.length ? planned.ofRails : null,
    switchCables: planned?.betweenSwitches.length ? planned.betweenSwitches : undefined,
  };
  completeUnits(file, plan);
  checkKubernetes(file, plan);
  const rollout = resolveRollout(file);
  if (plan.transport === "local" && nodes.length > 1)
    file.complain(["transport"], "local reaches only this machine, so it takes one node");
  file.refuseIfWrong();
  // As it will read back from the record, so that the two compare equal.
  return { path: resolve(path), text: file.text, plan: JSON.parse(JSON.stringify(plan)), rollout };
}

export function networkGates({ links, fabric, rdma }: Inventory): Pick<Plan, "links" | "fabric" | "rdma"> {
  const settingsOf = <T>(key: T | boolean | undefined): T | undefined => (key === true ? ({} as T) : key || undefined);
  return { links: links ? true : undefined, fabric: settingsOf(fabric), rdma: settingsOf(rdma) };
}

function resolveSpecs(file: YamlFile<Inventory>, nodes: PlanNode[]): Record<string, Spec> {
  const inventory = file.data;
  const specs: Record<string, Spec> = {};
  const needed = ["profile", "profiles", "groups", "rails", "versions", "thresholds", "tools"] as const;
  if (!needed.every(file.wellFormed)) return specs;
  for (const name of nodes.length ? distinct(nodes.map(({ group }) => group)) : []) {
    const group = Object.hasOwn(inventory.groups, name) ? inventory.groups[name] : undefined;
    const key = (own: "profile" | "rails"): string[] => (group?.[own] ? ["groups", name, own] : [own]);
    const rails = file.at(key("rails"), () => (group?.rails ?? inventory.rails ?? []).map(railName));
    if (rails && distinct(rails).length < rails.length) file.complain(key("rails"), "a rail is listed twice");
    const spec = rails && file.at(key("profile"), () => resolveSpec(inventory, group));
    if (spec) specs[name] = spec;
  }
  const resolved = Object.values(specs);
  if (inventory.profile && resolved.length && resolved.every(({ profile }) => profile !== inventory.profile)) {
    for (const key of ["versions", "thresholds", "rails"] as const)
      if (Object.values(inventory[key] ?? {}).some((value) => typeof value !== "object" || Object.keys(value).length))
        file.complain(
          [key],
          "these apply to no node, since every group has another profile. Move them into the groups",
        );
  }
  if (Object.hasOwn(inventory.groups, DEFAULT_GROUP))
    file.complain(["groups", DEFAULT_GROUP], "this name is taken by the nodes in no group");
  return specs;
}

/** Without units, the nodes of one platform make one. A job needs as many ranks and rails on each host as on the next. */
function completeUnits(file: YamlFile<Inventory>, plan: Plan): void {
  const shape = (node: PlanNode): string => {
    const spec = specOf(plan, node);
    return `${gpuCount(spec)} GPUs and ${railCount(spec) ?? "undeclared"} rails`;
  };
  const platforms = groupBy(
    plan.nodes.filter(({ unit }) => !unit),
    (node) => `${specOf(plan, node).profile} ${shape(node)}`,
  );
  for (const members of platforms.values()) {
    const group = members[0]?.group ?? DEFAULT_GROUP;
    for (const node of members) node.unit = platforms.size === 1 || group === DEFAULT_GROUP ? plan.cluster : group;
  }
  for (const [unit, members] of groupBy(plan.nodes, (node) => node.unit)) {
    const shapes = distinct(members.map(shape));
    if (shapes.length > 1)
      file.complain(["units", unit], `one job cannot mix nodes with ${shapes.join(", and with ")}`);
  }
  // The setting is part of nccl-unit's recipe, and with one unit it changes no job.
  if (plan.nodes.every(({ unit }) => unit === plan.nodes[0]?.unit)) plan.nccl.acrossUnits = false;
}
