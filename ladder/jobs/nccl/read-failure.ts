// Why a job did not get to its end, and what NCCL warned of in one that did.

import type { Complaint, NcclHostLog } from "../../../parsers/nccl-log.ts";
import { type NcclTests, parseNcclTests } from "../../../parsers/nccl-tests.ts";
import { withFreshKeys } from "../../collections.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../../model/events.ts";
import { cudaCause } from "../../probes/cuda-fault.ts";
import { endingProblem, exitProblem, type Sheet } from "../../probes/sheet.ts";
import type { Evidence } from "../../remote/batch.ts";
import { some } from "../../wording.ts";
import type { NamedHost, WhyNotLaunched } from "../workload.ts";
import { HARMLESS_WARNINGS, NCCL_CAUSES, type NcclCause } from "./causes.ts";

export const NCCL_WARNING = "nccl.warning";

export interface HostLog extends NamedHost {
  log?: NcclHostLog;
}

function causeOf({ text, source = "" }: Complaint): NcclCause | undefined {
  return NCCL_CAUSES.find(({ pattern }) => pattern.test(`${source} ${text}`));
}

function complaintsOf({ log }: HostLog): Complaint[] {
  return log?.complaints.filter(({ text }) => !HARMLESS_WARNINGS.test(text)) ?? [];
}

function inLogOf(node: string | undefined): { from?: string } {
  return node ? { from: `log of ${node}` } : {};
}

const MOST_QUOTED = 4;

/** Each once, though every rank repeats it with its own numbers. */
function quoted(texts: string[]): string {
  const kinds = withFreshKeys(texts, (text) => [text.replace(/\d+/g, "")]);
  const more = kinds.length > MOST_QUOTED ? ` (and ${kinds.length - MOST_QUOTED} more)` : "";
  const shown = kinds.slice(0, MOST_QUOTED).map((text) => text.slice(0, 800 / Math.min(kinds.length, MOST_QUOTED)));
  return `${shown.join("; ")}${more}`;
}

/** For a job that got to its end: each host's WARNs that are not known to be harmless. */
export function addWarnings(sheet: Sheet, logs: HostLog[]): void {
  for (const one of logs) {
    const all = complaintsOf(one);
    if (!all.length) continue;
    sheet.add(NCCL_WARNING, quoted(all.map(({ text }) => text)), {
      node: one.node,
      note: all.map(causeOf).find(Boolean)?.remedy,
      quote: all[0]?.text,
      ...inLogOf(one.node),
    });
  }
}

/** The WARNs of no known cause, as words to put after a finding. One may be the true cause, so they are never dropped. */
function unknownWarning(logs: HostLog[]): string {
  const said = logs.map((one) => ({ ...one, unknown: complaintsOf(one).filter((complaint) => !causeOf(complaint)) }));
  const nodes = said.flatMap(({ node, unknown }) => (node && unknown.length ? node : []));
  const texts = said.flatMap(({ unknown }) => unknown.map(({ text }) => text));
  return texts.length ? `NCCL warned${nodes.length ? ` on ${some(nodes, 3)}` : ""}: ${quoted(texts)}` : "";
}

function withSemicolons(...sentences: string[]): string {
  return sentences.filter(Boolean).join("; ");
}

/** Adds the known causes among the hosts' complaints: all that a host has of its own, or else the most telling one. */
function addKnownCauses(sheet: Sheet, logs: HostLog[], failures: NcclTests["failures"]): boolean {
  const said: (Complaint & { node?: string; from?: string })[] = [
    ...logs.flatMap((one) =>
      complaintsOf(one).map((complaint) => ({ ...complaint, node: one.node, ...inLogOf(one.node) })),
    ),
    ...failures.slice(0, 200).map(({ host, message }) => ({
      text: message,
      node: logs.find(({ names }) => names.includes(host))?.node,
    })),
  ];
  const found = said
    .flatMap((one) => {
      const cause = causeOf(one);
      return cause ? { ...one, cause } : [];
    })
    .sort((a, b) => NCCL_CAUSES.indexOf(a.cause) - NCCL_CAUSES.indexOf(b.cause));
  if (!found.length) return false;
  const warned = unknownWarning(logs);
  const own = withFreshKeys(
    found.filter(({ cause }) => cause.local),
    ({ node = "" }) => [node],
  );
  for (const { cause, text, node, from } of own.length ? own : found.slice(0, 1)) {
    sheet.add(cause.id, withSemicolons(text.slice(0, 500), warned), {
      node: cause.local ? node : undefined,
      note: cause.remedy,
      quote: text,
      ...(from && { from }),
    });
  }
  return true;
}

/** Adds the cause of a failure if NCCL or the benchmark names one, and tells whether they did. */
export function addStatedCause(sheet: Sheet, { failures }: NcclTests, logs: HostLog[]): boolean {
  if (addKnownCauses(sheet, logs, failures)) return true;
  const [first] = failures;
  if (!first) return false;
  // Only the quoted words count: the line number beside them could pass for an error's code.
  const { id, note } = cudaCause(/CUDA failure[^']*'(.*)'/i.exec(first.message)?.[1] ?? "");
  sheet.add(id, withSemicolons(unknownWarning(logs), `${first.host}: ${first.message}`), {
    note,
    quote: first.message,
  });
  return true;
}

/** The same for what keeps a launcher from starting a job. */
export function addLauncherCause(sheet: Sheet, text: string, logs: HostLog[], why: WhyNotLaunched): boolean {
  const causes = why(text, logs);
  for (const { node, line, remedy } of causes)
    sheet.add(TOOL_ERROR, withSemicolons(line, unknownWarning(logs)), { node, note: remedy, quote: line });
  return causes.length > 0;
}

const HUNG =
  "Check this node's rails for errors, its firewall, and launcher.interface. NCCL's log ends where the job stopped.";
const NEVER_BEGAN =
  "The job hung before NCCL began. Check the firewall, and set launcher.interface to a network that joins all nodes.";

/** Says why a job did not get to its end: a fault if NCCL had begun, and an error if it never could. */
export function addFailure(sheet: Sheet, evidence: Evidence, logs: HostLog[], why: WhyNotLaunched): void {
  const text = `${evidence.stdout}\n${evidence.stderr}`;
  const printed = parseNcclTests(text);
  if (addStatedCause(sheet, printed, logs)) return;
  // Once NCCL runs on every host, the launcher has done its part, whatever it grumbled about on the way.
  if (logs.some(({ log }) => !log) && addLauncherCause(sheet, text, logs, why)) return;
  const began = printed.runs.length > 0 || logs.some(({ log }) => log);
  const hung = evidence.ending === "deadline";
  const problem = hung && began ? "the job hung until its deadline" : endingProblem(evidence);
  sheet.add(
    began && (hung || !problem) ? TOOL_FAULT : TOOL_ERROR,
    withSemicolons(problem ?? `no finished table; ${exitProblem(evidence)}`, unknownWarning(logs)),
    { note: hung ? (began ? HUNG : NEVER_BEGAN) : undefined },
  );
}
