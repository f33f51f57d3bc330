import { InputError } from "../ladder/input-error.ts";
import { selectedNames } from "../ladder/inventory/nodes.ts";
import { judgeRecord } from "../ladder/judge/acceptance.ts";
import { causesOf } from "../ladder/judge/causes.ts";
import {
  compare as compareSnapshots,
  faultsBesideSpeeds,
  heldTo,
  sharedAttempts,
  snapshotOf,
} from "../ladder/judge/compare.ts";
import { readRecord } from "../ladder/record/read.ts";
import { findingJson } from "../reports/exports/finding.ts";
import { printCauses } from "./findings.ts";
import { printComparison } from "./summary.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

const ENDINGS = {
  unchanged: [EXIT.passed, "pass", "No regression."],
  regressed: [EXIT.failed, "fail", "Regressed."],
  incomplete: [EXIT.incomplete, "incomplete", "No regression in what could be compared, and not everything could."],
} as const;

/** What is said of the later acceptance, where the comparison alone would mislead. */
const STANDINGS = {
  pass: undefined,
  "pass-with-exceptions": "passed only with exceptions",
  incomplete: "is still incomplete",
  fail: "has still failed",
} as const;

export function compare(
  io: Io,
  before: string,
  after: string,
  flags: { nodes?: string; tolerance?: string; json?: boolean },
): number {
  const [earlier, later] = [readRecord(before), readRecord(after)];
  // A copy that has been run on since is a later state of the same acceptance, and can be compared.
  const shared = sharedAttempts(earlier, later);
  if (shared && shared >= later.attempts.length)
    throw new InputError(
      `${before} and ${after} are the same acceptance. Name the earlier one first, and then a later one.`,
    );
  const then = snapshotOf(judgeRecord(earlier));
  const now = judgeRecord(later);
  const tolerance =
    flags.tolerance === undefined
      ? now.plan.regressionTolerance
      : Number(/^\d+(\.\d+)?(?=%?$)/.exec(flags.tolerance)?.[0]);
  if (!(tolerance <= 100))
    throw new InputError(`--tolerance: expected a percentage such as 5, found "${flags.tolerance}"`);
  const only = selectedNames(flags.nodes, now.plan.nodes);
  const comparison = compareSnapshots(then, snapshotOf(now), tolerance, only);
  const [own, style, words] = ENDINGS[comparison.verdict];
  // A drop can have come and gone only if there were two runs.
  const isRerun = later.attempts.slice(shared).filter(({ kind }) => kind === "run").length > 1;
  const faults = faultsBesideSpeeds(isRerun ? heldTo(later, then, tolerance, shared) : now, only);
  const code = faults.length ? EXIT.failed : own;
  if (flags.json) {
    printJson(io, { ...comparison, acceptance: { verdict: now.verdict, findings: faults.map(findingJson) } });
    return code;
  }
  const terminal = new Terminal(io.stdout);
  terminal.stream.write(terminal.format(["heading", comparison.after]));
  printComparison(terminal, comparison);
  printCauses(terminal, causesOf({ ...now, findings: faults }));
  if (faults.length) terminal.line(["fail", `\nThe later acceptance has failures, whatever its speeds.`], ` ${words}`);
  else {
    const standing = comparison.verdict !== "regressed" && STANDINGS[now.verdict];
    terminal.line([style, words], standing ? ` The later acceptance ${standing}; \`ladder status\` says why.` : "");
  }
  return code;
}
