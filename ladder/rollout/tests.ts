// Each test is an ordinary run on a few drained nodes, in an acceptance of its own.

import { toHostlist } from "../inventory/hostlist.ts";
import type { Acceptance } from "../judge/acceptance.ts";
import type { Check } from "../judge/check.ts";
import { withoutLoad } from "../run/check-plans.ts";
import type { Progress } from "../run/progress.ts";
import { type Request, resolveRequest } from "../run/request.ts";
import { baselineFrom, joinedBaselines } from "./baselines.ts";
import { type Rollout, throwIfStopped } from "./context.ts";
import { drainUntilEmpty, namesOf, setAside } from "./drains.ts";
import { batchGates, watchGates } from "./gates.ts";
import { planFor, RESTARTED } from "./looks.ts";
import type { NodeState } from "./node-state.ts";
import { mayReturn } from "./outcomes.ts";
import { isSound, partnerFor } from "./partners.ts";
import type { NewJournalLine, Purpose } from "./steps.ts";
import { speedChangesIn, type TestVerdict, verdictIn, xidsInWatch } from "./verdicts.ts";

interface Test {
  name: string;
  purpose: Purpose;
  acceptance: Acceptance;
  request: Request;
  partners: NodeState[];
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
      (node): NewJournalLine => ({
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
  const gates = isWatch ? watchGates(plan) : batchGates(plan).filter(({ kind }) => kind !== "group" || all.length > 1);
  const options = isWatch ? { gate: gates.map(({ id }) => id), watch: settings.watch } : {};
  const isCompared = !isWatch && subjects.some(isToBeValidated);
  const request = {
    ...resolveRequest(plan, { nodes, keepGoing: true, ...options }),
    gates,
    isClosed: true,
    baseline: isCompared ? joinedBaselines(subjects.map((node) => site.baselineOf(node.name))) : undefined,
  };
  const acceptance = await site.test(name, plan, request, progressOf(rollout, batch, nodes));
  throwIfStopped(rollout);
  return { name, purpose, acceptance, request, partners };
}

/** It has been changed, and has yet to pass. Any other node is tested for its baseline, or as a partner. */
function isToBeValidated({ upgrade, rollback }: NodeState): boolean {
  const change = rollback ?? upgrade;
  return !!change && !change.passed;
}

function passOf(rollout: Rollout, { name: test, acceptance }: Test, node: NodeState, waived: Check[]): NewJournalLine {
  const { plan, site } = rollout;
  const about = { node: node.name, test };
  if (isToBeValidated(node)) {
    const exceptions = waived.map((check) => `Waived: ${rollout.reasonOf(check)}`);
    return { step: "passed", ...about, speeds: speedChangesIn(acceptance, node.name), exceptions };
  }
  if (node.upgrade || node.hold?.isPartner) return { step: "retested", node: node.name };
  site.keepBaseline(node.name, baselineFrom(acceptance, plan, node.name));
  return { step: "baseline", ...about };
}

function linesFor(
  rollout: Rollout,
  given: Test,
  node: NodeState,
  verdict: Exclude<TestVerdict, { is: "undecided" }>,
): NewJournalLine[] {
  const { name: test, purpose, acceptance, partners } = given;
  const about = { node: node.name, test };
  const xids = purpose === "watch" ? xidsInWatch(acceptance, node.name) : undefined;
  if (verdict.is === "passed")
    return [xids ? { step: "watched", ...about, xids } : passOf(rollout, given, node, verdict.waived)];
  const { finding } = verdict;
  const found = {
    ...about,
    reason: rollout.reasonOf(finding),
    speeds: speedChangesIn(acceptance, node.name),
    isOfSpeed: verdict.is === "slower" || finding.rule.kind === "speed" || undefined,
  };
  if (verdict.is === "slower") {
    const { slowerAt = [] } = node.suspected ?? {};
    if (verdict.gates.some((gate) => slowerAt.includes(gate))) return [{ step: "failed", ...found }];
    const hosts = verdict.isOfPair ? [node.name, ...namesOf(partners)] : undefined;
    return [
      { step: "suspected", ...(node.suspected ?? { ...found, hosts }), slowerAt: [...slowerAt, ...verdict.gates] },
    ];
  }
  const { isCorruption } = verdict;
  if (finding.node || !finding.hosts || isCorruption || purpose === "second" || xids)
    return [{ step: "failed", ...found, xids, isCorruption: isCorruption || undefined }];
  const doubt = { step: "suspected", ...found, hosts: finding.hosts, isFault: true } as const;
  const isBystander = purpose === "upgrade" || undefined;
  return [doubt, ...partners.map(({ name }) => ({ ...doubt, node: name, speeds: [], isBystander }))];
}

/** Journals what a test says of each node. Returns why the others have no verdict. */
function settle(rollout: Rollout, test: Test, subjects: NodeState[]): Map<NodeState, string> {
  const { acceptance, request, name, partners } = test;
  const undecided = new Map<NodeState, string>();
  const lines = [...subjects, ...partners].flatMap((node): NewJournalLine[] => {
    const isPartner = partners.includes(node);
    const verdict = verdictIn(acceptance, request.gates, node.name, isPartner);
    const bootId = acceptance.targets.get(node.name)?.facts.bootId;
    if (verdict.is !== "failed" && bootId && bootId !== node.now?.bootId)
      return [{ step: "failed", node: node.name, test: name, reason: RESTARTED }];
    if (verdict.is !== "undecided")
      return isPartner && verdict.is !== "failed" ? [] : linesFor(rollout, test, node, verdict);
    undecided.set(node, typeof verdict.why === "string" ? verdict.why : rollout.reasonOf(verdict.why));
    return [];
  });
  rollout.journal.write(...lines);
  return undecided;
}

/**
 * Tests these nodes together. One that got no verdict because another failed is tested again, without that one. A node
 * that is alone gets a partner, which is none of `unfit`.
 */
export async function testNodes(
  rollout: Rollout,
  batch: number,
  nodes: NodeState[],
  purpose: Purpose,
  unfit: string[] = [],
): Promise<void> {
  const { site } = rollout;
  for (let open = nodes; open.length; ) {
    const [first, second] = open as [NodeState, NodeState?];
    const found = second || purpose === "watch" ? null : await partnerFor(rollout, batch, first, { unfit });
    if (found && "whyNone" in found) {
      if (!found.isFinal) return setAside(rollout, open, found.whyNone, !mayReturn(first));
      // A baseline can do without pairs, whose speeds are then held only to their floors. A validation cannot.
      if (purpose !== "baseline")
        return rollout.journal.write({
          step: "failed",
          node: first.name,
          reason: `it cannot be tested: ${found.whyNone}`,
        });
    }
    const partner = found && "whyNone" in found ? null : found;
    const partners = partner ? [partner] : [];
    const all = [...open, ...partners];
    if ((await drainUntilEmpty(rollout, batch, all)).length < all.length) {
      open = open.filter(({ hold, waiting }) => hold && !waiting);
      continue;
    }
    await site.scheduler.unreserve(batch);
    const undecided = settle(rollout, await runTest(rollout, batch, open, partners, purpose), open);
    await drainUntilEmpty(rollout, batch, all);
    await site.scheduler.unreserve(batch);
    const left = open.filter((node) => undecided.has(node) && !node.waiting);
    if (left.length === open.length && (!partner || isSound(partner))) {
      const ofPartner = partner && undecided.get(partner);
      for (const node of left) {
        const own = undecided.get(node);
        const why = ofPartner && ofPartner !== own ? `${own}; its partner ${partner.name}: ${ofPartner}` : own;
        setAside(rollout, [node], `its test came to no verdict: ${why}`);
      }
      return;
    }
    open = left;
  }
}
