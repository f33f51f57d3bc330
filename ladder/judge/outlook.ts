import { groupBy } from "../collections.ts";
import { REDUCED_UNIT } from "../gates/nccl-unit.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { Waiver } from "../inventory/schemas/inventory.ts";
import { hasPassed, isAccepted, isWaiting, type Status, type Verdict } from "../model/outcome.ts";
import { count, withCommas } from "../wording.ts";
import { type Acceptance, verdictOn } from "./acceptance.ts";
import type { Standing } from "./cells.ts";
import { type Check, isFault, needsRepair, statusOf } from "./check.ts";
import { hasExpired } from "./exceptions.ts";

export const VERDICT_WORDS: Record<Verdict, string> = {
  pass: "Passed",
  "pass-with-exceptions": "Passed with exceptions",
  incomplete: "Incomplete",
  fail: "Failed",
};

/** Every ordered node is in exactly one of these. */
export type Tally = Record<"passed" | "waived" | "failed" | "incomplete" | "excluded", string[]>;

export function tallyNodes(acceptance: Acceptance): Tally {
  const tally: Tally = { passed: [], waived: [], failed: [], incomplete: [], excluded: [] };
  for (const { name, excluded } of acceptance.plan.nodes) {
    const own = acceptance.gates
      .flatMap(({ cells }) => cells.get(name)?.findings ?? [])
      .filter(({ node }) => node === name);
    const accepted = isAccepted(verdictOn(acceptance, acceptance.gates, [name]));
    const kind = excluded
      ? "excluded"
      : own.some(isFault)
        ? "failed"
        : !accepted
          ? "incomplete"
          : own.some((check) => statusOf(check) === "waived")
            ? "waived"
            : "passed";
    tally[kind].push(name);
  }
  return tally;
}

/** Of the nodes that are incomplete, those that passed every gate that they reached, with no waiver, and reached one. */
export function healthySoFar({ gates }: Acceptance, { incomplete }: Tally): string[] {
  const isInDoubt = (check: Check): boolean =>
    statusOf(check) !== "warn" && check.check !== REDUCED_UNIT && (needsRepair(check) || check.outcome !== "error");
  return incomplete.filter((node) => {
    const cells = gates.flatMap(({ gate, cells: all }) => (gate.kind !== "baseline" && all.get(node)) || []);
    return cells.some(({ status }) => hasPassed(status)) && !cells.some(({ findings }) => findings.some(isInDoubt));
  });
}

/** "62 of 64 nodes passed, 2 excluded" */
export function describeTally(acceptance: Acceptance): string {
  const tally = tallyNodes(acceptance);
  const healthy = healthySoFar(acceptance, tally).length;
  const rest = Object.entries({
    "passed with an exception": tally.waived.length,
    "healthy as far as tested": healthy,
    failed: tally.failed.length,
    incomplete: tally.incomplete.length - healthy,
    excluded: tally.excluded.length,
  }).flatMap(([kind, nodes]) => (nodes ? `${withCommas(nodes)} ${kind}` : []));
  return [`${withCommas(tally.passed.length)} of ${count(acceptance.plan.nodes.length, "node")} passed`, ...rest].join(
    ", ",
  );
}

/** Whether every node that reached a gate passed it, while others have yet to. */
export function hasPassedSoFar({ status, cells, findings }: Standing): boolean {
  const statuses = [...cells.values()].map((cell) => cell.status);
  return (
    (status === "blocked" || status === "pending") &&
    statuses.some(hasPassed) &&
    !statuses.includes("unjudged") &&
    findings.every((check) => hasPassed(statusOf(check)))
  );
}

export interface Outstanding {
  status: Status;
  gates: string[];
  /** A hostlist. */
  nodes: string;
  reason: string;
  /** A fault of their own blocks these nodes. */
  isOwn?: true;
}

/** The cells that have no verdict, with nodes together that wait at the same gates for the same reason. */
export function outstanding({ plan, gates }: Acceptance): Outstanding[] {
  const byNode = plan.nodes.flatMap(({ name }) => {
    const open = gates.flatMap(({ gate, cells }) => {
      const { status = "not-applicable", reason = "", isOwn } = cells.get(name) ?? {};
      return isWaiting(status) ? { id: gate.id, status, reason, isOwn } : [];
    });
    return [...groupBy(open, ({ status, reason }) => `${status} ${reason}`).values()].map((same) => {
      const [{ status, reason, isOwn }] = same as [(typeof open)[number]];
      return { name, wait: { status, gates: same.map(({ id }) => id), reason, isOwn } };
    });
  });
  return [...groupBy(byNode, ({ wait }) => JSON.stringify(wait)).values()].map((same) => ({
    ...(same[0] as (typeof byNode)[number]).wait,
    nodes: toHostlist(same.map(({ name }) => name)),
  }));
}

export interface WaiverStanding extends Waiver {
  state: "in use" | "unused" | "expired";
  covers: Check[];
}

export function waiverStandings({ plan, findings, judgedAt, whole }: Acceptance): WaiverStanding[] {
  const covered = groupBy(whole?.findings ?? findings, ({ waiver }) => JSON.stringify(waiver));
  return plan.waivers.map((waiver) => {
    const covers = covered.get(JSON.stringify(waiver)) ?? [];
    return { ...waiver, covers, state: hasExpired(waiver, judgedAt) ? "expired" : covers.length ? "in use" : "unused" };
  });
}
