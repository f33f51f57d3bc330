import { distinct, groupBy } from "../../ladder/collections.ts";
import { editsBetween } from "../../ladder/inventory/edits.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import { whereIn } from "../../ladder/inventory/plan.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { describeChange } from "../../ladder/judge/changes.ts";
import { leaves } from "../../ladder/probes/leaves.ts";
import { shortened, utcMinute } from "../../ladder/wording.ts";
import { type Repair, repairsOf } from "../history.ts";
import { capped } from "./capped.ts";

export function attemptsView(acceptance: Acceptance): object {
  const { attempts } = acceptance.record;
  const { timeline, terms } = acceptance.history;
  const changes = groupBy(
    timeline.nodes.flatMap((node) => timeline.of(node).changes),
    ({ attempt }) => attempt,
  );
  const rows = attempts.map(
    ({ number, kind, startedAt, operator, note, noteNodes, request, entries, plan, toolVersion }, index) => {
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
        started: utcMinute(startedAt),
        operator,
        toolVersion,
        note,
        about: noteNodes && toHostlist(noteNodes),
        nodes: toHostlist([...nodes, ...(noteNodes ?? [])]),
        request,
        through: kind === "run" && plan.kubernetes && whereIn(plan.kubernetes),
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
        nodes: toHostlist(same.map(({ node }) => node)),
        failures,
        changes: capped(all, 4),
      };
    },
  );
  return { rows: rows.slice(-60), earlier: Math.max(0, rows.length - 60), repairs: capped(repairs, 100) };
}
