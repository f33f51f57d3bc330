import { existsSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../ladder/input-error.ts";
import type { LoadedInventory } from "../ladder/inventory/load.ts";
import { readText } from "../ladder/inventory/read-text.ts";
import { type AcceptanceRecord, attemptFolder, latestAttempt } from "../ladder/record/entries.ts";

/** An inventory to judge a record by, in place of the one that it stores. */
export async function inventoryFor(record: AcceptanceRecord, path: string): Promise<LoadedInventory> {
  const { header, folder } = record;
  // A plain `status` is spared the loading of the YAML library and the schema.
  const { loadInventory, withSoak } = await import("../ladder/run/load-inventory.ts");
  const inventory = loadInventory(path);
  if (inventory.plan.cluster !== header.cluster)
    throw new InputError(
      `${folder} is the acceptance of ${header.cluster}, and ${path} is for ${inventory.plan.cluster}`,
    );
  const recorded = latestAttempt(record).plan;
  // The context that was current then is the acceptance's, whichever is current now.
  if (inventory.plan.kubernetes && recorded.kubernetes)
    inventory.plan.kubernetes.context ??= recorded.kubernetes.context;
  return withSoak(inventory, recorded.soak?.asked);
}

/** Whether the latest attempt's inventory file now says something else than it did then. */
export function wasEdited(record: AcceptanceRecord): boolean {
  const { inventoryPath, number } = latestAttempt(record);
  const files = [inventoryPath, join(record.folder, attemptFolder(number), "inventory.yaml")];
  return (
    files.every((file) => existsSync(file)) &&
    new Set(files.map((file) => readText(file, 16).replaceAll("\r", ""))).size > 1
  );
}
