// What a vendor asks for from a node, beyond what the gates read. All of it only reads.

import { constants, gunzipSync } from "node:zlib";
import { durationSeconds } from "../inventory/duration.ts";
import { noFacts } from "../probes/facts.ts";
import { kernelLogScript } from "../probes/kernel-log.ts";
import { type NodeAccess, runOn } from "../probes/run-on.ts";
import { endingProblem, exitProblem } from "../probes/sheet.ts";
import type { Evidence } from "../remote/batch.ts";
import { type Command, GRACE_SECONDS } from "../remote/batch-script.ts";

const MOST_BYTES = 200_000_000;
const MOST_UNPACKED_BYTES = 500_000_000;

export const BUG_REPORT = "nvidia-bug-report.log";

/**
 * The script writes into the folder that it is started in, and may hang on a stuck GPU. What it had written by then is
 * what NVIDIA asks for, so it is ended before the command's own deadline.
 */
function bugReportScript(seconds: number): string {
  return `command -v nvidia-bug-report.sh >/dev/null || { echo "nvidia-bug-report.sh: not found" >&2; exit 127; }
work=$(mktemp -d) && cd "$work" || exit
trap 'rm -rf "$work"' EXIT; trap exit HUP TERM
umask 022
timeout --foreground -k ${GRACE_SECONDS} ${seconds} $SUDO nvidia-bug-report.sh >&2; code=$?
[ ! -f ${BUG_REPORT} ] || gzip ${BUG_REPORT}
[ ! -f ${BUG_REPORT}.gz ] || base64 <${BUG_REPORT}.gz
[ $code != 124 ] || { echo "error: it hung, and was ended after ${seconds} s" >&2; exit 1; }
exit $code`;
}

export interface Collected {
  name: string;
  /** Absent where there is none. It may be only a part, if there is a problem too. */
  text?: string;
  problem?: string;
}

function collected(evidence: Evidence): Collected {
  const { name, stdout, exitCode } = evidence;
  const problem = endingProblem(evidence) ?? (exitCode ? exitProblem({ ...evidence, stdout: "" }) : undefined);
  if (name !== BUG_REPORT) return { name, text: stdout || !problem ? stdout : undefined, problem };
  if (!stdout) return { name, problem: problem ?? "it wrote no file" };
  try {
    // A report that was ended lacks the end of its stream.
    const options = { maxOutputLength: MOST_UNPACKED_BYTES, finishFlush: constants.Z_SYNC_FLUSH };
    return { name, text: gunzipSync(Buffer.from(stdout, "base64"), options).toString(), problem };
  } catch (error) {
    return { name, problem: `its file could not be unpacked: ${(error as Error).message}` };
  }
}

export async function collectFrom(access: NodeAccess, node: string): Promise<Collected[]> {
  const { query, benchmark } = access.plan.deadlines;
  const [short, long] = [query, benchmark].map(durationSeconds) as [number, number];
  const commands: Command[] = [
    {
      name: "kernel.log",
      script: kernelLogScript("/^\\[ *[0-9]/ { seen = 1 } seen { print } END { exit !seen }"),
      seconds: short,
    },
    { name: "bmc-event-log.txt", script: "TZ=UTC0 $SUDO ipmitool sel elist", seconds: short },
    { name: BUG_REPORT, script: bugReportScript(long), seconds: long + short },
  ].map((command) => ({ ...command, mostBytes: MOST_BYTES }));
  const sheet = await runOn(access, { name: node, facts: noFacts() }, commands, access.stop);
  return sheet.evidence.length
    ? sheet.evidence.map(collected)
    : commands.map(({ name }) => ({ name, problem: String(sheet.measurements[0]?.value) }));
}
