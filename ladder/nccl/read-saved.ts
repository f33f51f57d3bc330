import { parseNcclLog } from "../../parsers/nccl-log.ts";
import { type NcclRun, parseNcclTests } from "../../parsers/nccl-tests.ts";
import { unreadable } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../gates/rule.ts";
import type { Sheet } from "../gates/sheet.ts";
import { gpuCount, type Spec } from "../inventory/plan.ts";
import { addTransport } from "./read-network.ts";
import { addCorruption, addKnownCauses, busbwOf, NOT_ONE_JOB, SWEEP } from "./read-run.ts";

/** Below this size, a healthy job has not reached its plateau. */
const SMALLEST_JUDGED_BYTES = 4 * 2 ** 30 * 0.99;

/** For all-reduce, busbw over algbw is 2(n-1)/n. Old releases never name the collective. */
function isAllReduce({ collective, rows, ranks }: NcclRun): boolean {
  if (collective) return collective.startsWith("all_reduce");
  const last = rows.at(-1)?.outOfPlace;
  return !!last && Math.abs(last.busbwGBps / last.algbwGBps - (2 * (ranks.length - 1)) / ranks.length) < 0.02;
}

function addRun(sheet: Sheet, run: NcclRun, part: string | undefined, spec: Spec | undefined): void {
  const last = run.rows.at(-1);
  addCorruption(sheet, run);
  if (!last) return;
  const hosts = distinct(run.ranks.map(({ host }) => host)).length;
  for (const row of run.rows) sheet.add(SWEEP, busbwOf(row), { part: `${part ? `${part}: ` : ""}${row.bytes}` });
  if (!run.validation) sheet.add("nccl.checked", null, { part, note: "the run did not check its results (-c 0)" });
  const judgeable =
    isAllReduce(run) &&
    last.bytes >= SMALLEST_JUDGED_BYTES &&
    run.ranks.length === hosts * (spec ? gpuCount(spec) : 0) &&
    run.ranks.every(({ group }) => !group);
  if (judgeable) sheet.add(hosts > 1 ? "nccl.pair-busbw" : "nccl.node-busbw", busbwOf(last), { part, like: part });
  else if (spec)
    sheet.add("nccl.checked", null, {
      part,
      note: "the profile's floors are for all_reduce of at least 4 GiB, over all GPUs of each host",
    });
}

/** A table, a debug log or both, of a job that the ladder did not start. */
export function measureSavedNccl(sheet: Sheet, text: string, spec: Spec | undefined): void {
  const { runs, failures } = parseNcclTests(text);
  const { hosts, multiNode } = parseNcclLog(text);
  if (!runs.length && !failures.length && !hosts.size) throw unreadable("an nccl-tests table or an NCCL log", text);
  const unfinished = runs.filter(({ complete }) => !complete);
  // Processes that each ran alone print their headers before any of them has finished, or all have one rank.
  if (
    runs.length > 1 &&
    (unfinished.length === runs.length - 1 ? runs.at(-1)?.complete : runs.every(({ ranks }) => ranks.length === 1))
  ) {
    sheet.add(TOOL_ERROR, "it printed a table for each process", { note: NOT_ONE_JOB });
  }
  for (const [index, run] of runs.entries()) addRun(sheet, run, runs.length > 1 ? `run ${index + 1}` : undefined, spec);
  const failed = failures.length > 0 || unfinished.length > 0 || !runs.length;
  const explained =
    failed &&
    addKnownCauses(
      sheet,
      [...hosts.values()].map((log) => ({ log })),
    );
  for (const { host, message } of explained ? [] : failures.slice(0, 1))
    sheet.add(TOOL_FAULT, message, { part: host, quote: message });
  if (unfinished.length && !sheet.has(TOOL_FAULT, TOOL_ERROR))
    sheet.add(TOOL_ERROR, "could not read a finished table: it is cut off, or the job hung");

  const usedNetwork = [...hosts.values()].some(({ channels }) => channels.length);
  const spansHosts =
    multiNode ||
    usedNetwork ||
    (hosts.size > 1 && ![...hosts.values()].some(({ localPaths }) => localPaths.includes("P2P/MNNVL")));
  for (const [host, log] of spansHosts ? hosts : []) addTransport(sheet, host, log, !sheet.has(TOOL_FAULT, TOOL_ERROR));
  if (runs.length || sheet.has(TOOL_FAULT, TOOL_ERROR) || (spansHosts && !spec)) return;
  sheet.add("nccl.checked", null, {
    note: `the log shows no table${spansHosts ? " for the profile's floor" : ", and no channel over the network"}`,
  });
}
