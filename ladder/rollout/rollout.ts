// Which batch begins when.

import { distinct } from "../collections.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { Batch } from "./batch.ts";
import { type Rollout, Stopped } from "./context.ts";
import { namesOf, whyLeftAlone } from "./drains.ts";
import { matesOf } from "./gates.ts";
import type { NewLine, NodeState, Terms } from "./journal.ts";
import { lookAtNodes } from "./looks.ts";
import { isOut, isPending, tally, whyHalted } from "./outcomes.ts";
import { room } from "./partners.ts";
import { SchedulerError } from "./schedulers/scheduler.ts";
import { firstOfOneUnit, hasCanaryPassed, nextSize } from "./sizes.ts";
import { unreadableOf, whyOffTarget } from "./versions.ts";

function pendingIn({ journal }: Rollout): NodeState[] {
  const { nodes = [], excluded = {} } = journal.terms ?? {};
  return nodes.flatMap((name) => (Object.hasOwn(excluded, name) ? [] : journal.of(name))).filter(isPending);
}

/** Skips those of these nodes that are not the rollout's to take. */
async function screen(rollout: Rollout, nodes: NodeState[]): Promise<void> {
  const { journal, site, settings } = rollout;
  for (const [node, standing] of await site.scheduler.standing(namesOf(nodes))) {
    const reason = whyLeftAlone(standing);
    if (reason) journal.write({ step: "skipped", node, reason });
  }
  for (const [{ name: node, isInDoubt }, sight] of await lookAtNodes(rollout, nodes.filter(isPending))) {
    if (!sight.seen) journal.write({ step: "skipped", node, reason: `it does not answer: ${sight.whyUnread}` });
    if (!sight.seen || isInDoubt) continue;
    const unreadable = unreadableOf(settings.versions, sight.boot.versions);
    const cause = sight.trouble ? ` (${sight.trouble.reason})` : "";
    if (unreadable)
      journal.write({ step: "skipped", node, reason: `${unreadable}, so no upgrade could be confirmed${cause}` });
    else if (!whyOffTarget(settings.versions, sight.boot.versions))
      journal.write({ step: "skipped", node, reason: "it runs the target versions already", isOnTarget: true });
  }
}

/** The next nodes of one unit, with those that are skipped made up for. */
async function nextNodes(rollout: Rollout, size: number): Promise<NodeState[]> {
  const screened = new Set<NodeState>();
  for (;;) {
    const names = firstOfOneUnit(rollout.plan, rollout.settings, namesOf(pendingIn(rollout)), size);
    const nodes = names.map((name) => rollout.journal.of(name));
    const fresh = nodes.filter((node) => !screened.has(node));
    if (!fresh.length) return nodes;
    await screen(rollout, fresh);
    for (const node of fresh) screened.add(node);
  }
}

class Flights {
  readonly batches = new Set<Batch>();
  private readonly all: Promise<void>[] = [];
  private wake = (): void => {};
  /** What a batch threw that was neither a stop nor the scheduler's. */
  crash?: { error: unknown };

  constructor(
    private readonly rollout: Rollout,
    private readonly abort: () => void,
  ) {}

  start(number: number): void {
    const batch = new Batch(this.rollout, number, () => this.wake());
    this.batches.add(batch);
    const ran = batch.run().catch((error: unknown) => this.fail(error));
    this.all.push(
      ran.then(() => {
        this.batches.delete(batch);
        this.wake();
      }),
    );
  }

  fail(error: unknown): void {
    this.crash ??= { error };
    this.abort();
  }

  /** Until a batch has reached its watch, or its end. */
  changed(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve;
    });
  }

  async ended(): Promise<void> {
    await Promise.all(this.all);
    if (this.crash) throw this.crash.error;
  }
}

async function startBatches(rollout: Rollout, flights: Flights): Promise<void> {
  const { journal, settings, plan, stop } = rollout;
  const mayBegin = (): boolean => [...flights.batches].every(({ isWatched }) => isWatched && hasCanaryPassed(journal));
  while (!stop.aborted && !rollout.whyHalted()) {
    if (!mayBegin()) {
      await flights.changed();
      continue;
    }
    // What stays drained for good makes the batches smaller. What other batches hold is waited for.
    const most =
      room(rollout) +
      journal.where(({ hold }) => [...flights.batches].some(({ number }) => number === hold?.batch)).length;
    const inDoubt = pendingIn(rollout).filter(isOut).length;
    const size = Math.max(1, Math.min(nextSize(journal, settings), most + inDoubt));
    const before = flights.batches.size;
    const nodes = await nextNodes(rollout, size);
    if (rollout.whyHalted() || before !== flights.batches.size) continue;
    const [first, second] = nodes;
    const needed =
      nodes.filter((node) => !isOut(node)).length + Number(!!first && !second && !!matesOf(plan, first.name));
    if (first && needed <= room(rollout)) {
      const [batch, isCanary] = [journal.counts.batches + 1, !hasCanaryPassed(journal) || undefined];
      journal.write(...nodes.map(({ name }): NewLine => ({ step: "drain", node: name, batch, isCanary })));
      flights.start(batch);
    } else if (flights.batches.size) await flights.changed();
    else if (first)
      rollout.halt(`another batch would take more than rollout.maxOut, ${settings.maxOut}, out of service`);
    else return;
  }
}

export type Means = Omit<Rollout, "halt" | "whyHalted">;

/** Goes on from wherever the journal ends. `again` are the nodes that the operator wants upgraded once more. */
export async function runRollout(means: Means, terms: Terms, again: string[]): Promise<void> {
  const { journal } = means;
  const failure = new AbortController();
  const stop = AbortSignal.any([means.stop, failure.signal]);
  let halt: string | undefined;
  const rollout: Rollout = {
    ...means,
    stop,
    halt(reason) {
      halt ??= reason;
    },
    whyHalted: () => whyHalted(journal) ?? halt,
  };
  journal.write({ step: "started", ...terms }, ...again.map((node): NewLine => ({ step: "again", node })));
  const flights = new Flights(rollout, () => failure.abort());
  for (const batch of distinct(journal.where(({ hold }) => hold).map(({ hold }) => hold?.batch ?? 0)))
    flights.start(batch);
  await startBatches(rollout, flights).catch((error: unknown) => {
    if (error instanceof SchedulerError) rollout.halt(error.message);
    else if (!(error instanceof Stopped)) flights.fail(error);
  });
  await flights.ended();
  const { waiting } = tally(journal);
  const isUnfinished = waiting.length > 0 || journal.where(({ hold }) => hold).length > 0;
  const why = stop.aborted ? "it was stopped" : `${toHostlist(waiting)} could not be upgraded yet`;
  journal.write({ step: "ended", halt: rollout.whyHalted() ?? (isUnfinished ? why : undefined) });
}
