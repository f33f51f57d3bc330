// Each test is an ordinary run on a few drained nodes, in an acceptance of its own.

import { toHostlist } from "../inventory/hostlist.ts";
import type { Acceptance } from "../judge/acceptance.ts";
import { withoutLoad } from "../run/look.ts";
import type { Progress } from "../run/progress.ts";
import { type Request, resolveRequest } from "../run/request.ts";
import { baselineFrom, joinedBaselines } from "./baselines.ts";
import { type Rollout, throwIfStopped } from "./context.ts";
import { namesOf, secure } from "./drains.ts";
import { batchGates, watchGates } from "./gates.ts";
import type { NewLine, NodeState, Purpose } from "./journal.ts";
import { planFor, RESTARTED } from "./looks.ts";
import { NO_PARTNER, partnerFor } from "./partners.ts";
import { speedChangesIn, type Verdict, verdictIn, xidsIn } from "./verdicts.ts";

interface Test {
  name: string;
  purpose: Purpose;
  acceptance: Acceptance;
  request: Request;
  /** How many nodes it is about, without a partner. */
  subjects: number;
}

function progressOf(rollout: Rollout, batch: number, about: string): Progress {
  const ignored = (): void => {};
  return {
    ...{ started: ignored, advance: ignored, found: ignored, gateDone: ignored, notice: ignored, aside: ignored },
    begin(title, _items, _noun, time) {
      const until = "aboutSeconds" in time && new Date(rollout.site.clock().getTime() + time.aboutSeconds * 1000);
      rollout.tell(batch, `${about}: ${title}${until ? ` until ${until.toISOString().slice(11, 19)} UTC` : ""}`);
    },
  };
}

/** A test that came to no verdict goes on in its folder, so that nothing which it has seen is forgotten. */
function nameFor({ journal }: Rollout, subjects: NodeState[], purpose: Purpose): string {
  const unfinished = subjects.find(({ test }) => test?.purpose === purpose)?.test;
  return unfinished?.name ?? `${String(journal.counts.tests + 1).padStart(4, "0")}-${purpose}`;
}

async function runTest(
  rollout: Rollout,
  batch: number,
  subjects: NodeState[],
  partners: NodeState[],
  purpose: Purpose,
): Promise<Test> {
  const { journal, site, settings } = rollout;
  const all = [...subjects, ...partners];
  const [name, nodes, isWatch] = [nameFor(rollout, subjects, purpose), toHostlist(namesOf(all)), purpose === "watch"];
  journal.write(
    ...all.map(
      (node): NewLine => ({
        step: "test",
        node: node.name,
        name,
        purpose,
        isPartner: partners.includes(node) || undefined,
      }),
    ),
  );
  const reservation = isWatch ? undefined : await site.scheduler.reserve(batch, namesOf(all));
  const held = planFor(rollout, all);
  const plan = isWatch
    ? withoutLoad(held)
    : { ...held, launcher: { ...held.launcher, ...(reservation && { reservation }) } };
  const gates = (isWatch ? watchGates : batchGates)(plan);
  const options = isWatch ? { gate: gates.map(({ id }) => id), watch: settings.watch } : {};
  const isCompared = !isWatch && purpose !== "baseline";
  const request = {
    ...resolveRequest(plan, { nodes, keepGoing: true, ...options }),
    gates,
    isClosed: true,
    baseline: isCompared ? joinedBaselines(subjects.map((node) => site.baselineOf(node.name))) : undefined,
  };
  const acceptance = await site.test(name, plan, request, progressOf(rollout, batch, nodes));
  throwIfStopped(rollout);
  return { name, purpose, acceptance, request, subjects: subjects.length };
}

function linesFor(
  rollout: Rollout,
  { name: test, purpose, acceptance, subjects }: Test,
  node: NodeState,
  verdict: Verdict,
): NewLine[] {
  const about = { node: node.name, test };
  const speeds = speedChangesIn(acceptance, node.name);
  const xids = purpose === "watch" ? xidsIn(acceptance, node.name) : undefined;
  switch (verdict.is) {
    case "undecided":
      return [];
    case "failed": {
      const { finding, isCorruption } = verdict;
      const reason = rollout.reasonOf(finding);
      const canBeTold =
        !finding.node && !isCorruption && subjects > 1 && (purpose === "upgrade" || purpose === "rollback");
      if (canBeTold) return [{ step: "suspected", ...about, reason, speeds, isOfPair: true, isFault: true }];
      return [{ step: "failed", ...about, reason, speeds, xids, staysOut: isCorruption || undefined }];
    }
    case "slower": {
      const reason = rollout.reasonOf(verdict.finding);
      if (purpose === "second") return [{ step: "failed", ...about, reason, speeds, isRegression: true }];
      return [{ step: "suspected", ...about, reason, speeds, isOfPair: verdict.isOfPair || undefined }];
    }
    case "passed":
      if (xids) return [{ step: "watched", ...about, xids }];
      if (purpose !== "baseline")
        return [{ step: "passed", ...about, speeds, exceptions: verdict.waived.map(rollout.reasonOf) }];
      rollout.site.keepBaseline(node.name, baselineFrom(acceptance, rollout.plan, node.name));
      return [{ step: "baseline", ...about }];
  }
}

/** Journals what a test says of each node. Returns why the others have no verdict. */
function settle(rollout: Rollout, test: Test, subjects: NodeState[], partners: NodeState[]): Map<NodeState, string> {
  const { acceptance, request, name } = test;
  const undecided = new Map<NodeState, string>();
  const lines = [...partners, ...subjects].flatMap((node): NewLine[] => {
    const isPartner = partners.includes(node);
    const verdict = verdictIn(acceptance, request.gates, node.name, isPartner);
    const bootId = acceptance.targets.get(node.name)?.facts.bootId;
    if (verdict.is !== "failed" && bootId && bootId !== node.now?.bootId)
      return [{ step: "failed", node: node.name, test: name, reason: RESTARTED }];
    if (verdict.is === "undecided")
      undecided.set(node, typeof verdict.why === "string" ? verdict.why : rollout.reasonOf(verdict.why));
    return isPartner && verdict.is !== "failed" ? [] : linesFor(rollout, test, node, verdict);
  });
  rollout.journal.write(...lines);
  return undecided;
}

/** Sets these nodes aside until the command is given again. */
export function setAside(rollout: Rollout, nodes: NodeState[], reason: string): void {
  rollout.journal.write(...nodes.map(({ name }): NewLine => ({ step: "waiting", node: name, reason })));
  if (nodes.length) rollout.halt(`${toHostlist(namesOf(nodes))} is waiting: ${reason}`);
}

/** Tests these nodes together. One that got no verdict because another failed is tested again, without that one. */
export async function test(rollout: Rollout, batch: number, nodes: NodeState[], purpose: Purpose): Promise<void> {
  const { site } = rollout;
  for (let open = nodes; open.length; ) {
    const [first, second] = open as [NodeState, NodeState?];
    const partner = second || purpose === "watch" ? null : await partnerFor(rollout, batch, first);
    if (partner === undefined) return setAside(rollout, open, NO_PARTNER);
    const partners = partner ? [partner] : [];
    const all = [...open, ...partners];
    if ((await secure(rollout, batch, all)).length < all.length) {
      open = open.filter(({ waiting, skipped }) => !waiting && !skipped);
      continue;
    }
    await site.scheduler.unreserve(batch);
    const undecided = settle(rollout, await runTest(rollout, batch, open, partners, purpose), open, partners);
    await secure(rollout, batch, all);
    await site.scheduler.unreserve(batch);
    const left = open.filter((node) => undecided.has(node) && !node.waiting);
    if (left.length === open.length && !partner?.failed) {
      const ofPartner = partner && undecided.get(partner);
      const own = (node: NodeState): string => undecided.get(node) ?? "";
      for (const node of left) {
        const why =
          ofPartner && ofPartner !== own(node) ? `${own(node)}; its partner ${partner.name}: ${ofPartner}` : own(node);
        setAside(rollout, [node], `its test came to no verdict: ${why}`);
      }
      return;
    }
    open = left;
  }
}
