import { isDeepStrictEqual } from "node:util";
import { InputError } from "../ladder/input-error.ts";
import { judgeRecord } from "../ladder/judge/acceptance.ts";
import { noteText } from "../ladder/judge/notes.ts";
import { latestAttempt } from "../ladder/record/entries.ts";
import { isRollout } from "../ladder/record/read.ts";
import { AttemptWriter, withRecord } from "../ladder/record/write.ts";
import { nearby } from "../reports/commands.ts";
import { inventoryFor, wasEdited } from "./edited-inventory.ts";
import { publish } from "./publish.ts";
import { printVerdict } from "./summary.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

export async function report(
  io: Io,
  folder: string,
  flags: { inventory?: string; note?: string; pdf: boolean; json?: boolean },
): Promise<number> {
  if (flags.note !== undefined && flags.inventory === undefined)
    throw new InputError(
      "--note says why the inventory was edited, so it needs -i. `ladder note` records any other note.",
    );
  if (isRollout(folder)) return (await import("./rollout.ts")).reportAgain(io, folder, flags);
  const terminal = new Terminal(flags.json ? io.stderr : io.stdout);
  return withRecord(folder, undefined, async (record) => {
    const { plan, inventoryPath } = latestAttempt(record);
    const inventory = flags.inventory === undefined ? undefined : await inventoryFor(record, flags.inventory);
    // A report rests on the folder alone, so an edit goes into the record first.
    if (inventory && !isDeepStrictEqual(inventory.plan, plan))
      new AttemptWriter(record, inventory, { kind: "review", note: noteText(flags.note), request: "" }).end(false);
    else if (flags.note) terminal.line(["warn", "The inventory holds no new edit, so the note was not recorded."]);
    if (!inventory && wasEdited(record))
      terminal.line(["warn", `${nearby(inventoryPath)} was edited since. Add -i with that file to record the edit.`]);
    const acceptance = judgeRecord(record);
    const { verdict } = acceptance;
    printVerdict(terminal, acceptance);
    const reports = await publish(terminal, acceptance, flags.pdf);
    if (flags.json) printJson(io, { verdict, reports });
    return flags.pdf && !reports.pdf ? EXIT.incomplete : EXIT.passed;
  });
}
