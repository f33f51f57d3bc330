import { spawnSync } from "node:child_process";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { orderOf, type SimulatedCluster, startCluster } from "../fixtures/cluster.ts";
import { entriesOf } from "../ladder/record/entries.ts";
import { readRecord } from "../ladder/record/read.ts";
import { latestReports } from "../ladder/record/revisions.ts";
import { ladderUsage, report, type Usage } from "./timing.ts";

/** Runs the controller, as a process of its own, against a simulated cluster that this process serves. */
async function runOn(
  out: string,
  size: number,
  args: string[],
  prepare?: (cluster: SimulatedCluster) => void,
): Promise<Usage & { roundTrips: number }> {
  const cluster = await startCluster("hgx-h100", size);
  try {
    prepare?.(cluster);
    writeFileSync(`${out}.yaml`, stringify({ ...orderOf("hgx-h100"), ...cluster.access }));
    const usage = await ladderUsage("run", "-i", `${out}.yaml`, "--out", out, "--no-pdf", ...args);
    return { ...usage, roundTrips: Math.max(...cluster.hardware.roundTrips.values()) };
  } finally {
    cluster.stop();
  }
}

export async function sleepingGate(folder: string): Promise<void> {
  const measure = async (size: number): Promise<{ gate: number; run: number; roundTrips: number }> => {
    const out = join(folder, `sleep-${size}`);
    const { wallSeconds, roundTrips } = await runOn(out, size, ["--gate", "device-query"], ({ hardware }) => {
      for (const { name } of hardware.nodes) {
        const tool = join(hardware.nodeFolder(name), "tools/deviceQuery");
        writeFileSync(tool, `sleep 20\n${readFileSync(tool, "utf8")}`);
      }
    });
    const { attempts } = readRecord(out);
    const [surveyed = 0, finished = 0] = (["reading", "result"] as const).map((kind) =>
      Date.parse(entriesOf(attempts, kind).at(-1)?.at ?? ""),
    );
    return { gate: (finished - surveyed) / 1000, run: wallSeconds, roundTrips };
  };
  const [few, many] = [await measure(8), await measure(256)];
  report("Round trips per node in a node gate", "after the two that read the node", many.roundTrips - 2, "", 2);
  const detail = `${many.gate.toFixed(1)} s against ${few.gate.toFixed(1)} s; the whole runs took ${many.run.toFixed(1)} s and ${few.run.toFixed(1)} s`;
  report("A gate whose tool sleeps 20 s, 256 nodes against 8", detail, many.gate / few.gate, "x", 1.5);
}

export async function wholeLadder(folder: string): Promise<void> {
  const out = (size: number): string => join(folder, `ladder-${size}`);
  await runOn(out(64), 64, []);
  const [small, large] = [await runOn(out(100), 100, []), await runOn(out(1024), 1024, [])];
  report(
    "Controller CPU time, 1,024 nodes against 100",
    `${large.cpuSeconds.toFixed(1)} s against ${small.cpuSeconds.toFixed(1)} s`,
    large.cpuSeconds / small.cpuSeconds,
    "x",
    12,
  );
  report(
    "Controller memory, 1,024 nodes against 100",
    `${small.peakMB.toFixed(0)} MB at 100`,
    large.peakMB / small.peakMB,
    "x",
    12,
  );
  report(
    "Controller's peak memory at 1,024 nodes",
    `the run took ${large.wallSeconds.toFixed(0)} s`,
    large.peakMB,
    " MB",
    1000,
  );

  const status = ["--import=tsx", join(import.meta.dirname, "status.ts"), out(1024)];
  if (spawnSync(process.execPath, status, { stdio: "inherit" }).status !== 0) process.exitCode = 1;

  const [short, long] = [await ladderUsage("report", out(64)), await ladderUsage("report", out(1024))];
  report(
    "Report with PDF, 1,024 nodes against 64",
    `${long.wallSeconds.toFixed(1)} s against ${short.wallSeconds.toFixed(1)} s`,
    long.wallSeconds / short.wallSeconds,
    "x",
    16,
  );
  const pdf = latestReports(out(1024)).pdf ?? "";
  report(
    "Pages of the PDF at 1,024 nodes",
    "A4",
    readFileSync(pdf, "latin1").match(/\/Type \/Page\b/g)?.length ?? Number.NaN,
    "",
    79,
  );
  report("Size of the PDF at 1,024 nodes", "tagged, with bookmarks", statSync(pdf).size / 1000, " kB", 10_000);
}
