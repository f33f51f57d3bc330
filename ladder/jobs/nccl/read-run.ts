import { type NcclRun, parseNcclTests } from "../../../parsers/nccl-tests.ts";
import { shortName } from "../../../parsers/text.ts";
import { distinct } from "../../collections.ts";
import { CORRUPTION, TOOL_ERROR } from "../../model/events.ts";
import type { Sheet } from "../../probes/sheet.ts";
import type { Target } from "../../probes/target.ts";
import type { NcclTest } from "./tests.ts";

export const SWEEP = "nccl.sweep";
export const NOT_ONE_JOB =
  "Each process ran alone. Build nccl-tests with MPI=1, against the launcher's MPI; with srun, check launcher.mpi.";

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
  const sizes = test.turns ?? Math.floor(Math.log2(test.maxBytes / test.minBytes)) + 1;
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
  const leaves = distinct(hosts.map(({ rails }) => rails[0]?.port?.leaf?.guid));
  // Where the leaves are not known, it may have.
  const crossesSpine = (test.interleaved && (leaves.length > 1 || !leaves[0])) || undefined;
  sheet.add(test.check, busbwOf(last) * (test.perRail ?? 1), { like: test.id, quote, crossesSpine });
  if (test.env.NCCL_ALGO === "Ring") sheet.add("nccl.line-rate", busbwOf(last), { quote });
  return true;
}
