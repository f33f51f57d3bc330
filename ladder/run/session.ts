import { without } from "../collections.ts";
import { ladderOf, recipeOf } from "../gates/catalogue.ts";
import { FABRIC_SCAN, fabric, whyNoFabric } from "../gates/fabric.ts";
import type { Gate } from "../gates/gate.ts";
import { soak } from "../gates/soak.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { Judge } from "../judge/acceptance.ts";
import type { Standing } from "../judge/cells.ts";
import type { Check } from "../judge/check.ts";
import { isUnclosed, troublesIn } from "../judge/windows.ts";
import { BUSY, TOOL_ERROR } from "../model/events.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import type { NodeAccess } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import type { Entry } from "../record/entries.ts";
import type { AttemptWriter } from "../record/write.ts";
import type { Measurer, Taken } from "./measurer.ts";
import { type Progress, stoppersAtFirstSight } from "./progress.ts";

function loadsTheNetwork(entry: Entry): boolean {
  return entry.kind === "series" || (entry.kind === "load" && entry.gate === soak.id);
}

export interface Means extends Pick<NodeAccess, "stop" | "abort"> {
  measurer: Measurer;
  writer: Pick<AttemptWriter, "attempt" | "append" | "hold" | "storeSegment">;
  judge: Judge;
  progress: Progress;
}

type Closing = Pick<Entry<"reading">, "watchedSeconds" | "cleanAt">;

/** What the steps of one run share: its readings, its load windows, and the record as it stands. */
export class Session {
  /** The nodes that this run has tried to read, with why it could not. */
  private readonly tried = new Map<string, Taken | undefined>();
  /** The nodes whose window this run has opened. */
  readonly opened = new Set<string>();
  private readonly closed = new Set<string>();

  /** The nodes that the fabric was scanned for, and whether it has been loaded since. */
  private readonly scanned = { nodes: new Set<string>(), isLoaded: false };

  constructor(readonly means: Means) {}

  /** Scans the fabrics of those of these nodes that this run has not scanned for. It closes the load of a run that died, too. */
  async scan(nodes: string[], routine: boolean): Promise<void> {
    const { history } = this.means.judge;
    const readers = this.readersAmong(without(nodes, this.scanned.nodes));
    if (!readers.length) return;
    history.catchUp();
    const lastScans = new Set(readers.flatMap(({ name }) => history.scans.of(name).at(-1)?.entry ?? []));
    const isLoadedSince = ({ attempt, seq }: Entry): boolean =>
      !!history.record.attempts[attempt - 1]?.entries.some((entry) => entry.seq > seq && loadsTheNetwork(entry));
    await this.storeScan(readers, [...lastScans].some(isLoadedSince), routine);
  }

  /** Before the network is loaded or watched: its counters are read now, and again by `scanAgain`. */
  async openScanWindow(nodes: string[]): Promise<void> {
    await this.scan(nodes, true);
    this.scanned.isLoaded = true;
  }

  async scanAgain(): Promise<void> {
    const readers = this.scanned.isLoaded ? this.readersAmong([...this.scanned.nodes]) : [];
    if (readers.length) await this.storeScan(readers, true, true);
  }

  private readersAmong(nodes: string[]): Target[] {
    const { targets, history } = this.means.judge;
    const { plan, exceptions } = history.terms;
    const mayScan = (target: Target): boolean =>
      this.tried.has(target.name) &&
      !this.whyUnread(target.name) &&
      !whyNoFabric(target) &&
      !exceptions.gateSkip(fabric.id, target.name);
    return plan.fabric ? nodes.flatMap((node) => targets.get(node) ?? []).filter(mayScan) : [];
  }

  private async storeScan(readers: Target[], afterLoad: boolean, routine: boolean): Promise<void> {
    const { measurer, writer, judge, progress } = this.means;
    const mostSeconds = durationSeconds(judge.history.terms.plan.deadlines.benchmark);
    progress.begin("scanning the fabric", [[]], "scan", { mostSeconds });
    const found = await measurer.scan(readers, [...judge.targets.values()], afterLoad);
    if (!found) return;
    const { fabrics, nodes, unseen } = found;
    if (nodes.length)
      writer.append({
        kind: "scan",
        gate: fabric.id,
        nodes,
        fabrics,
        afterLoad: afterLoad || undefined,
        routine: routine || undefined,
      });
    for (const [node, { problem, evidence }] of unseen)
      this.store(fabric, judge.targets.get(node) as Target, {
        measurements: [{ id: FABRIC_SCAN, value: null, note: problem }],
        evidence,
        ms: 0,
      });
    for (const node of [...nodes, ...unseen.keys()]) this.scanned.nodes.add(node);
    progress.advance("", unseen.size > 0);
  }

  /** Where the nodes stand at a gate now. */
  standing(gate: Gate): Standing {
    return this.means.judge.climbedTo(gate).at(-1) as Standing;
  }

  /** Reads the nodes that this run has not read yet, and returns those that answered. A reading closes what a dead run left open. */
  async read(nodes: string[], watchSeconds?: number): Promise<string[]> {
    const { measurer, writer, judge } = this.means;
    const { timeline } = judge.history;
    judge.history.catchUp();
    await measurer.read(without(nodes, this.tried.keys()), timeline.latestReadings(), (first) => {
      const { node, evidence, target } = first;
      this.tried.set(node, target ? undefined : { measurements: first.troubles, evidence, ms: 0 });
      if (!target) return;
      const open = timeline.continuedBy(node, first.reading, writer.attempt.number).windows.filter(isUnclosed);
      const gates = ladderOf(target.plan).filter(({ kind }) => kind === "reading");
      writer.append({
        kind: "reading",
        node,
        evidence,
        facts: target.facts,
        recipes: Object.fromEntries(gates.map((gate) => [gate.id, recipeOf(gate, target)])),
        watchSeconds,
        closes: open.length ? open.map(({ number }) => number) : undefined,
        ...first.reading,
      });
    });
    return nodes.filter((node) => this.tried.has(node) && !this.whyUnread(node));
  }

  whyUnread(node: string): Taken | undefined {
    return this.tried.get(node);
  }

  /** Why the node's reading cannot open a window: nothing could tell afterwards what the load did. */
  whyNoWindow({ name }: Target, load: boolean): Taken | undefined {
    const reading = this.means.judge.history.timeline.of(name).readings.at(-1) as Entry<"reading">;
    const measurements = [...troublesIn(reading), ...reading.measurements.filter(({ id }) => load && id === BUSY)];
    return measurements.length ? { measurements, evidence: reading.evidence, ms: 0 } : undefined;
  }

  /** Opens the node's window, unless this run has, and returns its number. */
  openWindow(node: string, load: boolean): number {
    const { writer } = this.means;
    if (!this.opened.has(node)) writer.append({ kind: "window", node, load });
    this.opened.add(node);
    return writer.attempt.number;
  }

  /** Whether a value that was read misses its limit, whatever became of the rest. */
  showsFault(gate: Gate, target: Target, { measurements }: Taken): boolean {
    const values = measurements.filter(({ id, value }) => id !== TOOL_ERROR && value !== null);
    return this.stoppersIn(gate, target, values).length > 0;
  }

  stoppersIn(gate: Gate, target: Target, measurements: Measurement[]): Check[] {
    return stoppersAtFirstSight(gate, target, measurements, this.means.judge.history.terms);
  }

  /** The nodes whose window this run has yet to close. */
  get unclosed(): string[] {
    return without([...this.opened], this.closed);
  }

  /** Reads a node and closes its window. After Ctrl-C it still does so for a while, so that finished results count. */
  async closeWindow(target: Target, more?: Closing): Promise<Reading | undefined> {
    const reading = await this.means.measurer.readAgain(target);
    if (reading) this.closeWindowWith(target.name, reading, more);
    return reading;
  }

  closeWindowWith(node: string, reading: Reading, more?: Closing): void {
    const { writer } = this.means;
    writer.append({ kind: "reading", node, closes: [writer.attempt.number], ...more, ...reading });
    this.closed.add(node);
  }

  store(
    gate: Gate,
    target: Target,
    { interrupted, ...taken }: Taken,
    more?: Pick<Entry<"result">, "window" | "fromReading">,
  ): void {
    const recipe = recipeOf(gate, target);
    this.means.writer.append({ kind: "result", gate: gate.id, node: target.name, recipe, ...taken, ...more });
  }

  /** Counts one node or job as done. */
  advance(gate: Gate, target: Target, { measurements }: Pick<Taken, "measurements">): void {
    this.means.progress.advance(target.name, this.stoppersIn(gate, target, measurements).length > 0);
  }
}
