import { distinct, groupBy } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { type Cause, causesOf } from "../../ladder/judge/causes.ts";
import { comparisonOf } from "../../ladder/judge/compare.ts";
import { healthySoFar, outstanding, tallyNodes, waiverStandings } from "../../ladder/judge/outlook.ts";
import { seriesOf } from "../../ladder/judge/series.ts";
import { suggestedLines } from "../../ladder/judge/suggestions.ts";
import type { Entry } from "../../ladder/record/entries.ts";
import { editsOf } from "../edits.ts";
import { isNew, repairsOf } from "../history.ts";
import { notTested } from "../not-tested.ts";
import { watermarkOf } from "../view/identity.ts";
import { soakedNodes } from "../view/soak.ts";
import { assetOf, serialsOf } from "../work/parts.ts";
import { waiverLines } from "../work/waivers.ts";
import { findingJson } from "./finding.ts";

/** A finding with where to find its part, and the other checks that it stands for. */
export function causeJson(cause: Cause, acceptance: Acceptance): object {
  const asset = cause.node === null ? undefined : assetOf(acceptance, cause.node);
  return {
    ...findingJson(cause),
    rack: asset?.rack ?? null,
    position: asset?.position ?? null,
    chassisSerial: asset?.chassisSerial ?? null,
    serial: (asset && serialsOf(cause, asset)) ?? null,
    isNew: isNew(cause, acceptance),
    also: cause.also.map(findingJson),
  };
}

/** The most rounds of jobs that one test of a gate's latest series took. */
function mostRounds(entries: Entry[]): number {
  const tests = groupBy(seriesOf(entries).at(-1)?.launches ?? [], ({ test }) => test);
  return Math.max(0, ...[...tests.values()].map((jobs) => distinct(jobs.map(({ round }) => round)).length));
}

/** The document of `--json`, and of the JSON export. */
export function acceptanceJson(acceptance: Acceptance): Record<string, unknown> {
  const { plan, record, verdict, gates, history } = acceptance;
  const tally = tallyNodes(acceptance);
  return {
    verdict,
    cluster: plan.cluster,
    acceptance: record.header.id,
    watermark: watermarkOf(record),
    attempts: record.attempts.length,
    nodes: tally,
    gates: gates.map(({ gate, status, cells }) => ({
      id: gate.id,
      status,
      rounds: gate.kind === "group" ? mostRounds(history.entries(gate)) : undefined,
      nodes: Object.fromEntries([...cells].map(([node, cell]) => [node, cell.status])),
    })),
    healthySoFar: healthySoFar(acceptance, tally),
    findings: causesOf(acceptance).map((cause) => causeJson(cause, acceptance)),
    suggestedWaivers: waiverLines(acceptance).join("\n") || undefined,
    outstanding: outstanding(acceptance),
    waivers: waiverStandings(acceptance).map(({ covers, ...waiver }) => ({ ...waiver, covers: covers.length })),
    edits: editsOf(acceptance),
    repairs: repairsOf(acceptance),
    soak: plan.soak && { duration: plan.soak.duration, nodes: soakedNodes(acceptance) },
    notTested: notTested(acceptance),
    suggestedInventory: suggestedLines(acceptance).join("\n") || undefined,
    comparison: comparisonOf(acceptance),
  };
}
