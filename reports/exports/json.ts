import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Check } from "../../ladder/judge/check.ts";
import { notTested } from "../../ladder/judge/not-tested.ts";
import { outstanding, suggestedLines, tallyNodes, waiverStandings } from "../../ladder/judge/outlook.ts";
import { repairsOf } from "../view/attempts.ts";

export function findingJson({
  gate,
  check,
  node,
  part,
  outcome,
  observed,
  unit,
  limit,
  origin,
  remedy,
  waiver,
  hosts,
  evidence,
}: Check): object {
  return {
    gate,
    check,
    node,
    part,
    outcome,
    observed,
    unit,
    limit,
    origin,
    remedy,
    waiver,
    hosts: node ? undefined : hosts,
    evidence,
  };
}

/** The document of `--json`, and of the JSON export. */
export function acceptanceJson(acceptance: Acceptance): Record<string, unknown> {
  const { plan, record, verdict, gates, findings, comparison } = acceptance;
  return {
    verdict,
    cluster: plan.cluster,
    acceptance: record.header.id,
    watermark: record.attempts.find((attempt) => attempt.plan.watermark)?.plan.watermark,
    attempts: record.attempts.length,
    nodes: tallyNodes(acceptance),
    gates: gates.map(({ gate, status, cells }) => ({
      id: gate.id,
      status,
      nodes: Object.fromEntries([...cells].map(([node, cell]) => [node, cell.status])),
    })),
    findings: findings.map(findingJson),
    outstanding: outstanding(acceptance),
    waivers: waiverStandings(acceptance).map(({ covers, ...waiver }) => ({ ...waiver, covers: covers.length })),
    repairs: repairsOf(acceptance),
    notTested: notTested(acceptance),
    suggestedInventory: suggestedLines(acceptance).join("\n") || undefined,
    comparison,
  };
}
