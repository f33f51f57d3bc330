import { execFileSync } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildFabric } from "../fixtures/fabric.ts";
import { buildFleet } from "../fixtures/hardware.ts";
import { ibnetdiscoverOutput } from "../fixtures/render/fabric.ts";
import { median } from "../ladder/collections.ts";
import { report, seconds } from "./timing.ts";

const NODES = 4096;

/** Through the command line, so Node's start and the reading of the file are in it. */
export async function largeScan(folder: string): Promise<void> {
  const path = join(folder, "scan.txt");
  const switches = buildFabric(buildFleet("hgx-h100", NODES, []));
  writeFileSync(path, ibnetdiscoverOutput(switches));
  const words = [
    join(import.meta.dirname, "../bin/ladder.js"),
    "judge",
    "ibnetdiscover",
    path,
    "--profile",
    "hgx-h100",
  ];
  const runs: number[] = [];
  while (runs.length < 5) runs.push(await seconds(() => execFileSync(process.execPath, words)));
  const detail = `${switches.length} switches, ${Math.round(statSync(path).size / 1e6)} MB`;
  report("Reading and judging a scan of 4,096 nodes", detail, median(runs), " s", 2);
}
