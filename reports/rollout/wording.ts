import { NODE_OUTCOMES, type NodeOutcome } from "../../ladder/rollout/outcomes.ts";
import type { JournalLine, SpeedChange } from "../../ladder/rollout/steps.ts";
import type { VersionChange } from "../../ladder/rollout/versions.ts";

export const OUTCOME_WORDS: Record<NodeOutcome, string> = {
  done: "Upgraded",
  failed: "Failed",
  rolledBack: "Rolled back",
  waiting: "Waiting",
  skipped: "Skipped",
};

/** `5 upgraded, 1 rolled back, 6 waiting` */
export function tallyText(nodes: Record<NodeOutcome, string[]>): string {
  const some = NODE_OUTCOMES.filter((outcome) => outcome === "done" || nodes[outcome].length);
  return some.map((outcome) => `${nodes[outcome].length} ${OUTCOME_WORDS[outcome].toLowerCase()}`).join(", ");
}

export function versionText({ title, before, after }: VersionChange): string {
  return `${title} ${before} to ${after}`;
}

export function percentText(percent: number): string {
  const figure = Math.abs(percent).toFixed(1);
  return `${figure === "0.0" ? "" : percent < 0 ? "-" : "+"}${figure}%`;
}

function worstSpeed(speeds: SpeedChange[]): SpeedChange | undefined {
  return speeds.toSorted((a, b) => a.worstPercent - b.worstPercent)[0];
}

export function speedText(speeds: SpeedChange[]): string {
  const worst = worstSpeed(speeds);
  if (!worst) return "no speed was compared";
  return worst.worstPercent > -0.05
    ? "no speed got worse"
    : `${worst.title} got worse the most, by ${(-worst.worstPercent).toFixed(1)}%`;
}

/** What a line of the journal tells an operator who is watching, if anything. */
export function stepText(line: JournalLine): ["pass" | "fail" | "warn" | "quiet", string] | undefined {
  switch (line.step) {
    case "drain":
      return [
        "quiet",
        `draining, ${line.isPartner ? "as a partner in" : line.isCanary ? "as the canary, in" : "in"} batch ${line.batch}`,
      ];
    case "baseline":
      return line.test ? ["quiet", "took a baseline, since none was current"] : undefined;
    case "command":
      return ["quiet", line.direction === "upgrade" ? "upgrading" : "rolling back"];
    case "reboot":
      return ["quiet", "rebooting"];
    case "up":
      return line.isConfirmed ? ["quiet", "up, with the expected versions"] : undefined;
    case "suspected":
      return ["warn", `is measured a second time: ${line.reason}`];
    case "passed":
      return ["pass", `passed its gates; ${speedText(line.speeds)}`];
    case "watched":
      return ["pass", `passed its watch${line.xids.length ? `, with ${line.xids.join(", ")}` : ""}`];
    case "failed":
      return ["fail", `failed: ${line.reason}`];
    case "returned":
      return line.reason ? ["warn", `someone else keeps it drained (${line.reason})`] : ["quiet", "back in service"];
    case "left":
      return ["fail", "is not given back"];
    case "freed":
      return ["warn", "has failed, and no drain keeps work off it"];
    case "waiting":
      return ["warn", `waiting: ${line.reason}`];
    case "skipped":
      return ["warn", `skipped: ${line.reason}`];
    case "again":
      return ["warn", "is upgraded a second time, as --again asks"];
    default:
      return undefined;
  }
}
