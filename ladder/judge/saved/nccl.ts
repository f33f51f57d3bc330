// Tables, debug logs or both, of jobs that the ladder did not start.

import { type NcclHostLog, type NcclLog, parseNcclLog } from "../../../parsers/nccl-log.ts";
import { JOB_START, type NcclRow, type NcclRun, type NcclTests, parseNcclTests } from "../../../parsers/nccl-tests.ts";
import { shortName, unreadable } from "../../../parsers/text.ts";
import { distinct } from "../../collections.ts";
import { addHostMemory } from "../../gates/nccl-1node.ts";
import { toHostlist } from "../../inventory/hostlist.ts";
import { gpuCount, railCount, type Spec } from "../../inventory/plan.ts";
import { whyNotLaunched } from "../../jobs/launchers/causes.ts";
import { addLauncherCause, addStatedCause, addWarnings } from "../../jobs/nccl/read-failure.ts";
import { adaptersUsed, addTransport, channelsOf } from "../../jobs/nccl/read-network.ts";
import { addCorruption, busbwOf, NOT_ONE_JOB, SWEEP } from "../../jobs/nccl/read-run.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../../model/events.ts";
import { type Rule, unknownLimit } from "../../model/rule.ts";
import { Sheet } from "../../probes/sheet.ts";
import { count, withCommas } from "../../wording.ts";

/** One job has one table. If that lists a single host, what other hosts printed is of runs of their own. */
export function isOneJob(texts: string[], areRanks: boolean): boolean {
  const tables = texts.map(parseNcclTests).filter(({ runs, headless }) => runs.length || headless);
  const hosts = distinct(tables.flatMap(({ runs }) => runs.flatMap(({ ranks }) => ranks.map(({ host }) => host))));
  if (tables.length > 1 || hosts.length !== 1) return tables.length < 2;
  const logged = texts.flatMap((text) => /^([\w.-]+):\d+:\d+ \[/m.exec(text)?.[1] ?? []);
  return areRanks && logged.every((host) => shortName(host) === hosts[0]);
}

const CHECKED = "nccl.checked";

export const CHECKED_RULE: Rule = {
  id: CHECKED,
  title: "Kind of run",
  universal: true,
  limit: {
    ...unknownLimit(),
    text: "one that a limit is known for",
    judge: ({ note = "" }) => ({ met: "unjudged", remedy: note }),
  },
  remedy: "",
};

/** Below this size, a healthy job has not reached its plateau. */
const SMALLEST_JUDGED_BYTES = 4 * 2 ** 30 * 0.99;
const TRAYS_OF_A_RACK = 18;

/** For all-reduce, busbw over algbw is 2(n-1)/n. Old releases never name the collective. */
function isAllReduceOf(ranks: number, { outOfPlace: { algbwGBps, busbwGBps } }: NcclRow): boolean {
  return Math.abs((algbwGBps * 2 * (ranks - 1)) / ranks - busbwGBps) < 0.02 + busbwGBps / 1000;
}

/** On how many hosts an all-reduce used every GPU. Where the ranks are not listed, that ratio gives their number. */
function fullHosts({ ranks, collective }: NcclRun, row: NcclRow, gpus: number): number | undefined {
  const { algbwGBps, busbwGBps } = row.outOfPlace;
  const inferred = Math.round(2 / Math.max(2 - busbwGBps / algbwGBps, 1e-5) / gpus);
  const hosts = ranks.length ? distinct(ranks.map(({ host }) => host)).length : inferred;
  const isFull = !ranks.length || (ranks.length === hosts * gpus && ranks.every(({ group }) => !group));
  const isAllReduce = (collective ?? "all_reduce").startsWith("all_reduce") && isAllReduceOf(hosts * gpus, row);
  return isFull && isAllReduce ? hosts : undefined;
}

function usedSetting(logs: NcclHostLog[], pattern: RegExp): boolean {
  return logs.some(({ settings }) => settings.some((setting) => pattern.test(setting)));
}

function usesRails({ traits }: Spec, logs: NcclHostLog[]): boolean {
  return !traits.multiNodeNvlink || usedSetting(logs, /^NCCL_MNNVL_ENABLE .* to 0$/);
}

/** The check whose floor is for such a job. Trays talk over NVLink unless it is turned off, or they are of several racks. */
function checkFor(hosts: number, spec: Spec, logs: NcclHostLog[]): string | undefined {
  if (hosts === 1) return "nccl.node-busbw";
  const size = hosts === 2 ? "pair" : "unit";
  if (usesRails(spec, logs)) return `nccl.${size}-busbw`;
  const leftTheRack = hosts > TRAYS_OF_A_RACK || logs.some(({ channels }) => channels.length);
  return leftTheRack ? undefined : `nccl.${size}-nvlink-busbw`;
}

function addPlateau(sheet: Sheet, run: NcclRun, row: NcclRow, spec: Spec, logs: NcclHostLog[]): void {
  const hosts = row.bytes >= SMALLEST_JUDGED_BYTES ? fullHosts(run, row, gpuCount(spec)) : undefined;
  const check = hosts && checkFor(hosts, spec, logs);
  if (!hosts) {
    const note = "The profile's floors are for all_reduce of at least 4 GiB, over all GPUs of each host.";
    sheet.add(
      CHECKED,
      `${run.ranks.length ? count(run.ranks.length, "rank") : "a sweep"} up to ${withCommas(row.bytes)} bytes`,
      { note },
    );
  } else if (!check) {
    const note =
      "The profile's floors are for NVLink within a rack, and for the rails with NCCL_MNNVL_ENABLE=0. If these trays share a rack, check their IMEX domain.";
    sheet.add(CHECKED, "a job that left NVLink", { note });
  } else {
    const part = run.ranks.length ? undefined : `taken for ${hosts} x ${gpuCount(spec)} GPUs`;
    const isRing = usedSetting(logs, /^NCCL_ALGO .* to ring$/i);
    sheet.add(check, busbwOf(row), { part, like: `${hosts} ${row.bytes} ${isRing}` });
    if (isRing && hosts > 1 && usesRails(spec, logs)) sheet.add("nccl.line-rate", busbwOf(row));
  }
}

function addTable(sheet: Sheet, run: NcclRun, spec: Spec | undefined, logs: NcclHostLog[]): void {
  addCorruption(sheet, run);
  if (run.unreadRows && run.complete) sheet.add(TOOL_ERROR, `could not read ${run.unreadRows} of the table's rows`);
  if (run.rows.length && !run.validation) sheet.add(CHECKED, "results not checked", { note: "Run it with -c 1." });
  for (const [index, row] of run.rows.entries()) {
    sheet.add(SWEEP, busbwOf(row), { part: String(row.bytes) });
    const next = run.rows[index + 1]?.bytes ?? -1;
    const endsASweep = next < row.bytes || (next === row.bytes && next >= SMALLEST_JUDGED_BYTES);
    if (spec && endsASweep) addPlateau(sheet, run, row, spec, logs);
  }
}

/** Without NVLink, a GPU that is far from the adapter goes through host memory by design. */
function addGpuDirect(sheet: Sheet, node: string, log: NcclHostLog, spec: Spec | undefined, finished: boolean): void {
  const channels = channelsOf(log);
  const isMixed = distinct(channels.map(({ gdr }) => gdr)).length > 1;
  addTransport(sheet, node, log, finished, spec ? !spec.traits.railsOneByOne : !isMixed);
  if (!spec && isMixed)
    sheet.add(CHECKED, "some channels without GPUDirect", {
      node,
      note: "Give --profile: that is a fault only where NVLink joins the GPUs.",
    });
}

function addNetwork(sheet: Sheet, { hosts, multiNode }: NcclLog, tables: NcclRun[], spec: Spec | undefined): void {
  const finished = !sheet.has(TOOL_FAULT, TOOL_ERROR);
  const logs = [...hosts.values()];
  const ranks = tables.flatMap((table) => table.ranks);
  const ranOn = distinct(ranks.map(({ host }) => host)).length;
  const usedNetwork = logs.some(({ channels }) => channels.length);
  const overNvlink = !usedNetwork && logs.some(({ localPaths }) => localPaths.includes("P2P/MNNVL"));
  const spansHosts = usedNetwork || (!overNvlink && (multiNode || hosts.size > 1 || ranOn > 1));
  const rails = spec && !spec.traits.railsOneByOne && !spec.traits.multiNodeNvlink ? (railCount(spec) ?? 0) : 0;
  for (const [node, log] of hosts) {
    if (spec) addHostMemory(sheet, log, node);
    const unable = [...log.canGdr].flatMap(([adapter, able]) => (able ? [] : adapter));
    if (
      ranOn !== 1 &&
      !overNvlink &&
      unable.length &&
      unable.length === log.canGdr.size &&
      !log.channels.some(({ gdr }) => gdr)
    )
      sheet.add(TOOL_FAULT, `GPUDirect RDMA is disabled for ${unable.join(", ")}`, {
        node,
        note: "Load nvidia-peermem, or use the open driver with DMA-BUF. If it is loaded, upgrade NCCL: old releases miss its newer forms.",
      });
    if (!spansHosts) continue;
    addGpuDirect(sheet, node, log, spec, finished);
    const used = adaptersUsed(log);
    // Only a log of every GPU's process shows every adapter.
    if (spec && finished && tables.length && log.processes >= gpuCount(spec) && used.length && used.length < rails)
      sheet.add("nccl.adapters", used.join(" "), { node, due: `${rails} adapters` });
  }
  if (tables.length || sheet.has(TOOL_FAULT, TOOL_ERROR) || (spansHosts && !spec)) return;
  const note = spansHosts
    ? "Save the table too, for the profile's floor."
    : "It shows no channel over the network either.";
  sheet.add(CHECKED, "a log with no table", { note });
}

interface Job {
  text: string;
  printed: NcclTests;
}

function measureJob(sheet: Sheet, { text, printed }: Job, spec: Spec | undefined): void {
  const { runs, headless, failures } = printed;
  const log = parseNcclLog(text);
  const named = distinct([...log.hosts.keys(), ...failures.flatMap(({ host }) => host || [])]);
  const logs = named.map((node) => ({ node, names: [node], log: log.hosts.get(node) }));
  // A table that was pasted without its header often lacks its footer too.
  const tables = [...(headless ? [{ ...headless, complete: true }] : []), ...runs];
  for (const table of tables) addTable(sheet, table, spec, [...log.hosts.values()]);
  const unfinished = tables.some(({ complete }) => !complete);
  const explained =
    (unfinished || failures.length > 0 || !runs.length) &&
    (addStatedCause(sheet, printed, logs) || addLauncherCause(sheet, text, logs, whyNotLaunched));
  if (!explained && !tables.length && !logs.length) throw unreadable("an nccl-tests table or an NCCL log", text);
  if (!explained) addWarnings(sheet, logs);
  if (!explained && unfinished)
    sheet.add(TOOL_ERROR, "could not read a finished table: it is cut off, or the job hung");
  addNetwork(sheet, log, tables, spec);
}

/** Processes that each ran alone print their headers before any of them has finished, or all have one rank. */
function ranAlone(runs: NcclRun[]): boolean {
  const atOnce = runs.slice(0, -1).every(({ rows }) => !rows.length) && runs.at(-1)?.complete;
  return runs.length > 1 && (atOnce || runs.every(({ ranks }) => ranks.length === 1));
}

/** Each job on its own. What it shows is put down to its host, or to its place in the file and its hosts. */
export function measureSavedNccl(sheet: Sheet, text: string, spec: Spec | undefined): void {
  const starts = [0, ...[...text.matchAll(new RegExp(JOB_START, "g"))].slice(1).map(({ index }) => index)];
  const jobs = starts.map((start, index): Job => {
    const own = text.slice(start, starts[index + 1]);
    return { text: own, printed: parseNcclTests(own) };
  });
  const runs = jobs.flatMap(({ printed }) => printed.runs);
  if (ranAlone(runs) && jobs.every(({ printed }) => !printed.failures.length)) {
    sheet.add(TOOL_ERROR, "it printed a table for each process", { note: NOT_ONE_JOB });
    for (const run of runs) addCorruption(sheet, run);
    return;
  }
  for (const [index, job] of jobs.entries()) {
    const own = new Sheet([]);
    measureJob(own, job, spec);
    const { runs: tables, failures } = job.printed;
    const hosts = distinct([...tables.flatMap(({ ranks }) => ranks), ...failures].flatMap(({ host }) => host || []));
    const where = [jobs.length > 1 && `run ${index + 1}`, hosts.length > 1 && toHostlist(hosts)].filter(Boolean);
    for (const { id, value, node, part, subject, ...details } of own.measurements) {
      const label = [(node ? [] : where).join(" on "), part].filter(Boolean).join(": ") || undefined;
      sheet.add(id, value, { ...details, node: node ?? (hosts.length === 1 ? hosts[0] : undefined), part: label });
    }
  }
}
