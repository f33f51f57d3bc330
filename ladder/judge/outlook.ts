import { distinct, groupBy } from "../collections.ts";
import { REGRESSION } from "../gates/baseline.ts";
import { UNFINISHED_WATCH } from "../gates/recheck.ts";
import { soak } from "../gates/soak.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { Waiver } from "../inventory/schema.ts";
import { isWaiting, type Status, type Verdict } from "../model/outcome.ts";
import { count, withCommas } from "../wording.ts";
import { type Acceptance, verdictOn } from "./acceptance.ts";
import { type Check, isFault, statusOf } from "./check.ts";
import { hasExpired } from "./exceptions.ts";
import { lacksLimit } from "./findings.ts";
import { watchOwed } from "./windows.ts";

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
          : own.some((check) => statusOf(check) === "waived")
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
    nodes.length ? `${nodes.length} ${kind === "waived" ? "passed with an exception" : kind}` : [],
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
  const covered = groupBy(findings, ({ waiver }) => JSON.stringify(waiver));
  return plan.waivers.map((waiver) => {
    const covers = covered.get(JSON.stringify(waiver)) ?? [];
    return { ...waiver, covers, state: hasExpired(waiver, judgedAt) ? "expired" : covers.length ? "in use" : "unused" };
  });
}

/** The next command: a run with these options, or a note on these nodes. */
export type NextStep = { command: "run"; options: string[] } | { command: "note"; nodes: string[] };

/** Undefined if neither would change the verdict. */
export function nextStep({ gates, findings, verdict, history, record }: Acceptance): NextStep | undefined {
  const cells = gates.flatMap((standing) => (standing.gate.kind === "baseline" ? [] : [...standing.cells.values()]));
  const notes = findings.flatMap(({ needsNoteOn }) => (needsNoteOn ? [needsNoteOn] : []));
  if (notes.length && verdict !== "fail" && !cells.some(({ status }) => isWaiting(status) || status === "error"))
    return { command: "note", nodes: distinct(notes.flat()) };
  const watches = findings.flatMap(({ check, node }) =>
    check === UNFINISHED_WATCH && node ? watchOwed(history.timeline.of(node), record.attempts, undefined) : [],
  );
  if (watches.length) return { command: "run", options: ["--watch", `${Math.max(...distinct(watches))}s`] };
  if (cells.some(({ due }) => due) || findings.some((check) => check.check === REGRESSION && isFault(check)))
    return { command: "run", options: [] };
  // No plain run repeats a soak that has had its time.
  const unjudged = findings.filter(
    (check) => check.gate === soak.id && check.outcome === "unjudged" && !lacksLimit(check),
  );
  const nodes = distinct(unjudged.flatMap(({ node, needsNoteOn }) => (node && !needsNoteOn ? node : [])));
  return nodes.length ? { command: "run", options: ["--gate", soak.id, "--nodes", toHostlist(nodes)] } : undefined;
}
