// Random soaks of 8 segments: faults and kills in any burn, partial runs, notes, restarts and new parts.
import fc from "fast-check";
import { expect, test } from "vitest";
import { nextStep } from "../../../ladder/judge/next-step.ts";
import { findingsOf, Handover, Killed } from "../../support/built/handover.ts";

const { SEQUENCES = 150, SEED = 1 } = process.env;
const SEGMENTS = 8;
const NODES = ["n1", "n2", "n3"];

const FAULTS = {
  hung: (values) => Object.assign(values, { tflops: 0 }),
  slowdown: (values) => Object.assign(values, { slowdown: "power brake" }),
  wrong: (values) => Object.assign(values, { isWrong: true }),
  stall: (values) => Object.assign(values, { gap: 60 }),
  restart: (_, machine) => machine.reboot(),
  flap: (_, machine) => machine.nics[0].losses++,
};
const ACCIDENTS = {
  lost: (values) => Object.assign(values, { isLost: true }),
  idle: (values) => Object.assign(values, { landed: 0 }),
  kill() {
    throw new Killed();
  },
};

/** It keeps what was really done, with no help from the judge. */
class Soaks extends Handover {
  /** By node: its burns since its last fault or new GPU, and the faults that nothing has answered. */
  ledger = new Map(NODES.map((name) => [name, { clean: 0, open: new Set(), planned: [] }]));

  constructor() {
    super(NODES.length, { soak: "2h" });
    for (const [name, own] of this.ledger)
      this.node(name).inBurn = (_, values) => {
        const happening = own.planned.shift();
        (FAULTS[happening] ?? ACCIDENTS[happening])?.(values, this.node(name));
        if (happening in FAULTS) Object.assign(own, { clean: 0, open: own.open.add(happening) });
        else if (!happening) own.clean++;
      };
  }

  note(...nodes) {
    for (const name of nodes) {
      const own = this.ledger.get(name);
      own.open = new Set([...own.open].filter((fault) => fault === "wrong"));
    }
    return super.note(...nodes);
  }

  newGpu(name) {
    this.replace(name, "gpu");
    Object.assign(this.ledger.get(name), { clean: 0, open: new Set() });
  }

  async run(options) {
    const acceptance = await super.run(options);
    for (const { clean, open } of acceptance.verdict === "pass" && !options?.nodes ? this.ledger.values() : [])
      expect([Math.min(clean, SEGMENTS), [...open]]).toEqual([SEGMENTS, []]);
    return acceptance;
  }
}

const node = fc.constantFrom(...NODES);
const happening = fc.constantFrom(...Object.keys({ ...FAULTS, ...ACCIDENTS }), "kill", "kill");
const STEP = fc.oneof(
  { weight: 4, arbitrary: fc.tuple(fc.constant("plan"), node, fc.nat(SEGMENTS), happening) },
  { weight: 3, arbitrary: fc.tuple(fc.constant("run"), fc.option(node), fc.boolean()) },
  fc.tuple(fc.constantFrom("note", "reboot", "gpu"), node),
);

const STEPS = {
  plan: (soaks, name, after, what) => soaks.ledger.get(name).planned.push(...Array(after), what),
  run: (soaks, nodes, keepGoing) => soaks.run({ nodes: nodes ?? undefined, keepGoing }),
  note: (soaks, name) => soaks.record.attempts.length && soaks.note(name),
  reboot: (soaks, name) => soaks.node(name).reboot(),
  gpu: (soaks, name) => soaks.newGpu(name),
};

test("a plain pass means a whole clean soak since each fault, and the Next lines lead to one", { timeout: 0 }, () =>
  fc.assert(
    fc.asyncProperty(fc.array(STEP, { maxLength: 14, size: "max" }), async (steps) => {
      const soaks = new Soaks();
      for (const [step, ...given] of steps) await STEPS[step](soaks, ...given);
      let last = await soaks.run();
      for (const own of soaks.ledger.values()) own.planned = [];
      for (let count = 0, step = nextStep(last); step; step = nextStep(last)) {
        expect(++count, String(findingsOf(last))).toBeLessThan(8);
        for (const { check, node: name, outcome } of last.findings)
          if (check === "data.corruption" && outcome === "fail") soaks.newGpu(name);
        last = step.command === "run" ? await soaks.run() : soaks.note(...step.nodes);
      }
      expect(last.verdict, String(findingsOf(last))).toMatch(/^pass/);
    }),
    { numRuns: Number(SEQUENCES), seed: Number(SEED) },
  ),
);
