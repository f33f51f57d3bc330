import { distinct, groupBy } from "../../ladder/collections.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { causesOf } from "../../ladder/judge/causes.ts";
import { type Check, involvedIn } from "../../ladder/judge/check.ts";
import { outstanding, waiverStandings } from "../../ladder/judge/outlook.ts";
import { suggestedLines } from "../../ladder/judge/suggestions.ts";
import { shortened, some } from "../../ladder/wording.ts";
import { editLines } from "../edits.ts";
import { findingLine, groupFindings, partLine } from "../finding-groups.ts";
import { notTested } from "../not-tested.ts";
import { capped } from "./capped.ts";

/** One thing that keeps the verdict from a plain pass. */
export interface Exception {
  what: string;
  /** A hostlist. Empty for all nodes. */
  nodes: string;
  reason: string;
  approver?: string;
  expires?: string;
}

/** Each failed check with its nodes and two examples, regardless of which waiver covers which. */
function failuresText(checks: Check[]): string {
  return groupFindings(checks.map((check) => ({ ...check, waiver: undefined, remedy: "" })))
    .map(({ heading, members }) => {
      const lines = distinct(members.map(partLine));
      return `${heading}, ${some(lines, 2).replaceAll("), ", "); ")}`;
    })
    .join(". ");
}

function leftOut({ plan, gates }: Acceptance): Exception[] {
  const excluded = plan.nodes.filter((node) => node.excluded);
  const titleOf = (id: string): string => gates.find(({ gate }) => gate.id === id)?.gate.title ?? id;
  return [
    ...[...groupBy(excluded, (node) => `${node.excluded} ${node.excludedBy}`).values()].map((same) => {
      const nodes = toHostlist(same.map(({ name }) => name));
      return { what: `Excluded: ${nodes}`, nodes, reason: same[0]?.excluded ?? "", approver: same[0]?.excludedBy };
    }),
    ...plan.skip.map(({ gate, check, nodes, reason, approver }) => ({
      what: `Skipped on ${nodes ? toHostlist(nodes) : "all nodes"}: ${check ?? titleOf(gate ?? "")}`,
      nodes: toHostlist(nodes ?? []),
      reason,
      approver,
    })),
  ];
}

/** Every one. Nodes with the same fault, waived in the same words, share a row. */
export function exceptionsOf(acceptance: Acceptance): Exception[] {
  const causes = causesOf(acceptance);
  const nodesOf = (checks: Check[]): string => toHostlist(checks.flatMap(involvedIn));
  const waived = groupBy(
    causes.filter(({ waiver }) => waiver),
    ({ check, waiver }) => JSON.stringify([check, waiver?.reason, waiver?.approver, waiver?.expires]),
  );
  const edited = groupBy(
    causes.filter(({ edits }) => edits),
    ({ check, edits }) => `${check} ${edits}`,
  );
  return [
    ...[...waived.values()].map((same) => {
      const { reason = "", approver, expires } = same[0]?.waiver ?? {};
      return { what: `Waived: ${failuresText(same)}`, nodes: nodesOf(same), reason, approver, expires };
    }),
    ...[...edited.values()].map((same) => ({
      what: failuresText(same),
      nodes: nodesOf(same),
      reason: same[0]?.edits?.length ? `The inventory was edited: ${some(same[0].edits, 3)}` : (same[0]?.remedy ?? ""),
    })),
    ...leftOut(acceptance),
  ];
}

export function exceptionsView(acceptance: Acceptance): object {
  return {
    waivers: waiverStandings(acceptance).map((waiver) => ({
      ...waiver,
      nodes: waiver.node ?? toHostlist(waiver.covers.flatMap(involvedIn)),
      covers: capped(
        waiver.covers.map((check) => `${check.title}, ${findingLine(check)}`),
        8,
      ),
    })),
    leftOut: leftOut(acceptance),
    edits: capped(
      editLines(acceptance).map((edit) => shortened(edit, 400)),
      100,
    ),
    outstanding: capped(outstanding(acceptance), 60),
    notTested: notTested(acceptance),
    suggested: suggestedLines(acceptance).join("\n"),
  };
}
