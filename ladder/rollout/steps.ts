// What a line of a rollout's journal may say.

import type { RolloutSettings } from "../inventory/rollout.ts";
import type { Version } from "./versions.ts";

export type Direction = "upgrade" | "rollback";
export type Purpose = "baseline" | Direction | "second" | "watch";

/** One boot of a node, and what it ran. */
export interface Boot {
  bootId: string;
  versions: Version[];
}

export interface SpeedChange {
  title: string;
  medianPercent: number;
  worstPercent: number;
}

/** What the reports need of the inventory. It holds none of the site's commands. */
export interface RolloutRequest
  extends Pick<RolloutSettings, "versions" | "scheduler" | "watch" | "budget" | "maxOut"> {
  operator: string;
  inventoryPath: string;
  /** The words after `ladder` that go on with it. */
  command: string[];
  /** The nodes that were asked for, the reason of each that is excluded, and those that were not asked for. */
  nodes: string[];
  excluded: Record<string, string>;
  others: string[];
  /** The gates that a batch climbs, and those that only a whole unit or the fabric can. */
  gates: string[];
  gatesLeft: string[];
  tolerancePercent: number;
  /** The folder of the acceptance from before. */
  baseline?: string;
  /** Skips and waivers, in words. */
  exceptions: string[];
  ticket?: string;
  watermark?: string;
  paper: "A4" | "Letter";
}

interface NodeSteps {
  drain: { batch: number; isPartner?: true; isCanary?: true };
  empty: object;
  read: Boot;
  /** `test` is absent where the baseline that was given is current. */
  baseline: { test?: string };
  /** The site's command is about to be started on this boot. */
  command: { direction: Direction; bootId: string };
  launched: object;
  ran: object;
  /** The command ended, and nothing tells how. */
  lost: object;
  reboot: { bootId: string };
  booted: object;
  /** `isConfirmed` if its versions are those that are due. */
  up: Boot & { isConfirmed: boolean };
  test: { name: string; purpose: Purpose; isPartner?: true };
  /** It got slower, or with `isFault` a job failed that blames no one of its hosts. Either is measured a second time. */
  suspected: {
    test: string;
    reason: string;
    speeds: SpeedChange[];
    /** For what a pair showed: the nodes that may be the cause. */
    hosts?: string[];
    isFault?: true;
    isOfSpeed?: true;
    /** The gates at which it has got slower once. */
    slowerAt?: string[];
    /** It was only the partner of a node that had just been upgraded. */
    isBystander?: true;
  };
  /** A partner has passed its second test. */
  retested: object;
  cleared: object;
  passed: { test: string; speeds: SpeedChange[]; exceptions: string[] };
  watched: { test: string; xids: string[] };
  failed: {
    reason: string;
    test?: string;
    speeds?: SpeedChange[];
    xids?: string[];
    /** It fell from its baseline, or below a floor. */
    isOfSpeed?: true;
    isCorruption?: true;
  };
  release: object;
  /** `reason` is there if someone else keeps it drained. */
  returned: { reason?: string };
  left: object;
  /** The scheduler no longer has the drain that it was left with. */
  freed: object;
  waiting: { reason: string };
  skipped: { reason: string; isOnTarget?: true };
  again: object;
}

export type Steps = { [S in keyof NodeSteps]: { step: S; node: string } & NodeSteps[S] } & {
  started: { step: "started" } & RolloutRequest;
  ended: { step: "ended"; halt?: string };
};

export type NewJournalLine = Steps[keyof Steps];
export type JournalLine<S extends keyof Steps = keyof Steps> = Steps[S] & { at: string };
