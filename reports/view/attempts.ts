import { distinct, groupBy } from "../../ladder/collections.ts";
import { editsBetween } from "../../ladder/inventory/edits.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { describeChange } from "../../ladder/judge/changes.ts";
import { type Judged, stops } from "../../ladder/judge/check.ts";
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

/** Every node and gate that once failed, with what became of it and what happened in between. */
export function repairsOf({ gates, record, changes, history, plan }: Acceptance): Repair[] {
  const editedSince = record.attempts.map((attempt) => editsBetween(attempt.plan, plan).length > 0);
  return gates.flatMap(({ gate, cells }) =>
    [...cells].flatMap(([node, { earlier, result, status, findings }]) => {
      // A result that failed under the limits of its day and passes under today's is a failure to show, too.
      const rejudged = result && !findings.some(stops) && editedSince[result.attempt - 1];
      const then = rejudged ? history.asJudgedThen(gate, result.attempt).get(node) : undefined;
      const failed = [...earlier, ...(then ? [then] : [])].filter((judged: Judged) =>
        judged.findings.some((check) => stops(check) && (check.node ?? node) === node),
      );
      const [first] = failed;
      if (!first) return [];
      const word = ["pass", "warn"].includes(status) ? "passed" : status === "fail" ? "failed" : status;
      const byEdit = then && failed.includes(then) && word === "passed";
      return {
        node,
        gate: gate.id,
        now: byEdit
          ? `passes under the edited inventory, as measured on attempt ${then.attempt}`
          : result && !["stale", "skipped", "excluded"].includes(status)
            ? `${word} on attempt ${result.attempt}`
            : word,
        failures: failed.map(({ attempt, findings: all }) => ({
          attempt,
          finding: all
            .filter(stops)
            .slice(0, 1)
            .map((check) => `${check.title}, ${findingLine({ ...check, node: null })}`)
            .join(),
        })),
        notes: distinct(record.attempts.slice(first.attempt, result?.attempt).flatMap(({ note }) => note ?? [])),
        changes: (changes.get(node) ?? [])
          .filter(({ seq, kind }) => seq > first.seq && seq < (result?.seq ?? 0) && kind !== "link")
          .map(describeChange),
      };
    }),
  );
}

export function attemptsView(acceptance: Acceptance): object {
  const { attempts } = acceptance.record;
  const changes = groupBy(
    [...acceptance.changes.values()].flat().filter(({ kind }) => kind !== "link"),
    ({ attempt }) => attempt,
  );
  const rows = attempts.map(
    ({ number, kind, startedAt, operator, note, request, entries, plan, toolVersion }, index) => {
      const measured = [
        ...groupBy(
          entries.filter((entry) => entry.kind === "result" || entry.kind === "launch"),
          ({ gate }) => gate,
        ),
      ];
      const nodes = distinct(
        measured.flatMap(([, own]) => own.flatMap((entry) => (entry.kind === "result" ? entry.node : entry.hosts))),
      );
      const end = entries.at(-1);
      const seen = [
        ...groupBy(changes.get(number) ?? [], (change) =>
          describeChange(
            change.kind === "reboot" || /serial|UUID|GUID|Leaf/.test(change.title) ? change : { ...change, part: null },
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
          kind === "review"
            ? "Recorded an edited inventory"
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
