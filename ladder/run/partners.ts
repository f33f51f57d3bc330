import { without } from "../collections.ts";
import type { Gate, GroupGate } from "../gates/gate.ts";
import type { Cell } from "../judge/cells.ts";
import { stops } from "../judge/check.ts";
import type { Unit } from "../judge/units.ts";
import type { Target } from "../probes/target.ts";
import type { Taken } from "./measurer.ts";
import type { Session } from "./session.ts";

const SPARES = 2;

const MOST_CANDIDATES = 8;

/** It holds no measurement if the node can be loaded. */
export async function checkFitness(session: Session, gate: Gate, target: Target): Promise<Taken | undefined> {
  return session.whyNoWindow(target, true) ?? session.means.measurer.checkIdle(gate, target);
}

/**
 * Nodes of the unit that passed every gate up to this one, are still what they were, and are idle. The nearest are tried,
 * and last those with an exception at this gate, which may be slow themselves.
 */
export async function borrow(
  session: Session,
  gate: GroupGate,
  { members }: Unit,
  subjects: string[],
): Promise<string[]> {
  const passed = (node: string): boolean => {
    const cells = session.means.judge.climbedTo(gate).map((standing) => standing.cells.get(node) as Cell);
    const isClear = ({ status, findings }: Cell): boolean =>
      !["stale", "blocked", "fail", "error"].includes(status) && !findings.some(stops);
    return cells.every(isClear) && ["pass", "warn", "unjudged", "waived"].includes(cells.at(-1)?.status ?? "");
  };
  const at = members.indexOf(subjects[0] ?? "");
  const { cells } = session.standing(gate);
  const place = new Map(
    members.map((node, index) => [
      node,
      Math.abs(index - at) + (cells.get(node)?.status === "waived" ? members.length : 0),
    ]),
  );
  const candidates = without(members, subjects)
    .sort((a, b) => (place.get(a) ?? 0) - (place.get(b) ?? 0))
    .filter(passed)
    .slice(0, MOST_CANDIDATES);
  const spares: string[] = [];
  while (spares.length < SPARES && candidates.length && !session.means.stop.aborted) {
    const read = await session.read(candidates.splice(0, SPARES - spares.length));
    for (const node of read.filter(passed)) {
      const fitness = await checkFitness(session, gate, session.means.judge.targets.get(node) as Target);
      if (fitness?.measurements.length === 0) spares.push(node);
    }
  }
  return spares;
}
