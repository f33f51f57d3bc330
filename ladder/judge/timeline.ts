import { cached, majority } from "../collections.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import { subjectKey } from "../model/subject.ts";
import { DECLARED, type Declared } from "../probes/catalogue.ts";
import type { Known } from "../probes/targets.ts";
import type { Attempt, Entry } from "../record/entries.ts";
import { type Growth, isOfACable, lossesSinceRestart, withoutRecabling } from "./between-runs.ts";
import { byIdIn, type Values } from "./by-id.ts";
import { type Change, changeOf, changesIn } from "./changes.ts";
import { type Difference, difference, growthIn, remember, secondsBetween, uniqueParts } from "./difference.ts";
import { isUnclosed, type LoadWindow } from "./windows.ts";

/** What a node's readings tell, whatever the inventory says. */
export interface NodeTimeline {
  /** The readings that runs began with. */
  readings: Entry<"reading">[];
  /** The last value read of everything that is compared. */
  known: Values;
  /** A change that was undone since still counts as one. */
  changes: Change[];
  windows: LoadWindow[];
  /** The latest reading of any kind. */
  last?: Entry<"reading">;
}

function newNodeTimeline(): NodeTimeline {
  return { readings: [], known: new Map(), changes: [], windows: [] };
}

const UNREAD = newNodeTimeline();
const NO_RAILS = new Set<string>();

/** Every node's readings in their order, each held against the one before. It follows the record as that grows. */
export class Timeline {
  private readonly byNode = new Map<string, NodeTimeline>();
  private readonly grown = new Map<Entry<"reading">, Measurement[]>();
  private readonly growths: Growth[] = [];
  /** By node: the rails whose counters grew or whose state changed, at its last reading, unless that followed a note. */
  private readonly troubled = new Map<string, string[]>();
  /** By serial number: the timeline of the node in which that part was last read. */
  private readonly lastIn = new Map<Measurement["value"], NodeTimeline>();
  private seq = 0;
  /** How many runs have begun with a reading of a node, and how many tries there were at closing a window. */
  readonly counts = { readings: 0, closings: 0 };

  constructor(private readonly attempts: Attempt[]) {}

  of(node: string): NodeTimeline {
    return this.byNode.get(node) ?? UNREAD;
  }

  get nodes(): string[] {
    return [...this.byNode.keys()];
  }

  /**
   * The timeline that a reading is compared with: its node's, or for a new name that of the machine which had most of
   * its parts.
   */
  continuedBy(node: string, reading: Reading, attempt: number): NodeTimeline {
    const parts = this.of(node).last ? [] : uniqueParts(byIdIn(reading));
    const most = majority(parts.map(({ value }) => this.lastIn.get(value)));
    const former = most && most.count * 2 > parts.length ? most.value : undefined;
    return former?.last && former.last.attempt < attempt ? former : this.of(node);
  }

  /** For each node, the reading that its latest run began with. */
  latestReadings(): Map<string, Known> {
    return new Map(
      [...this.byNode].flatMap(([node, { readings }]) => readings.slice(-1).map((one) => [node, one as Known])),
    );
  }

  /** The growth of counters since the run before, as far as it is held to a rule. */
  growthAt(reading: Entry<"reading">): Measurement[] {
    return this.grown.get(reading) ?? [];
  }

  catchUp(): void {
    const sorted = this.growths.length;
    for (const { number, entries } of this.attempts) {
      if ((entries.at(-1)?.seq ?? 0) <= this.seq) continue;
      const fresh = entries.filter(({ seq }) => seq > this.seq);
      this.seq = entries.at(-1)?.seq ?? 0;
      for (const entry of fresh) {
        if (entry.kind === "window") this.open(entry, number);
        if (entry.kind === "reading") this.read(entry);
      }
    }
    if (this.growths.length > sorted) this.sortGrowth();
  }

  private open({ node, load }: Entry<"window">, number: number): void {
    const { windows, readings, known } = cached(this.byNode, node, newNodeTimeline);
    const opening = readings.at(-1);
    if (opening) windows.push({ number, node, load, opening, known: new Map(known), closings: [] });
  }

  private read(reading: Entry<"reading">): void {
    const { node, attempt, seq, closes = [], facts } = reading;
    const life = cached(this.byNode, node, newNodeTimeline);
    const { last, known, windows } = this.continuedBy(node, reading, attempt);
    if (!life.last)
      life.windows.push(...windows.filter(isUnclosed).map((window) => ({ ...window, node, closings: [] })));
    const differences = last ? difference(known, reading) : [];
    const changes = changesIn(differences).map((change) => ({ ...change, node, attempt, seq }));
    remember(life.known, reading);
    life.changes.push(...changes);
    life.last = reading;
    for (const window of life.windows) if (closes.includes(window.number)) window.closings.push(reading);
    if (closes.length) this.counts.closings++;
    if (facts) {
      life.readings.push(reading);
      for (const { value } of uniqueParts(byIdIn(reading))) this.lastIn.set(value, life);
      this.counts.readings++;
    }
    if (!last) return;
    const repaired = this.repairedRails(differences, last, reading);
    // What grew inside a window is the window's to judge, and a new part has its own counters.
    if (!facts || closes.length) return;
    const restarted = changes.some(({ what }) => what === "restart");
    const all = restarted
      ? lossesSinceRestart(differences)
      : growthIn(differences, reading, secondsBetween(last, reading));
    const counted = all.filter(
      (one) =>
        one.value !== null && !changes.some(({ what, subject }) => what !== "setting" && subject === subjectKey(one)),
    );
    this.growths.push({ since: last.attempt, reading, counted, repaired, restarted });
  }

  /** The rails that were in trouble before this reading, if a note on the node has come since the last. */
  private repairedRails(
    differences: Difference[],
    last: Entry<"reading">,
    { node, attempt }: Entry<"reading">,
  ): Set<string> {
    const railsWhere = (fits: (one: Difference) => boolean): string[] =>
      differences.filter(fits).flatMap((one) => ("after" in one ? subjectKey(one.after) : []));
    const changed = railsWhere(
      ({ how, declared }) => how === "changed" && declared.kind === "state" && !declared.drifts,
    );
    const before = this.troubled.get(node) ?? [];
    if (this.attempts.slice(last.attempt, attempt).some(({ noteNodes }) => noteNodes?.includes(node))) {
      this.troubled.delete(node);
      return new Set([...before, ...changed]);
    }
    const counting = railsWhere(
      (one) => one.how === "counted" && one.after.value !== one.before.value && isOfACable(one.after),
    );
    this.troubled.set(node, [...changed, ...counting]);
    return NO_RAILS;
  }

  private sortGrowth(): void {
    for (const { reading, recabled, grown } of withoutRecabling(this.growths)) {
      const { node, attempt, seq } = reading;
      this.grown.set(reading, grown);
      const life = this.of(node);
      life.changes = [
        ...life.changes.filter((change) => change.seq !== seq || change.what !== "recabling"),
        ...recabled.map((loss) => ({
          ...changeOf("recabling", DECLARED.get(loss.id) as Declared, loss),
          node,
          attempt,
          seq,
        })),
      ];
    }
  }
}
