import { distinct, groupBy, withFreshKeys } from "../../ladder/collections.ts";
import { editsBetween } from "../../ladder/inventory/edits.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { type Cell, isCurrent } from "../../ladder/judge/cells.ts";
import { describeChange } from "../../ladder/judge/changes.ts";
import { type Check, type Judged, stops } from "../../ladder/judge/check.ts";
import { leaves } from "../../ladder/probes/leaves.ts";
import type { Attempt } from "../../ladder/record/entries.ts";
import { findingLine } from "../finding-groups.ts";
import { utc } from "./identity.ts";
import { capped, shortened } from "./marks.ts";

export interface Repair {
  node: string;
  gate: string;
  /** "passed on attempt 3" */
  now: string;
  failures: { attempt: number; finding: string }[];
  notes: string[];
  changes: string[];
}

function stoppersOf({ findings }: Judged, node: string): Check[] {
  return findings.filter((check) => stops(check) && (check.node ?? node) === node);
}

function whatBecameOf(cell: Cell, failed: Judged[]): string {
  const { status, result, findings } = cell;
  if (findings.some(({ edits }) => edits?.length)) return "passes only under the edited inventory";
  if (findings.some(({ needsNoteOn }) => needsNoteOn))
    return `no failure on attempt ${result?.attempt}, and no explanation`;
  const word = ["pass", "warn"].includes(status) ? "passed" : status === "fail" ? "failed" : status;
  if (!result || !isCurrent(cell)) return word;
  const isRejudged = word === "passed" && failed.some(({ seq }) => seq === result.seq);
  return isRejudged
    ? `passes as measured on attempt ${result.attempt}, judged anew`
    : `${word} on attempt ${result.attempt}`;
}

/** Every node and gate that once failed, with what became of it and what happened in between. */
export function repairsOf({ gates, record, history }: Acceptance): Repair[] {
  return gates.flatMap(({ gate, cells }) =>
    [...history.past(gate)].flatMap(([node, judgements]) => {
      const cell = cells.get(node);
      const result = cell?.result;
      // The current result is a repair's only if it no longer fails.
      const isPast = ({ seq }: Judged): boolean => seq !== result?.seq || !result.findings.some(stops);
      const stopped = judgements.map((one) => one.result).filter((one) => stoppersOf(one, node).length && isPast(one));
      const failed = withFreshKeys(stopped, ({ seq }) => [String(seq)]);
      const [first] = failed;
      if (!cell || !first) return [];
      const isAbout = ({ noteNodes }: Attempt): boolean => noteNodes?.includes(node) ?? true;
      return {
        node,
        gate: gate.id,
        now: whatBecameOf(cell, failed),
        failures: failed.map((one) => {
          const [check] = stoppersOf(one, node) as [Check];
          return { attempt: one.attempt, finding: `${check.title}, ${findingLine({ ...check, node: null })}` };
        }),
        notes: distinct(
          record.attempts
            .slice(first.attempt)
            .filter(isAbout)
            .flatMap(({ note }) => note ?? []),
        ),
        changes: history.timeline
          .of(node)
          .changes.filter(({ seq }) => seq > first.seq && seq <= (result?.seq ?? 0))
          .map((change) => describeChange(change, history.terms.mask)),
      };
    }),
  );
}

export function attemptsView(acceptance: Acceptance): object {
  const { attempts } = acceptance.record;
  const { timeline, terms } = acceptance.history;
  const changes = groupBy(
    timeline.nodes.flatMap((node) => timeline.of(node).changes),
    ({ attempt }) => attempt,
  );
  const rows = attempts.map(
    ({ number, kind, startedAt, operator, note, request, entries, plan, toolVersion }, index) => {
      const measured = [
        ...groupBy(
          entries
            .filter((entry) => entry.kind === "result" || entry.kind === "launch" || entry.kind === "scan")
            .filter((entry) => !("routine" in entry && entry.routine)),
          ({ gate }) => gate,
        ),
      ];
      const nodes = distinct(
        measured.flatMap(([, own]) =>
          own.flatMap((entry) =>
            entry.kind === "result" ? entry.node : entry.kind === "scan" ? entry.nodes : entry.hosts,
          ),
        ),
      );
      const end = entries.at(-1);
      const seen = [
        ...groupBy(changes.get(number) ?? [], (change) =>
          // A fleet's parts get the same version, and that is one line.
          describeChange(
            change.declared.unique ||
              change.what === "recabling" ||
              change.declared.probe === leaves ||
              change.declared.id === "module.serial"
              ? change
              : { ...change, part: null },
            terms.mask,
          ),
        ),
      ];
      return {
        number,
        started: utc(startedAt),
        operator,
        toolVersion,
        note,
        request,
        what:
          kind !== "run"
            ? { review: "Recorded an edited inventory", note: "Recorded this note" }[kind]
            : measured.length
              ? `${measured.map(([gate]) => gate).join(", ")} on ${shortened(toHostlist(nodes), 160)}`
              : "Reread the nodes; nothing was outstanding",
        ending:
          end?.kind !== "end" ? "It did not run to its end." : end.interrupted ? "It was interrupted." : undefined,
        edits: capped(
          editsBetween(attempts[index - 1]?.plan ?? plan, plan).map((edit) => shortened(edit, 200)),
          12,
        ),
        changes: capped(
          seen.map(([what, same]) => shortened(`${toHostlist(same.map(({ node }) => node))}: ${what}`, 240)),
          8,
        ),
      };
    },
  );
  const repairs = [...groupBy(repairsOf(acceptance), ({ node: _, ...rest }) => JSON.stringify(rest)).values()].map(
    (same) => {
      const { changes: all, failures, ...repair } = same[0] as Repair;
      return {
        ...repair,
        node: shortened(toHostlist(same.map(({ node }) => node)), 120),
        failures: failures.slice(-4).map(({ attempt, finding }) => ({ attempt, finding: shortened(finding, 200) })),
        changes: capped(all, 4),
      };
    },
  );
  return { rows: rows.slice(-60), earlier: Math.max(0, rows.length - 60), repairs: capped(repairs, 100) };
}
