// One node's upgrade or rollback: the site's command, the reboot, and the wait until it is up with the right versions.

import { lastLine } from "../../parsers/text.ts";
import { durationSeconds } from "../inventory/duration.ts";
import type { PlanNode } from "../inventory/plan.ts";
import { nodeNamed } from "../inventory/plan.ts";
import { type Rollout, waitFor } from "./context.ts";
import { drainUntilEmpty, setAside } from "./drains.ts";
import { lookAtNodes, type Sight } from "./looks.ts";
import type { NodeState, Procedure } from "./node-state.ts";
import { END_UNKNOWN } from "./node-state.ts";
import type { CommandState } from "./site-command.ts";
import type { Direction } from "./steps.ts";
import { type Version, whyNotAsBefore, whyOffTarget } from "./versions.ts";

/** A reboot command may be killed by its own success, so its exit code counts only if the node is still up after this. */
const SHUTDOWN_SECONDS = 90;

class NodeChange {
  private readonly about: { node: string };

  constructor(
    private readonly rollout: Rollout,
    private readonly batch: number,
    private readonly node: NodeState,
    private readonly direction: Direction,
  ) {
    this.about = { node: node.name };
  }

  private get change(): Procedure {
    return this.node[this.direction] as Procedure;
  }

  async run(): Promise<void> {
    if (!this.node[this.direction] && !(await this.begin())) return;
    if (!this.change.ran && !(await this.runCommand())) return;
    if (this.rollout.settings.reboot && !this.change.booted && !(await this.reboot())) return;
    if (!this.change.up) await this.confirm();
  }

  private async begin(): Promise<boolean> {
    const { rollout, node, direction } = this;
    if (!(await drainUntilEmpty(rollout, this.batch, [node])).length) return false;
    const bootId = await rollout.site.bootId(node.name);
    if (direction === "upgrade" && !rollout.mayUpgrade(node)) return false;
    if (direction === "upgrade" && !bootId) return this.putOff("it stopped answering before its upgrade");
    rollout.journal.write({ step: "command", ...this.about, direction, bootId: bootId ?? node.now?.bootId ?? "" });
    return true;
  }

  private ask(which: Direction | "reboot", startOn: string | undefined): Promise<CommandState> {
    const { rollout, node, direction } = this;
    const { id, settings, plan, site } = rollout;
    const order = {
      node: nodeNamed(plan, node.name) as PlanNode,
      command: which === "reboot" ? settings.rebootCommand : (settings[which] ?? ""),
      name: [id, node.name, node.round, direction, ...(which === "reboot" ? [which] : [])].join("-"),
      startOn,
    };
    return site.command(order, settings.onController.includes(which));
  }

  private async runCommand(): Promise<boolean> {
    const { rollout, direction, change, about } = this;
    const { journal, settings, plan } = rollout;
    if (change.lost) return this.putOff(END_UNKNOWN);
    rollout.tell(this.batch, `${about.node}: the ${direction} is running`);
    let answeredAt = 0;
    const state = await waitFor(rollout, async (spent) => {
      const now = await this.ask(direction, change.launched ? undefined : change.command.bootId);
      if (now.is === "running" && !change.launched) journal.write({ step: "launched", ...about });
      if (now.is !== "unknown") answeredAt = spent;
      if (now.is === "ended" || now.is === "lost") return now;
      // A short silence must not start a rollback beside a flash that is still running.
      const isSettled = now.is === "running" || spent - answeredAt > durationSeconds(settings.deadlines.reboot);
      const seconds = durationSeconds(change.launched ? settings.deadlines.upgrade : plan.deadlines.reconnect);
      return spent > seconds && (isSettled || !change.launched) ? now : undefined;
    });
    switch (state.is) {
      case "ended":
        if (state.exitCode) return this.fail(`the ${direction} command ${this.endingOf(state)}`);
        journal.write({ step: "ran", ...about });
        return true;
      case "running":
        return this.putOff(
          `its ${direction} is still running after ${settings.deadlines.upgrade}, and was left to run`,
        );
      case "unknown": {
        const problem = rollout.mask(state.problem);
        if (change.launched) return this.fail(`it stopped answering during its ${direction}: ${problem}`);
        const what = `its ${direction} could not be started: ${problem}`;
        return direction === "rollback" ? this.fail(what) : this.putOff(what);
      }
      case "lost":
        return this.settleLost();
    }
  }

  /** A command that restarts its own node leaves no exit code. The versions then tell. */
  private async settleLost(): Promise<boolean> {
    const { rollout, about, change } = this;
    const { sight } = await this.untilUp();
    if (sight.seen && !this.whyNotDue(sight.boot.versions)) {
      const hasBooted = sight.boot.bootId !== change.command.bootId;
      rollout.journal.write({ step: "ran", ...about }, ...(hasBooted ? [{ step: "booted" as const, ...about }] : []));
      return true;
    }
    if (this.direction === "rollback") return this.fail("it was begun, and nothing tells how it ended");
    rollout.journal.write({ step: "lost", ...about });
    return this.putOff(END_UNKNOWN);
  }

  private async reboot(): Promise<boolean> {
    const { rollout, node, change, about } = this;
    const { journal, site, settings } = rollout;
    if (!change.reboot) {
      if (!(await drainUntilEmpty(rollout, this.batch, [node])).length) return false;
      journal.write({ step: "reboot", ...about, bootId: (await site.bootId(node.name)) ?? change.command.bootId });
    }
    const before = change.reboot?.bootId;
    rollout.tell(this.batch, `${node.name}: rebooting`);
    let state: CommandState | undefined;
    const problem = await waitFor(rollout, async (spent) => {
      const bootId = await site.bootId(node.name);
      if (bootId && bootId !== before) return "";
      const canAsk = bootId || settings.onController.includes("reboot");
      if (canAsk && state?.is !== "ended") state = await this.ask("reboot", before);
      const isLate = spent > durationSeconds(settings.deadlines.reboot);
      if (state?.is === "ended" && state.exitCode && (isLate || (bootId && spent > SHUTDOWN_SECONDS)))
        return `the reboot command ${this.endingOf(state)}`;
      if (!isLate) return undefined;
      return `${bootId ? "it had not restarted" : "it did not answer"} ${settings.deadlines.reboot} after the reboot command`;
    });
    if (problem) return this.fail(problem);
    journal.write({ step: "booted", ...about });
    return true;
  }

  /** sshd answers long before the links are up and the fabric manager has started. */
  private untilUp(): Promise<{ sight: Sight; whyDown?: string }> {
    const { rollout, node } = this;
    return waitFor(rollout, async (spent) => {
      const sight = (await lookAtNodes(rollout, [node])).get(node) as Sight;
      const { whyDown } = (await rollout.site.scheduler.viewOf([node.name])).get(node.name) ?? {};
      const lacking = sight.seen
        ? (this.whyNotDue(sight.boot.versions) ?? sight.trouble?.reason ?? whyDown)
        : sight.whyUnread;
      if (lacking) rollout.tell(this.batch, `${node.name} is settling: ${lacking}`);
      return !lacking || spent > durationSeconds(rollout.settings.deadlines.settle) ? { sight, whyDown } : undefined;
    });
  }

  /** Any other fault is left to the test that follows, which keeps its evidence. */
  private async confirm(): Promise<void> {
    const { sight, whyDown } = await this.untilUp();
    if (!sight.seen) return void this.fail(`it does not answer: ${sight.whyUnread}`);
    const wrong = this.whyNotDue(sight.boot.versions);
    const cause = sight.trouble?.isFault && wrong?.startsWith("it shows no") ? `${sight.trouble.reason}; ` : "";
    const reason = wrong ? `${cause}${this.rollout.mask(wrong)}` : !sight.trouble?.isFault && whyDown;
    this.rollout.journal.write(...(reason ? [{ step: "failed" as const, ...this.about, reason }] : []), {
      step: "up",
      ...this.about,
      ...sight.boot,
      isConfirmed: !wrong,
    });
  }

  private whyNotDue(versions: Version[]): string | undefined {
    return this.direction === "upgrade"
      ? whyOffTarget(this.rollout.settings.versions, versions)
      : whyNotAsBefore(this.node.before?.versions ?? [], versions);
  }

  private endingOf({ exitCode, output }: Extract<CommandState, { is: "ended" }>): string {
    const said = lastLine(this.rollout.mask(output))?.slice(0, 120);
    return `exited ${exitCode}${said ? `: ${said}` : ""}`;
  }

  private fail(reason: string): false {
    this.rollout.journal.write({ step: "failed", ...this.about, reason });
    return false;
  }

  private putOff(reason: string): false {
    setAside(this.rollout, [this.node], reason);
    return false;
  }
}

/** Takes a node from wherever the journal has it to where it is up, has failed, or is set aside. */
export function change(rollout: Rollout, batch: number, node: NodeState, direction: Direction): Promise<void> {
  return new NodeChange(rollout, batch, node, direction).run();
}
