import { distinct, without } from "../ladder/collections.ts";
import { editsBetween } from "../ladder/inventory/edits.ts";
import type { Acceptance } from "../ladder/judge/acceptance.ts";

/** How today's inventory differs from the first that was recorded, and the swaps of spares. Edits that are exceptions come first. */
export function editsOf({ record, plan, findings, history }: Acceptance): { exceptions: string[]; others: string[] } {
  const exceptions = distinct(findings.flatMap(({ edits }) => edits ?? []));
  const swaps = history.roster.swaps.map(({ spare, replaces }) => `${spare} is a spare in the place of ${replaces}`);
  const sinceTheFirst = editsBetween(record.attempts[0]?.plan ?? plan, history.inventoryPlan, {
    leaveOutExceptions: true,
  });
  return { exceptions, others: without([...swaps, ...sinceTheFirst], exceptions) };
}

/** One line for each. */
export function editLines(acceptance: Acceptance): string[] {
  const { exceptions, others } = editsOf(acceptance);
  return [...exceptions.map((edit) => `After a failure: ${edit}`), ...others];
}
