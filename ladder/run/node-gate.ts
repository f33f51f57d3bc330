import type { NodeGate, Target } from "../gates/gate.ts";
import { idleGuard, wasIdle } from "../gates/idle.ts";
import { CORRUPTION, TOOL_ERROR } from "../gates/rule.ts";
import { Sheet } from "../gates/sheet.ts";
import type { Acceptance } from "../judge/acceptance.ts";
import { readCounters } from "./counters.ts";
import { firstLook } from "./first-look.ts";
import { forEach, runOn, type Session, storeEvidence, storeResult, wasInterrupted } from "./session.ts";

async function measure(session: Session, gate: NodeGate, target: Target): Promise<Sheet> {
  const commands = gate.commands(target);
  const loads = gate.load && commands.length > 0;
  const problem = loads && (await readCounters(session, target, true));
  if (problem) return problem;
  const sheet = commands.length
    ? await runOn(session, target, [...(loads ? [idleGuard(target)] : []), ...commands], session.stop)
    : new Sheet([]);
  if (!sheet.has(TOOL_ERROR) && (!loads || wasIdle(sheet))) gate.measure(sheet, target);
  return sheet;
}

/** All nodes at once: only logins are paced. Each result is stored as it arrives. */
export async function runNodeGate(
  session: Session,
  gate: NodeGate,
  targets: Target[],
  acceptance: Acceptance,
): Promise<void> {
  const fails = firstLook(acceptance, gate);
  session.progress.begin(gate.id, targets.length, "node");
  await forEach(session, targets, async (target) => {
    const sheet = await measure(session, gate, target);
    const cutShort = wasInterrupted(sheet, session.stop) || (session.stop.aborted && !sheet.measurements.length);
    if (cutShort && !sheet.has(CORRUPTION)) storeEvidence(session, `${gate.id}/${target.name}`, sheet);
    else session.progress.advance(fails(target, storeResult(session, gate, target, sheet)));
  });
}
