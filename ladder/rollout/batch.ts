// One batch, from its drain to its return. Each step asks the journal what is left of it, so a batch that was killed
// goes on by the same code.

import { groupBy, without } from "../collections.ts";
import { baselineFrom, isBaselineCurrent } from "./baselines.ts";
import { change } from "./change.ts";
import { type Rollout, Stopped } from "./context.ts";
import { drain, isUntouched, namesOf, release, secure } from "./drains.ts";
import type { Direction, NewLine, NodeState } from "./journal.ts";
import { lookAtNodes, RESTARTED } from "./looks.ts";
import { changeInForce, mayReturn } from "./outcomes.ts";
import { NO_PARTNER, partnerFor } from "./partners.ts";
import { SchedulerError } from "./schedulers/scheduler.ts";
import { setAside, test } from "./tests.ts";

/** Waits for all, also where one throws: nothing may still be at work when the batch is wound up. */
async function sideBySide(work: Promise<void>[]): Promise<void> {
  for (const outcome of await Promise.allSettled(work)) if (outcome.status === "rejected") throw outcome.reason;
}

export class Batch {
  /** All that could still go wrong is in its watch, so the next batch may begin. */
  isWatched = false;

  constructor(
    private readonly rollout: Rollout,
    readonly number: number,
    private readonly onWatch: () => void,
  ) {}

  /** With its partners. */
  private get held(): NodeState[] {
    return this.rollout.journal.where(({ hold }) => hold?.batch === this.number);
  }

  /** Those that have neither failed nor been set aside. */
  private get climbing(): NodeState[] {
    return this.held.filter(
      ({ hold, failed, waiting, skipped }) => !hold?.isPartner && !failed && !waiting && !skipped,
    );
  }

  private get toRollBack(): NodeState[] {
    return this.held.filter((node) => this.owesRollback(node) && !node.waiting);
  }

  private owesRollback({ failed, upgrade, rollback }: NodeState): boolean {
    if (!failed || !upgrade) return false;
    return rollback ? !rollback.passed && !rollback.failed : !!this.rollout.settings.rollback;
  }

  async run(): Promise<void> {
    const { rollout } = this;
    const wasSeenThrough = await this.unlessCutShort(() => this.steps());
    await this.unlessCutShort(() => this.windUp(wasSeenThrough));
    rollout.tell(this.number, undefined);
  }

  private async unlessCutShort(work: () => Promise<void>): Promise<boolean> {
    try {
      await work();
      return true;
    } catch (error) {
      if (error instanceof SchedulerError) this.rollout.halt(error.message);
      else if (!(error instanceof Stopped)) throw error;
      return false;
    }
  }

  private async steps(): Promise<void> {
    const { rollout, number } = this;
    await release(
      rollout,
      this.held.filter(({ hold }) => hold?.isEnding),
    );
    await drain(rollout, this.held);
    const [first, second] = this.climbing;
    // A lone node's partner is drained with it, and no node is changed that could not be tested.
    if (first && !second && !first.upgrade && (await partnerFor(rollout, number, first, true)) === undefined)
      setAside(rollout, [first], NO_PARTNER);
    await secure(
      rollout,
      number,
      this.held.filter(({ waiting }) => !waiting),
    );
    await rollout.site.scheduler.unreserve(number);
    await this.takeBaselines();
    await this.apply("upgrade", () => this.climbing);
    // A node may fail at any of these steps, and then goes through them again, by its rollback.
    do {
      await this.rollBack();
      await this.watch();
      if (!this.toRollBack.length) await this.lookAgain();
    } while (this.toRollBack.length);
  }

  private async watch(): Promise<void> {
    const due = this.held.filter((node) => {
      const { passed, watched } = changeInForce(node) ?? {};
      return passed && !watched && !node.waiting;
    });
    this.isWatched ||= due.length > 0;
    this.onWatch();
    await test(this.rollout, this.number, due, "watch");
  }

  private async takeBaselines(): Promise<void> {
    const { rollout } = this;
    const { journal, site, plan, baseline } = rollout;
    const unread = this.climbing.filter(({ upgrade, hold }) => !upgrade && !hold?.wasTested);
    const lacking: NodeState[] = [];
    for (const [node, sight] of await lookAtNodes(rollout, unread)) {
      if (!sight.seen) {
        journal.write({ step: "skipped", node: node.name, reason: `it does not answer: ${sight.whyUnread}` });
        continue;
      }
      journal.write({ step: "read", node: node.name, ...sight.boot });
      if (node.isInDoubt && node.baseline) continue;
      // A fault that is there already is shown by a test now, and not laid on the upgrade.
      if (baseline && !sight.trouble && isBaselineCurrent(baseline, plan, sight.seen, site.clock())) {
        site.keepBaseline(node.name, baselineFrom(baseline, plan, node.name));
        journal.write({ step: "baseline", node: node.name });
      } else lacking.push(node);
    }
    const due = this.climbing.filter(
      (node) => !node.upgrade && (!node.baseline || node.test || lacking.includes(node)),
    );
    if (!rollout.whyHalted()) await test(rollout, this.number, due, "baseline");
  }

  private async apply(direction: Direction, nodes: () => NodeState[]): Promise<void> {
    const { rollout, number } = this;
    await sideBySide(nodes().map((node) => change(rollout, number, node, direction)));
    const open = (): NodeState[] => nodes().filter((node) => node[direction]?.up && !node[direction].passed);
    await test(
      rollout,
      number,
      open().filter((node) => !node[direction]?.suspected),
      direction,
    );
    await test(
      rollout,
      number,
      open().filter((node) => node[direction]?.suspected && !node[direction].suspected.isOfPair),
      "second",
    );
    // What a pair shows counts for both, so each is measured again beside a sound node, where one is to be had.
    const ofPairs = open().filter((node) => node[direction]?.suspected?.isOfPair);
    const canPart = !!ofPairs[0] && !!(await partnerFor(rollout, number, ofPairs[0]));
    for (const some of canPart ? ofPairs.map((node) => [node]) : [ofPairs]) await test(rollout, number, some, "second");
    this.failIfNeitherDid(direction);
  }

  /** A job that failed, and whose hosts all pass with others, has a fault that comes and goes. A retry explains nothing. */
  private failIfNeitherDid(direction: Direction): void {
    const { journal } = this.rollout;
    const disputed = this.held.filter((node) => node[direction]?.suspected?.isFault);
    for (const [reason, hosts] of groupBy(disputed, (node) => node[direction]?.suspected?.reason)) {
      if (hosts.some((node) => (direction === "upgrade" ? node : node.rollback)?.failed)) continue;
      const open = hosts.filter((node) => !node[direction]?.passed);
      if (open.length)
        setAside(this.rollout, without(hosts, open), `it is in doubt until ${namesOf(open)} has been tested`);
      else
        journal.write(
          ...hosts.map(
            ({ name }): NewLine => ({
              step: "failed",
              node: name,
              reason: `${reason}; it passed with another partner`,
            }),
          ),
        );
    }
  }

  /** A partner may fail in the test of a rollback, and then needs its own. */
  private async rollBack(): Promise<void> {
    for (let due = this.toRollBack; due.length; due = this.toRollBack) {
      const round = due;
      await this.apply("rollback", () => this.toRollBack.filter((node) => round.includes(node)));
    }
  }

  /** Its test may be days old, and the scheduler must be able to use it. */
  private async lookAgain(): Promise<void> {
    const { rollout } = this;
    const going = this.held.filter((node) => mayReturn(node) && !isUntouched(node));
    const sights = await lookAtNodes(rollout, going);
    const standing = await rollout.site.scheduler.standing(namesOf(going));
    for (const [node, sight] of sights) {
      if (!sight.seen) {
        rollout.journal.write({ step: "failed", node: node.name, reason: `it does not answer: ${sight.whyUnread}` });
        continue;
      }
      const fault = sight.trouble?.isFault ? sight.trouble.reason : standing.get(node.name)?.whyDown;
      const reason = sight.boot.bootId === node.now?.bootId ? fault : RESTARTED;
      if (reason) rollout.journal.write({ step: "failed", node: node.name, reason });
    }
  }

  /** Whatever stays is drained, with its reason, before the reservation goes. */
  private async windUp(wasSeenThrough: boolean): Promise<void> {
    const { rollout } = this;
    const going = this.held.filter((node) => (wasSeenThrough ? mayReturn(node) : isUntouched(node)));
    await drain(
      rollout,
      without(this.held, going).filter(({ hold }) => !hold?.isEnding),
    );
    await rollout.site.scheduler.unreserve(this.number);
    await release(rollout, going);
    const lost = this.held.filter((node) => node.failed && !this.owesRollback(node) && !changeInForce(node));
    rollout.journal.write(...lost.map(({ name }): NewLine => ({ step: "left", node: name })));
  }
}
