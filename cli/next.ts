import type { Acceptance } from "../ladder/judge/acceptance.ts";
import { needsRepair } from "../ladder/judge/check.ts";
import { type NextStep, nextStep } from "../ladder/judge/next-step.ts";
import { quoteAll } from "../ladder/remote/shell.ts";
import { commandFor, nearby } from "../reports/commands.ts";
import type { Terminal } from "./terminal.ts";

/** The command that brings the acceptance further, or null. `inventory` stands in for the one that it last recorded. */
export function nextCommand(acceptance: Acceptance, inventory?: string): string | null {
  const step = nextStep(acceptance);
  return step ? commandFor(step, acceptance, inventory) : null;
}

const FIRST = { repair: ", after the repair", batch: ", once these are drained and upgraded" };

/** The same run with --keep-going, where healthy nodes wait for others that failed. */
function goingOn(step: NextStep, { gates }: Acceptance): NextStep | undefined {
  if (step.command !== "run" || step.options.keepGoing || step.after !== "repair") return undefined;
  const isHeldUp = gates.some(({ cells }) =>
    [...cells.values()].some(({ status, isOwn, result }) => status === "blocked" && !isOwn && !result),
  );
  return isHeldUp ? { ...step, options: { ...step.options, keepGoing: true } } : undefined;
}

/** `asked` is the part of the acceptance that the command was about. False if nothing is to be run. */
export function printNext(terminal: Terminal, acceptance: Acceptance, asked: Acceptance, inventory?: string): boolean {
  const step = nextStep(acceptance);
  if (asked.findings.some(needsRepair))
    terminal.line(`Repairs, rack by rack: ${quoteAll(["ladder", "worklist", nearby(acceptance.record.folder)])}`);
  if (!step) return false;
  const further = goingOn(step, asked);
  if (further)
    terminal.line(
      `To let the healthy nodes climb on, and find all faults now: ${commandFor(further, acceptance, inventory)}`,
    );
  const first = step.command === "run" && step.after ? FIRST[step.after] : "";
  terminal.line(`Next${first}: ${commandFor(step, acceptance, inventory)}`);
  return true;
}
