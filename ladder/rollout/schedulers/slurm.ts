import { setTimeout as sleep } from "node:timers/promises";
import { JOB_FORMAT, parseSlurmJobs, parseSlurmNodes, type SlurmJob, type SlurmNode } from "../../../parsers/slurm.ts";
import { Unreadable } from "../../../parsers/text.ts";
import { distinct, groupBy } from "../../collections.ts";
import { durationSeconds } from "../../inventory/duration.ts";
import { expandHostlist, toHostlist } from "../../inventory/hostlist.ts";
import type { Plan } from "../../inventory/plan.ts";
import { nodeNamed } from "../../inventory/plan.ts";
import type { RolloutSettings } from "../../inventory/rollout.ts";
import { pauseMs } from "../../remote/back-off.ts";
import { THIS_MACHINE } from "../../remote/logins.ts";
import { quoteAll } from "../../remote/shell.ts";
import type { Hosts } from "../hosts.ts";
import {
  BEING_UPGRADED,
  type Drain,
  prefixOf,
  type Scheduler,
  SchedulerError,
  type SchedulerView,
} from "./scheduler.ts";

/** Between a failure's reason and that of someone else's drain. */
const ALSO = "; also: ";

/** Reasons that Slurm sets by itself. During an upgrade they come from the reboot, and are not someone else's drain. */
const OF_SLURM = /^(Not responding|Node unexpectedly rebooted|Kill task failed|gres\/|Low )/;

const OUT_OF_SERVICE = ["DRAIN", "DOWN", "FAIL"];
const UNUSABLE = ["NOT_RESPONDING", "INVALID_REG", "POWERED_DOWN", "POWERING_DOWN", "FUTURE", "UNKNOWN"];
const AT_WORK = ["ALLOCATED", "MIXED", "COMPLETING"];

/** A controller that restarts, or a job of ours that is still ending, keeps a command from working for a moment. */
const PASSING = /Unable to contact slurm controller|Socket timed out|reservation is in use|Zero Bytes/i;

export class Slurm implements Scheduler {
  constructor(
    private readonly plan: Plan,
    private readonly settings: RolloutSettings,
    private readonly id: string,
    private readonly hosts: Hosts,
  ) {}

  async viewOf(nodes: string[]): Promise<Map<string, SchedulerView>> {
    const shown = await this.show(nodes);
    return new Map(
      nodes.map((node) => {
        const { states = [], reason = "no reason is given" } = shown.get(node) ?? {};
        const isHeld = states.some((state) => OUT_OF_SERVICE.includes(state));
        // Slurm adds to a reason, so only its start is ours.
        const isOurs = isHeld && reason.startsWith(prefixOf(this.id));
        const unusable = states.find((state) => UNUSABLE.includes(state));
        const whyDown = states.length ? unusable && `Slurm has it as ${unusable}` : "Slurm has no node of this name";
        const isReserved = states.some((state) => state.startsWith("MAINT"));
        const heldByOther = isOurs ? reason.split(ALSO)[1] : isHeld ? reason : undefined;
        return [
          node,
          { isOurs, heldByOther, isReserved, whyDown, isBusy: states.some((state) => AT_WORK.includes(state)) },
        ];
      }),
    );
  }

  async drain(drains: Drain[]): Promise<void> {
    const standing = await this.viewOf(drains.map(({ node }) => node));
    const due = drains.flatMap(({ node, reason, mustStay }) => {
      const { heldByOther } = standing.get(node) as SchedulerView;
      if (heldByOther && !mustStay) return [];
      return { node, reason: heldByOther && !OF_SLURM.test(heldByOther) ? `${reason}${ALSO}${heldByOther}` : reason };
    });
    for (const [reason, same] of groupBy(due, (one) => one.reason))
      await this.run(
        this.drainCommand(
          same.map(({ node }) => node),
          reason,
        ),
      );
  }

  async occupants(nodes: string[], overdue: string[]): Promise<Map<string, string[]>> {
    const jobs = this.read(parseSlurmJobs, await this.run(this.jobsCommand(nodes)));
    const jobsOn = (node: string): SlurmJob[] =>
      jobs.filter(({ hostlist }) => hostlist && expandHostlist(hostlist).includes(this.nameOf(node)));
    const doomed = this.settings.allow.includes("kill-jobs")
      ? distinct(overdue.flatMap(jobsOn).map(({ id }) => id))
      : [];
    if (doomed.length) await this.run(this.command("scancel", "--quiet", ...doomed));
    const shown = await this.show(nodes);
    return new Map(
      nodes.map((node) => {
        const own = jobsOn(node);
        // PrivateData hides other users' jobs, and the node's state does not.
        const state = shown.get(node)?.states.find((one) => AT_WORK.includes(one));
        const unlisted = state ? [`a job (the node is ${state})`] : [];
        return [node, own.length ? own.map(({ id, user }) => `job ${id} of ${user}`) : unlisted];
      }),
    );
  }

  /** A drained node takes no job, so for srun it is resumed, inside a reservation that does not end by itself. */
  async reserve(batch: number, nodes: string[]): Promise<string> {
    const { launcher } = this.plan;
    const user = await this.run("id -un", launcher.type === "srun" ? (launcher.host ?? nodes[0]) : undefined);
    await this.run(this.reserveCommand(batch, nodes, user.trim()));
    const ours = [...(await this.viewOf(nodes))].flatMap(([node, one]) => (one.isOurs && !one.heldByOther ? node : []));
    if (launcher.type === "srun") await this.resume(ours);
    return this.reservationOf(batch);
  }

  async unreserve(batch: number): Promise<void> {
    const listed = await this.run(this.command("scontrol", "-o", "show", "reservation"));
    if (listed.includes(`ReservationName=${this.reservationOf(batch)} `)) await this.run(this.unreserveCommand(batch));
  }

  async release(nodes: Map<string, SchedulerView>): Promise<void> {
    const ours = [...nodes].filter(([, { isOurs }]) => isOurs);
    for (const [theirs, same] of groupBy(ours, ([, { heldByOther }]) => heldByOther)) {
      const names = same.map(([node]) => node);
      await (theirs ? this.run(this.drainCommand(names, theirs, "")) : this.resume(names));
    }
  }

  describe(batch: number, nodes: string[]): ReturnType<Scheduler["describe"]> {
    const [drain, resume] = [this.drainCommand(nodes, BEING_UPGRADED), this.resumeCommand(nodes)];
    const usesSrun = this.plan.launcher.type === "srun";
    return {
      drain: [drain, this.jobsCommand(nodes)],
      reserve: [this.reserveCommand(batch, nodes, "USER"), ...(usesSrun ? [resume] : [])],
      unreserve: [drain, this.unreserveCommand(batch)],
      release: [resume],
    };
  }

  private drainCommand(nodes: string[], reason: string, prefix = `${prefixOf(this.id)} `): string {
    const text = `${prefix}${reason}`;
    return this.command("scontrol", "update", `nodename=${this.listOf(nodes)}`, "state=drain", `reason=${text}`);
  }

  /** RESUME also clears the DOWN that a reboot leaves. Any node then counts as not responding until it has registered. */
  private async resume(nodes: string[]): Promise<void> {
    if (nodes.length) await this.run(this.resumeCommand(nodes));
    const until = Date.now() + durationSeconds(this.plan.deadlines.reconnect) * 1000;
    const isSilent = (node: SlurmNode | undefined): boolean => !!node?.states.includes("NOT_RESPONDING");
    for (let tries = 0; [...(await this.show(nodes)).values()].some(isSilent) && Date.now() < until; tries++)
      await sleep(pauseMs(tries));
  }

  private resumeCommand(nodes: string[]): string {
    return this.command("scontrol", "update", `nodename=${this.listOf(nodes)}`, "state=resume");
  }

  private jobsCommand(nodes: string[]): string {
    return this.command("squeue", "--all", "-h", "-w", this.listOf(nodes), "-o", JOB_FORMAT);
  }

  private reserveCommand(batch: number, nodes: string[], user: string): string {
    const terms = ["starttime=now", "duration=infinite", "flags=maint,ignore_jobs", `users=${user}`];
    const name = `reservationname=${this.reservationOf(batch)}`;
    return this.command("scontrol", "create", "reservation", name, ...terms, `nodes=${this.listOf(nodes)}`);
  }

  private unreserveCommand(batch: number): string {
    return this.command("scontrol", "delete", `reservationname=${this.reservationOf(batch)}`);
  }

  private reservationOf(batch: number): string {
    return `gpu-ladder-${this.id.toLowerCase()}-${batch}`;
  }

  private nameOf(node: string): string {
    return nodeNamed(this.plan, node)?.launchAs ?? node;
  }

  private listOf(nodes: string[]): string {
    return toHostlist(nodes.map((node) => this.nameOf(node)));
  }

  private command(program: string, ...words: string[]): string {
    const { bin, sudo } = this.settings.slurm;
    return quoteAll([...(sudo ? ["sudo", "-n"] : []), bin ? `${bin}/${program}` : program, ...words]);
  }

  /** By the inventory's names. scontrol fails if one is unknown, and still shows the others. */
  private async show(nodes: string[]): Promise<Map<string, SlurmNode | undefined>> {
    if (!nodes.length) return new Map();
    const text = await this.run(
      this.command("scontrol", "--all", "show", "node", this.listOf(nodes)),
      undefined,
      /^Node \S+ not found/m,
    );
    const all = new Map(this.read(parseSlurmNodes, text).map((node) => [node.name, node]));
    return new Map(nodes.map((node) => [node, all.get(this.nameOf(node))]));
  }

  private read<T>(parse: (text: string) => T, text: string): T {
    try {
      return parse(text);
    } catch (error) {
      throw error instanceof Unreadable ? new SchedulerError(`Slurm's answer: ${error.message}`) : error;
    }
  }

  private async run(script: string, where?: string, alsoAnAnswer?: RegExp): Promise<string> {
    const host = where ?? this.settings.slurm.host ?? this.plan.launcher.host ?? THIS_MACHINE;
    const { stdout, problem } = await this.hosts.runPatiently(host, script, PASSING);
    if (!problem || alsoAnAnswer?.test(stdout)) return stdout;
    const place = host === THIS_MACHINE ? "this machine" : host;
    throw new SchedulerError(`\`${script}\` failed on ${place}: ${problem}. Check rollout.slurm in the inventory`);
  }
}
