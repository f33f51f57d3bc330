import { cached, distinct, without } from "../collections.ts";
import { baseline } from "../gates/baseline.ts";
import { recheck } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { UPLINK_RATE } from "../gates/rdma.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { loadsAsHard } from "../jobs/rail-search.ts";
import type { Cell, Standing } from "../judge/cells.ts";
import { standingOn } from "../judge/cells.ts";
import { type Check, type Failure, isFault, stops } from "../judge/check.ts";
import { PASSES_DUE } from "../judge/corruption.ts";
import { owesUplinks } from "../judge/rails/owed-uplinks.ts";
import { unitsOf } from "../judge/units.ts";
import { type LoadWindow, troublesIn } from "../judge/windows.ts";
import type { Measurement } from "../model/measurement.ts";
import { forEach } from "../probes/run-on.ts";
import { NOT_INSTALLED } from "../probes/sheet.ts";
import type { Target } from "../probes/target.ts";
import { elapsed, some } from "../wording.ts";
import { runGroupGate } from "./group-gate.ts";
import type { Taken } from "./measurer.ts";
import { missingTools } from "./missing-tools.ts";
import { eachAlone, type TimeLeft } from "./progress.ts";
import type { Request } from "./request.ts";
import { type Means, Session } from "./session.ts";
import { runSoak } from "./soak.ts";
import { partnersFor } from "./soak-jobs.ts";

/** One run: a reading of each node, then each gate on the nodes where it is due, then the close of their load windows. */
class Climb {
  /** The selected nodes that nothing has stopped. */
  private climbing: string[];
  private stopped = false;
  /** With --keep-going: healthy nodes on a faulty part of the fabric. They climb on, as far as the first job across it. */
  private onFaultyFabric: string[] = [];
  /** The nodes that lack a program, by the gate that needs it. */
  private readonly lacking = new Map<string, string[]>();
  private readonly session: Session;
  /** The comparison with the baseline, as it stood when the run began. */
  private compared?: Standing;

  constructor(
    private readonly means: Means,
    private readonly request: Request,
  ) {
    this.climbing = request.nodes;
    this.session = new Session(means);
  }

  async run(): Promise<void> {
    const { session, request } = this;
    const { progress, stop } = this.means;
    progress.begin(
      "reading the nodes",
      request.nodes.map((node) => [node]),
      "node",
      this.queryTime,
    );
    await session.read(request.nodes, request.watchSeconds);
    if (stop.aborted) return;
    if (this.means.writer.attempt.baseline) this.compared = session.standing(baseline);
    this.announceNewChecks();
    this.haltAtInheritedFailures();
    this.findMissingTools();
    await this.findLauncher();
    for (const gate of request.gates.filter(({ kind }) => kind !== "window")) {
      // No load is applied in a run that cannot get to its end.
      const hopeless = !request.keepGoing && gate.load && this.lacking.size > 0;
      if (this.stopped || hopeless || stop.aborted) break;
      await this.climbGate(gate);
    }
    await this.closeWindows();
  }

  /** A run of all nodes keeps those that are excluded in its count. */
  private shown(standing: Standing, nodes: string[]): Standing {
    return this.request.options.nodes === undefined ? standing : standingOn(standing, nodes);
  }

  private targets(nodes: string[]): Target[] {
    const { targets } = this.means.judge;
    return nodes.map((node) => targets.get(node) as Target);
  }

  /** Whether a speed of this gate fell from the baseline. A plain run then measures it again. */
  private hasRegressed(gate: Gate, node: string): boolean {
    return !!this.compared?.cells.get(node)?.findings.some((check) => isFault(check) && check.like === gate.id);
  }

  /** Leaves are judged against each other, so all of a unit's nodes run again where enough of them are climbing. */
  private neededForUplinks(gate: Gate, asked: Set<string>): Set<string> {
    if (gate.kind !== "group" || !gate.byRail) return new Set();
    const { history, targets } = this.means.judge;
    const { cells } = this.session.standing(gate);
    const ready = new Set(this.climbing.filter((node) => asked.has(node)));
    const owing = unitsOf(gate, history.terms).filter(
      ({ members }) =>
        loadsAsHard(members.filter((node) => ready.has(node)).length, members.length) &&
        owesUplinks(members, cells, targets),
    );
    return new Set(owing.flatMap(({ members }) => members));
  }

  private nodesToRun(gate: Gate): string[] {
    const { session, request } = this;
    const { cells } = session.standing(gate);
    const asked = new Set(request.askedAt(gate));
    const forUplinks = this.neededForUplinks(gate, asked);
    // --all does not repeat a finished soak. Only `--gate soak` does.
    const again = gate.kind === "soak" ? request.named : request.again;
    return this.climbing.filter((node) => {
      const { needsRun, isLeftOut } = cells.get(node) as Cell;
      return (
        asked.has(node) &&
        !isLeftOut &&
        (needsRun || again || forUplinks.has(node) || session.whyUnread(node) || this.hasRegressed(gate, node))
      );
    });
  }

  private halt(nodes: string[]): void {
    this.stopped ||= nodes.length > 0 && !this.request.keepGoing;
    this.climbing = without(this.climbing, nodes);
  }

  private announceNewChecks(): void {
    const { writer, progress, judge } = this.means;
    const { number, catalogue } = writer.attempt;
    const before = judge.history.record.attempts.findLast((one) => one.kind === "run" && one.number < number);
    const added = Object.entries(catalogue).flatMap(([gate, checks]) => without(checks, before?.catalogue[gate] ?? []));
    if (before && added.length)
      progress.notice(
        `This release adds ${some(distinct(added), 4)} to the acceptance. Their gates are measured again.`,
      );
  }

  /**
   * Closing the windows of a killed run may show a fault. It stops those nodes now, before a new load could hide it.
   */
  private haltAtInheritedFailures(): void {
    const { writer, judge, progress } = this.means;
    const { cells } = this.session.standing(recheck);
    const isNews = ({ closings }: LoadWindow): boolean => closings[0]?.attempt === writer.attempt.number;
    const isOfThisScan = ({ attempt, check }: Failure): boolean =>
      attempt === writer.attempt.number && !check.node && isFault(check);
    const failed = this.climbing.filter((node) => {
      const { findings = [], result } = cells.get(node) ?? {};
      return (
        (judge.history.timeline.of(node).windows.some(isNews) && findings.some(isFault)) ||
        result?.failures.some(isOfThisScan)
      );
    });
    if (failed.length) progress.notice(`The load of an unfinished run did not leave ${toHostlist(failed)} as it was.`);
    this.halt(failed);
  }

  /** A missing program is its gate's error, recorded and announced now rather than an hour in. */
  private findMissingTools(): void {
    const { session } = this;
    const found = this.request.gates.map((gate) => {
      const read = this.targets(this.nodesToRun(gate).filter((node) => !session.whyUnread(node)));
      return { gate, lacking: read.filter((target) => missingTools(gate, target).length) };
    });
    const stored = new Set<string>();
    const needs = new Map<string, string[]>();
    for (const { gate, lacking } of found) {
      if (!lacking[0]) continue;
      // What several gates lack is one error, at the first of them.
      for (const target of lacking) {
        const keyOf = ({ part, value }: Measurement): string => `${target.name} ${part} ${value}`;
        const measurements = missingTools(gate, target);
        if (!measurements.every((one) => stored.has(keyOf(one)))) session.store(gate, target, { measurements, ms: 0 });
        for (const one of measurements) stored.add(keyOf(one));
      }
      const nodes = lacking.map(({ name }) => name);
      this.lacking.set(gate.id, nodes);
      const { part, value } = missingTools(gate, lacking[0])[0] ?? {};
      const where =
        value === NOT_INSTALLED ? `which ${toHostlist(nodes)} lacks` : `and on ${toHostlist(nodes)} ${value}`;
      cached(needs, `${part}, ${where}`, () => []).push(gate.id);
    }
    for (const [what, gates] of needs)
      this.means.progress.notice(`${gates.join(", ")} ${gates.length > 1 ? "need" : "needs"} ${what}.`);
  }

  /** A launcher on a host of its own is no node's tool, so its absence is announced and stored with no result. */
  private async findLauncher(): Promise<void> {
    const gate = this.request.gates.find((one) => one.kind === "group" && !one.byRail && this.nodesToRun(one).length);
    const problem = gate && (await this.means.measurer.launcherProblem());
    if (!problem) return;
    this.lacking.set(gate.id, this.lacking.get(gate.id) ?? []);
    this.means.progress.notice(`${gate.id} cannot run: ${problem}.`);
  }

  private async climbGate(gate: Gate): Promise<void> {
    const { session } = this;
    const { progress, stop } = this.means;
    if (gate.kind === "group") this.halt(this.onFaultyFabric);
    const due = this.nodesToRun(gate);
    // A node that could not be read gets that error at its first gate.
    const unread = this.targets(due).filter(({ name }) => session.whyUnread(name));
    const unfit = [...unread.map(({ name }) => name), ...(this.lacking.get(gate.id) ?? [])];
    let ready = this.targets(without(due, unfit));
    for (const target of unread) session.store(gate, target, session.whyUnread(target.name) as Taken);
    for (let passes = 0; ready.length && passes < PASSES_DUE && !stop.aborted; passes++) {
      if (passes)
        progress.notice(`${gate.id} runs again: after corruption, a repair is proved by ${PASSES_DUE} passes.`);
      await this.measure(gate, ready, without(this.climbing, unfit));
      const { cells } = session.standing(gate);
      ready = ready.filter(({ name }) => cells.get(name)?.repeats);
    }
    // Like the nodes, the fabric is read in every run that comes this far.
    if (gate.kind === "scan") await session.scan(without(this.climbing, unfit), true);
    const standing = this.session.standing(gate);
    const asked = this.request.askedAt(gate);
    if (!stop.aborted && asked.length) progress.gateDone(this.shown(standing, asked), due.length);
    const findingsOn = (node: string): Check[] => standing.cells.get(node)?.findings.filter(stops) ?? [];
    const stopped = this.climbing.filter((node) => findingsOn(node).length);
    const mayClimbOn = (node: string): boolean =>
      this.request.keepGoing && findingsOn(node).every((check) => !check.node);
    if (gate.kind === "scan") this.onFaultyFabric = stopped.filter(mayClimbOn);
    this.halt(without(stopped, this.onFaultyFabric));
    if (gate.kind === "scan") this.haltAtInheritedFailures();
  }

  private async measure(gate: Gate, targets: Target[], climbing: string[]): Promise<void> {
    const { session, request, means } = this;
    if (gate.kind === "reading")
      for (const target of targets) session.store(gate, target, { measurements: [], ms: 0 }, { fromReading: true });
    if (gate.kind === "scan") await session.scan(climbing, false);
    if (gate.kind === "group") {
      const { cells } = session.standing(gate);
      const own = targets.map(({ name }) => name);
      // Only whole leaves against each other try their uplinks again.
      const needsOthers = own.some((node) =>
        cells.get(node)?.findings.some((check) => check.check === UPLINK_RATE && isFault(check)),
      );
      const due = needsOthers ? climbing.filter((node) => !cells.get(node)?.isLeftOut) : own;
      const { named, keepGoing, isClosed } = request;
      await runGroupGate(session, gate, { due, climbing, reduced: named || keepGoing, isClosed });
    }
    if (gate.kind === "soak") await this.soak(gate, targets);
    if (gate.kind !== "node") return;
    const mostSeconds = gate.commands(targets[0] as Target).reduce((sum, { seconds }) => sum + seconds, 0);
    means.progress.begin(gate.id, eachAlone(targets), "node", { mostSeconds });
    if (gate.load) means.writer.append({ kind: "load", gate: gate.id });
    // All nodes at once: only logins are paced. Each result is stored as it arrives.
    await forEach(means, targets, async (target) => {
      const isEmpty = !gate.commands(target).length;
      const instead = isEmpty ? { measurements: [], ms: 0 } : gate.load ? session.whyNoWindow(target, true) : undefined;
      const window = gate.load && !instead ? session.openWindow(target.name, true) : undefined;
      const taken: Taken = instead ?? (await means.measurer.measure(gate, target));
      if (taken.interrupted && !session.showsFault(gate, target, taken)) return;
      session.store(gate, target, taken, { window });
      session.advance(gate, target, taken);
    });
  }

  /** A node that was not loaded gets a window too, where `recheck` is named, watched, or the only thing left. */
  private openIdleWindows(): void {
    const { session, request } = this;
    const { cells } = session.standing(recheck);
    const due = request.gates.includes(recheck) ? this.nodesToRun(recheck) : [];
    const nodes = request.watchSeconds
      ? this.climbing
      : due.filter((node) => request.named || ["stale", "error"].includes(cells.get(node)?.status ?? ""));
    for (const target of this.targets(without(nodes, session.opened))) {
      const problem = session.whyUnread(target.name) ?? session.whyNoWindow(target, false);
      if (problem) session.store(recheck, target, problem);
      else session.openWindow(target.name, false);
    }
  }

  /** Closes every window of this run. It does so after Ctrl-C too, so that finished results count. */
  private async closeWindows(): Promise<void> {
    const { session, request, means } = this;
    const { progress, stop } = means;
    const finished = !this.stopped && !stop.aborted && (request.keepGoing || !this.lacking.size);
    if (finished) this.openIdleWindows();
    if (!session.opened.size) return;
    if (finished && request.watchSeconds) await session.openScanWindow([...session.opened]);
    const watchedSeconds = finished && request.watchSeconds ? await watch(request.watchSeconds, means) : undefined;
    await this.close(session.unclosed, watchedSeconds);
    await session.scanAgain();
    progress.gateDone(this.shown(session.standing(recheck), request.nodes), session.opened.size);
  }

  private async close(nodes: string[], watchedSeconds?: number): Promise<void> {
    const { session, means } = this;
    const targets = this.targets(nodes);
    means.progress.begin(recheck.id, eachAlone(targets), "node", this.queryTime);
    await forEach(means, targets, async (target) => {
      const reading = await session.closeWindow(target, { watchedSeconds });
      if (reading) means.progress.advance(target.name, troublesIn(reading).length > 0);
    });
  }

  private get queryTime(): TimeLeft {
    return { mostSeconds: durationSeconds(this.means.judge.history.terms.plan.deadlines.query) };
  }

  /** A node that has no part in the soak may be repaired or put to use meanwhile, so its window does not wait for the end. */
  private async soak(gate: Gate, targets: Target[]): Promise<void> {
    const { session, request } = this;
    const partners = await partnersFor(session, targets);
    const loaded = [...targets, ...partners].map(({ name }) => name);
    await this.close(without(session.unclosed, [...loaded, ...(request.watchSeconds ? this.climbing : [])]));
    const isRepeated = (node: string): boolean => request.named || this.hasRegressed(gate, node);
    await runSoak(session, targets, {
      seconds: request.soakSeconds,
      partners,
      isRepeated,
      isWatched: !!request.watchSeconds,
    });
  }
}

/** Waits, and returns for how many seconds. */
async function watch(seconds: number, { progress, stop, measurer }: Means): Promise<number> {
  const began = Date.now();
  progress.notice(`Watching for new errors for ${elapsed(seconds * 1000)}.`);
  progress.begin("watching for new errors", [], "", { aboutSeconds: seconds });
  await measurer.pause(seconds);
  return stop.aborted ? Math.floor((Date.now() - began) / 1000) : seconds;
}

/** Measures what is asked for and due, and adds it to the record. */
export function climb(means: Means, request: Request): Promise<void> {
  return new Climb(means, request).run();
}
