// A rollout's journal as its change record. The terminal, the JSON and the pages all show this.

import { groupBy } from "../../ladder/collections.ts";
import { InputError } from "../../ladder/input-error.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import { pinsIn } from "../../ladder/inventory/rollout.ts";
import { quoteAll } from "../../ladder/remote/shell.ts";
import type { RolloutFolder } from "../../ladder/rollout/folder.ts";
import type { NodeState, Procedure } from "../../ladder/rollout/node-state.ts";
import { END_UNKNOWN } from "../../ladder/rollout/node-state.ts";
import {
  isOut,
  lastRound,
  NODE_OUTCOMES,
  type NodeOutcome,
  outcomeOf,
  rolloutVerdictOf,
  tally,
  whyHalted,
} from "../../ladder/rollout/outcomes.ts";
import type { RolloutRequest, SpeedChange } from "../../ladder/rollout/steps.ts";
import { changesOfVersion, pinName, type VersionChange } from "../../ladder/rollout/versions.ts";
import { nearby } from "../commands.ts";

interface ChangeEntry {
  /** From what the node ran before its upgrade. Null where it was never read afterwards. */
  versions: VersionChange[] | null;
  validation: "passed" | "failed" | "unfinished";
  /** Why it failed. */
  finding?: string;
  /** The acceptance below `tests/` that gave the verdict. */
  test?: string;
  speeds: SpeedChange[];
  /** What a first test found, and a second did not. */
  notRepeated?: string;
  /** What was waived or left out, in words. */
  exceptions: string[];
}

export interface NodeRecord {
  node: string;
  outcome: NodeOutcome;
  batch?: number;
  /** Why it is not done, or is not in service. */
  reason?: string;
  isDrained: boolean;
  /** `given`, or the test that measured it. */
  baseline?: string;
  times: Partial<
    Record<"drained" | "empty" | "upgradeBegun" | "up" | "validated" | "watched" | "rollbackBegun" | "returned", string>
  >;
  upgrade?: ChangeEntry;
  /** Null where its watch did not come to a verdict. */
  xids: string[] | null;
  rollback?: ChangeEntry;
  /** Why each earlier upgrade of it in this rollout failed, or was given up. */
  earlierRounds: string[];
}

export interface Owed {
  what: string;
  command?: string;
}

export interface ChangeRecord {
  verdict: "done" | "halted";
  /** Why it halted. */
  halt?: string;
  cluster: string;
  rollout: string;
  target: Record<string, string>;
  begunAt: string;
  endedAt: string;
  nodes: Record<NodeOutcome, string[]>;
  changes: NodeRecord[];
  owed: Owed[];
}

function entryOf(change: Procedure, node: NodeState, failed: Procedure["failed"]): ChangeEntry {
  const { up, passed, watched, suspected } = change;
  return {
    versions: up ? changesOfVersion(node.before?.versions ?? [], up.versions) : null,
    validation: failed ? "failed" : passed && watched ? "passed" : "unfinished",
    finding: failed?.reason,
    test: failed?.test ?? passed?.test,
    speeds: passed?.speeds ?? failed?.speeds ?? suspected?.speeds ?? [],
    notRepeated: passed && suspected?.reason,
    exceptions: passed?.exceptions ?? [],
  };
}

function reasonOf(node: NodeState, outcome: NodeOutcome, { excluded }: RolloutRequest): string | undefined {
  const { name, failed, upgrade, waiting, skipped, returned, hold } = node;
  const kept = returned?.reason && `someone else keeps it drained (${returned.reason})`;
  if (outcome === "done") return kept;
  if (failed)
    return [
      `${upgrade ? "" : "before any upgrade: "}${failed.reason}`,
      waiting?.reason,
      kept,
      node.freed && "no drain keeps work off it",
    ]
      .filter(Boolean)
      .join("; ");
  if (outcome === "skipped") return skipped?.reason ?? `excluded: ${excluded[name]}`;
  return waiting?.reason ?? (hold && !hold.isPartner ? "it is drained, and not finished" : "its turn has not come");
}

function nodeEntry(now: NodeState, outcome: NodeOutcome, request: RolloutRequest): NodeRecord {
  const node =
    now === lastRound(now) ? now : { ...lastRound(now), waiting: now.waiting ?? (now.skipped as NodeState["waiting"]) };
  const { name, turn, emptyAt, upgrade, rollback, failed, returned, baseline } = node;
  return {
    node: name,
    outcome,
    batch: turn?.batch,
    reason: reasonOf(node, outcome, request),
    isDrained: isOut(now) || !!returned?.reason,
    baseline: baseline && (baseline.test ?? "given"),
    times: {
      drained: turn?.at,
      empty: turn && emptyAt,
      upgradeBegun: upgrade?.command.at,
      up: upgrade?.up?.at,
      validated: upgrade?.passed?.at,
      watched: upgrade?.watched?.at,
      rollbackBegun: rollback?.command.at,
      returned: returned?.at,
    },
    upgrade: upgrade && entryOf(upgrade, node, failed),
    xids: upgrade?.watched?.xids ?? failed?.xids ?? null,
    rollback: rollback && entryOf(rollback, node, rollback.failed),
    earlierRounds: node.earlierRounds.map(({ failed }) => failed?.reason ?? END_UNKNOWN),
  };
}

function owedBy(changes: NodeRecord[], { path, journal }: RolloutFolder, request: RolloutRequest): Owed[] {
  const { command, others, gatesLeft, inventoryPath, baseline } = request;
  const goOn = (...more: string[]): string => quoteAll(["ladder", ...command, ...more]);
  const kindOf = ({ node, outcome }: NodeRecord): string => {
    const { skipped, upgrade, left, earlier } = journal.of(node);
    if (earlier) return "waiting";
    if (outcome === "failed") return left ? "left" : "waiting";
    if (outcome === "skipped") return skipped && !skipped.isOnTarget ? "skipped" : "";
    return outcome === "waiting" && upgrade?.lost ? "lost" : outcome;
  };
  const kinds = groupBy(changes, kindOf);
  const about = (kind: string, owed: (nodes: string) => Owed): Owed[] => {
    const nodes = kinds.get(kind)?.map(({ node }) => node);
    return nodes ? [owed(toHostlist(nodes))] : [];
  };
  const halt = whyHalted(journal);
  const orBudget = halt?.isOfTheBudget ? ", or raise rollout.budget" : "";
  const first = halt ? ` First have the failed nodes pass with --again, or exclude them${orBudget}.` : "";
  const untried = others.filter((node) => outcomeOf(journal.of(node)) === "waiting" && !journal.of(node).turn);
  const run = ["ladder", "run", "-i", nearby(inventoryPath), "--out", `${nearby(path)}-after`];
  return [
    ...about("left", (nodes) => ({
      what: `Repair ${nodes}, which must take no work until then. Then upgrade and test it again.`,
      command: goOn("--again", nodes),
    })),
    ...about("rolledBack", (nodes) => ({
      what: `Find out why ${nodes} failed. It is in service with its earlier versions. Then upgrade it again.`,
      command: goOn("--again", nodes),
    })),
    ...about("lost", (nodes) => ({
      what: `See what the upgrade did to ${nodes}, which was not given back. This runs it a second time.`,
      command: goOn("--again", nodes),
    })),
    ...about("waiting", (nodes) => ({ what: `Finish ${nodes}.${first}`, command: goOn() })),
    ...about("skipped", (nodes) => ({ what: `Upgrade ${nodes} once what had it skipped is over.`, command: goOn() })),
    ...(untried.length ? [{ what: `Upgrade ${toHostlist(untried)}, which --nodes left out.` }] : []),
    ...about("done", () => ({
      what: `Test the whole unit: the batches left out ${gatesLeft.join(", ")}. Once every node is upgraded and idle, pin the new versions in the inventory, and run the ladder. That folder is the next rollout's baseline.`,
      command: quoteAll([...run, ...(baseline ? ["--baseline", nearby(baseline)] : [])]),
    })),
  ];
}

export function requestIn({ path, journal }: RolloutFolder): RolloutRequest {
  if (!journal.request) throw new InputError(`${path} holds no step yet. Start with \`ladder rollout\`.`);
  return journal.request;
}

export function changeRecordOf(folder: RolloutFolder): ChangeRecord {
  const { journal, header } = folder;
  const request = requestIn(folder);
  const nodes = tally(journal);
  const place = new Map(request.nodes.map((node, index) => [node, index]));
  const changes = NODE_OUTCOMES.flatMap((outcome) =>
    nodes[outcome].map((node) => nodeEntry(journal.of(node), outcome, request)),
  );
  changes.sort((a, b) => (place.get(a.node) ?? -1) - (place.get(b.node) ?? -1));
  return {
    verdict: rolloutVerdictOf(journal),
    halt: journal.ended ? journal.ended.halt : "its process was killed, or is still running",
    cluster: header.cluster,
    rollout: header.id,
    target: Object.fromEntries(pinsIn(request.versions).map((pin) => [pinName(pin), pin.version])),
    begunAt: journal.lines[0]?.at ?? header.createdAt,
    endedAt: journal.lines.at(-1)?.at ?? header.createdAt,
    nodes,
    changes,
    owed: owedBy(changes, folder, request),
  };
}
