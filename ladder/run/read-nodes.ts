import type { Measurement, Reading } from "../model/measurement.ts";
import type { Facts } from "../probes/facts.ts";
import { type Answers, ask, factsFrom, probesFor, readingOf, turnsAtReading, whyUnreached } from "../probes/reading.ts";
import { forEach, type NodeAccess, unreachedSheet } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import { type Known, targetsOf } from "../probes/targets.ts";
import type { Evidence } from "../remote/batch.ts";
import type { Turns } from "../remote/turns.ts";
import type { ToolsFolders } from "./tools-folder.ts";

/** What a node gave at the start of a run: a reading, or why it could not be addressed. */
export type FirstReading = { node: string } & (
  | { target: Target; reading: Reading }
  | { target?: undefined; troubles: Measurement[] }
);

export interface ReadingWork {
  folders: ToolsFolders;
  /** The nodes that were read earlier. They too have a say in which ports are the rails. */
  known: Map<string, Known>;
  keep(node: string, evidence: Evidence[]): void;
  /** A node has answered, or has not. */
  answered?(node: string, isReached: boolean): void;
}

async function firstAnswers(
  access: NodeAccess,
  node: Target,
  { folders, keep }: ReadingWork,
  inTurn: Turns,
): Promise<{ answers: Answers; facts?: Facts }> {
  const { cluster, stop } = access;
  const { name, spec } = node;
  try {
    await cluster.connect(name, { signal: stop });
    const toolsFolder = spec.tools.folder && (await folders.stage(cluster, name, spec.tools.folder, stop));
    const staged = { ...node, facts: { ...node.facts, toolsFolder } };
    const probes = probesFor(node).filter(({ needsFacts }) => !needsFacts);
    const answers = await ask(access, staged, probes, stop, (evidence) => keep(name, evidence), inTurn);
    return { answers, facts: whyUnreached(answers).length ? undefined : factsFrom(staged, answers) };
  } catch (error) {
    return { answers: { probes: [], parsed: new Map(), troubles: unreachedSheet(error).measurements } };
  }
}

/** Runs every probe on these nodes. Those that name a node's rails wait until its whole group has told which they are. */
export async function readNodes(
  access: NodeAccess,
  nodes: string[],
  work: ReadingWork,
  done: (first: FirstReading) => void,
): Promise<void> {
  const { plan, stop } = access;
  const inTurn = turnsAtReading(access);
  const unread = targetsOf(plan, new Map());
  const firsts = await forEach(access, nodes, async (node) => {
    const first = await firstAnswers(access, unread.get(node) as Target, work, inTurn);
    work.answered?.(node, !!first.facts);
    return { node, ...first };
  });
  const fresh = firsts.flatMap(({ node, facts }): [string, Known][] => (facts ? [[node, { facts }]] : []));
  const targets = targetsOf(plan, new Map([...work.known, ...fresh]));
  await forEach(access, firsts, async ({ node, answers, facts }) => {
    if (stop.aborted) return;
    if (!facts) return done({ node, troubles: whyUnreached(answers) });
    const target = targets.get(node) as Target;
    const probes = probesFor(target).filter(({ needsFacts }) => needsFacts);
    const rest = probes.length
      ? [await ask(access, target, probes, stop, (evidence) => work.keep(node, evidence), inTurn)]
      : [];
    const troubles = rest.flatMap(whyUnreached);
    if (!stop.aborted)
      done(troubles.length ? { node, troubles } : { node, target, reading: readingOf(target, answers, ...rest) });
  });
}
