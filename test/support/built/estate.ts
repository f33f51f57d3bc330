// A rollout over those machines, in memory: the real steps, the real Slurm commands and the real judge. It keeps its own
// account of what was done to each machine, and complains the moment that anything harmful happens.
import assert from "node:assert/strict";
import { setImmediate as tick } from "node:timers/promises";
import { cached } from "../../../ladder/collections.ts";
import { catalogueOf } from "../../../ladder/gates/catalogue.ts";
import { expandHostlist } from "../../../ladder/inventory/hostlist.ts";
import { batchPlan } from "../../../ladder/rollout/gates.ts";
import { Journal } from "../../../ladder/rollout/journal.ts";
import { tally } from "../../../ladder/rollout/outcomes.ts";
import { checkAgainst, rolloutRequestOf } from "../../../ladder/rollout/request.ts";
import { runRollout } from "../../../ladder/rollout/rollout.ts";
import { Slurm } from "../../../ladder/rollout/schedulers/slurm.ts";
import { reasonLine } from "../../../reports/finding-groups.ts";
import { Handover, inventoryOf, Killed } from "./handover.ts";
import { FAULTS, measurerOf } from "./machines.ts";

/** What an upgrade may bring besides the faults of a part. */
const MISHAPS = {
  slower: (machine) => Object.assign(machine, { copyGBps: 51 }),
  "slower-rails": (machine) => Object.assign(machine, { railShare: 0.93 }),
  "old-version": (machine) => Object.assign(machine, { vbios: "1" }),
  "stays-down": (machine) => Object.assign(machine, { isReachable: false }),
  "xid-in-watch": () => {},
  "slurmd-down": () => {},
  "command-fails": () => {},
  "slow-once": () => {},
};

const OF_THE_UPGRADE = ["old-version", "command-fails"];

export class Estate extends Handover {
  lines = [];
  /** Every act, in its order. */
  acts = [];
  /** By node: Slurm's reason for its drain. */
  drains = new Map();
  reservations = new Map();
  /** By node: for how many more looks at the queue its job runs. */
  jobs = new Map();
  /** By node: what its upgrade brings, and whether that outlasts a rollback. */
  brings = new Map();
  lasting = new Set();
  /** It is called before each act. */
  onAct = () => {};
  mostOut = 0;
  private readonly accounts = new Map();
  private readonly commands = new Map();
  private readonly tests = new Map();
  private readonly baselines = new Map();
  private actsLeft = Number.POSITIVE_INFINITY;

  constructor(size, rollout = {}, settings = {}) {
    const commands = { upgrade: "flash", rollback: "unflash" };
    super(size, {
      launcher: { type: "srun" },
      rollout: { versions: { vbios: "2" }, scheduler: "slurm", ...commands, ...rollout },
      ...settings,
    });
    for (let number = 1; number <= size; number++) this.node(`n${number}`).ncclFollows = rollout.versions?.nccl === "2";
  }

  editRollout(changes) {
    this.edit({ rollout: { ...this.settings.rollout, ...changes } });
  }

  accountOf(name) {
    return cached(this.accounts, name, () => ({ upgrades: 0, rollbacks: 0, isProven: true }));
  }

  isInService(name) {
    return !this.drains.has(name) && ![...this.reservations.values()].flat().includes(name);
  }

  /** Anything may be the last thing that the controller does. Once it is dead, nothing of it has an effect. */
  private act(what) {
    if (this.actsLeft-- <= 0) throw new Killed();
    this.acts.push(what);
    this.onAct(what);
  }

  private audit() {
    const out = [...this.machines.keys()].filter((name) => !this.isInService(name));
    this.mostOut = Math.max(this.mostOut, out.filter((name) => !this.drains.get(name)?.startsWith("NHC")).length);
    for (const [name, machine] of this.machines) {
      const { upgrades, isProven, isHarmed } = this.accountOf(name);
      if (out.includes(name) || !upgrades) continue;
      assert(isProven, `${name} is in service, and was not validated`);
      assert(!isHarmed && machine.isReachable, `${name} is in service with a fault`);
    }
  }

  private mayDisturb(name, what) {
    assert(!this.isInService(name), `${what} on ${name}, which is in service`);
    assert(!this.jobs.get(name), `${what} on ${name}, which runs a job`);
  }

  private slurm(script) {
    const word = (key) => new RegExp(`\\b${key}=([^' ]+)`).exec(script)?.[1];
    const listed = (pattern) => expandHostlist(pattern.exec(script)[1]);
    if (script === "id -un") return "ops";
    if (script.includes("show node"))
      return listed(/node '?([^' ]+)/)
        .map((name) => {
          const isReserved = [...this.reservations.values()].flat().includes(name);
          const isSilent = !this.node(name).isReachable || this.accountOf(name).isHarmed === "slurmd-down";
          const states = [
            this.jobs.get(name) ? "MIXED" : "IDLE",
            this.drains.has(name) && "DRAIN",
            isReserved && "MAINTENANCE",
            isSilent && "NOT_RESPONDING",
          ];
          const reason = this.drains.has(name) ? `   Reason=${this.drains.get(name)} [root@now]\n` : "";
          return `NodeName=${name}\n   State=${states.filter(Boolean).join("+")}\n${reason}`;
        })
        .join("");
    if (script.startsWith("squeue"))
      return listed(/-w '?([^' ]+)/)
        .map((name) => {
          this.jobs.set(name, Math.max(0, (this.jobs.get(name) ?? 0) - 1));
          return this.jobs.get(name) ? `${name.slice(1)}|alice|${name}\n` : "";
        })
        .join("");
    if (script.includes("show reservation"))
      return [...this.reservations.keys()].map((name) => `ReservationName=${name} \n`).join("");
    if (script.startsWith("scancel")) for (const id of script.match(/\d+/g)) this.jobs.delete(`n${id}`);
    else if (script.includes("create reservation")) {
      assert(!this.reservations.has(word("reservationname")), "Duplicate reservation name");
      this.reservations.set(word("reservationname"), expandHostlist(word("nodes")));
    } else if (script.includes("delete")) this.reservations.delete(word("reservationname"));
    else
      for (const name of expandHostlist(word("nodename"))) {
        if (word("state") === "drain") this.drains.set(name, /reason=(.*)'/.exec(script)[1]);
        else
          assert(
            this.drains.get(name)?.startsWith("gpu-ladder") && this.drains.delete(name),
            `${name} is not ours to resume`,
          );
      }
    this.audit();
    return "";
  }

  private boot(name) {
    const [machine, account] = [this.node(name), this.accountOf(name)];
    const isNew = account.flashed === "new";
    const brought =
      isNew || (this.lasting.has(name) && !OF_THE_UPGRADE.includes(this.brings.get(name)))
        ? this.brings.get(name)
        : undefined;
    machine.reboot();
    this.heal(name);
    Object.assign(machine, { vbios: isNew ? "2" : "1", copyGBps: 55, railShare: 1, isReachable: true });
    Object.assign(account, { isProven: false, hasClimbed: false, isHarmed: brought !== "slow-once" && brought });
    if (brought in FAULTS) this.strike(name, brought);
    else MISHAPS[brought]?.(machine);
  }

  private command({ node: { name }, command, name: key, startOn }, isOnController) {
    const [machine, account] = [this.node(name), this.accountOf(name)];
    if (!machine.isReachable && !isOnController) return { is: "unknown", problem: "unreachable" };
    if (!this.commands.has(key)) {
      if (!startOn || (!isOnController && startOn !== machine.facts().bootId)) return { is: "lost" };
      this.mayDisturb(name, command);
      const isUpgrade = command === "flash";
      const exitCode = Number(isUpgrade && this.brings.get(name) === "command-fails");
      this.commands.set(key, { is: "ended", exitCode, output: "the flash tool found no image" });
      if (command.includes("reboot")) this.boot(name);
      else {
        account[isUpgrade ? "upgrades" : "rollbacks"]++;
        Object.assign(account, { flashed: isUpgrade ? "new" : "old", isProven: false });
      }
      return { is: "running" };
    }
    return this.commands.get(key);
  }

  /** As a reimaged node would. */
  forgetCommands() {
    this.commands.clear();
  }

  private async test(name, plan, request) {
    const own = cached(this.tests, name, () => Object.assign(new Handover(0), { machines: this.machines }));
    own.now = this.now;
    const isWatch = !!request.watchSeconds;
    const guarded = (real) => ({
      ...real,
      measure: (gate, target) => {
        this.act(`${gate.id} ${target.name}`);
        this.mayDisturb(target.name, gate.id);
        const isSlowNow =
          gate.id === "bandwidth" && this.brings.get(target.name) === "slow-once" && name.endsWith("upgrade");
        return isSlowNow
          ? measurerOf(plan, () => ({ ...this.node(target.name), copyGBps: 51 })).measure(gate, target)
          : real.measure(gate, target);
      },
      runJob: (gate, workload, hosts) => {
        this.act(`${gate.id} ${hosts.map((host) => host.name)}`);
        for (const host of hosts) assert(this.reservations.get(plan.launcher.reservation).includes(host.name));
        for (const host of hosts) assert(!this.drains.has(host.name), `srun starts nothing on ${host.name}`);
        return real.runJob(gate, workload, hosts);
      },
      pause: async () => {
        this.act(`watch ${request.nodes}`);
        // Long enough for the next batch to be upgraded meanwhile.
        for (let ticks = 0; ticks < 40; ticks++) await tick();
        for (const node of request.nodes)
          if (this.accountOf(node).isHarmed === "xid-in-watch") this.node(node).xids.push(`line ${this.acts.length}`);
        this.act(`watched ${request.nodes}`);
      },
    });
    const acceptance = await own.attempt({ plan, catalogue: catalogueOf(plan) }, request, undefined, guarded);
    this.now = new Date(Math.max(this.now, own.now));
    this.act(`tested ${request.nodes}`);
    for (const account of request.nodes.map((node) => this.accountOf(node))) {
      account.hasClimbed ||= !isWatch;
      account.isProven ||= account.hasClimbed && isWatch;
    }
    return acceptance;
  }

  /** `ladder rollout`. With `killedAfter`, it dies once it has done so many acts, and gives nothing. */
  async rollOut({
    killedAfter = Number.POSITIVE_INFINITY,
    again,
    nodes,
    baseline,
    stop = new AbortController().signal,
  } = {}) {
    this.actsLeft = killedAfter;
    const inventory = inventoryOf(this.settings);
    const { plan, rollout: settings } = inventory;
    const store = (lines) => {
      this.act(`write ${lines.map(({ step, node = "" }) => `${step} ${node}`)}`);
      this.lines.push(...JSON.parse(JSON.stringify(lines)));
    };
    const journal = new Journal(this.lines, store, this.clock);
    const acting =
      (what, work) =>
      async (...given) => {
        await tick();
        this.act(what(...given));
        return work(...given);
      };
    const hosts = {
      runPatiently: acting(
        (_, script) => script,
        (_, script) => ({ stdout: this.slurm(script) }),
      ),
    };
    const site = {
      scheduler: new Slurm(plan, settings, "ID", hosts),
      clock: this.clock,
      pause: async (seconds) => this.pass(Math.max(seconds, 10) / 60),
      look: acting(
        (_, names) => `look ${names}`,
        async (own, names) => {
          const looks = new Map();
          await measurerOf(own, (name) => this.node(name)).read(names, new Map(), (first) =>
            looks.set(first.node, first),
          );
          return looks;
        },
      ),
      bootId: acting(
        (name) => `boot id ${name}`,
        (name) => (this.node(name).isReachable ? this.node(name).facts().bootId : undefined),
      ),
      jobsOnGpus: async (name) => ({
        jobs: this.node(name).processes ?? [],
        problem: this.node(name).isReachable ? this.node(name).smiProblem : "unreachable",
      }),
      command: acting(
        ({ command, node }) => `${command} ${node.name}`,
        (...given) => this.command(...given),
      ),
      test: (...given) => this.test(...given),
      keepBaseline: (name, snapshot) => this.baselines.set(name, snapshot),
      baselineOf: (name) => this.baselines.get(name),
    };
    const terms = rolloutRequestOf(inventory, settings, { nodes, command: [] });
    const means = {
      id: "ID",
      plan: batchPlan(plan),
      settings,
      journal,
      site,
      baseline,
      stop,
      reasonOf: (finding) => reasonLine(finding),
      mask: String,
      tell() {},
    };
    try {
      await runRollout(means, terms, checkAgainst(journal, terms, inventory, again));
    } catch (error) {
      if (error instanceof Killed) return undefined;
      throw error;
    } finally {
      this.audit();
    }
    const outcomes = Object.entries(tally(journal)).flatMap(([outcome, names]) =>
      names.length ? [[outcome, names.join(" ")]] : [],
    );
    return Object.defineProperties(Object.fromEntries(outcomes), {
      halt: { value: journal.ended.halt },
      journal: { value: journal },
    });
  }
}
