import type { Plan } from "../inventory/plan.ts";
import type { RolloutSettings } from "../inventory/rollout.ts";
import type { Acceptance } from "../judge/acceptance.ts";
import type { Check } from "../judge/check.ts";
import { pauseMs } from "../remote/back-off.ts";
import type { Journal } from "./journal.ts";
import type { NodeState } from "./node-state.ts";
import { SchedulerError } from "./schedulers/scheduler.ts";
import type { Site } from "./site.ts";

/** What the steps of a rollout share. */
export interface Rollout {
  id: string;
  /** The inventory's plan, with only the gates that a batch can climb. */
  plan: Plan;
  settings: RolloutSettings;
  journal: Journal;
  site: Site;
  /** The acceptance from before the rollout, if one was given. */
  baseline?: Acceptance;
  stop: AbortSignal;
  /** A finding as one short line. */
  reasonOf(check: Check): string;
  /** Hides what the inventory keeps from reports, in what a site's command printed. */
  mask(text: string): string;
  /** Says what a batch is doing now. */
  tell(batch: number, text: string | undefined): void;
  /** No other node is upgraded after this. Those that are under way are seen to their end. */
  halt(reason: string): void;
  mayUpgrade(node: NodeState): boolean;
  /** Waits until another batch has ended. False if there is none that could. */
  awaitAnother(batch: number): Promise<boolean>;
}

/** Ctrl-C or `ladder stop` has ended a step. */
class Stopped extends Error {}

export function throwIfStopped({ stop }: Rollout): void {
  if (stop.aborted) throw new Stopped();
}

const LONGEST_PAUSE_MS = 10_000;

/** Looks again and again, until `look` returns something. */
export async function waitFor<T>(rollout: Rollout, look: (secondsSpent: number) => Promise<T | undefined>): Promise<T> {
  const { site } = rollout;
  const began = site.clock().getTime();
  for (let tries = 0; ; tries++) {
    throwIfStopped(rollout);
    const found = await look((site.clock().getTime() - began) / 1000);
    throwIfStopped(rollout);
    if (found !== undefined) return found;
    await site.pause(pauseMs(tries, LONGEST_PAUSE_MS) / 1000);
  }
}

/** Tells whether the work came to its end. A scheduler that fails halts the rollout. */
export async function unlessCutShort(rollout: Rollout, work: () => Promise<void>): Promise<boolean> {
  try {
    await work();
    return true;
  } catch (error) {
    if (error instanceof SchedulerError) rollout.halt(error.message);
    else if (!(error instanceof Stopped)) throw error;
    return false;
  }
}
