import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { NEWER_VBIOS } from "../../fixtures/faults.ts";
import { simulateUpgrades } from "../../fixtures/upgrades.ts";
import { injections } from "./cli.ts";

/** Makes simulated hardware upgradable for one test. `keys` are the rollout's, but for its scheduler. */
export function upgradable(hardware, state, faults = [], afterBoot = undefined) {
  const design = { profile: "hgx-h100", injections: injections(faults) };
  const { commands, stop } = simulateUpgrades(hardware, state, design, afterBoot);
  onTestFinished(stop);
  const flashes = (node) => join(state, `${node}.flashed`);
  return {
    keys: { versions: { vbios: NEWER_VBIOS }, watch: "1s", deadlines: { settle: "1s" }, ...commands },
    /** What was flashed onto a node, in its order. */
    flashed: (node) => (existsSync(flashes(node)) ? readFileSync(flashes(node), "utf8").trim().split("\n") : []),
  };
}

export function journalOf(out) {
  const path = join(out, "journal.jsonl");
  return existsSync(path)
    ? readFileSync(path, "utf8")
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line))
    : [];
}

export function hasTaken(out, step, node) {
  return journalOf(out).some((line) => line.step === step && line.node === node);
}

/** The outcomes that some node has. */
export function outcomesOf({ nodes }) {
  return Object.fromEntries(
    Object.entries(nodes).flatMap(([outcome, names]) => (names.length ? [[outcome, names.join(" ")]] : [])),
  );
}
