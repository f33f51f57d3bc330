// One batch, from its drain to its return. Each step asks the journal what is left of it, so a batch that was killed
// goes on by the same code.

import { without } from "../collections.ts";
import { baselineFrom, isBaselineCurrent } from "./baselines.ts";
import { change } from "./change.ts";
import { type Rollout, unlessCutShort } from "./context.ts";
import { drain, drainUntilEmpty, isUntouched, namesOf, release, setAside } from "./drains.ts";
import { lookAtNodes, RESTARTED } from "./looks.ts";
import type { NodeState } from "./node-state.ts";
import { changeInForce, mayReturn } from "./outcomes.ts";
import { partnerFor } from "./partners.ts";
import { testAgain } from "./second-tests.ts";
import type { Direction, NewJournalLine } from "./steps.ts";
import { testNodes } from "./tests.ts";

/** Waits for all, also where one throws: nothing may still be at work when the batch is wound up. */
async function awaitAll(work: Promise<void>[]): Promise<void> {
  for (const outcome of await Promise.allSettled(work)) if (outcome.status === "rejected") throw outcome.reason;
}

export class Batch {
  isWatched = false;

  constructor(
    private readonly rollout: Rollout,
    readonly number: number,
    private readonly onWatch: () => void,
  ) {}

  /** The nodes that this batch has drained, partners included. */
  private get held(): NodeState[] {
    return this.rollout.journal.where(({ hold }) => hold?.batch === this.number);
  }

  /** The nodes that are still on their way: not failed, suspected, waiting or skipped. */
  private get climbing(): NodeState[] {
    return this.held.filter(
      (node) => !node.hold?.isPartner && !node.failed && !node.suspected && !node.waiting && !node.skipped,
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
    const wasSeenThrough = await unlessCutShort(rollout, () => this.steps());
    await unlessCutShort(rollout, () => this.windUp(wasSeenThrough));
    rollout.tell(this.number, undefined);
  }

  private async steps(): Promise<void> {
    const { rollout, number } = this;
    await this.pickUp();
    await this.findPartner();
    await drainUntilEmpty(
      rollout,
      number,
      this.held.filter(({ waiting }) => !waiting),
    );
    await rollout.site.scheduler.unreserve(number);
    await this.takeBaselines();
    await this.findPartner();
    await this.apply("upgrade", () => this.climbing);
    // A node may fail at any of these steps, and then goes through them again, by its rollback.
    do {
      await this.rollBack();
      await this.watch();
      if (!this.toRollBack.length) await this.lookAgain();
    } while (this.toRollBack.length);
  }

  /** A lone node's partner is drained with it, and no node is changed that could not be tested. */
  private async findPartner(): Promise<void> {
    const [first, second] = this.climbing;
    if (!first || second || first.upgrade) return;
    const partner = await partnerFor(this.rollout, this.number, first, { isForUpgrade: true });
    if (partner && "whyNone" in partner) setAside(this.rollout, [first], partner.whyNone, false);
  }

  /** Drains the batch. After a stop or a kill, some of it may be back in service, or no longer asked for. */
  private async pickUp(): Promise<void> {
    const { rollout } = this;
    const { journal, site } = rollout;
    const { nodes = [], excluded = {} } = journal.request ?? {};
    const ending = this.held.filter(({ hold }) => hold?.isEnding);
    const standing = await site.scheduler.viewOf(namesOf(ending));
    await release(
      rollout,
      ending.filter(({ name }) => !standing.get(name)?.isOurs),
    );
    const isExcluded = ({ name }: NodeState): boolean => Object.hasOwn(excluded, name);
    const givenUp = this.held.filter((node) => isExcluded(node) && !isUntouched(node));
    journal.write(
      ...givenUp.map(
        ({ name }): NewJournalLine => ({
          step: "failed",
          node: name,
          reason: `it was excluded on its way: ${excluded[name]}`,
        }),
      ),
    );
    await drain(rollout, this.held);
    if (this.held.some(isExcluded)) await site.scheduler.unreserve(this.number);
    journal.write(...givenUp.map(({ name }): NewJournalLine => ({ step: "left", node: name })));
    await release(rollout, this.held.filter(isExcluded));
    setAside(
      rollout,
      this.climbing.filter(({ name, upgrade }) => !upgrade && !nodes.includes(name)),
      "--nodes leaves it out",
      false,
    );
  }

  private async watch(): Promise<void> {
    const due = this.held.filter((node) => {
      const { passed, watched } = changeInForce(node) ?? {};
      return passed && !watched && !node.waiting && !node.suspected;
    });
    // The canary ends its watch before anything else starts.
    this.isWatched ||= due.length > 0 && !this.held.some(({ hold }) => hold?.isCanary);
    this.onWatch();
    await testNodes(this.rollout, this.number, due, "watch");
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
      if (node.earlier && node.baseline) continue;
      // A node that already shows a fault is tested now, so that the upgrade is not blamed for it.
      if (baseline && !sight.trouble && isBaselineCurrent(baseline, plan, sight.seen, site.clock())) {
        site.keepBaseline(node.name, baselineFrom(baseline, plan, node.name));
        journal.write({ step: "baseline", node: node.name });
      } else lacking.push(node);
    }
    const due = this.climbing.filter(
      (node) => !node.upgrade && (!node.baseline || node.test || lacking.includes(node)),
    );
    await testNodes(rollout, this.number, due.filter(rollout.mayUpgrade), "baseline");
    await testAgain(rollout, this.number, () => this.held);
  }

  private async apply(direction: Direction, nodes: () => NodeState[]): Promise<void> {
    const { rollout, number } = this;
    await awaitAll(nodes().map((node) => change(rollout, number, node, direction)));
    const due = nodes().filter((node) => node[direction]?.up && !node[direction].passed && !node.suspected);
    await testNodes(rollout, number, due, direction);
    await testAgain(rollout, number, () => this.held);
  }

  /** A partner may fail in the test of a rollback, and then needs its own. */
  private async rollBack(): Promise<void> {
    for (let due = this.toRollBack; due.length; due = this.toRollBack) {
      const round = due;
      await this.apply("rollback", () => this.toRollBack.filter((node) => round.includes(node)));
    }
  }

  /**
   * Reads each node once more before its return: its test may be days old, and the scheduler must be able to use it.
   */
  private async lookAgain(): Promise<void> {
    const { rollout } = this;
    const going = this.held.filter((node) => mayReturn(node) && !isUntouched(node));
    const sights = await lookAtNodes(rollout, going);
    const standing = await rollout.site.scheduler.viewOf(namesOf(going));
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
      without(this.held, going).filter((node) => !(node.hold?.isEnding && mayReturn(node))),
    );
    await rollout.site.scheduler.unreserve(this.number);
    await release(rollout, going);
    const lost = this.held.filter((node) => node.failed && !this.owesRollback(node) && !changeInForce(node));
    rollout.journal.write(...lost.map(({ name }): NewJournalLine => ({ step: "left", node: name })));
  }
}
