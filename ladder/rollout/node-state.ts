// What the lines about one node add up to.

import type { Boot, JournalLine, Steps } from "./steps.ts";

type Taken<S extends keyof Steps> = { [K in S]?: JournalLine<K> };

/** How far an upgrade or a rollback has come. */
export type Procedure = { command: JournalLine<"command"> } & Taken<
  "launched" | "ran" | "lost" | "reboot" | "booted" | "up" | "suspected" | "passed" | "watched" | "failed"
>;

/** One try at upgrading a node. Without `failed` it is open, has passed, or ended in a way that is not known. */
export type Round = Pick<NodeState, "turn" | "upgrade" | "failed"> & {
  /** A later upgrade has passed its watch. */
  isMended?: true;
};

export interface NodeState
  extends Taken<"baseline" | "test" | "failed" | "waiting" | "skipped" | "returned" | "left" | "freed"> {
  name: string;
  /** It goes up when the operator has the node upgraded again. */
  round: number;
  earlierRounds: Round[];
  /** Its drain, until that is over. */
  hold?: JournalLine<"drain"> & { wasEmpty?: true; wasTested?: true; isEnding?: true };
  /** The drain in which it is, or was, to be upgraded. */
  turn?: JournalLine<"drain">;
  /** When it was first empty in that drain. */
  emptyAt?: string;
  before?: Boot;
  now?: Boot;
  upgrade?: Procedure;
  rollback?: Procedure;
  /** An earlier round left it drained, so only an upgrade that passes gives it back. */
  isInDoubt?: boolean;
  /** It has corrupted data. No rollback clears this; only an upgrade that passes its watch does. */
  hasCorrupted?: boolean;
  /** How it stood when it was to be upgraded again. That counts until the new round has an outcome. */
  earlier?: NodeState;
  suspected?: JournalLine<"suspected"> & { hasPassed?: true };
  /** The test that made it a suspect, if it then failed. */
  blamedIn?: string;
}

export const END_UNKNOWN = "its upgrade was begun, and nothing tells how it ended";

export function apply(node: NodeState, line: Exclude<JournalLine, JournalLine<"started" | "ended">>): void {
  const change = node.rollback ?? node.upgrade;
  const isPass = line.step === "passed" || line.step === "retested" || (line.step === "baseline" && !!line.test);
  if (isPass && node.suspected) node.suspected.hasPassed = true;
  if (isPass || ["suspected", "watched", "failed"].includes(line.step)) node.test = undefined;
  if (line.step === "watched" || line.step === "failed") node.earlier = undefined;
  if (line.step === "watched" && !node.failed) {
    node.hasCorrupted = false;
    for (const round of node.earlierRounds) round.isMended = true;
  }
  switch (line.step) {
    case "drain":
      Object.assign(node, { hold: { ...line }, freed: undefined });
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
      node.hasCorrupted ||= line.isCorruption;
      Object.assign(node, {
        returned: undefined,
        suspected: undefined,
        blamedIn: node.suspected?.test ?? node.blamedIn,
      });
      return;
    case "suspected":
      node.suspected = { ...line };
      if (change && !change.passed) change.suspected = line;
      return;
    case "cleared":
      node.suspected = undefined;
      return;
    case "returned":
      if (node.failed || (node.upgrade && !node.hold?.isPartner)) node.returned = line;
      // A node that returns without an upgrade may change before its next turn, so its baseline is dropped.
      if (!node.upgrade && !node.earlier)
        Object.assign(node, { turn: undefined, baseline: undefined, before: undefined, test: undefined });
      node.hold = undefined;
      return;
    case "left":
      Object.assign(node, { left: line, hold: undefined, freed: undefined });
      return;
    case "again": {
      const isInDoubt = !!node.left || !!node.hold;
      const earlier = { ...node, earlier: undefined };
      const { name, round, hold, turn, before, baseline, upgrade, failed, freed, hasCorrupted } = node;
      const earlierRounds = [...node.earlierRounds, { turn, upgrade, failed }];
      for (const key of Object.keys(node)) delete node[key as keyof NodeState];
      Object.assign(node, { name, round: round + 1, earlierRounds, earlier, isInDoubt, freed, hasCorrupted });
      // It is still held to the speeds that it had before any upgrade.
      Object.assign(node, { before, baseline });
      if (hold) Object.assign(node, { hold: { ...hold, isPartner: undefined, wasTested: undefined }, turn });
      return;
    }
    case "test":
      if (node.hold) node.hold.wasTested = true;
      if (!line.isPartner) node.test = line;
      return;
    case "waiting":
    case "skipped":
    case "freed":
      Object.assign(node, { [line.step]: line });
      return;
    case "retested":
      return;
    case "release":
      if (node.hold) node.hold.isEnding = true;
      return;
    default:
      if (line.step === "up") node.now = line;
      Object.assign(change ?? {}, { [line.step]: line });
  }
}
