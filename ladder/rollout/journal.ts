// Each step of a rollout is written down before it is taken. All that a rollout knows is what these lines add up to.

import type { Clock } from "../clock.ts";
import { cached } from "../collections.ts";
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
export interface Terms extends Pick<RolloutSettings, "versions" | "scheduler" | "watch" | "budget" | "maxOut"> {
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
  suspected: { test: string; reason: string; speeds: SpeedChange[]; isOfPair?: true; isFault?: true };
  passed: { test: string; speeds: SpeedChange[]; exceptions: string[] };
  watched: { test: string; xids: string[] };
  /** `staysOut`: no rollback can clear it. */
  failed: {
    reason: string;
    test?: string;
    speeds?: SpeedChange[];
    xids?: string[];
    isRegression?: true;
    staysOut?: true;
  };
  release: object;
  /** `reason` is there if someone else keeps it drained. */
  returned: { reason?: string };
  left: object;
  waiting: { reason: string };
  skipped: { reason: string; isOnTarget?: true };
  again: object;
}

type Steps = { [S in keyof NodeSteps]: { step: S; node: string } & NodeSteps[S] } & {
  started: { step: "started" } & Terms;
  ended: { step: "ended"; halt?: string };
};

export type NewLine = Steps[keyof Steps];
export type Line<S extends keyof Steps = keyof Steps> = Steps[S] & { at: string };

type Taken<S extends keyof Steps> = { [K in S]?: Line<K> };

/** How far an upgrade or a rollback has come. */
export type Change = { command: Line<"command"> } & Taken<
  "launched" | "ran" | "lost" | "reboot" | "booted" | "up" | "suspected" | "passed" | "watched" | "failed"
>;

export interface NodeState extends Taken<"baseline" | "test" | "failed" | "waiting" | "skipped" | "returned" | "left"> {
  name: string;
  /** It goes up when the operator has the node upgraded again. */
  round: number;
  /** How each round before this one ended. */
  earlierRounds: string[];
  /** Its drain, until that is over. */
  hold?: Line<"drain"> & { wasEmpty?: true; wasTested?: true; isEnding?: true };
  /** The drain in which it is, or was, to be upgraded. */
  turn?: Line<"drain">;
  /** When it was first empty in that drain. */
  emptyAt?: string;
  before?: Boot;
  now?: Boot;
  upgrade?: Change;
  rollback?: Change;
  /** An earlier round left it drained, so only an upgrade that passes gives it back. */
  isInDoubt?: boolean;
}

export const END_UNKNOWN = "its upgrade was begun, and nothing tells how it ended";

function apply(node: NodeState, line: Exclude<Line, Line<"started" | "ended">>): void {
  const change = node.rollback ?? node.upgrade;
  if (["baseline", "suspected", "passed", "watched", "failed"].includes(line.step)) node.test = undefined;
  switch (line.step) {
    case "drain":
      node.hold = { ...line };
      if (!line.isPartner) Object.assign(node, { turn: line, emptyAt: undefined });
      return;
    case "empty":
      if (node.hold) node.hold.wasEmpty = true;
      if (!node.hold?.isPartner) node.emptyAt ??= line.at;
      return;
    case "read":
      node.now = line;
      return;
    case "baseline":
      Object.assign(node, { baseline: line, before: node.now });
      return;
    case "command":
      node[line.direction] = { command: line };
      return;
    case "failed":
      if (node.rollback) node.rollback.failed ??= line;
      else node.failed ??= line;
      node.returned = undefined;
      return;
    case "returned":
      if (node.failed || (node.upgrade && !node.hold?.isPartner)) node.returned = line;
      // A node that goes back unchanged may be another by its next turn.
      if (!node.upgrade)
        Object.assign(node, { turn: undefined, baseline: undefined, before: undefined, test: undefined });
      node.hold = undefined;
      return;
    case "left":
      Object.assign(node, { left: line, hold: undefined });
      return;
    case "again": {
      const isInDoubt = !!node.left || !!node.hold;
      const { name, round, hold, turn, before, baseline, failed } = node;
      const earlierRounds = [...node.earlierRounds, failed?.reason ?? END_UNKNOWN];
      for (const key of Object.keys(node)) delete node[key as keyof NodeState];
      const kept = isInDoubt && {
        before,
        baseline,
        ...(hold && { hold: { ...hold, isPartner: undefined, wasTested: undefined }, turn }),
      };
      Object.assign(node, { name, round: round + 1, earlierRounds, isInDoubt, ...kept });
      return;
    }
    case "test":
      if (node.hold) node.hold.wasTested = true;
      if (!line.isPartner) node.test = line;
      return;
    case "waiting":
    case "skipped":
      Object.assign(node, { [line.step]: line });
      return;
    case "release":
      if (node.hold) node.hold.isEnding = true;
      return;
    default:
      if (line.step === "up") node.now = line;
      Object.assign(change ?? {}, { [line.step]: line });
  }
}

export class Journal {
  readonly lines: Line[] = [];
  readonly nodes = new Map<string, NodeState>();
  terms?: Line<"started">;
  /** Of the last time that the command was given, unless that was killed or goes on. */
  ended?: Line<"ended">;
  readonly counts = { batches: 0, tests: 0 };

  /** `store` returns once the lines are on the disk. */
  constructor(
    earlier: Line[],
    private readonly store: (lines: Line[]) => void,
    private readonly clock: Clock,
  ) {
    for (const line of earlier) this.admit(line);
  }

  of(name: string): NodeState {
    return cached(this.nodes, name, () => ({ name, round: 1, earlierRounds: [] }));
  }

  where(fits: (node: NodeState) => unknown): NodeState[] {
    return [...this.nodes.values()].filter(fits);
  }

  write(...fresh: NewLine[]): void {
    const at = this.clock().toISOString();
    const lines = fresh.map((line) => ({ at, ...line }));
    if (lines.length) this.store(lines);
    for (const line of lines) this.admit(line);
  }

  private admit(line: Line): void {
    this.lines.push(line);
    if (line.step === "started") Object.assign(this, { terms: line, ended: undefined });
    else if (line.step === "ended") this.ended = line;
    else apply(this.of(line.node), line);
    // What kept a node from its turn may be over by now.
    if (line.step === "started")
      for (const node of this.nodes.values()) Object.assign(node, { waiting: undefined, skipped: undefined });
    if (line.step === "drain") this.counts.batches = Math.max(this.counts.batches, line.batch);
    if (line.step === "test") this.counts.tests = Math.max(this.counts.tests, Number.parseInt(line.name, 10));
  }
}
