// A look at nodes that ends in time, whatever hangs. No node waits for another, and no source for one that hangs.

import { setMaxListeners } from "node:events";
import { groupBy } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { type Plan, workPathOf } from "../inventory/plan.ts";
import type { Look } from "../judge/health.ts";
import { host } from "../probes/host.ts";
import { kernelLog } from "../probes/kernel-log.ts";
import type { Probe } from "../probes/probe.ts";
import { type Answers, ask, factsFrom, mergedAnswers, probesFor, readingOf } from "../probes/reading.ts";
import { forEach, type NodeAccess, runOn, unreachedSheet } from "../probes/run-on.ts";
import { query, type Target } from "../probes/target.ts";
import { targetsOf, withFacts } from "../probes/targets.ts";
import { quote } from "../remote/shell.ts";
import { withAccess } from "./access.ts";
import { runSiteChecks } from "./look.ts";

/** Shares of the time for all: for one command, until the rails must be known, and until the end. The rest is for judging. */
const SHARES = { command: 0.5, first: 0.65, last: 0.9 };

type Ends = Record<"first" | "last", AbortSignal>;

/** The GPU driver and the BMC each hang as a whole, and the kernel log is needed most when something does. */
export function sourceOf(probe: Probe): string {
  if (probe.gpu || probe.area === "bmc") return probe.gpu ? "driver" : "bmc";
  return probe === host || probe === kernelLog ? "kernel" : "the rest";
}

async function askSideBySide(access: NodeAccess, node: Target, probes: Probe[], signal: AbortSignal): Promise<Answers> {
  const sources = [...groupBy(probes, sourceOf).values()];
  return mergedAnswers(probes, await forEach(access, sources, (own) => ask(access, node, own, signal, () => {})));
}

/** The newest copy of the inventory's tools that a run has left on the node. None is made. */
async function toolsFolderOn(access: NodeAccess, node: Target, signal: AbortSignal): Promise<string | undefined> {
  const script = `cd && cd ${quote(workPathOf(access.plan))} && ls -dt "$PWD"/tools-* | head -n 1`;
  const { evidence } = await runOn(access, node, [query(node, "tools folder", script)], signal);
  return evidence[0]?.stdout.trim() || undefined;
}

interface Begun {
  target: Target;
  answers: Answers;
  ofSiteChecks: ReturnType<typeof runSiteChecks>;
}

/** Rejects with a ConnectError. */
async function begin(access: NodeAccess, unread: Target, ends: Ends): Promise<Begun> {
  await access.cluster.connect(unread.name, { signal: ends.first });
  const toolsFolder = unread.spec.tools.folder && (await toolsFolderOn(access, unread, ends.first));
  const node = { ...unread, facts: { ...unread.facts, toolsFolder } };
  const ofSiteChecks = runSiteChecks(access, node, ends.last, durationSeconds(access.plan.deadlines.query));
  const answers = await askSideBySide(
    access,
    node,
    probesFor(node).filter(({ needsFacts }) => !needsFacts),
    ends.first,
  );
  return { target: withFacts(node, factsFrom(node, answers)), answers, ofSiteChecks };
}

async function finish(access: NodeAccess, { target, answers, ofSiteChecks }: Begun, ends: Ends): Promise<Look> {
  const rest = await askSideBySide(
    access,
    target,
    probesFor(target).filter(({ needsFacts }) => needsFacts),
    ends.last,
  );
  return { target, reading: readingOf(target, answers, rest), ofSiteChecks: await ofSiteChecks };
}

/** The plan has been through `withoutLoad`. The `seconds` count from `began`. */
export function quickLook(
  plan: Plan,
  nodes: string[],
  stop: AbortSignal,
  { began, seconds }: { began: number; seconds: number },
): Promise<Map<string, Look>> {
  const endAt = (share: number): AbortSignal => {
    const end = new AbortController();
    setMaxListeners(0, end.signal);
    stop.addEventListener("abort", () => end.abort());
    const ms = Math.min(Math.max(0, began + share * seconds * 1000 - Date.now()), 2 ** 31 - 1);
    setTimeout(() => end.abort(new DOMException("", "TimeoutError")), ms).unref();
    return end.signal;
  };
  const ends = { first: endAt(SHARES.first), last: endAt(SHARES.last) };
  const deadlines = {
    ...plan.deadlines,
    query: `${Math.min(durationSeconds(plan.deadlines.query), SHARES.command * seconds)}s`,
  };
  return withAccess({ ...plan, deadlines }, stop, async (access) => {
    const unread = targetsOf(access.plan, new Map());
    const looks = new Map<string, Look>();
    // Where the inventory does not name the rails, a node's whole group must tell which they are.
    const waiting = new Map<string, Begun>();
    await forEach(access, nodes, async (name) => {
      try {
        const begun = await begin(access, unread.get(name) as Target, ends);
        if (begun.target.spec.rails) looks.set(name, await finish(access, begun, ends));
        else waiting.set(name, begun);
      } catch (error) {
        looks.set(name, { troubles: unreachedSheet(error).measurements });
      }
    });
    const targets = targetsOf(access.plan, new Map([...waiting].map(([name, { target }]) => [name, target])));
    await forEach(access, [...waiting], async ([name, begun]) => {
      looks.set(name, await finish(access, { ...begun, target: targets.get(name) as Target }, ends));
    });
    return new Map(nodes.map((name) => [name, looks.get(name) as Look]));
  });
}
