// Every command on 1, 64, 1,024 and 4,096 nodes, healthy and with 5% of the nodes faulty.

import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { latestReports } from "../ladder/record/revisions.ts";
import { count, withCommas } from "../ladder/wording.ts";
import { timePage } from "./page.ts";
import { withCluster } from "./served.ts";
import { BARE_NODE, ladderUsage, ladderWith, medianSeconds, report, type Usage } from "./timing.ts";

const LARGE = 1024;

/** A folder, and the exit code of a command that gives its verdict. */
interface Subject {
  out: string;
  about: string;
  code: number;
}

async function timed({ about }: Subject, title: string, args: string[], codes = [0]): Promise<Usage> {
  const usage = await ladderUsage(args, codes);
  const { wallSeconds, cpuSeconds, peakMB } = usage;
  console.log(
    `       ${title}, ${about}: ${wallSeconds.toFixed(2)} s, ${cpuSeconds.toFixed(2)} s of CPU, ${peakMB.toFixed(0)} MB`,
  );
  return usage;
}

/** The commands that need no cluster. Returns what judging and reporting took. */
async function onTheRecord(subject: Subject): Promise<Usage> {
  const { out, code } = subject;
  await timed(subject, "status", ["status", out], [code]);
  await timed(subject, "worklist", ["worklist", out]);
  const usage = await timed(subject, "report", ["report", out]);
  await timed(subject, "verify", ["verify", out]);
  // A later state of the same acceptance can be compared with it. No file of a folder is ever changed in place.
  const later = `${out}-noted`;
  execFileSync("cp", ["-al", out, later]);
  await timed(subject, "note", ["note", later, "A note"]);
  await timed(subject, "compare", ["compare", out, later], [0, 1, 3]);
  rmSync(later, { recursive: true });
  return usage;
}

function oneGate(subject: Subject, ...more: string[]): Promise<Usage> {
  const args = [
    "run",
    "-i",
    `${subject.out}.yaml`,
    "--out",
    subject.out,
    "--gate",
    "ibstat",
    "--nodes",
    "node01",
    ...more,
  ];
  return timed(subject, ["one gate on one node", ...more].join(" "), args);
}

async function simulated(
  folder: string,
  size: number,
  faultyShare: number,
): Promise<Subject & Record<"run" | "reporting" | "gate", Usage>> {
  const about = `${count(size, "node")}${faultyShare ? ", 5% faulty" : ""}`;
  const subject = { out: join(folder, `${size}-${faultyShare}`), about, code: faultyShare ? 1 : 0 };
  const { out, code } = subject;
  const inventory = ["-i", `${out}.yaml`];
  return withCluster(`${out}.yaml`, { size, faultyShare }, async () => {
    const run = await timed(subject, "run", ["run", ...inventory, "--out", out, "--keep-going"], [code]);
    if (size < LARGE) await timed(subject, "check", ["check", ...inventory, "--deadline", "30m"], [code]);
    const reporting = await onTheRecord(subject);
    if (size === LARGE) {
      const [status = 0, bare = 0] = medianSeconds([{ words: ladderWith("status", out), code }, BARE_NODE], 9);
      ratio(`ladder status against node -e 0, ${about}`, [status, bare], "s", 30);
    }
    await oneGate(subject, "--no-pdf");
    return { ...subject, run, reporting, gate: await oneGate(subject) };
  });
}

function ratio(measure: string, [large, small]: [number, number], unit: string, must: number): void {
  const digits = unit === "MB" ? 0 : unit === "s" && small < 0.1 ? 3 : 1;
  report(
    measure,
    `${large.toFixed(digits)} ${unit} against ${small.toFixed(digits)} ${unit}`,
    large / small,
    "x",
    must,
  );
}

export async function everySize(folder: string): Promise<void> {
  await simulated(folder, 1, 0);
  const few = await simulated(folder, 4, 0);
  for (const faultyShare of [0, 0.05]) {
    await simulated(folder, 64, faultyShare);
    const large = await simulated(folder, LARGE, faultyShare);
    const { out, about, code } = large;
    report(
      `Controller's peak memory, whole ladder with reports, ${about}`,
      "with the PDF",
      large.run.peakMB,
      " MB",
      400,
    );
    ratio(`One gate on one node, ${about} against 4`, [large.gate.wallSeconds, few.gate.wallSeconds], "s", 5);

    const { html, pdf } = latestReports(out);
    await timePage(html ?? "", about);
    const pages = readFileSync(pdf ?? "", "latin1").match(/\/Type \/Page\b/g)?.length ?? Number.NaN;
    report(`Pages of the PDF, ${about}`, "A4", pages, "", 79);
    report(`Size of the PDF, ${about}`, "tagged, with bookmarks", statSync(pdf ?? "").size / 1000, " kB", 10_000);

    const built = { out: `${out}-built`, about: about.replace(withCommas(LARGE), withCommas(4 * LARGE)), code };
    execFileSync(process.execPath, ["--import=tsx", join(import.meta.dirname, "enlarge.ts"), out, built.out, "4"]);
    const { cpuSeconds, peakMB } = await onTheRecord(built);
    ratio(
      `Judging and reporting, CPU, ${built.about} against ${withCommas(LARGE)}`,
      [cpuSeconds, large.reporting.cpuSeconds],
      "s",
      4.4,
    );
    ratio(
      `Judging and reporting, memory, ${built.about} against ${withCommas(LARGE)}`,
      [peakMB, large.reporting.peakMB],
      "MB",
      3,
    );
    if (!process.env.KEEP) for (const path of [out, built.out]) rmSync(path, { recursive: true });
  }
}
