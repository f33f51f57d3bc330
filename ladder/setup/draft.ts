import { stringify } from "yaml";
import { distinct, groupBy, majority } from "../collections.ts";
import { ladderOf } from "../gates/catalogue.ts";
import { fabric } from "../gates/fabric.ts";
import { PINNABLE } from "../gates/firmware.ts";
import { links } from "../gates/links.ts";
import { rdma } from "../gates/rdma.ts";
import { InputError } from "../input-error.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import {
  EVERY_OPTIONAL_GATE,
  gpuCount,
  loadImageOf,
  type Plan,
  runsAsTenant,
  type Soak,
  type Spec,
} from "../inventory/plan.ts";
import { shippedProfiles } from "../inventory/profiles/profiles.ts";
import { plainSpec } from "../inventory/specs.ts";
import { loadTools } from "../jobs/soak/loads.ts";
import type { Measurement } from "../model/measurement.ts";
import { DECLARED } from "../probes/catalogue.ts";
import { type Facts, portLabel, portNames } from "../probes/facts.ts";
import { MODULE_SIZE } from "../probes/memory-modules.ts";
import { chooseRails } from "../probes/rails.ts";
import { NOT_INSTALLED } from "../probes/sheet.ts";
import { withAccess } from "../run/access.ts";
import { loadInventory } from "../run/load-inventory.ts";
import { printable } from "../wording.ts";
import { groupProblems, loginProblems, readAll } from "./doctor.ts";
import type { LabelledNodes } from "./labelled-nodes.ts";
import type { Problem } from "./problem.ts";

export interface DraftRequest {
  path: string;
  nodes: string[];
  cluster: string;
  profile?: string;
  partition?: string;
  /** The inventory's `transport`, `ssh` and `kubernetes` keys, and `launcher` if that is already settled. */
  access: object;
  racks?: LabelledNodes["racks"];
}

export interface Draft {
  /** Absent if no node could be read. */
  text?: string;
  /** Where nodes disagree, and what the draft could not settle. */
  remarks: string[];
  unreached: Problem[];
}

interface Seen {
  node: string;
  facts: Facts;
  measurements: Measurement[];
}

/** The majority's value of one measurement, with a remark on the nodes that have another. */
function settle(title: string, values: { node: string; value: unknown }[], remarks: string[]): string | undefined {
  const most = majority(values.map(({ value }) => value));
  const odd = [
    ...groupBy(
      values.filter(({ value }) => value !== most?.value),
      ({ value }) => value,
    ),
  ];
  const others = odd.map(([value, same]) => `${value} on ${toHostlist(same.map(({ node }) => node))}`).join("; ");
  if (odd.length) remarks.push(`${title}: ${most ? `most have ${most.value}, but ` : "no majority: "}${others}`);
  return most ? String(most.value) : undefined;
}

function valuesIn(seen: Seen[], id: string): (Measurement & { node: string })[] {
  return seen.flatMap(({ node, measurements }) =>
    measurements.filter((one) => one.id === id && one.value !== null).map((one) => ({ ...one, node })),
  );
}

function recognise(seen: Seen[], remarks: string[]): string {
  const model = settle("GPU model", valuesIn(seen, "gpu.model"), remarks);
  const profile = shippedProfiles().find((name) => [plainSpec(name).limits["gpu.model"]?.value].flat().includes(model));
  if (profile) return profile;
  throw new InputError(
    `${model ? `No profile is for ${model}` : "The GPU model could not be told"}. Give the nearest with --profile: ${shippedProfiles().join(", ")}.`,
  );
}

function pins(seen: Seen[], remarks: string[]): Record<string, unknown> {
  const versions: Record<string, unknown> = {};
  for (const [id, key] of PINNABLE.filter(([, name]) => name !== "redfish")) {
    const title = DECLARED.get(id)?.title;
    const byKind = [...groupBy(valuesIn(seen, id), ({ like }) => like)].map(([like, same]) => [
      like,
      settle(`${title}${like ? ` (${like})` : ""}`, same, remarks),
    ]);
    const settled = byKind.filter(([, value]) => value && value !== NOT_INSTALLED);
    if (settled.length) versions[key] = key === "nic" ? Object.fromEntries(settled) : settled[0]?.[1];
  }
  return versions;
}

/** Usable memory is a little less than what is fitted, so without the modules' sizes it is left to the reader. */
function hostPins(seen: Seen[], remarks: string[]): Record<string, unknown> {
  const fitted = [...groupBy(valuesIn(seen, MODULE_SIZE), ({ node }) => node)].map(([node, own]) => ({
    node,
    value: own.reduce((sum, { value }) => sum + Number(value), 0),
  }));
  const ids = [
    "cpu.model",
    "cpu.sockets",
    "cpu.cores",
    "memory.modules",
    "memory.speed",
    "nvme.count",
    "nvme.capacity",
  ];
  const settled = [
    ...ids.map((id) => [id, settle(DECLARED.get(id)?.title ?? id, valuesIn(seen, id), remarks)]),
    ["memory.size", settle("Memory in GiB", fitted, remarks)],
  ];
  return Object.fromEntries(
    settled.flatMap(([id, value]) => (value ? [[id, id === "cpu.model" ? value : +value]] : [])),
  );
}

function railLines(spec: Spec, seen: Seen[], remarks: string[]): string[] {
  const { names, ambiguity } = chooseRails(
    spec,
    seen.map(({ facts }) => facts),
  );
  const without = seen.filter(({ facts }) =>
    names.some((name) => !facts.ports.some((port) => port.active && portNames(port)[0] === name)),
  );
  if (without.length) remarks.push(`Rails: one is down or missing on ${toHostlist(without.map(({ node }) => node))}`);
  if (!ambiguity) return ["# The compute adapters, by PCI address.", stringify({ rails: names })];
  remarks.push(`Rails: ${ambiguity}. List the compute adapters under \`rails\`.`);
  const ports = seen[0]?.facts.ports.map(
    (port) =>
      `#   - ${portNames(port)[0]} # ${portLabel(port)}, ${port.linkLayer}, ${port.active ? `${port.rateGbps} Gb/s` : "down"}`,
  );
  return [`# Keep the compute adapters of these, as ${seen[0]?.node} has them.`, "# rails:", ...(ports ?? []), ""];
}

/** Each gate below NCCL is turned on where most nodes have its programs. */
function networkKeys(plan: Plan, spec: Spec, seen: Seen[], remarks: string[]): { keys: object; lines: string[] } {
  const { linkLayer } = chooseRails(
    spec,
    seen.map(({ facts }) => facts),
  );
  const mostHave = (has: (facts: Facts) => unknown): boolean =>
    seen.filter(({ facts }) => has(facts)).length * 2 > seen.length;
  const [isVirtual, hasRails] = [mostHave(({ hypervisor }) => hypervisor), mostHave(({ ports }) => ports.length)];
  const gates = [links, ...(linkLayer === "Ethernet" ? [] : [fabric]), rdma].filter(
    (gate) => hasRails && (gate === rdma || !isVirtual),
  );
  const keys: Record<string, unknown> = linkLayer === "Ethernet" ? { linkLayer } : {};
  const off = gates.flatMap((gate) => {
    const lacking = (gate.tools?.(spec, plan) ?? []).find(
      (choices) => !mostHave(({ tools }) => choices.some((name) => tools[name])),
    );
    if (!lacking) keys[gate.id] = true;
    return lacking ? `# ${gate.id}: true # needs ${lacking.join(" or ")}` : [];
  });
  if (keys.rdma && !mostHave(({ perftestOptions }) => perftestOptions?.includes("--use_cuda_bus_id"))) {
    keys.rdma = { memory: "host" };
    remarks.push("Tools: ib_write_bw was built without CUDA, so `rdma` writes to host memory and proves no GPUDirect");
  }
  const on = Object.keys(keys).length ? stringify(keys).trimEnd() : [];
  return { keys, lines: gates.length ? ["# The network below NCCL.", ...[on].flat(), ...off, ""] : [] };
}

/** Its length is the contract's, so it is left for the reader to turn on. */
function soakLines(plan: Plan, seen: Seen[]): string[] {
  const choices = loadTools(plan.soak as Soak);
  const found = choices.find((name) => seen.every(({ facts }) => facts.tools[name]));
  return [
    "# A burn-in, for as long as the contract asks.",
    `# soak: 24h # ${found ? `with ${found}` : "needs dcgmi or gpu_burn"}`,
    "",
  ];
}

function toolLines(plan: Plan, spec: Spec, seen: Seen[], remarks: string[]): string[] {
  const needs = ladderOf(plan).flatMap((gate) => gate.tools?.(spec, plan) ?? []);
  const lines = [...groupBy(needs, (choices) => choices.join(" or "))].map(([name, [choices = []]]) => {
    const paths = seen.map(({ node, facts }) => ({
      node,
      path: choices.map((choice) => facts.tools[choice]?.path).find(Boolean),
    }));
    const lacking = paths.filter(({ path }) => !path).map(({ node }) => node);
    if (lacking.length) remarks.push(`Tools: ${name} was not found on ${toHostlist(lacking)}`);
    return `#   ${name}: ${distinct(paths.flatMap(({ path }) => path ?? []))[0] ?? "not found"}`;
  });
  return [
    `# Found on the nodes${loadImageOf(plan) ? " and in the load image" : ""}:`,
    ...lines,
    "# To bring what they lack, name a local folder of programs.",
    "# tools: { folder: ./tools }",
  ];
}

/** The inventory that a draft is read with. */
export function trialPlan(
  { path, nodes, cluster, profile = "hgx-h100", access }: DraftRequest,
  more: object = {},
): Plan {
  return loadInventory(path, stringify({ cluster, profile, nodes: [toHostlist(nodes)], ...access, ...more })).plan;
}

function nodeEntries(names: string[], racks: DraftRequest["racks"], remarks: string[]): unknown[] {
  const byRack = [...groupBy(names, (name) => racks?.byNode.get(name))];
  const unplaced = racks && byRack.find(([rack]) => !rack)?.[1];
  if (unplaced) remarks.push(`Racks: the label ${racks.label} is missing on ${toHostlist(unplaced)}`);
  return byRack.map(([rack, own]) => (rack ? { name: toHostlist(own), rack } : toHostlist(own)));
}

/** Drafts an inventory from live nodes. Counts come from the profile: a node that is read may be a broken one. */
export async function draftInventory(request: DraftRequest, stop: AbortSignal): Promise<Draft> {
  const { nodes, cluster: name, profile: given, partition, access, racks } = request;
  const plan = trialPlan(request, { ...EVERY_OPTIONAL_GATE, soak: "1h" });
  const examined = await withAccess(plan, stop, readAll);
  const seen = examined.flatMap((one): Seen | [] =>
    one.target ? { node: one.node, facts: one.target.facts, measurements: one.reading.measurements } : [],
  );
  const unreached = groupProblems(examined.flatMap(loginProblems));
  const remarks: string[] = [];
  if (!seen.length || stop.aborted) return { remarks, unreached };

  const profile = given ?? recognise(seen, remarks);
  const spec = plainSpec(profile);
  for (const [found, same] of groupBy(
    seen.filter(({ facts }) => facts.gpus.length !== gpuCount(spec)),
    ({ facts }) => facts.gpus.length,
  )) {
    remarks.push(
      `GPUs: ${profile} has ${gpuCount(spec)}, but ${found} answer on ${toHostlist(same.map(({ node }) => node))}`,
    );
  }
  const everywhere = (tool: "mpirun" | "srun"): boolean => seen.every(({ facts }) => facts.tools[tool]);
  const isSlurm = partition || (everywhere("srun") && !everywhere("mpirun"));
  const launcher = runsAsTenant(plan) ? { type: plan.launcher.type } : { type: isSlurm ? "srun" : "mpirun", partition };
  // Slurm tells upper case from lower, so a name is spelt as its node spells it.
  const spelling = new Map(
    seen.map(({ facts }) => facts.hostname.split(".")[0] ?? "").map((host) => [host.toLowerCase(), host]),
  );
  const network = networkKeys(plan, spec, seen, remarks);
  const body = [
    "# The report's first page shows these.",
    `${stringify({ cluster: name })}# customer:\n# supplier:\n# ticket:\n`,
    stringify({
      profile,
      nodes: nodeEntries(
        plan.kubernetes ? nodes : nodes.map((node) => spelling.get(node.toLowerCase()) ?? node),
        racks,
        remarks,
      ),
      ...access,
      launcher: undefined,
    }),
    ...(seen.every(({ facts }) => facts.hypervisor)
      ? ["# The nodes report a hypervisor, so bare-metal checks do not apply.", "virtual: true\n"]
      : []),
    ...(racks
      ? [`# The racks are from the nodes' label ${racks.label}.\n`]
      : [
          "# Where the nodes stand, for the work list: a CSV file with the columns node, rack and position.",
          "# racks: racks.csv\n",
        ]),
    ...railLines(spec, seen, remarks),
    ...network.lines,
    ...soakLines(plan, seen),
    "# What most nodes have. Replace these with the agreed versions: a majority can be wrong together.",
    stringify({ versions: pins(seen, remarks) }),
    "# What most hosts have. Put what was ordered in its place: until then hosts are only compared with each other.",
    stringify({ thresholds: hostPins(seen, remarks) }).replace(/^(?=.)/gm, "# "),
    stringify({ launcher }),
    ...toolLines(trialPlan(request, { profile, launcher, ...network.keys }), spec, seen, remarks),
  ];
  const notes = [...remarks, ...unreached.map((problem) => `Not read: ${problem.nodes}`)].map(
    (remark) => `#   ${remark.replaceAll("\n", " ")}`,
  );
  const head = [
    "# Drafted by `ladder init`. Review it, then run `ladder doctor`.",
    ...(notes.length ? ["# To look into:", ...notes] : []),
    "",
  ];
  return { text: printable(`${[...head, ...body].join("\n")}\n`).replaceAll("\ufffd", "?"), remarks, unreached };
}
