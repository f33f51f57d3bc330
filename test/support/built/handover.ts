// An acceptance of those machines, in memory: the real run and the real judge, with no SSH, no files and no real time.
import { cached } from "../../../ladder/collections.ts";
import { catalogueOf } from "../../../ladder/gates/catalogue.ts";
import { Judge } from "../../../ladder/judge/acceptance.ts";
import { snapshotOf } from "../../../ladder/judge/compare.ts";
import { Log } from "../../../ladder/record/log.ts";
import { climb } from "../../../ladder/run/climb.ts";
import { loadInventory, withSoak } from "../../../ladder/run/load-inventory.ts";
import { headOf, resolveRequest } from "../../../ladder/run/request.ts";
import { Machine, measurerOf, RAILS } from "./machines.ts";

const limit = (value) => ({ value, source: "the test" });

/** A platform with few enough parts that a run takes a millisecond or two. */
export const SMALL = {
  traits: {
    nvswitches: 0,
    fabricManager: false,
    nvlsm: false,
    fabricState: false,
    multiNodeNvlink: false,
    pciePeers: false,
    railsOneByOne: false,
    messageGiB: 8,
  },
  limits: {
    "gpu.count": limit(2),
    "rail.rate": limit(400),
    "copy.host-to-device": limit(50),
    "nccl.node-busbw": limit(430),
  },
  notApplicable: `gpu.model gpu.memory gpu.persistence gpu.compute-mode gpu.mig gpu.ecc-mode gpu.pcie-gen gpu.pcie-width
    gpu.uplink-width gpu.temperature-margin rail.pcie-width rail.pcie-gen nvlink.count nvlink.rate topo.gpu-path
    topo.nic-path host.iommu cuda.capability cuda.sms copy.device-to-host p2p.one-way p2p.two-way`.split(/\s+/),
};

export const BURN = { id: "burn", command: "burn", after: "p2p" };

const INVENTORIES = new Map();

export function inventoryOf(settings) {
  const text = JSON.stringify({ cluster: "built", profile: "small", profiles: { small: SMALL }, ...settings });
  if (INVENTORIES.size > 5000) INVENTORIES.clear();
  return cached(INVENTORIES, text, () => {
    const inventory = loadInventory("inventory.yaml", text);
    return { ...inventory, catalogue: catalogueOf(inventory.plan) };
  });
}

const SILENT = { started() {}, begin() {}, advance() {}, found() {}, gateDone() {}, notice() {}, aside() {} };
const NEVER = new AbortController().signal;

export class Killed extends Error {}

export class Handover {
  record = { folder: "acceptance", header: { format: 2, id: "BUILT", cluster: "built", createdAt: "" }, attempts: [] };
  now = new Date("2026-01-01T00:00:00Z");
  clock = () => this.now;
  /** By the name that each answers to. */
  machines = new Map();
  /** It is told of each fault that a load brings out. */
  witness = () => {};
  private serials = 0;

  constructor(size = 3, settings = {}) {
    const nodes = Array.from({ length: size }, (_, index) => `n${index + 1}`);
    for (const name of nodes) this.rack(name);
    this.settings = { nodes, rails: RAILS, versions: { bios: "1" }, bmc: { address: "bmc-{node}" }, ...settings };
  }

  /** Puts a new machine under this name. */
  rack(name) {
    const machine = new Machine(this.machines.size + 1, () => `S${++this.serials}`);
    this.machines.set(name, machine);
    return machine;
  }

  node(name) {
    return this.machines.get(name);
  }

  strike(name, fault) {
    this.node(name).partFor(fault).faults.add(fault);
  }

  /** The faults go away by themselves. */
  heal(name) {
    for (const { faults } of this.node(name).parts) faults.clear();
  }

  /** Fits a new GPU, adapter or chassis, and returns the old one. */
  replace(name, kind) {
    const machine = this.node(name);
    const fresh = machine.newPart();
    const [old] = kind === "chassis" ? [machine.chassis] : machine[`${kind}s`].splice(1, 1, fresh);
    if (kind === "chassis") machine.chassis = fresh;
    machine.reboot();
    return old;
  }

  swapGpus(a, b, count = 1) {
    const [one, other] = [this.node(a), this.node(b)];
    for (const index of [1, 0].slice(0, count))
      [one.gpus[index], other.gpus[index]] = [other.gpus[index], one.gpus[index]];
    for (const machine of [one, other]) machine.reboot();
  }

  edit(changes) {
    this.settings = { ...this.settings, ...changes };
  }

  pass(minutes) {
    this.now = new Date(this.now.getTime() + minutes * 60_000);
  }

  private begin({ plan, catalogue }, head, linesLeft = Number.POSITIVE_INFINITY) {
    const { attempts } = this.record;
    this.pass(1);
    const log = new Log(attempts);
    const at = this.now.toISOString();
    const attempt = {
      ...{ format: 2, startedAt: at, operator: "", toolVersion: "", inventoryPath: "", request: "", plan, catalogue },
      ...head,
      baseline: head.baseline ?? attempts.at(-1)?.baseline,
      number: log.attempt,
      entries: log.entries,
    };
    attempts.push(attempt);
    const append = (entry) => {
      if (log.entries.length >= linesLeft) throw new Killed();
      return log.admit({ ...entry, at });
    };
    let held = [];
    const isStored = ({ gate, node }) => log.entries.some((one) => one.gate === gate && one.node === node);
    return {
      attempt,
      append,
      storeSegment() {},
      hold(results) {
        held = results;
      },
      end: () => append({ kind: "end", interrupted: false }),
      die() {
        for (const result of held.filter((one) => !isStored(one))) log.admit({ ...result, at });
      },
    };
  }

  /** The options of `ladder run`. With `killedAfter`, the run dies once it has stored so many lines. */
  async run({ killedAfter, baseline, ...options } = {}) {
    const inventory = withSoak(
      inventoryOf(this.settings),
      options.soak ?? this.record.attempts.at(-1)?.plan.soak?.asked,
    );
    const request = { ...resolveRequest(inventory.plan, options), baseline: baseline && snapshotOf(baseline) };
    return this.attempt(inventory, request, killedAfter);
  }

  async attempt(inventory, request, killedAfter, through = (real) => real) {
    const { plan } = inventory;
    const writer = this.begin(inventory, headOf(request), killedAfter);
    const judge = new Judge(this.record, plan, this.clock);
    const measurer = measurerOf(
      plan,
      (name) => this.node(name),
      (...seen) => this.witness(...seen),
    );
    try {
      await climb({ measurer: through(measurer), writer, judge, progress: SILENT, stop: NEVER, abort() {} }, request);
      writer.end();
    } catch (error) {
      if (!(error instanceof Killed)) throw error;
      writer.die();
    }
    return judge.judge();
  }

  /** `ladder note` */
  note(...nodes) {
    this.begin(this.record.attempts.at(-1), {
      kind: "note",
      note: "repaired",
      noteNodes: nodes.length ? nodes : undefined,
    }).end();
    return this.status();
  }

  /** `ladder report -i` */
  review(note) {
    this.begin(inventoryOf(this.settings), { kind: "review", note }).end();
    return this.status();
  }

  status(record = this.record) {
    return new Judge(record, record.attempts.at(-1).plan, this.clock).judge();
  }

  /** The record as another process would read it from its lines. */
  stored() {
    const attempts = [];
    for (const { entries, ...head } of this.record.attempts) {
      const [writer, reader] = [new Log(attempts), new Log(attempts)];
      for (const { attempt, seq, at, ...entry } of entries) {
        const line = writer.format(entry, at);
        for (const log of [writer, reader]) log.admit(log.expand(JSON.parse(line)));
      }
      attempts.push({ ...JSON.parse(JSON.stringify(head)), entries: reader.entries });
    }
    return { ...this.record, attempts };
  }
}

/** Each finding as "outcome check node". */
export function findingsOf({ findings }) {
  return findings.map(({ outcome, check, node }) => `${outcome} ${check} ${node}`);
}

export function gatesOn({ gates }, node, status) {
  return gates.flatMap(({ gate, cells }) => (cells.get(node)?.status === status ? gate.id : []));
}
