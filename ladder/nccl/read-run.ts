import type { NcclHostLog } from "../../parsers/nccl-log.ts";
import { type NcclRun, parseNcclTests } from "../../parsers/nccl-tests.ts";
import { distinct } from "../collections.ts";
import { cudaCause } from "../gates/cuda-fault.ts";
import type { Target } from "../gates/gate.ts";
import { CORRUPTION, TOOL_ERROR, TOOL_FAULT } from "../gates/rule.ts";
import { endingProblem, exitProblem, type Sheet } from "../gates/sheet.ts";
import type { Evidence } from "../remote/batch.ts";
import { LAUNCHER_CAUSES, NCCL_CAUSES } from "./causes.ts";
import type { NcclTest } from "./tests.ts";

export const SWEEP = "nccl.sweep";
export const NOT_ONE_JOB =
  "Each process ran alone. Build nccl-tests with MPI=1, against the launcher's MPI; with srun, check launcher.mpi.";

/** nccl-tests and NCCL cut a host's name at its first dot. */
export function shortName(hostname: string): string {
  return hostname.split(".")[0] ?? "";
}

/** Adds corruption if any row or the footer shows it. The old layout prints a deviation, of which a tiny one is rounding. */
export function addCorruption(sheet: Sheet, { rows, checkColumn, outOfBounds }: NcclRun): void {
  const wrong = rows.filter(
    ({ outOfPlace, inPlace }) =>
      Math.max(outOfPlace.check ?? 0, inPlace.check ?? 0) > (checkColumn === "error" ? 0.1 : 0),
  );
  if (wrong.length)
    sheet.add(CORRUPTION, `wrong values at ${wrong.map(({ bytes }) => bytes).join(", ")} bytes`, {
      quote: ` ${wrong[0]?.bytes} `,
    });
  else if (outOfBounds) sheet.add(CORRUPTION, `${outOfBounds} checks failed`, { quote: "Out of bounds values" });
}

export function busbwOf({ outOfPlace, inPlace }: NcclRun["rows"][number]): number {
  return Math.min(outOfPlace.busbwGBps, inPlace.busbwGBps);
}

/** How a finished run differs from the one that was asked for. */
function mismatch(run: NcclRun, test: NcclTest, hosts: Target[]): string | undefined {
  const perHost = test.processesPerHost * test.gpusPerProcess;
  const { ranks, rows } = run;
  if (ranks.length !== hosts.length * perHost || ranks.some(({ rank }, index) => rank !== index)) {
    return `it lists ${ranks.length} ranks, not 0 to ${hosts.length * perHost - 1}`;
  }
  const blocks = hosts.map((_, index) => ranks.slice(index * perHost, (index + 1) * perHost));
  const ran = blocks.map((block) => distinct(block.map(({ host }) => host)).join("+")).sort();
  const asked = hosts.map(({ facts }) => shortName(facts.hostname)).sort();
  const stray = ran.find((host, index) => host !== asked[index]);
  if (stray) return `ranks ran on ${stray}, which is not how they were laid out`;
  if (blocks.some((block) => distinct(block.map(({ device, busId }) => `${device} ${busId}`)).length < perHost))
    return "two ranks of one host share a GPU";
  if (test.splitInto && distinct(ranks.map(({ group }) => group)).length !== test.splitInto)
    return "it did not split into one group for each GPU; nccl-tests 2.13.4 or later is needed";
  // Collectives that divide the buffer round its size down a little.
  if ((rows.at(-1)?.bytes ?? 0) < test.maxBytes * 0.99)
    return `its largest size is ${rows.at(-1)?.bytes ?? 0} bytes, not ${test.maxBytes}`;
  const sizes = Math.floor(Math.log2(test.maxBytes / test.minBytes)) + 1;
  if (rows.length !== sizes) return `${rows.length} of its ${sizes} rows could be read`;
  if (!run.validation || rows.some(({ outOfPlace }) => outOfPlace.check === null))
    return "it did not check its results";
  return undefined;
}

/** Measures a job's table, if it is that of the job that was asked for. False means that the job did not get to its end. */
export function addTable(sheet: Sheet, text: string, test: NcclTest, hosts: Target[]): boolean {
  const { runs } = parseNcclTests(text);
  const [run] = runs;
  if (runs.length > 1) {
    const lone = new Set(runs.flatMap(({ ranks }) => ranks.filter(({ rank }) => rank === 0).map(({ host }) => host)));
    const named = hosts.filter(({ facts }) => lone.has(shortName(facts.hostname))).map(({ name }) => name);
    for (const node of named.length ? named : [undefined])
      sheet.add(TOOL_ERROR, "it printed a table for each process", { node, part: test.binary, note: NOT_ONE_JOB });
    return true;
  }
  if (run) addCorruption(sheet, run);
  if (!run?.complete) return sheet.has(CORRUPTION);
  const wrong = mismatch(run, test, hosts);
  if (wrong) {
    sheet.add(TOOL_ERROR, `not the run that was asked for: ${wrong}`, { part: test.binary });
    return true;
  }
  for (const row of run.rows) sheet.add(SWEEP, busbwOf(row), { part: String(row.bytes) });
  const last = run.rows.at(-1) as NcclRun["rows"][number];
  const quote = ` ${last.bytes} `;
  sheet.add(test.check, busbwOf(last) * (test.perRail ?? 1), { like: test.id, quote });
  if (test.env.NCCL_ALGO === "Ring") sheet.add("nccl.line-rate", busbwOf(last), { quote });
  return true;
}

export interface HostLog {
  /** Absent in a single-node job. */
  host?: Target;
  log: NcclHostLog | undefined;
}

/** Adds the known causes among the hosts' complaints: all that a host has of its own, or else the most telling one. */
export function addKnownCauses(sheet: Sheet, logs: HostLog[]): boolean {
  const found = logs.flatMap(({ host, log }) => {
    const cause = NCCL_CAUSES.find(({ pattern }) => log?.complaints.some((text) => pattern.test(text)));
    return cause ? { host, cause, text: log?.complaints.find((text) => cause.pattern.test(text)) ?? "" } : [];
  });
  const own = found.filter(({ cause }) => cause.local);
  const telling = found.sort((a, b) => NCCL_CAUSES.indexOf(a.cause) - NCCL_CAUSES.indexOf(b.cause)).slice(0, 1);
  for (const { host, cause, text } of own.length ? own : telling) {
    sheet.add(cause.id, text, {
      node: cause.local ? host?.name : undefined,
      note: cause.remedy,
      quote: text,
      ...(host ? { from: `log of ${host.name}` } : {}),
    });
  }
  return found.length > 0;
}

/** Says why a job did not get to its end: a fault if NCCL had begun, and an error if it never could. */
export function addFailure(
  sheet: Sheet,
  evidence: Evidence,
  logs: HostLog[],
  namesOf: (host: Target) => string[] = () => [],
): void {
  const text = `${evidence.stdout}\n${evidence.stderr}`;
  const { runs, failures } = parseNcclTests(text);
  const from = evidence.name;
  if (addKnownCauses(sheet, logs)) return;
  for (const [pattern, note] of failures.length ? [] : LAUNCHER_CAUSES) {
    const said = [...text.slice(0, 1e6).matchAll(new RegExp(`^.{0,300}?(?:${pattern.source})`, "gm"))];
    const named = logs.flatMap(({ host }) => {
      const own = host && said.find(([, name = ""]) => namesOf(host).includes(name));
      return own ? { node: host.name, line: own[0] } : [];
    });
    for (const { node, line } of named.length ? named : said.slice(0, 1).map(([line]) => ({ node: undefined, line }))) {
      sheet.add(TOOL_ERROR, line.trim(), { node, note, from, quote: line.trim() });
    }
    if (said.length) return;
  }
  const began = runs.length > 0 || failures.length > 0 || logs.some(({ log }) => log);
  if (evidence.ending === "deadline" && began) {
    sheet.add(TOOL_FAULT, "the job hung until its deadline", {
      from,
      note: "Check this node's rails for errors, its firewall, and launcher.interface. NCCL's log ends where the job stopped.",
    });
    return;
  }
  const problem = endingProblem(evidence);
  const message = failures[0]?.message;
  // Only the quoted words count: the line number beside them could pass for an error's code.
  const { id, note } = cudaCause(/CUDA failure[^']*'(.*)'/i.exec(message ?? "")?.[1] ?? "");
  sheet.add(began && !problem ? id : TOOL_ERROR, problem ?? message ?? `no finished table; ${exitProblem(evidence)}`, {
    from,
    quote: message,
    note,
  });
}
