// Which batch begins when.

import { distinct } from "../collections.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { Batch } from "./batch.ts";
import { type Rollout, unlessCutShort } from "./context.ts";
import { namesOf, noteFreed, whyLeftAlone } from "./drains.ts";
import { matesOf } from "./gates.ts";
import { lookAtNodes } from "./looks.ts";
import type { NodeState } from "./node-state.ts";
import { isOut, isPending, tally, whyHalted } from "./outcomes.ts";
import { drainsLeft } from "./partners.ts";
import { RunningBatches } from "./running-batches.ts";
import { batchesPassed, firstOfOneUnit, sizeAfter } from "./sizes.ts";
import type { NewJournalLine, RolloutRequest } from "./steps.ts";
import { unreadableOf, whyOffTarget } from "./versions.ts";

/** The nodes whose turn is still to come. Those named by --again go first, and only they go on during a halt. */
function pendingIn(rollout: Rollout): NodeState[] {
  const { journal } = rollout;
  const { nodes = [], excluded = {} } = journal.request ?? {};
  const pending = nodes.flatMap((name) => (Object.hasOwn(excluded, name) ? [] : journal.of(name))).filter(isPending);
  const again = pending.filter(({ earlier }) => earlier);
  const due = again.length ? again : pending;
  return due[0] && rollout.mayUpgrade(due[0]) ? due : [];
}

/** Skips those of these nodes that are not the rollout's to take. */
async function screen(rollout: Rollout, nodes: NodeState[]): Promise<void> {
  const { journal, site, settings } = rollout;
  for (const [node, standing] of await site.scheduler.viewOf(namesOf(nodes))) {
    const reason = whyLeftAlone(standing);
    if (reason) journal.write({ step: "skipped", node, reason });
  }
  for (const [{ name: node, earlier }, sight] of await lookAtNodes(rollout, nodes.filter(isPending))) {
    if (!sight.seen) journal.write({ step: "skipped", node, reason: `it does not answer: ${sight.whyUnread}` });
    if (!sight.seen || earlier) continue;
    const unreadable = unreadableOf(settings.versions, sight.boot.versions);
    const cause = sight.trouble ? ` (${sight.trouble.reason})` : "";
    if (unreadable)
      journal.write({ step: "skipped", node, reason: `${unreadable}, so no upgrade could be confirmed${cause}` });
    else if (!whyOffTarget(settings.versions, sight.boot.versions))
      journal.write({ step: "skipped", node, reason: "it runs the target versions already", isOnTarget: true });
  }
}

/** The next nodes of one unit, `most` at most, with those that are skipped made up for. */
async function nextNodes(rollout: Rollout, most: number): Promise<NodeState[]> {
  const { plan, settings, journal } = rollout;
  const screened = new Set<NodeState>();
  for (;;) {
    const pending = pendingIn(rollout);
    const due = sizeAfter(batchesPassed(journal, plan, pending[0]?.name ?? ""), settings);
    const size = Math.max(1, Math.min(due, most + pending.filter(isOut).length));
    const nodes = firstOfOneUnit(plan, settings, namesOf(pending), size).map((name) => journal.of(name));
    const fresh = nodes.filter((node) => !screened.has(node));
    if (!fresh.length) return nodes;
    await screen(rollout, fresh);
    for (const node of fresh) screened.add(node);
  }
}

async function startBatches(rollout: Rollout, batches: RunningBatches): Promise<void> {
  const { journal, settings, plan, stop } = rollout;
  while (!stop.aborted) {
    if (!batches.areAllWatched) {
      await batches.changed();
      continue;
    }
    // Nodes that stay drained make the next batch smaller. Nodes that running batches hold will come back, so it waits
    // for those.
    const changes = batches.changes;
    const nodes = await nextNodes(
      rollout,
      drainsLeft(rollout) + journal.where(({ hold }) => hold && batches.has(hold.batch)).length,
    );
    if (changes !== batches.changes) continue;
    const [first, second] = nodes;
    const needed =
      nodes.filter((node) => !isOut(node)).length + Number(!!first && !second && !!matesOf(plan, first.name));
    if (first && needed <= drainsLeft(rollout)) {
      const [batch, isCanary] = [journal.counts.batches + 1, !batchesPassed(journal, plan, first.name) || undefined];
      journal.write(...nodes.map(({ name }): NewJournalLine => ({ step: "drain", node: name, batch, isCanary })));
      batches.start(new Batch(rollout, batch, () => batches.wake()));
    } else if (batches.size) await batches.changed();
    else
      return (
        first && rollout.halt(`another batch would take more than rollout.maxOut, ${settings.maxOut}, out of service`)
      );
  }
}

export type RolloutMeans = Omit<Rollout, "halt" | "mayUpgrade" | "awaitAnother">;

/** Goes on from wherever the journal ends. `again` are the nodes that the operator wants upgraded once more. */
export async function runRollout(means: RolloutMeans, request: RolloutRequest, again: string[]): Promise<void> {
  const { journal } = means;
  const batches = new RunningBatches();
  const stop = AbortSignal.any([means.stop, batches.crashed]);
  let halt: string | undefined;
  const rollout: Rollout = {
    ...means,
    stop,
    halt(reason) {
      halt ??= reason;
    },
    mayUpgrade: ({ earlier }) => !halt && (!!earlier || !whyHalted(journal)),
    awaitAnother: (batch) => batches.awaitAnother(batch),
  };
  journal.write({ step: "started", ...request }, ...again.map((node): NewJournalLine => ({ step: "again", node })));
  for (const batch of distinct(journal.where(({ hold }) => hold).map(({ hold }) => hold?.batch ?? 0)))
    batches.start(new Batch(rollout, batch, () => batches.wake()));
  await unlessCutShort(rollout, () => noteFreed(rollout).then(() => startBatches(rollout, batches))).catch((error) =>
    batches.fail(error),
  );
  await batches.ended();
  await unlessCutShort(rollout, () => noteFreed(rollout));
  const { waiting } = tally(journal);
  const isUnfinished = waiting.length > 0 || journal.where(({ hold }) => hold).length > 0;
  const why = stop.aborted ? "it was stopped" : `${toHostlist(waiting)} could not be upgraded yet`;
  const reasons = [whyHalted(journal)?.reason, halt].filter(Boolean).join("; and ");
  journal.write({ step: "ended", halt: reasons || (isUnfinished ? why : undefined) });
}
