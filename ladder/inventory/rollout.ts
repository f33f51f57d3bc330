import { without } from "../collections.ts";
import { durationSeconds } from "./duration.ts";
import type { Inventory } from "./schemas/inventory.ts";
import type { RolloutKey } from "./schemas/rollout.ts";
import type { Versions } from "./schemas/versions.ts";
import type { YamlFile } from "./yaml-file.ts";

export interface RolloutSettings extends RolloutKey {
  maxOut: number;
}

/** One pin: its key under `versions`, and for the keys that hold a map, the parts that it is for. */
export interface Pin {
  key: keyof Versions;
  pattern?: string;
  version: string;
}

export function pinsIn(versions: Versions): Pin[] {
  return (Object.entries(versions) as [keyof Versions, string | Record<string, string>][]).flatMap(([key, pinned]) =>
    typeof pinned === "string"
      ? { key, version: pinned }
      : Object.entries(pinned).map(([pattern, version]) => ({ key, pattern, version })),
  );
}

/** The key `rollout`, with its defaults. The file has passed its schema. */
export function resolveRollout(file: YamlFile<Inventory>): RolloutSettings | undefined {
  const { rollout, siteChecks, launcher, kubernetes } = file.data;
  if (!rollout) return undefined;
  const { versions, scheduler, allow, deadlines, watch } = rollout;
  const complain = (path: string[], message: string): void => file.complain(["rollout", ...path], message);
  if (!pinsIn(versions).length) complain(["versions"], "missing; expected the versions that the upgrade installs");
  for (const key of ["imageCuda", "imageNccl"] as const)
    if (versions[key]) complain(["versions", key], "it belongs to the load image, which no upgrade of a node changes");
  const captured = siteChecks.flatMap((check) => (check.load ? [] : Object.keys(check.versions)));
  for (const name of without(Object.keys(versions.site), captured))
    complain(["versions", "site", name], "no site check with `load: false` captures this version");
  file.at(["rollout", "watch"], () => durationSeconds(watch));
  for (const [key, value] of Object.entries(deadlines))
    file.at(["rollout", "deadlines", key], () => durationSeconds(value));

  const possible = { slurm: ["kill-jobs"], kubernetes: allow, none: [] }[scheduler];
  for (const what of without<string>(allow, possible)) complain(["allow"], `${what} does not apply to ${scheduler}`);
  if (launcher.type === "srun" && scheduler !== "slurm")
    complain(["scheduler"], "expected slurm, since the launcher is srun");
  if (rollout.context && (kubernetes || scheduler !== "kubernetes"))
    complain(["context"], kubernetes ? "give it as kubernetes.context" : `it does not apply to ${scheduler}`);

  // Ranks with two releases of NCCL cannot join one job, so a node cannot be tested with one that is not upgraded.
  const batches = rollout.batches.map((size) => (versions.nccl ? Math.max(2, size) : size));
  const largest = Math.max(...batches);
  const { maxOut = Math.max(3, 2 * largest) } = rollout;
  if (maxOut < largest) complain(["maxOut"], `expected at least the largest batch, ${largest}`);
  return { ...rollout, batches, maxOut };
}
