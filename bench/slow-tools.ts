// Runs in which the tools take their time, as real ones do.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { orderOf, startCluster } from "../fixtures/cluster.ts";
import { nodeNames } from "../fixtures/hardware.ts";
import { entriesOf } from "../ladder/record/entries.ts";
import { readRecord } from "../ladder/record/read.ts";
import { withCluster } from "./served.ts";
import { ladderUsage, report } from "./timing.ts";

function prepend(script: string, line: string): void {
  writeFileSync(
    script,
    readFileSync(script, "utf8").replace(/^(#!.*\n)?/, (first) => `${first}${line}\n`),
  );
}

export async function sleepingGate(folder: string): Promise<void> {
  const measure = async (size: number): Promise<{ gate: number; run: number; roundTrips: number }> => {
    const out = join(folder, `sleep-${size}`);
    const { hardware, access, stop } = await startCluster("hgx-h100", size);
    for (const { name } of hardware.nodes) prepend(join(hardware.nodeFolder(name), "tools/deviceQuery"), "sleep 20");
    writeFileSync(`${out}.yaml`, stringify({ ...orderOf("hgx-h100"), ...access }));
    const args = ["run", "-i", `${out}.yaml`, "--out", out, "--no-pdf", "--gate", "device-query"];
    const { wallSeconds } = await ladderUsage(args).finally(stop);
    const { attempts } = readRecord(out);
    const [read = 0, finished = 0] = (["reading", "result"] as const).map((kind) =>
      Date.parse(entriesOf(attempts, kind).at(-1)?.at ?? ""),
    );
    return { gate: (finished - read) / 1000, run: wallSeconds, roundTrips: Math.max(...hardware.roundTrips.values()) };
  };
  const [few, many] = [await measure(8), await measure(256)];
  report("Round trips per node in a node gate", "after the two that read the node", many.roundTrips - 2, "", 2);
  const detail = `${many.gate.toFixed(1)} s against ${few.gate.toFixed(1)} s; the whole runs took ${many.run.toFixed(1)} s and ${few.run.toFixed(1)} s`;
  report("A gate whose tool sleeps 20 s, 256 nodes against 8", detail, many.gate / few.gate, "x", 1.5);
}

const TOOL_SECONDS = { "nvidia-smi": 1, bandwidthTest: 3, p2pBandwidthLatencyTest: 20 };
const JOB_SECONDS = 20;

/** The tools' longest chain is the most that one node's tools and jobs took, one after the other. */
export async function longestChain(folder: string): Promise<void> {
  const [inventory, nodes] = [join(folder, "inventory.yaml"), nodeNames(16)];
  await withCluster(inventory, { size: nodes.length }, async (hardware) => {
    const count = (time: number): string => `echo ${time} >>"$LADDER_ROOT/../took"`;
    for (const node of nodes)
      for (const [tool, time] of Object.entries(TOOL_SECONDS))
        prepend(join(hardware, "nodes", node, "tools", tool), `${count(time)}; sleep ${time}`);
    // A job counts once on each of its nodes. Its ranks take turns, so only one of them sleeps.
    prepend(
      join(hardware, "nccl-test"),
      `[ "\${OMPI_COMM_WORLD_LOCAL_RANK:-0}" != 0 ] || ${count(JOB_SECONDS)}; [ "\${OMPI_COMM_WORLD_RANK:-0}" != 0 ] || sleep ${JOB_SECONDS}`,
    );
    const { wallSeconds } = await ladderUsage(["run", "-i", inventory, "--out", join(folder, "acceptance")]);
    const tookOn = (node: string): number =>
      readFileSync(join(hardware, "nodes", node, "took"), "utf8")
        .split("\n")
        .reduce((sum, time) => sum + Number(time), 0);
    const chain = Math.max(...nodes.map(tookOn));
    const detail = `${wallSeconds.toFixed(1)} s with the PDF, against ${chain} s`;
    report("Whole ladder on 16 nodes, against the tools' longest chain", detail, wallSeconds / chain, "x", 1.1);
  });
}
