import { rulesOf } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { applyRules } from "../judge/apply-rules.ts";
import type { Standing } from "../judge/cells.ts";
import { type Check, stops } from "../judge/check.ts";
import { NO_PEERS } from "../judge/fleet.ts";
import { type Terms, waived } from "../judge/terms.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Target } from "../probes/target.ts";

/** When a step ends at the latest, or else when its whole gate is expected to. */
export type TimeLeft = { mostSeconds: number } | { aboutSeconds: number };

export function eachAlone(nodes: { name: string }[]): string[][] {
  return nodes.map(({ name }) => [name]);
}

/** What a display is told while a run goes on. */
export interface Progress {
  /** The attempt has its number. */
  started(attempt: number, nodes: number): void;
  /** A step begins: the first reading, a gate, or a round of jobs. Each of its items is some nodes. */
  begin(title: string, items: string[][], noun: string, time: TimeLeft): void;
  /** The item that begins with this node is done. */
  advance(node: string, failed: boolean): void;
  /** These cannot wait for the end of their gate. */
  found(findings: Check[]): void;
  gateDone(standing: Standing, measured: number): void;
  notice(text: string): void;
  /** Leaves the terminal alone until this login, which may ask for a code there, is over. */
  aside(login: Promise<unknown>): void;
}

/** How measurements fail on their own, before their peers are in. */
export function stoppersAtFirstSight(
  gate: Gate,
  { name, spec, plan }: Target,
  measurements: Measurement[],
  terms: Terms,
): Check[] {
  const isSkipped = (check: string): boolean => terms.exceptions.skipsCheck(gate.id, check, [name]);
  const checks = applyRules(
    measurements,
    rulesOf(gate, spec, plan),
    { gate: gate.id, node: name, peers: NO_PEERS, isSkipped },
    true,
  );
  return waived(checks, terms, Number.POSITIVE_INFINITY).filter((check) => !check.absent && stops(check));
}
