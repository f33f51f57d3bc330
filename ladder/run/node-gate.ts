import { setTimeout as sleep } from "node:timers/promises";
import type { NodeGate, Target } from "../gates/gate.ts";
import { idleGuard, wasIdle } from "../gates/idle.ts";
import { counterCommands, growth, measureCounters, recheck } from "../gates/recheck.ts";
import { CORRUPTION, TOOL_ERROR } from "../gates/rule.ts";
import { Sheet } from "../gates/sheet.ts";
import type { Acceptance } from "../judge/acceptance.ts";
import { elapsed } from "../wording.ts";
import { firstLook } from "./first-look.ts";
import { forEach, runOn, type Session, storeEvidence, storeResult, wasInterrupted } from "./session.ts";

/**
 * Reads a node's counters unless this run has them already. Returns a sheet only if that failed, and then the node
 * must not be loaded: nothing could tell afterwards what the load did.
 */
export async function readCounters(session: Session, target: Target, load: boolean): Promise<Sheet | undefined> {
  if (session.counters.has(target.name)) return undefined;
  const sheet = await runOn(
    session,
    target,
    [...(load ? [idleGuard(target)] : []), ...counterCommands(target)],
    session.stop,
  );
  if (!sheet.evidence.length || (load && !wasIdle(sheet))) return sheet;
  measureCounters(sheet, target);
  const problems = sheet.measurements.filter(({ id }) => id.startsWith("tool."));
  if (problems.length || session.stop.aborted) return new Sheet(sheet.evidence, problems);
  const evidence = storeEvidence(session, `counters/${target.name}`, sheet);
  const { watchSeconds } = session;
  session.counters.set(
    target.name,
    session.writer.append({
      kind: "counters",
      node: target.name,
      load,
      watchSeconds,
      evidence,
      measurements: sheet.measurements,
    }),
  );
  return undefined;
}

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

/** Closes the run on every node whose counters were read. It does so after Ctrl-C too, so that finished results count. */
export async function runRecheck(session: Session, acceptance: Acceptance, watchSeconds: number): Promise<void> {
  const { counters, progress, stop } = session;
  const began = Date.now();
  if (watchSeconds) {
    progress.notice(`Watching for new errors for ${elapsed(watchSeconds * 1000)}.`);
    await sleep(Math.min(watchSeconds * 1000, 2 ** 31 - 1), undefined, { signal: stop }).catch(() => {});
  }
  const watched = stop.aborted ? Math.floor((Date.now() - began) / 1000) : watchSeconds;
  const fails = firstLook(acceptance, recheck);
  progress.begin(recheck.id, counters.size, "node");
  await forEach(session, [...counters.values()], async (before) => {
    const target = acceptance.targets.get(before.node) as Target;
    const after = await runOn(session, target, counterCommands(target), session.closing);
    if (wasInterrupted(after, session.closing)) return;
    if (after.evidence.length) measureCounters(after, target);
    const sheet = new Sheet(after.evidence, growth(before.measurements, after.measurements));
    progress.advance(fails(target, storeResult(session, recheck, target, sheet, watchSeconds ? watched : undefined)));
  });
}
