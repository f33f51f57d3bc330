// Parts by their serial numbers, wherever they are and whatever their node is called.

import { cached, groupBy } from "../collections.ts";
import type { Measurement } from "../model/measurement.ts";
import { DECLARED } from "../probes/catalogue.ts";
import type { Particulars } from "../probes/probe.ts";
import type { Values } from "./difference.ts";
import type { History } from "./history.ts";
import { activeNode } from "./terms.ts";

const UNIQUE = [...DECLARED.values()].filter(({ unique }) => unique);

/** The serial numbers and the like among a node's values. */
export function uniqueParts(known: Values): Measurement[] {
  return UNIQUE.flatMap(({ id }) => known.get(id)?.filter(({ value }) => value !== null) ?? []);
}

/** Whether its value tells one part from all others, though several ports may show it. */
export function isSerial({ unique, sharedSerial }: Particulars): boolean {
  return !!(unique || sharedSerial);
}

const SERIALS = [...DECLARED.values()].filter(isSerial);

export class Parts {
  private holders?: Map<string, string[]>;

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

  /** Names that have left the cluster, and under which this very machine was tested: they had most of its parts. */
  formerNames(node: string): string[] {
    const { timeline, terms } = this.history;
    const own = uniqueParts(timeline.of(node).known);
    const others = own.flatMap(({ value }) =>
      this.seenIn(String(value)).filter((name) => !activeNode(terms.plan, name)),
    );
    return [...groupBy(others, String)].flatMap(([name, shared]) => (shared.length * 2 > own.length ? name : []));
  }
}
