import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Document, isSeq, parseDocument, visit } from "yaml";
import { deadlinesFor, orderOf, startCluster } from "../fixtures/cluster.ts";
import { FAULTS, type Injection, ROCE } from "../fixtures/faults.ts";
import { buildFleet, nodeNames } from "../fixtures/hardware.ts";
import { PLATFORMS } from "../fixtures/platforms.ts";
import { isOfTheDesign } from "../fixtures/upgrades.ts";
import { without } from "../ladder/collections.ts";
import { InputError } from "../ladder/input-error.ts";
import { expandHostlist, toHostlist } from "../ladder/inventory/hostlist.ts";
import { readExactText } from "../ladder/inventory/read-text.ts";
import { isAcceptance, refuseIfRollout } from "../ladder/record/read.ts";
import { quoteAll } from "../ladder/remote/shell.ts";
import { suggest } from "../ladder/wording.ts";
import { nearby } from "../reports/commands.ts";
import { demoRollout, prepareRollout } from "./demo-rollout.ts";
import { type RunFlags, run } from "./run.ts";
import { EXIT, type Io, Terminal } from "./terminal.ts";

interface DemoFlags extends Omit<RunFlags, "inventory" | "out"> {
  out?: string;
  profile?: string;
  size?: string;
  fabric?: string;
  inject?: string[];
  serve?: boolean;
  rollout?: boolean;
  again?: string;
  faults?: boolean;
}

const MOST_NODES = 2048;

/** A simulated node starts a process for each of its rails in this gate, all at once. More nodes starve one machine, and time out. */
const MOST_NODES_WITH_RDMA = 64;

const FABRICS = ["infiniband", "roce"];

function parseInjection(text: string, names: string[], fabric: string): Injection {
  const [fault = "", where] = text.split("@");
  if (!Object.hasOwn(FAULTS, fault))
    throw new InputError(`--inject: "${fault}" is no fault. \`ladder demo --faults\` lists them.`);
  const { everywhere, ofALeaf, only = fabric } = FAULTS[fault] ?? {};
  if (only !== fabric) throw new InputError(`--inject: ${fault} needs --fabric ${only}`);
  if (!where && ofALeaf) return { fault, nodes: [] };
  if (!where && !everywhere) throw new InputError(`--inject: say where, as in ${fault}@${names.at(-1)}`);
  const nodes = !where || where === "all" ? names : expandHostlist(where);
  const unknown = without(nodes, names);
  if (unknown.length) throw new InputError(`--inject: ${toHostlist(unknown)} is not among ${toHostlist(names)}`);
  return { fault, nodes };
}

/** The inventory that an earlier demo left in this folder. Edits to it, such as waivers, are kept. */
function earlierInventory(path: string): Document | undefined {
  if (!existsSync(path)) return undefined;
  const document = parseDocument(readExactText(path));
  if (document.errors[0]) throw new InputError(`${path}: not YAML: ${document.errors[0].message}`);
  if (document.get("watermark") !== "simulated")
    throw new InputError(`${path} is not a demo's inventory. Use another --out.`);
  return document;
}

export async function demo(io: Io, flags: DemoFlags): Promise<number> {
  const terminal = new Terminal(io.stdout);
  if (flags.faults) {
    for (const [id, { what }] of Object.entries(FAULTS)) terminal.line(`${id.padEnd(25)}${what}`);
    return EXIT.passed;
  }
  const out = flags.out ?? join("demo-runs", new Date().toISOString().replace(/[:.]/g, "-"));
  const path = join(out, "inventory.yaml");
  const earlier = earlierInventory(path);
  const [earlierNodes, earlierProfile] = [
    earlier?.get("nodes"),
    earlier && String(earlier.get("cluster")).replace(/^demo-/, ""),
  ];
  const profile = flags.profile ?? earlierProfile ?? "hgx-h100";
  const size = Number(flags.size ?? (isSeq(earlierNodes) ? earlierNodes.items.length : flags.rollout ? 12 : 8));
  if (!Object.hasOwn(PLATFORMS, profile))
    throw new InputError(`--profile: "${profile}" is no profile; ${suggest(profile, Object.keys(PLATFORMS))}`);
  if (earlierProfile && earlierProfile !== profile)
    throw new InputError(`${out} holds a demo of ${earlierProfile}. Use another --out.`);
  if (!Number.isInteger(size) || size < 1 || size > MOST_NODES)
    throw new InputError(`--size: expected a whole number from 1 to ${MOST_NODES}, found "${flags.size}"`);
  const earlierFabric = earlier && (earlier.get("linkLayer") === "Ethernet" ? "roce" : "infiniband");
  const fabric = flags.fabric ?? earlierFabric ?? "infiniband";
  if (!FABRICS.includes(fabric))
    throw new InputError(`--fabric: "${fabric}" is no fabric; ${suggest(fabric, FABRICS)}`);
  if (earlierFabric && earlierFabric !== fabric)
    throw new InputError(`${out} holds a demo on ${earlierFabric}. Use another --out.`);
  const faults = (flags.inject ?? []).map((text) => parseInjection(text, nodeNames(size), fabric));
  const injections = fabric === "roce" ? [ROCE, ...faults] : faults;

  if (flags.rollout && isAcceptance(out))
    throw new InputError(`${out} holds a demo with no rollout. Use another --out.`);
  if (!flags.serve && !flags.rollout) refuseIfRollout(out);

  if (flags.detach) return (await import("./detach.ts")).detach(io, { ...flags, out });

  const design = flags.rollout ? injections.filter(isOfTheDesign) : injections;
  const cluster = await startCluster(profile, size, design);
  let stopUpgrades: (() => void) | undefined;
  try {
    const gates = { links: true, fabric: true, rdma: size <= MOST_NODES_WITH_RDMA };
    const document = earlier ?? new Document({ ...orderOf(profile, design), ...gates });
    for (const [key, value] of Object.entries(cluster.access)) {
      if (value === undefined) document.delete(key);
      else document.set(key, document.createNode(value));
    }
    visit(document.get("nodes") as Document, { Map: (_, entry) => void Object.assign(entry, { flow: true }) });
    if (flags.rollout) {
      document.set("deadlines", document.createNode(deadlinesFor(buildFleet(profile, size, injections))));
      stopUpgrades = prepareRollout(cluster, document, { out, watch: flags.watch, profile, injections });
    }
    mkdirSync(out, { recursive: true });
    writeFileSync(path, document.toString({ lineWidth: 0 }));
    if (!flags.serve && flags.rollout)
      return await demoRollout(io, { ...flags, inventory: path, out, command: undefined });
    if (!flags.serve) return await run(io, { ...flags, inventory: path, out, command: "demo" });

    writeFileSync(join(out, "ssh_config"), cluster.sshConfig);
    terminal.line(`Serving ${toHostlist(nodeNames(size))}, simulated, until Ctrl-C. In another terminal, try:`);
    terminal.line(`  ${quoteAll(["ladder", "run", "-i", nearby(path), "--out", nearby(out)])}`);
    terminal.line(
      `  ${quoteAll(["ladder", "init", toHostlist(nodeNames(size)), "--cluster", "simulated", "--ssh-config", nearby(join(out, "ssh_config"))])}`,
    );
    terminal.line(`  ${quoteAll(["ladder", "check", "-i", nearby(path)])}`);
    if (flags.rollout)
      terminal.line(`  ${quoteAll(["ladder", "rollout", "-i", nearby(path), "--out", nearby(join(out, "rollout"))])}`);
    if (!io.interrupt.aborted) await once(io.interrupt, "abort");
    return EXIT.passed;
  } finally {
    stopUpgrades?.();
    cluster.stop();
  }
}
