import { InputError } from "../ladder/input-error.ts";
import { selectNodes } from "../ladder/inventory/nodes.ts";
import { compare as compareSnapshots } from "../ladder/judge/compare.ts";
import { judgeRecord } from "../ladder/judge/judge.ts";
import { snapshotOf } from "../ladder/judge/snapshot.ts";
import { readRecord } from "../ladder/record/read.ts";
import { printComparison } from "./summary.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

const ENDINGS = {
  unchanged: [EXIT.passed, "pass", "No regression."],
  regressed: [EXIT.failed, "fail", "Regressed."],
  incomplete: [EXIT.incomplete, "incomplete", "No regression in what could be compared, and not everything could."],
} as const;

export function compare(
  io: Io,
  before: string,
  after: string,
  flags: { nodes?: string; tolerance?: string; json?: boolean },
): number {
  const then = snapshotOf(judgeRecord(readRecord(before)));
  const now = judgeRecord(readRecord(after));
  const tolerance =
    flags.tolerance === undefined
      ? now.plan.regressionTolerance
      : Number(/^\d+(\.\d+)?(?=%?$)/.exec(flags.tolerance)?.[0]);
  if (!(tolerance <= 100))
    throw new InputError(`--tolerance: expected a percentage such as 5, found "${flags.tolerance}"`);
  const only = flags.nodes === undefined ? undefined : selectNodes(flags.nodes, now.plan.nodes).map(({ name }) => name);
  const comparison = compareSnapshots(then, snapshotOf(now), tolerance, only);
  const [code, style, words] = ENDINGS[comparison.verdict];
  if (flags.json) {
    printJson(io, comparison);
    return code;
  }
  const terminal = new Terminal(io.stdout);
  terminal.stream.write(terminal.format(["heading", comparison.after]));
  printComparison(terminal, comparison);
  terminal.line([style, words]);
  return code;
}
