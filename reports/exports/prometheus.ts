import { groupBy } from "../../ladder/collections.ts";
import { statusOf } from "../../ladder/judge/check.ts";
import type { Health } from "../../ladder/judge/health.ts";
import { isAccepted, type Status, verdictOf } from "../../ladder/model/outcome.ts";

type Sample = [labels: Record<string, string>, value: number];

function gauge(name: string, help: string, samples: Sample[]): string {
  const lines = samples.map(([labels, value]) => {
    const pairs = Object.entries(labels).map(
      ([key, text]) => `${key}="${text.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"`,
    );
    return `gpu_ladder_${name}{${pairs.join(",")}} ${value}\n`;
  });
  return `# HELP gpu_ladder_${name} ${help}\n# TYPE gpu_ladder_${name} gauge\n${lines.join("")}`;
}

function isClear(status: Status): number {
  return Number(isAccepted(verdictOf([status])));
}

/** For node_exporter's textfile collector. That serves a stale file for ever, and refuses a sample with a timestamp. */
export function prometheusText({ nodes, findings }: Health, cluster: string, began: Date, ended: Date): string {
  const each = [...nodes].map(([node, health]) => ({ node, ...health }));
  const kinds = groupBy(
    findings.map((one) => ({ node: one.node ?? "", gate: one.gate, check: one.check, outcome: statusOf(one) })),
    (labels) => JSON.stringify(labels),
  );
  return [
    gauge(
      "node_healthy",
      "1 if every check of the node was measured and none failed.",
      each.map(({ node, verdict }) => [{ cluster, node }, Number(isAccepted(verdict))]),
    ),
    gauge(
      "node_failed",
      "1 if a check of the node failed. A node that could not be measured is neither healthy nor failed.",
      each.map(({ node, verdict }) => [{ cluster, node }, Number(verdict === "fail")]),
    ),
    gauge(
      "gate_passed",
      "1 if the node passed the gate. A gate that does not apply or is skipped has no sample.",
      each.flatMap(({ node, gates }) =>
        Object.entries(gates)
          .filter(([, status]) => status !== "skipped" && status !== "not-applicable")
          .map(([gate, status]): Sample => [{ cluster, node, gate }, isClear(status)]),
      ),
    ),
    gauge(
      "findings",
      "The findings of one check on the node.",
      [...kinds.values()].map((same) => [{ cluster, ...same[0] }, same.length]),
    ),
    gauge("check_timestamp_seconds", "When the check ended.", [[{ cluster }, Math.floor(ended.getTime() / 1000)]]),
    gauge("check_duration_seconds", "How long the check took.", [
      [{ cluster }, (ended.getTime() - began.getTime()) / 1000],
    ]),
  ].join("");
}
