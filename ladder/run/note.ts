import { readFileSync } from "node:fs";
import { join } from "node:path";
import { systemClock } from "../clock.ts";
import { InputError } from "../input-error.ts";
import { selectedNames } from "../inventory/nodes.ts";
import { noteText } from "../judge/notes.ts";
import { type AcceptanceRecord, attemptFolder, latestAttempt } from "../record/entries.ts";
import { AttemptWriter } from "../record/write.ts";

/** Records a repair or an explanation, under the inventory of the latest attempt. The caller holds the folder's lock. */
export function addNote(
  record: AcceptanceRecord,
  text: string,
  hostlist: string | undefined,
  clock = systemClock,
): void {
  const { plan, inventoryPath, number } = latestAttempt(record);
  const note = noteText(text);
  if (!note) throw new InputError("The note is empty. Say what was found and done.");
  const noteNodes = selectedNames(hostlist, plan.nodes);
  const stored = readFileSync(join(record.folder, attemptFolder(number), "inventory.yaml"), "utf8");
  const head = { kind: "note", note, noteNodes, request: hostlist ? `--nodes ${hostlist}` : "" } as const;
  new AttemptWriter(record, { plan, path: inventoryPath, text: stored }, head, clock).end(false);
}
