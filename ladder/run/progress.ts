import { rulesOf } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { applyRules } from "../judge/apply-rules.ts";
import type { Standing } from "../judge/cells.ts";
import { stops } from "../judge/check.ts";
import { NO_PEERS } from "../judge/fleet.ts";
import type { Terms } from "../judge/terms.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Target } from "../probes/target.ts";

/** What a display is told while a run goes on. */
export interface Progress {
  /** The attempt has its number. */
  started(attempt: number, nodes: number): void;
  /** A step begins: the first reading, a gate, or a round of jobs. */
  begin(title: string, total: number, noun: string): void;
  advance(failed: boolean): void;
  gateDone(standing: Standing, measured: number): void;
  notice(text: string): void;
  /** Leaves the terminal alone until this login, which may ask for a code there, is over. */
  aside(login: Promise<unknown>): void;
}

/** For the display only: whether measurements fail on their own, before their peers are in. */
export function failsAtFirstSight(
  gate: Gate,
  { name, spec, plan }: Target,
  measurements: Measurement[],
  { exceptions }: Terms,
): boolean {
  const isSkipped = (check: string): boolean => exceptions.skipsCheck(gate.id, check, [name]);
  const checks = applyRules(
    measurements,
    rulesOf(gate, spec, plan),
    { gate: gate.id, node: name, peers: NO_PEERS, isSkipped },
    true,
  );
  return checks.some((check) => !check.absent && stops(exceptions.waive(check)));
}
