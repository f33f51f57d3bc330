import { join, resolve } from "node:path";
import { type Document, isMap } from "yaml";
import type { SimulatedCluster } from "../fixtures/cluster.ts";
import { type Injection, NEWER_VBIOS } from "../fixtures/faults.ts";
import { simulateSlurm } from "../fixtures/scheduler.ts";
import { simulateUpgrades } from "../fixtures/upgrades.ts";
import { isRollout } from "../ladder/record/read.ts";
import { nearby } from "../reports/commands.ts";
import { type RolloutFlags, rollout } from "./rollout.ts";
import { run } from "./run.ts";
import { EXIT, type Io, Terminal } from "./terminal.ts";

/** Makes the cluster's nodes upgradable, and gives its inventory the key `rollout`. Edits to that are kept. Returns the way to stop. */
export function prepareRollout(
  { hardware }: SimulatedCluster,
  inventory: Document,
  { out, watch, ...design }: { out: string; watch?: string; profile: string; injections: Injection[] },
): () => void {
  const state = resolve(out, "simulated");
  const { commands, stop } = simulateUpgrades(hardware, state, design);
  const earlier = inventory.get("rollout");
  const settings = {
    versions: { vbios: NEWER_VBIOS },
    watch: "1s",
    deadlines: { reboot: "10s", settle: "1s" },
    ...(isMap(earlier) && earlier.toJSON()),
    ...(watch && { watch }),
    ...commands,
    ...simulateSlurm(state),
  };
  inventory.set("rollout", inventory.createNode(settings));
  return stop;
}

export async function demoRollout(io: Io, flags: RolloutFlags): Promise<number> {
  const { out, inventory, json, dryRun } = flags;
  const baseline = join(out, "baseline");
  if (!dryRun && !isRollout(out)) {
    const beside = json ? { ...io, stdout: io.stderr } : io;
    const code = await run(beside, { inventory, out: baseline, pdf: false });
    if (code !== EXIT.passed) return code;
    new Terminal(beside.stdout).line();
  }
  const command = ["demo", "--rollout", "--out", nearby(out)];
  return rollout(io, { ...flags, baseline: dryRun && !isRollout(out) ? undefined : baseline, yes: true, command });
}
