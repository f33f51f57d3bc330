// A simulated cluster as a process of its own, since one that holds a cluster is slow to start others.
// Arguments: the inventory to write, the size, and the share of nodes that are faulty. It ends when its input does.

import { writeFileSync } from "node:fs";
import { stringify } from "yaml";
import { orderOf, startCluster } from "../fixtures/cluster.ts";
import { nodeNames } from "../fixtures/hardware.ts";

/** They are found all along the ladder. */
const FAULTS = [
  ...["rail-slow", "slow-pair", "vbios-skew", "remap-pending", "rail-down", "nvlink-down", "slow-host-copy"],
  ...["nvls-off", "gdr-off", "xid-under-load", "gpu-pcie-x8", "rails-swapped"],
];

const [inventory = "", size, share] = process.argv.slice(2);
const faulty = nodeNames(Number(size)).filter(
  (_, index) => index % Math.round(1 / Number(share)) === 7 && Number(share),
);
const injections = faulty.map((node, index) => ({ fault: FAULTS[index % FAULTS.length] ?? "", nodes: [node] }));
const cluster = await startCluster("hgx-h100", Number(size), injections);
writeFileSync(inventory, stringify({ ...orderOf("hgx-h100"), ...cluster.access }));
console.log(cluster.hardware.folder);
process.stdin.resume().on("end", () => {
  cluster.stop();
  process.exit();
});
