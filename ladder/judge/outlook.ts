import { distinct, groupBy, median } from "../collections.ts";
import { IN_A_GUEST } from "../gates/gate.ts";
import { NO_LIMIT } from "../gates/rule.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { Waiver } from "../inventory/schema.ts";
import { count, withCommas } from "../wording.ts";
import { type Acceptance, verdictOn } from "./acceptance.ts";
import { type Check, isFault, isUnread, isWaiting, type Status, type Verdict, worstCheck } from "./check.ts";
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
    const accepted = verdictOn(acceptance, acceptance.gates, [name]).startsWith("pass");
    const kind = excluded
      ? "excluded"
      : own.some(isFault)
        ? "failed"
        : !accepted
          ? "incomplete"
          : own.some(({ waiver }) => waiver)
            ? "waived"
            : "passed";
    tally[kind].push(name);
  }
  return tally;
}

/** "62 of 64 nodes passed, 2 excluded" */
export function describeTally({ passed, ...others }: Tally): string {
  const total = Object.values(others).reduce((sum, nodes) => sum + nodes.length, passed.length);
  const rest = Object.entries(others).flatMap(([kind, nodes]) =>
    nodes.length ? `${nodes.length} ${kind === "waived" ? "passed with a waiver" : kind}` : [],
  );
  return [`${withCommas(passed.length)} of ${count(total, "node")} passed`, ...rest].join(", ");
}

export interface Outstanding {
  status: Status;
  gates: string[];
  /** A hostlist. */
  nodes: string;
  reason: string;
}

/** The cells that have no verdict, with nodes together that wait at the same gates for the same reason. */
export function outstanding({ plan, gates }: Acceptance): Outstanding[] {
  const byNode = plan.nodes.flatMap(({ name }) => {
    const open = gates.flatMap(({ gate, cells }) => {
      const { status = "pending", reason = "" } = cells.get(name) ?? {};
      return isWaiting(status) ? { id: gate.id, status, reason } : [];
    });
    return [...groupBy(open, ({ status, reason }) => `${status} ${reason}`).values()].map((same) => {
      const [{ status, reason }] = same as [(typeof open)[number]];
      return { name, wait: { status, gates: same.map(({ id }) => id), reason } };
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

export function waiverStandings({ plan, findings, judgedAt }: Acceptance): WaiverStanding[] {
  const covered = groupBy(findings, ({ waiver }) => waiver);
  return plan.waivers.map((waiver) => {
    const covers = covered.get(waiver) ?? [];
    return { ...waiver, covers, state: hasExpired(waiver, judgedAt) ? "expired" : covers.length ? "in use" : "unused" };
  });
}

/** Inventory lines that would settle what is unjudged. They are for review: a floor from the fleet passes a fault that it shares. */
export function suggestedLines({ findings }: Acceptance): string[] {
  const unjudged = findings.filter(({ outcome }) => outcome === "unjudged");
  const unlimited = [
    ...groupBy(
      unjudged.filter(({ limit }) => limit === NO_LIMIT),
      ({ check }) => check,
    ),
  ].map(([id, same]) => {
    const worst = [...groupBy(same, ({ node }) => node).values()].map((own) => worstCheck(own)?.observed);
    if (typeof worst[0] !== "number") return `  ${id}: ${JSON.stringify(worst[0])}`;
    const typical = median(worst.map(Number));
    return same[0]?.unit === "GB/s"
      ? `  ${id}: ${Number((typical * 0.9).toPrecision(3))} # 90% of the fleet's median`
      : `  ${id}: ${typical} # as the fleet has it`;
  });
  const virtual = unjudged.some(({ remedy }) => remedy.includes(IN_A_GUEST));
  const plugins = distinct(unjudged.filter(({ check }) => check === "nccl.transport").map(({ observed }) => observed));
  return [
    ...(virtual ? ["virtual: true"] : []),
    ...(unlimited.length ? ["thresholds:", ...unlimited] : []),
    ...(plugins.length ? ["nccl:", `  rdmaPlugins: ${JSON.stringify(plugins)} # only if they are RDMA`] : []),
    ...skipLines(unjudged.filter((check) => isUnread(check) && !check.transient && !(virtual && check.bareMetal))),
  ];
}

function skipLines(unread: Check[]): string[] {
  const lines = [...groupBy(unread, ({ check }) => check)].map(([id, same]) => {
    return `  - { check: ${id}, nodes: "${toHostlist(same.flatMap(({ node }) => node ?? []))}", reason: "cannot be read here" }`;
  });
  return lines.length ? ["skip:", ...lines] : [];
}

/** The options after `ladder run` that do what is left, or null if no run would change the verdict. */
export function nextRun({ gates, closures }: Acceptance): string[] | null {
  const owed = [...closures].filter(([node]) =>
    gates.some(({ cells }) => cells.get(node)?.findings.some(({ check }) => check === "watch.unfinished")),
  );
  const watch = owed.length
    ? ["--watch", `${Math.max(...distinct(owed.map(([, { watchOwedSeconds = 0 }]) => watchOwedSeconds)))}s`]
    : [];
  const due = gates.some(({ gate, cells }) => gate.id !== "baseline" && [...cells.values()].some((cell) => cell.due));
  return due || owed.length ? watch : null;
}
