import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { orderOf, startCluster } from "../fixtures/cluster.ts";
import { filesBelow } from "../ladder/record/files.ts";
import { output, report } from "./timing.ts";

const NODES = Number(process.env.NODES ?? 1024);

interface Cost {
  html: string;
  held: number[];
  peakMB: number;
  folderMB: number;
}

/** A soak of 72 hours, against a run that only reads the nodes twice. */
export async function longSoak(folder: string): Promise<void> {
  const cluster = await startCluster("hgx-h100", NODES);
  const inventory = join(folder, "inventory.yaml");
  writeFileSync(inventory, stringify({ ...orderOf("hgx-h100"), ...cluster.access }));
  const measure = async (...duration: string[]): Promise<Cost> => {
    const out = join(folder, `soak-${duration}`);
    const controller = [
      process.execPath,
      "--expose-gc",
      "--import=tsx",
      join(import.meta.dirname, "soak-controller.ts"),
    ];
    const { stdout } = await output([...controller, inventory, out, ...duration]);
    const bytes = filesBelow(out, "").reduce((sum, path) => sum + statSync(join(out, path)).size, 0);
    return { ...JSON.parse(stdout), folderMB: bytes / 1e6 };
  };
  try {
    const [none, long] = [await measure(), await measure("72h")];
    const [early = 0, late = 0] = [long.held[9], long.held.at(-1)];
    const added = (what: "folderMB" | "peakMB"): [string, number] => [
      `${long[what].toFixed(0)} MB against ${none[what].toFixed(0)} MB`,
      long[what] - none[what],
    ];
    report(`What 72 hours on ${NODES} nodes add to the folder`, ...added("folderMB"), " MB", 500);
    report("What they add to the controller's peak memory", ...added("peakMB"), " MB", 100);
    report(
      `Growth of the memory in use from segment 10 to ${long.held.length}`,
      `${early.toFixed(0)} MB at first`,
      late - early,
      " MB",
      10,
    );
    report("Size of their HTML", "with five plots", statSync(long.html).size / 1e6, " MB", 20);
  } finally {
    cluster.stop();
  }
}
