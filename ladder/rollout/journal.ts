// Each step of a rollout is written down before it is taken. All that a rollout knows is what these lines add up to.

import type { Clock } from "../clock.ts";
import { cached } from "../collections.ts";

import { apply, type NodeState } from "./node-state.ts";
import type { JournalLine, NewJournalLine } from "./steps.ts";

export class Journal {
  readonly lines: JournalLine[] = [];
  readonly nodes = new Map<string, NodeState>();
  request?: JournalLine<"started">;
  /** Of the last time that the command was given, unless that was killed or goes on. */
  ended?: JournalLine<"ended">;
  readonly counts = { batches: 0, tests: 0 };

  /** `store` returns once the lines are on the disk. */
  constructor(
    earlier: JournalLine[],
    private readonly store: (lines: JournalLine[]) => void,
    private readonly clock: Clock,
  ) {
    for (const line of earlier) this.admit(line);
  }

  of(name: string): NodeState {
    return cached(this.nodes, name, () => ({ name, round: 1, earlierRounds: [] }));
  }

  where(fits: (node: NodeState) => unknown): NodeState[] {
    return [...this.nodes.values()].filter(fits);
  }

  write(...fresh: NewJournalLine[]): void {
    const at = this.clock().toISOString();
    const lines = fresh.map((line) => ({ at, ...line }));
    if (lines.length) this.store(lines);
    for (const line of lines) this.admit(line);
  }

  private admit(line: JournalLine): void {
    this.lines.push(line);
    if (line.step === "started") [this.request, this.ended] = [line, undefined];
    else if (line.step === "ended") this.ended = line;
    else apply(this.of(line.node), line);
    // What kept a node from its turn may be over by now.
    if (line.step === "started")
      for (const node of this.nodes.values()) Object.assign(node, { waiting: undefined, skipped: undefined });
    if (line.step === "drain") this.counts.batches = Math.max(this.counts.batches, line.batch);
    if (line.step === "test") this.counts.tests = Math.max(this.counts.tests, Number.parseInt(line.name, 10));
  }
}
