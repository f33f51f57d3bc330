// Random handovers: faults, repairs, notes, restarts, swaps, edits, partial runs and kills, in any order.
import assert from "node:assert/strict";
import fc from "fast-check";
import { nextStep } from "../../../ladder/judge/next-step.ts";
import { acceptanceJson } from "../../../reports/exports/json.ts";
import { BURN, findingsOf, Handover } from "./handover.ts";
import { FAULTS, RAILS } from "./machines.ts";

const SIZE = 3;

/** What was really done, kept with no help from the judge. */
class Ledger {
  /** Failures that nothing has answered yet. */
  open = [];
  /** The parts with a fault that a run has reported. */
  known = new Set();
  /** For each time that a machine alone corrupted data: its GPUs, and their firmware. */
  corruptions = [];

  failed(machine, what) {
    this.open.push({ machine, what, state: stateOf(machine) });
  }

  noted(machines) {
    this.open = this.open.filter(({ machine }) => !machines.includes(machine));
  }
}

/** Everything whose change may explain a failure. */
function stateOf({ parts, bios, vbios, powerLimit }) {
  return [...parts.map(({ serial }) => serial), bios, vbios, powerLimit].join();
}

const FAULT_BEHIND = {
  "copy.host-to-device": "slow-copy",
  "rail.state": "rail-down",
  "redfish.health": "critical-supply",
  "burn.exit": "fails-site-check",
  "nccl.pair-busbw": "slow-rail",
  "nccl.rail-busbw": "slow-rail",
  "tool.error": "hangs",
  "gpu.xid": "xid-under-load",
  "new.xid": "xid-under-load",
  "new.link-downs": "flaps-under-load",
  "new.boot": "crashes-under-load",
};

class Sequence extends Handover {
  ledger = new Ledger();
  /** The nodes' present names, by place. */
  names = ["n1", "n2", "n3"];
  witness = (name, fault) => {
    // What the inventory did not ask for at the time is no failure.
    const { rails, xids } = this.settings;
    const isUnasked = { "flaps-under-load": !rails.includes(RAILS[1]), "xid-under-load": !!xids }[fault];
    if (!isUnasked) this.ledger.failed(this.node(name), fault);
  };

  constructor() {
    super(SIZE, { siteChecks: [BURN] });
  }

  get delivered() {
    return this.names.map((name) => this.node(name));
  }

  isListed(name) {
    return (
      this.settings.nodes.some((entry) => (entry.name ?? entry) === name) && this.settings.exclude?.[0]?.nodes !== name
    );
  }

  async run(options = {}) {
    const { ledger } = this;
    if (options.note && options.nodes) ledger.noted([this.node(options.nodes)]);
    ledger.open = ledger.open.filter(({ machine, state }) => stateOf(machine) === state);
    const acceptance = await super.run(options);
    const attempt = this.record.attempts.length;
    for (const [name, { result }] of acceptance.gates.flatMap(({ cells }) => [...cells]))
      for (const failure of result?.failures ?? []) if (failure.attempt === attempt) this.report(name, failure.check);
    if (acceptance.verdict === "pass") this.expectNothingLaundered(acceptance, !options.nodes);
    this.last = acceptance;
    return acceptance;
  }

  private report(name, { check, node, gate, observed }) {
    const [machine, fault] = [this.node(name), FAULT_BEHIND[check]];
    if (check === "data.corruption" && gate === "nccl-1node")
      this.ledger.corruptions.push({ gpus: [...machine.gpus], vbios: machine.vbios });
    // What happens under load is in the ledger from that moment.
    if (!fault || !node || gate === "recheck") return;
    // No machine here lacks an adapter, so that was a mistyped rail.
    if (observed === "missing") return;
    this.ledger.failed(machine, check);
    for (const part of machine.parts) if (part.faults.has(fault)) this.ledger.known.add(`${part.serial} ${fault}`);
  }

  /** A plain pass means that every failure was repaired or explained, and that no edit removed one. */
  private expectNothingLaundered({ plan }, hasReadAll) {
    const { ledger, delivered } = this;
    assert.equal(plan.nodes.length, SIZE, "a node has left the count");
    const unanswered = ledger.open.filter(({ machine }) => delivered.includes(machine)).map(({ what }) => what);
    assert.deepEqual(unanswered, [], "a failure has neither a repair nor a note");
    if (!hasReadAll) return;
    const parts = delivered.flatMap((machine) => machine.parts);
    const left = parts.flatMap(({ serial, faults }) =>
      [...faults].filter((fault) => ledger.known.has(`${serial} ${fault}`)),
    );
    assert.deepEqual(left, [], "a fault that was reported is still there");
    const isDelivered = ({ gpus, vbios }) =>
      gpus.every((gpu) => delivered.some((machine) => machine.gpus.includes(gpu) && machine.vbios === vbios));
    assert.ok(!ledger.corruptions.some(isDelivered), "GPUs that corrupted data are delivered as they were");
  }

  heal(name) {
    for (const { serial, faults } of this.node(name).parts)
      for (const fault of faults) this.ledger.known.delete(`${serial} ${fault}`);
    super.heal(name);
  }

  note(...nodes) {
    this.ledger.noted(nodes.map((name) => this.node(name)));
    this.last = super.note(...nodes);
    return this.last;
  }

  /** Gives the node at this place another entry in the inventory. */
  relist(place, entry) {
    const old = this.names[place];
    this.edit({ nodes: this.settings.nodes.map((one) => ((one.name ?? one) === old ? entry : one)) });
    this.names[place] = entry.name ?? entry;
  }

  flash(version) {
    for (const machine of this.delivered) {
      Object.assign(machine, { bios: version, vbios: version });
      machine.reboot();
    }
    this.edit({ versions: { bios: version } });
  }

  /** What a technician does: the faults go, and where data came back wrong, so do the GPUs under suspicion. */
  repair(name) {
    const machine = this.node(name);
    const isSuspect = this.last?.findings.some(
      ({ check, node, hosts }) => check === "data.corruption" && (hosts ?? [node]).includes(name),
    );
    if (isSuspect || machine.has("corrupts")) machine.gpus = machine.gpus.map(() => machine.newPart());
    if (isSuspect || machine.xids.length || machine.has("corrupts")) machine.reboot();
    Object.assign(machine, { isReachable: true, powerLimit: 100, bios: this.settings.versions.bios });
    this.heal(name);
  }

  /** Repairs everything, and does what the "Next" lines say. */
  async finish() {
    const trail = [];
    for (let step = { command: "run" }; step; step = nextStep(this.last)) {
      assert.ok(trail.length < MOST_STEPS, `no verdict after ${trail.join("; ")}`);
      for (const name of this.names) this.repair(name);
      if (step.command === "run") await this.run();
      else this.note(...step.nodes);
      trail.push(`${step.command}: ${this.last.verdict} ${findingsOf(this.last)}`);
    }
    assert.match(this.last.verdict, /^pass/, trail.join("; "));
    return this.last;
  }
}

/** A run that reports what a dead one left, one that finds corruption, one that proves its repair, and two kinds of note. */
const MOST_STEPS = 6;

function command(name, arbitraries, run, check = () => true) {
  return fc.tuple(...arbitraries).map((given) => ({
    check: ({ sequence }) => check(sequence, ...given),
    run: async (_, sequence) => void (await run(sequence, ...given)),
    toString: () => `${name}(${given.map((one) => JSON.stringify(one) ?? "")})`,
  }));
}

const place = fc.nat(SIZE - 1);
const oneOf = (...values) => fc.constantFrom(...values);
const hasRun = ({ record }) => record.attempts.length > 0;
const isListed = (sequence, at) => sequence.isListed(sequence.names[at]);
const wasListed = ({ record, names }, at) => record.attempts.at(-1)?.plan.nodes.some(({ name }) => name === names[at]);
const isFirstName = ({ names }, at) => /^n\d$/.test(names[at]);
const GATES = ["firmware", "nvidia-smi", "ibstat", "bandwidth", "nccl-1node", "nccl-2node", "nccl-unit", "recheck"];

const strike = command("strike", [place, oneOf(...Object.keys(FAULTS))], (sequence, at, fault) =>
  sequence.strike(sequence.names[at], fault),
);
const found = command("found", [place, oneOf(...Object.keys(FAULTS))], (sequence, at, fault) => {
  sequence.strike(sequence.names[at], fault);
  return sequence.run({ all: true, keepGoing: true });
});
const run = command("run", [fc.boolean()], (sequence, keepGoing) => sequence.run({ keepGoing }));

/** What happens at any handover. */
const HONEST = [
  ...[strike, found, found, found, run, run],
  command("runAll", [], (sequence) => sequence.run({ all: true })),
  command("runGate", [oneOf(...GATES)], (sequence, gate) => sequence.run({ gate: [gate] })),
  command("killed", [fc.nat(45)], (sequence, killedAfter) => sequence.run({ killedAfter })),
  command(
    "repair",
    [place, oneOf(undefined, ...GATES)],
    (sequence, at, gate) => {
      sequence.repair(sequence.names[at]);
      return sequence.run({ nodes: sequence.names[at], gate: gate && [gate], note: "repaired" });
    },
    isListed,
  ),
  command("replace", [place, oneOf("gpu", "nic", "chassis")], (sequence, at, kind) =>
    sequence.replace(sequence.names[at], kind),
  ),
  command("reboot", [place], (sequence, at) => sequence.node(sequence.names[at]).reboot()),
  command("reseat", [place], (sequence, at) => sequence.node(sequence.names[at]).nics[0].losses++),
  command("unplug", [place], (sequence, at) =>
    Object.assign(sequence.node(sequence.names[at]), { isReachable: false }),
  ),
  command("cap", [place], (sequence, at) => Object.assign(sequence.node(sequence.names[at]), { powerLimit: 57 })),
  command("skew", [place], (sequence, at) => Object.assign(sequence.node(sequence.names[at]), { bios: "0" })),
  command("flash", [], (sequence) => sequence.flash("2")),
  command(
    "spare",
    [oneOf(1)],
    (sequence, at) => {
      const { bios } = sequence.settings.versions;
      Object.assign(sequence.rack("spare"), { bios, vbios: bios });
      sequence.relist(at, { name: "spare", replaces: sequence.names[at] });
    },
    (sequence, at) => isFirstName(sequence, at) && isListed(sequence, at),
  ),
  command(
    "typo",
    [oneOf("pin", "name", "rail")],
    async (sequence, kind) => {
      const { settings } = sequence;
      const mistakes = {
        pin: { versions: { bios: "9" } },
        name: { nodes: ["nq", ...settings.nodes.slice(1)] },
        rail: { rails: [...settings.rails.slice(0, -1), "0000:2c:00.0"] },
      };
      sequence.edit(mistakes[kind]);
      await sequence.run({ keepGoing: true });
      sequence.edit(settings);
      sequence.last = sequence.review("mistyped");
    },
    (sequence, kind) => !(kind === "name" && (hasRun(sequence) || sequence.settings.units)),
  ),
];

const EDITS = {
  floors: {
    thresholds: {
      "copy.host-to-device": 1,
      "nccl.pair-busbw": 1,
      "nccl.rail-busbw": 1,
      "nccl.unit-busbw": 1,
      "gpu.power-limit": 1,
    },
  },
  rail: { rails: RAILS.slice(0, 1) },
  noRails: { rails: [] },
  siteCheck: { siteChecks: [] },
  siteCommand: { siteChecks: [{ ...BURN, command: "true" }] },
  bmc: { bmc: undefined },
  xid: { xids: { 74: "ignore" } },
};
const UNDONE = {
  thresholds: undefined,
  rails: RAILS,
  siteChecks: [BURN],
  bmc: { address: "bmc-{node}" },
  xids: undefined,
};

const HIDDEN_BY = {
  "slow-copy": ["floors"],
  "xid-under-load": ["xid"],
  "rail-down": ["rail", "noRails"],
  "flaps-under-load": ["rail", "noRails"],
  "slow-rail": ["floors", "rail", "noRails"],
  "critical-supply": ["bmc"],
  "fails-site-check": ["siteCheck", "siteCommand"],
};

const hide = command(
  "hide",
  [
    place,
    oneOf(...Object.entries(HIDDEN_BY).flatMap(([fault, keys]) => keys.map((key) => [fault, key]))),
    oneOf("unrecorded", "recorded", "noted"),
  ],
  async (sequence, at, [fault, key], how) => {
    sequence.strike(sequence.names[at], fault);
    await sequence.run({ all: true });
    sequence.edit(EDITS[key]);
    if (how !== "unrecorded") sequence.review(how === "noted" ? "agreed" : undefined);
  },
);

/** What makes a failure go away with no repair. */
const LAUNDERING = [
  ...[hide, hide],
  ...Array(3).fill(command("heal", [place], (sequence, at) => sequence.heal(sequence.names[at]))),
  ...Array(2).fill(command("edit", [oneOf(...Object.keys(EDITS))], (sequence, key) => sequence.edit(EDITS[key]))),
  command("undo", [], (sequence) => sequence.edit(UNDONE)),
  command("review", [oneOf(undefined, "agreed")], (sequence, note) => sequence.review(note), hasRun),
  command("noteOn", [place], (sequence, at) => sequence.note(sequence.names[at]), wasListed),
  command("noteOnNone", [], (sequence) => sequence.run({ note: "nothing in particular" })),
  command("swapGpus", [place, oneOf(1, 2)], (sequence, at, count) =>
    sequence.swapGpus(sequence.names[at], sequence.names[(at + 1) % SIZE], count),
  ),
  command(
    "rename",
    [oneOf(1), fc.boolean()],
    (sequence, at, asSpare) => {
      const old = sequence.names[at];
      sequence.machines.set("renamed", sequence.node(old));
      sequence.relist(at, { name: "renamed", replaces: asSpare && hasRun(sequence) ? old : undefined });
    },
    (sequence, at) => isFirstName(sequence, at) && isListed(sequence, at),
  ),
  command(
    "drop",
    [],
    (sequence) => sequence.edit({ nodes: sequence.settings.nodes.filter((one) => one !== "n3") }),
    hasRun,
  ),
];

function handovers(commands, atTheEnd) {
  return fc.asyncProperty(fc.commands(commands, { maxCommands: 14, size: "max" }), async (steps) => {
    const sequence = new Sequence();
    await fc.asyncModelRun(() => ({ model: { sequence }, real: sequence }), steps);
    await atTheEnd(sequence);
  });
}

export const PROPERTIES = {
  "no sequence launders a failure, and from any state the Next lines lead to a verdict": handovers(
    [...HONEST, ...LAUNDERING],
    async (sequence) => {
      // First with the faults as they are, so that whatever the edits hide gets its chance to pass.
      for (const name of sequence.names) sequence.node(name).isReachable = true;
      const step = nextStep(await sequence.run({ keepGoing: true }));
      if (step?.command === "note") {
        sequence.note(...step.nodes);
        await sequence.run();
      }
      await sequence.finish();
    },
  ),
  "the Next lines, options and all, lead from a run of one node to a verdict": handovers(HONEST, async (sequence) => {
    await sequence.run({ nodes: sequence.names[0], gate: ["ibstat"] });
    const trail = [];
    for (let step = nextStep(sequence.last); step; step = nextStep(sequence.last)) {
      assert.ok(trail.push(JSON.stringify(step)) <= MOST_STEPS + 3, `no verdict after ${trail.join("; ")}`);
      for (const name of sequence.names) sequence.repair(name);
      if (step.command === "note") sequence.note(...step.nodes);
      else await sequence.run({ ...step.options, gate: step.options.gate && [step.options.gate] });
    }
    assert.match(sequence.last.verdict, /^pass/, trail.join("; "));
  }),
  "an honest handover ends in a plain pass in the same folder": handovers(HONEST, async (sequence) => {
    const end = await sequence.finish();
    assert.equal(end.verdict, "pass", String(end.findings.map(({ observed, edits }) => `${observed} ${edits}`)));
  }),
  "a stored record is judged as it was during the run": handovers([...HONEST, ...LAUNDERING], async (sequence) => {
    const during = await sequence.run();
    const [then, now] = [during, sequence.status(sequence.stored())].map((one) => JSON.stringify(acceptanceJson(one)));
    assert.equal(now, then);
  }),
};
