// The soak, segment by segment: every node burns, each unit runs all-reduce, and every node is read.

import { distinct, groupBy, without } from "../collections.ts";
import { recipeOf } from "../gates/catalogue.ts";
import { soak } from "../gates/soak.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { BURN } from "../jobs/soak/burn.ts";
import { OF_ONE_SEGMENT, totalOf } from "../jobs/soak/checks.ts";
import { isFailure, stops } from "../judge/check.ts";
import { judgeResults } from "../judge/judge-results.ts";
import type { Result } from "../judge/results.ts";
import { SoakFindings, timeOwed } from "../judge/soak-findings.ts";
import { CORRUPTION } from "../model/events.ts";
import { forEach } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import type { Entry, NewEntry } from "../record/entries.ts";
import { utcSecond } from "../wording.ts";
import type { TimeLeft } from "./progress.ts";
import type { Session } from "./session.ts";
import { asShared, blame, settle } from "./soak-blame.ts";
import { type Looped, SoakJobs } from "./soak-jobs.ts";
import { addLaggards, SoakingNode, totalsToResume } from "./soak-node.ts";
import { type BadSample, noSamples, type Samples, sampleNodes } from "./soak-samples.ts";

export interface SoakRequest {
  seconds: number;
  /** They only take part in the all-reduce of a node that would be alone. */
  partners: Target[];
  /** Whether a node that has finished its soak begins another. */
  isRepeated(node: string): boolean;
  /** A watch follows, and closes the windows of the nodes that finish. */
  isWatched: boolean;
}

const SEGMENT = "15m";
/** A short soak is cut finer, so that it too has a warm-up and steps in its load. */
const FEWEST_SEGMENTS = 4;
const BURN_SHARE = 0.8;
/** For a network to come back, or a load that was cut off to end. */
const PAUSE_SECONDS = 300;

export function segmentOf({ plan }: Pick<Target, "plan">, seconds: number): { burn: number; allReduce: number } {
  const whole = Math.min(durationSeconds(plan.soak?.segment ?? SEGMENT), seconds / FEWEST_SEGMENTS);
  return { burn: Math.ceil(whole * BURN_SHARE), allReduce: whole * (1 - BURN_SHARE) };
}

class Soak {
  /** The jobs of this segment that failed, until it is known whose failure each is. */
  private readonly unsettled: Looped[] = [];
  private nodes: SoakingNode[] = [];
  /** Each node's latest result. Those that are not soaking now are the others' peers too. */
  private readonly results = new Map<string, Result>();
  private readonly jobs: SoakJobs;
  private readonly burnSeconds: number;
  private readonly began: { ms: number; owed: number } = { ms: 0, owed: 0 };

  constructor(
    private readonly session: Session,
    private readonly request: SoakRequest,
  ) {
    const { burn, allReduce } = segmentOf(session.means.judge.history.terms, request.seconds);
    this.burnSeconds = burn;
    this.jobs = new SoakJobs(session, allReduce);
  }

  async run(targets: Target[]): Promise<void> {
    const { session } = this;
    const { writer, stop } = session.means;
    this.enter(targets);
    if (!this.nodes.length) return;
    await session.openScanWindow(this.nodes.map(({ target }) => target.name));
    writer.append({ kind: "load", gate: soak.id });
    session.means.judge.history.catchUp();
    Object.assign(this.began, { ms: this.now, owed: this.owed });
    // Read the nodes first, so that damage from the earlier gates' load is not blamed on the soak.
    await this.dismiss((await this.sample("reading the nodes")).bad);
    this.hold();
    for (let number = 1; this.nodes.length && !stop.aborted; number++) await this.segment(number);
    for (const node of this.nodes) this.store(node);
    writer.hold([]);
  }

  private enter(targets: Target[]): void {
    const { session, request } = this;
    const { judge } = session.means;
    const { cells } = session.standing(soak);
    const stored = new Map<number, Entry<"result">>();
    for (const entry of judge.history.entries(soak)) {
      if (entry.kind !== "result") continue;
      stored.set(entry.seq, entry);
      this.results.set(entry.node, entry);
    }
    const earlier = targets.map(({ name }) => {
      const result = judge.soakToResume(soak, name);
      const isSuspected = cells.get(name)?.findings.some(({ check }) => check === CORRUPTION);
      const isOver = !result || (!timeOwed(result) && (request.isRepeated(name) || isSuspected));
      return isOver ? undefined : result;
    });
    for (const [index, target] of targets.entries()) {
      const instead = session.whyNoWindow(target, true);
      if (instead) session.store(soak, target, instead);
      else {
        session.openWindow(target.name, true);
        const result = earlier[index];
        const totals = result ? totalsToResume(stored.get(result.seq)?.measurements ?? [], result) : [];
        const { begunIn = session.means.writer.attempt.number, widestJob = 0 } = result?.soak ?? {};
        // A job that failed must be seen to pass at its width again.
        const hasFailed = result?.findings.some((check) => !check.node && stops(check));
        this.nodes.push(new SoakingNode(target, totals, { begunIn, widestJob: hasFailed ? 0 : widestJob }));
      }
    }
  }

  private get now(): number {
    return this.session.means.judge.clock().getTime();
  }

  private get owed(): number {
    return this.nodes.reduce((most, { seconds }) => Math.max(most, this.request.seconds - seconds), 0);
  }

  /** The pauses between loads count for nothing, so it goes by the pace so far. */
  private get timeLeft(): TimeLeft {
    const { began, owed, now } = this;
    const done = began.owed - owed;
    return { aboutSeconds: done > 0 ? Math.min(owed * ((now - began.ms) / 1000 / done), owed * 10) : owed };
  }

  private since(ms: number): string {
    return `between ${utcSecond(ms)} and ${utcSecond(this.now)}`;
  }

  private begin(step: string, items: Target[][], noun: string): void {
    const names = items.map((hosts) => hosts.map(({ name }) => name));
    this.session.means.progress.begin(`${soak.id}, ${step}`, names, noun, this.timeLeft);
  }

  private async segment(number: number): Promise<void> {
    const { stop, measurer } = this.session.means;
    const title = `segment ${Math.min(...this.nodes.map(({ segmentNumber }) => segmentNumber))}`;
    await this.burn(`${title}, burn`, number === 1);
    await this.dismiss();
    if (stop.aborted) return;
    const began = this.now;
    const jobs = await this.allReduce(`${title}, all-reduce`, number);
    const when = this.since(began);
    const samples = stop.aborted ? noSamples() : await this.sample(`${title}, reading the nodes`);
    const unexplained = jobs.filter((job) => !settle(job, this.nodes, samples, when));
    await this.dismiss(samples.bad);
    for (const job of unexplained) {
      const reached = [...without(this.nodes, samples.away).map(({ target }) => target), ...this.request.partners];
      blame(job, await this.jobs.trace(job, new Set(reached), this.timeLeft), this.nodes, when);
    }
    this.unsettled.length = 0;
    await this.dismiss();
    if (stop.aborted) return;
    const isAllLost = this.nodes.length > 0 && this.nodes.every(({ segment }) => segment?.isLost);

    const finished = this.nodes.filter((node) => {
      const { segment } = node;
      if (!segment?.isSound) return false;
      if (number === 1 || node.seconds + segment.seconds >= this.request.seconds) node.keepOutput();
      this.storeSegment(node);
      node.count();
      return node.hasHad(this.request.seconds);
    });
    this.hold();
    for (const node of finished) this.store(node);
    this.nodes = without(this.nodes, finished);
    if (this.nodes.length && !this.request.isWatched) await this.close(finished);
    if (!isAllLost) return;
    this.begin("waiting before it repeats a segment that all nodes lost", [], "");
    await measurer.pause(Math.min(PAUSE_SECONDS, this.burnSeconds));
  }

  /** Should this process die, the record has each node's finished segments, and any failed job as one that blames no node. */
  private hold(): void {
    const when = `before ${utcSecond(this.now)}`;
    const failed = new Map(
      this.unsettled.flatMap((job) => {
        const measurements = asShared(job).map((one) => ({ ...one, when }));
        return job.hosts.map((host) => [host, measurements] as const);
      }),
    );
    const held = this.nodes.filter(({ target, segmentNumber }) => segmentNumber > 1 || failed.has(target));
    this.session.means.writer.hold(
      held.map((node) => ({
        ...this.entryOf(node),
        measurements: totalOf(node.totals, failed.get(node.target) ?? []),
      })),
    );
  }

  /** All nodes at once, from idle: the step in the load is what trips power and cooling. */
  private async burn(step: string, isWarmUp: boolean): Promise<void> {
    const { session, nodes, burnSeconds } = this;
    const { measurer, stop } = session.means;
    const began = this.now;
    this.begin(step, this.alone, "node");
    await forEach(session.means, nodes, async (node) => {
      const burn = await measurer.burn(node.target, burnSeconds);
      const stoppers = session.stoppersIn(soak, node.target, burn.measurements);
      const isMeasured = !stoppers.some(({ check }) => OF_ONE_SEGMENT.includes(check));
      node.addBurn(burn, { isWarmUp, isMeasured }, this.since(began));
      if (burn.isLost && !stop.aborted) node.lose(burn.measurements, this.since(began));
      // The others may burn for minutes more, and this process may die meanwhile.
      if (stoppers.length && session.stoppersIn(soak, node.target, node.totals).some(isFailure)) {
        node.keepOutput();
        this.store(node);
      }
      session.means.progress.advance(node.target.name, stoppers.length > 0);
    });
    const { targets } = session.means.judge;
    const soaking = new Set(nodes.map(({ target }) => target.name));
    const others = groupBy(
      [...this.results.values()].filter(({ node }) => !soaking.has(node)),
      ({ node }) => targets.get(node)?.spec,
    );
    for (const [spec, own] of isWarmUp ? [] : groupBy(nodes, ({ target }) => target.spec))
      addLaggards(own, others.get(spec)?.map(({ measurements }) => measurements) ?? [], this.since(began));
  }

  private async allReduce(step: string, number: number): Promise<Looped[]> {
    const { session, jobs } = this;
    const { means } = session;
    const sound = (): SoakingNode[] => this.nodes.filter(({ segment }) => segment?.isSound);
    await forEach(means, sound(), async (node) => {
      const busy = (await means.measurer.checkIdle(soak, node.target))?.measurements ?? [];
      if (busy.length) node.lose(busy, this.since(this.now));
    });
    const soaking = new Map(sound().map((node) => [node.target, node]));
    const idle = await forEach(means, this.request.partners, async (partner) =>
      (await means.measurer.checkIdle(soak, partner))?.measurements.length === 0 ? partner : [],
    );
    const loops = jobs.loopsOf([...soaking.keys(), ...idle.flat()], number).flatMap(({ hosts, test }) => {
      if (!hosts.some((host) => soaking.has(host))) return [];
      for (const { name } of hosts) session.openWindow(name, true);
      const known = hosts.flatMap((host) => soaking.get(host)?.usualBusbw(test.path, hosts.length) ?? []);
      return { hosts, test, usualGBps: known.length ? Math.min(...known) : 0 };
    });
    this.begin(
      step,
      loops.map(({ hosts }) => hosts),
      "job",
    );
    const isLast = this.owed <= this.burnSeconds / BURN_SHARE;
    const done = await forEach(means, means.stop.aborted ? [] : loops, async (loop) => {
      const looped = await jobs.launch(loop, number === 1 || isLast);
      if (looped?.stoppers.some(isFailure)) {
        this.unsettled.push(looped);
        this.hold();
      }
      means.progress.advance(loop.hosts[0]?.name ?? "", !!looped?.stoppers.length);
      return looped ?? [];
    });
    return done.flat();
  }

  private sample(step: string): Promise<Samples> {
    this.begin(step, this.alone, "node");
    return sampleNodes(this.session, this.nodes);
  }

  private get alone(): Target[][] {
    return this.nodes.map(({ target }) => [target]);
  }

  /** Takes the nodes that have failed out of the soak, stores their results, and says so at once. */
  private async dismiss(bad = new Map<SoakingNode, BadSample>()): Promise<void> {
    const { session } = this;
    const { judge, progress, writer } = session.means;
    const { terms } = judge.history;
    for (const node of this.nodes)
      this.results.set(node.target.name, { ...this.entryOf(node), attempt: writer.attempt.number, seq: 0, at: "" });
    const judged = judgeResults(soak, this.results, terms);
    const findings = new SoakFindings(terms.plan, judged);
    const leaving = this.nodes.flatMap((node) => {
      const { name } = node.target;
      const result = judged(name);
      const own = result ? findings.of(name, result).filter((check) => stops(check) && !check.absent) : [];
      const sample = bad.get(node);
      return own.length || sample ? { node, own, sample } : [];
    });
    if (!leaving.length) return;
    for (const { node, own, sample } of leaving) {
      const ofItsJob = own.some(({ command }) => command && command !== BURN) ? node.evidence : undefined;
      node.keepOutput();
      node.evidence = ofItsJob ?? node.evidence;
      this.storeSegment(node);
      node.hasNews ||= !!node.segment;
      this.store(node);
      if (sample) session.closeWindowWith(node.target.name, sample.reading, { cleanAt: node.cleanAt });
    }
    const gone = leaving.map(({ node }) => node);
    this.nodes = without(this.nodes, gone);
    const others = this.nodes.length ? " The other nodes go on." : "";
    progress.notice(`${toHostlist(gone.map(({ target }) => target.name))} left the soak.${others}`);
    progress.found(distinct(leaving.flatMap(({ own, sample }) => [...own, ...(sample?.findings ?? [])])));
    await this.close(gone.filter((node) => !bad.has(node)));
  }

  private async close(nodes: SoakingNode[]): Promise<void> {
    const { session } = this;
    await forEach(session.means, nodes, ({ target, cleanAt }) => session.closeWindow(target, { cleanAt }));
  }

  private storeSegment(node: SoakingNode): void {
    const summary = node.summary(new Date(this.now).toISOString());
    if (summary) this.session.means.writer.storeSegment(node.target.name, summary);
  }

  private entryOf({ target, totals, seconds, evidence, course }: SoakingNode): Extract<NewEntry, { kind: "result" }> {
    const window = this.session.means.writer.attempt.number;
    const measured = { measurements: totals, ms: seconds * 1000, soak: { ...course } };
    return {
      kind: "result",
      gate: soak.id,
      node: target.name,
      recipe: recipeOf(soak, target),
      ...measured,
      evidence,
      window,
    };
  }

  private store(node: SoakingNode): void {
    if (node.hasNews && node.stored !== node.totals) this.session.means.writer.append(this.entryOf(node));
    node.stored = node.totals;
  }
}

/** Gives each of these nodes the time under load that it still owes. */
export function runSoak(session: Session, targets: Target[], request: SoakRequest): Promise<void> {
  return new Soak(session, request).run(targets);
}
