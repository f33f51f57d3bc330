// Run by main.ts, in network and mount namespaces of its own.
import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { orderOf } from "../fixtures/cluster.ts";
import { buildFleet, Hardware } from "../fixtures/hardware.ts";
import { withAccess } from "../ladder/run/access.ts";
import { withoutLoad } from "../ladder/run/check-plans.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { readNodes } from "../ladder/run/read-nodes.ts";
import { ToolsFolders } from "../ladder/run/tools-folder.ts";
import { FANOUT, HOSTS, startEndpoints, UID } from "./endpoints.ts";
import { ladderUsage, output, report, seconds } from "./timing.ts";

const folder = process.argv[2] ?? "";
const file = (name: string): string => join(folder, name);

// Each address is a simulated node of its own, which the login shell tells by that address.
const hardware = new Hardware(file("sim"));
hardware.install(buildFleet("hgx-h100", HOSTS.length, []));
const nodes = hardware.nodes.map(({ name }, index) => ({ name, address: HOSTS[index] as string }));
mkdirSync(file("at"));
for (const { name, address } of nodes) symlinkSync(hardware.nodeFolder(name), file(`at/${address}`));
const { HOME, PATH } = hardware.environment("node01");
const login = `#!/bin/sh
address=\${SSH_CONNECTION% *}
SIM_NODE=${file("at")}/\${address##* }
export SIM_NODE LADDER_ROOT=$SIM_NODE/root HOME=${HOME} PATH=${PATH}
command=$2
set --
eval "$command"
`;
writeFileSync(file("login"), login, { mode: 0o755 });
execFileSync("chown", ["-R", String(UID), hardware.folder]);

const { ssh, optionsFor, stop } = await startEndpoints(folder, file("login"));
try {
  const deadlines = { connect: "10m", query: "10m" };
  writeFileSync(file("inventory.yaml"), stringify({ ...orderOf("hgx-h100"), nodes, ssh, deadlines }));
  const plan = withoutLoad(loadInventory(file("inventory.yaml")).plan);
  const scripts: string[] = [];
  await withAccess(plan, new AbortController().signal, (access) => {
    const keep = (_: string, evidence: { script: string }[]): void =>
      void scripts.push(...evidence.map(({ script }) => script));
    return readNodes(access, ["node01"], { folders: new ToolsFolders(plan), known: new Map(), keep }, () => {});
  });

  const env = { ...process.env, PDSH_SSH_ARGS_APPEND: optionsFor("pdsh") };
  const withPdsh = (some: string[]): Promise<number> =>
    seconds(async () => {
      for (const script of some) {
        const command = `SUDO="sudo -n"; (${script}\n) 2>&1; echo; echo finished`.replaceAll("%", "%%");
        const { stdout } = await output(["pdsh", "-R", "ssh", "-f", FANOUT, "-w", HOSTS.join(), command], env);
        if (stdout.match(/: finished$/gm)?.length !== HOSTS.length) throw new Error(`not every host ran: ${script}`);
      }
    });
  // The check runs between two halves, since a shared machine's speed drifts from one minute to the next.
  const half = Math.floor(scripts.length / 2);
  const first = await withPdsh(scripts.slice(0, half));
  const { wallSeconds, cpuSeconds, peakMB } = await ladderUsage([
    "check",
    "-i",
    file("inventory.yaml"),
    "--deadline",
    "30m",
  ]);
  const pdsh = first + (await withPdsh(scripts.slice(half)));
  report(
    `ladder check on ${HOSTS.length} nodes, against pdsh with the same ${scripts.length} commands`,
    `${wallSeconds.toFixed(1)} s, pdsh ${pdsh.toFixed(1)} s; the controller took ${cpuSeconds.toFixed(1)} s of CPU and ${peakMB.toFixed(0)} MB`,
    wallSeconds / pdsh,
    "x",
    0.5,
  );
} finally {
  stop();
}
