import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import { jobsBehind } from "../../ladder/judge/blame.ts";
import { type Check, stops, worstCheck } from "../../ladder/judge/check.ts";
import type { History } from "../../ladder/judge/history.ts";
import { shortened } from "../../ladder/wording.ts";
import { observedText } from "../finding-groups.ts";

/** `node[11-12], writes within a leaf: failed, 191 Gb/s` */
export function jobLines(finding: Check, history: History): string[] {
  const rail = finding.subject?.kind === "part" ? finding.subject.rail : undefined;
  const isOfItsRail = ({ subject }: Check): boolean =>
    rail === undefined || (subject?.kind === "part" && subject.rail === rail);
  return jobsBehind(finding, history).map(({ launch, workload, ok, checks }) => {
    const shown =
      worstCheck(checks.filter((check) => check.check === workload.check && isOfItsRail(check))) ?? checks.find(stops);
    const value = shown ? `, ${shortened(observedText(shown), 80)}` : "";
    return `${shortened(toHostlist(launch.hosts), 120)}, ${workload.title}: ${ok ? "passed" : "failed"}${value}`;
  });
}
