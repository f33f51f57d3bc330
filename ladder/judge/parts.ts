// Parts by their serial numbers, wherever they are and whatever their node is called.

import { cached } from "../collections.ts";
import { activeNode } from "../inventory/plan.ts";
import type { Measurement } from "../model/measurement.ts";
import { DECLARED } from "../probes/catalogue.ts";
import type { Particulars } from "../probes/probe.ts";
import { byIdIn } from "./by-id.ts";
import { uniqueParts } from "./difference.ts";
import type { History } from "./history.ts";

/** Whether its value tells one part from all others, though several ports may show it. */
export function isSerial({ unique, sharedSerial }: Particulars): boolean {
  return !!(unique || sharedSerial);
}

const SERIALS = [...DECLARED.values()].filter(isSerial);

export class Parts {
  private holders?: Map<string, string[]>;
  private retired?: { name: string; parts: Set<Measurement["value"]> }[];

  constructor(private readonly history: History) {}

  /** The nodes that held this part when they were last read, also those that have left the cluster. */
  private seenIn(serial: string): string[] {
    const { timeline } = this.history;
    if (!this.holders) {
      this.holders = new Map();
      for (const node of timeline.nodes)
        for (const { value } of SERIALS.flatMap(({ id }) => timeline.of(node).known.get(id) ?? []))
          if (value !== null) cached(this.holders, String(value), () => []).push(node);
    }
    return this.holders.get(serial) ?? [];
  }

  /** The nodes of the cluster that hold it. An excluded node is outside the cluster. */
  holdersOf(serial: string): string[] {
    return this.seenIn(serial).filter((node) => activeNode(this.history.terms.plan, node));
  }

  /** Names that have left the cluster, and under which this very machine was tested: at some time they had most of its parts. */
  formerNames(node: string): string[] {
    const { timeline, terms } = this.history;
    this.retired ??= timeline.nodes
      .filter((name) => !activeNode(terms.plan, name))
      .map((name) => {
        const parts = timeline.of(name).readings.flatMap((reading) => uniqueParts(byIdIn(reading)));
        return { name, parts: new Set(parts.map(({ value }) => value)) };
      });
    const own = uniqueParts(timeline.of(node).known);
    return this.retired.flatMap(({ name, parts }) =>
      own.filter(({ value }) => parts.has(value)).length * 2 > own.length ? name : [],
    );
  }
}
