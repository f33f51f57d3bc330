import { groupBy } from "../collections.ts";
import { rulesOf } from "../gates/ladder.ts";
import { partKey } from "../gates/measurement.ts";
import { entriesOf } from "../record/entries.ts";
import type { Snapshot } from "../record/snapshot.ts";
import type { Acceptance } from "./acceptance.ts";
import { advance, FINGERPRINT, type Fingerprint } from "./changes.ts";

/** Results that are stale are left out: they are of other hardware or firmware than the versions beside them. */
export function snapshotOf({ record, gates, targets, plan }: Acceptance): Snapshot {
  const titles: Snapshot["titles"] = {};
  const nodes: Snapshot["nodes"] = {};
  for (const [node, surveys] of groupBy(entriesOf(record.attempts, "survey"), (survey) => survey.node)) {
    const known: Fingerprint = new Map();
    for (const { measurements } of surveys) advance(known, measurements);
    const versions = [...known.values()]
      .flatMap((parts) => [...parts.values()])
      .filter(({ id }) => !["reboot", "link"].includes(FINGERPRINT[id]?.[0] ?? ""));
    if (targets.has(node))
      nodes[node] = { versions: versions.map(({ id, part, value }) => ({ id, part, value })), gates: {} };
  }
  for (const { gate, cells } of gates.filter((standing) => standing.gate.load)) {
    const rules = Object.values(plan.specs).flatMap((spec) => rulesOf(gate, spec, plan));
    const compared = new Set(rules.filter(({ peers, limit }) => peers && limit?.sense === "min").map(({ id }) => id));
    for (const [node, { status, result }] of cells) {
      const own = nodes[node];
      if (!own || !result || ["stale", "skipped"].includes(status)) continue;
      const checks = result
        .checks()
        .filter(({ check, observed, node: about }) => compared.has(check) && typeof observed === "number" && about);
      for (const { check, title } of checks) titles[check] = title;
      const speeds = checks.map(({ check, part, like, observed }) => ({
        check,
        key: `${check} ${partKey(part)} ${gate.kind === "group" ? like : ""}`,
        part,
        value: Number(observed),
      }));
      if (speeds.length)
        own.gates[gate.id] = { recipe: result.recipes[node] ?? "", hosts: result.unit?.subjects.length, speeds };
    }
  }
  return { name: `${record.header.cluster} (${record.header.id}, attempt ${record.attempts.length})`, titles, nodes };
}
