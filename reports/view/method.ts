import { distinct, groupBy } from "../../ladder/collections.ts";
import { toolsInUse } from "../../ladder/gates/catalogue.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Standing } from "../../ladder/judge/cells.ts";
import { count, shortened } from "../../ladder/wording.ts";
import { capped } from "./capped.ts";

/** The commands that measure, without the shell around them. The evidence holds each in full. */
function commandLines({ gate }: Standing, { targets, plan }: Acceptance): string[] {
  const [target] = targets.values();
  if (!target) return [];
  if (gate.kind !== "group") return gate.method?.(target) ?? [];
  return distinct(
    gate
      .workloads(target.spec, plan)
      .map((workload) => `${"scriptOn" in workload ? workload.title : plan.launcher.type}: ${workload.method(plan)}`),
  );
}

export function methodView(acceptance: Acceptance): object {
  const { gates, targets } = acceptance;
  const used = gates.flatMap(({ gate }) =>
    [...targets.values()].flatMap((target) =>
      toolsInUse(gate, target)
        .filter(({ sha256 }) => sha256)
        .map((tool) => ({ ...tool, node: target.name })),
    ),
  );
  const builds = [...groupBy(used, ({ name, sha256 }) => `${name} ${sha256}`).values()].map((same) => {
    const nodes = distinct(same.map(({ node }) => node));
    return {
      name: same[0]?.name,
      sha256: same[0]?.sha256,
      hosts: toHostlist(nodes),
      nodes: nodes.length === targets.size ? count(nodes.length, "node") : shortened(toHostlist(nodes), 60),
    };
  });
  const commands = gates.map((standing) => ({
    gate: standing.gate.id,
    lines: commandLines(standing, acceptance).map((line) => shortened(line, 400)),
  }));
  return { commands: commands.filter(({ lines }) => lines.length), builds: capped(builds, 30) };
}
