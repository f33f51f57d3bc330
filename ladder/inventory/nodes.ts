import { groupBy } from "../collections.ts";
import { InputError } from "../input-error.ts";
import { some } from "../wording.ts";
import { expandHostlist, MOST_NODES, toHostlist } from "./hostlist.ts";
import { DEFAULT_GROUP, type PlanNode } from "./plan.ts";
import type { Inventory, NodeEntry } from "./schemas/inventory.ts";
import type { YamlFile } from "./yaml-file.ts";

/** The nodes that a hostlist names, each of which must be in the inventory. */
export function selectNodes(hostlist: string, nodes: PlanNode[]): PlanNode[] {
  const wanted = new Set(expandHostlist(hostlist));
  const selected = nodes.filter(({ name }) => wanted.delete(name));
  if (wanted.size) throw new InputError(`${toHostlist(wanted)} is not among the inventory's nodes`);
  return selected;
}

/** The names that an option such as `--nodes` selects. Undefined if it was not given. */
export function selectedNames(hostlist: string | undefined, nodes: PlanNode[]): string[] | undefined {
  return hostlist === undefined ? undefined : selectNodes(hostlist, nodes).map(({ name }) => name);
}

export function listNodes(file: YamlFile<Inventory>): PlanNode[] {
  const nodes = new Map<string, PlanNode>();
  let listings = 0;
  for (const [index, entry] of file.data.nodes.entries()) {
    const listed =
      file.at(["nodes", index], () => expandEntry(typeof entry === "string" ? { name: entry } : entry)) ?? [];
    const twice: string[] = [];
    for (const node of listed) {
      if (nodes.has(node.name.toLowerCase())) twice.push(node.name);
      else nodes.set(node.name.toLowerCase(), { ...node, group: DEFAULT_GROUP, unit: "" });
    }
    if (twice.length) file.complain(["nodes", index], `${toHostlist(twice)} is listed twice`);
    listings += listed.length;
    if (listings <= MOST_NODES) continue;
    file.complain(["nodes", index], `more than ${MOST_NODES} nodes, the most that one acceptance holds`);
    break;
  }
  return [...nodes.values()];
}

function expandEntry(entry: NodeEntry): NodeEntry[] {
  const names = expandHostlist(entry.name);
  const inStep = (key: "address" | "launchAs" | "replaces"): string[] => {
    const value = entry[key];
    if (!value) return [];
    const values = key === "address" && value.includes(":") ? [value] : expandHostlist(value);
    if (values.length !== names.length) throw new InputError(`${names.length} names, but ${values.length} in ${key}`);
    return values;
  };
  const [addresses, launchNames, replaced] = [inStep("address"), inStep("launchAs"), inStep("replaces")];
  return names.map((name, index) => ({
    ...entry,
    name,
    address: addresses[index],
    launchAs: launchNames[index],
    replaces: replaced[index],
  }));
}

/** A node that a spare replaces may stay listed, as within a hostlist. The spare then has its group and unit, unless given others. */
export function seatSpares(file: YamlFile<Inventory>, nodes: PlanNode[]): PlanNode[] {
  const listed = new Map(nodes.map((node) => [node.name, node]));
  const spares = groupBy(
    nodes.filter(({ replaces }) => replaces),
    ({ replaces }) => replaces,
  );
  for (const [name = "", [spare, second]] of spares) {
    if (second) file.complain(["nodes"], `${spare?.name} and ${second.name} both replace ${name}`);
    const old = listed.get(name);
    if (!spare || !old) continue;
    if (old.replaces) file.complain(["nodes"], `${name} is itself a spare, and is replaced. Take it out of the list`);
    spare.unit ||= old.unit;
    if (spare.group === DEFAULT_GROUP) spare.group = old.group;
  }
  return nodes.filter(({ name }) => !spares.has(name));
}

/** Fills in each node's group, its exclusion, and its unit where the inventory names one. */
export function placeNodes(file: YamlFile<Inventory>, nodes: PlanNode[]): void {
  const { groups, units, exclude } = file.data;
  const place = (key: "groups" | "units", hostlists: [string, string][], field: "group" | "unit"): void => {
    const placed = new Set<PlanNode>();
    for (const [name, hostlist] of hostlists) {
      const members = file.at([key, name], () => selectNodes(hostlist, nodes)) ?? [];
      const twice = members.filter((node) => placed.has(node)).map((node) => node.name);
      if (twice.length) file.complain([key, name], `${toHostlist(twice)} is in another ${field} too`);
      for (const node of members) placed.add(Object.assign(node, { [field]: name }));
    }
  };
  if (file.wellFormed("groups"))
    place(
      "groups",
      Object.entries(groups).map(([name, group]) => [name, group.nodes]),
      "group",
    );
  if (!file.wellFormed("units")) return;
  place("units", Object.entries(units), "unit");
  const placed = new Set(nodes.flatMap(({ name, unit }) => (unit ? name : [])));
  const unplaced = nodes.filter(({ unit, replaces = "" }) => !unit && !placed.has(replaces));
  if (unplaced.length && Object.keys(units).length) {
    file.complain(["units"], `${toHostlist(unplaced.map(({ name }) => name))} is in no unit`);
  }
  for (const [index, { nodes: hostlist, reason, approver }] of file.wellFormed("exclude") ? exclude.entries() : []) {
    for (const node of file.at(["exclude", index], () => selectNodes(hostlist, nodes)) ?? [])
      Object.assign(node, { excluded: reason, excludedBy: approver });
  }
  const replaced = new Set(nodes.map(({ replaces }) => replaces));
  const staying = nodes.filter(({ name }) => !replaced.has(name));
  if (staying.length && staying.every((node) => node.excluded)) file.complain(["exclude"], "every node is excluded");
  for (const [endpoint, same] of groupBy(
    staying.filter((node) => node.address),
    (n) => `${n.user}@${n.address}:${n.port}`,
  )) {
    if (same.length > 1)
      file.complain(
        ["nodes"],
        `${some(
          same.map(({ name }) => name),
          4,
        )} have one address, ${endpoint.replace(/^undefined@|:undefined$/g, "")}`,
      );
  }
}
