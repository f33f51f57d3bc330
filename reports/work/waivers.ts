// The waiver that would accept each open fault, as a line for the inventory.

import { distinct, groupBy } from "../../ladder/collections.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Waiver } from "../../ladder/inventory/schemas/inventory.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { type Cause, causesOf } from "../../ladder/judge/causes.ts";
import { type Check, isFault, worstCheck } from "../../ladder/judge/check.ts";
import { Exceptions, isAlike, isWaivable } from "../../ladder/judge/exceptions.ts";
import { TOOL_FAULT } from "../../ladder/model/events.ts";
import { subjectKey } from "../../ladder/model/subject.ts";

const DAYS = 30;

/** Up to here each part gets its own waiver, so that none covers a part that fails later. More are a fault of the node. */
const MOST_PARTS = 4;

/** A speed is a little different in the next run. */
const MARGIN = 0.1;

function worstOf(checks: Check[]): number | undefined {
  const { observed, sense, rule } = worstCheck(checks) as Check;
  if (typeof observed !== "number" || !sense) return undefined;
  if (Number.isInteger(observed) && rule.kind !== "speed") return observed;
  return Number((observed + Math.abs(observed) * (sense === "min" ? -MARGIN : MARGIN)).toPrecision(2));
}

/** The narrowest waivers that cover these causes, which are one check's on one node. Mostly that is one. */
function waiversFor(causes: [Cause, ...Cause[]], acceptance: Acceptance): Waiver[] {
  const { gates, targets, judgedAt } = acceptance;
  const [{ node, gate, check: id }] = causes;
  const expires = new Date(judgedAt.getTime() + DAYS * 86_400_000).toISOString().slice(0, 10);
  const build = targets.get(node ?? "");
  // One finding may stand for many pairs of GPUs.
  const failures = gates.find((one) => one.gate.id === gate)?.cells.get(node ?? "")?.result?.failures ?? [];
  const behind = failures
    .map(({ check }) => check)
    .filter((check) => check.node && check.check === id && isFault(check));
  const all = [...(behind.length ? behind : causes), ...causes.flatMap(({ also }) => also.filter(isFault))];
  const openUnder = (waivers: Waiver[]): Check[] =>
    new Exceptions({ waivers, skip: [] }, judgedAt)
      .waiveAll(all, () => build && { build, failuresOf: () => all })
      .filter(isFault);
  const waivers: Waiver[] = [];
  for (let open = all; open[0]; open = openUnder(waivers)) {
    const [first] = open;
    const parts = distinct(open.filter(({ check }) => check === first.check).map(subjectKey));
    const own = open.filter((check) => parts.length > MOST_PARTS || subjectKey(check) === subjectKey(first));
    const isIts = (check: Check): boolean => check.check === first.check && own.includes(check);
    const worst = worstOf(own.filter((check) => isIts(check) || isAlike(first, check)));
    // Without a bound, the waiver of a fault that a reset cures would cover one that needs a new part.
    const observed =
      worst === undefined ? distinct(open.filter(isIts).map((check) => String(check.observed))) : undefined;
    const named = [causes[0], first].map(({ subject, part }) => (subject?.kind === "part" && subject.address) || part);
    const choices = [...named, ...(node ? [null] : [])].map((part) => ({
      ...{ node: node ?? undefined, check: first.check, part: part ?? undefined, worst, observed },
      // An inventory is refused until these are filled in.
      ...{ reason: "", approver: "", expires },
    }));
    const fitting = choices.find((one) => !openUnder([...waivers, one]).some(isIts));
    if (!fitting) return [];
    waivers.push(fitting);
  }
  return waivers;
}

function lineOf(waiver: Waiver): string {
  const fields = Object.entries(waiver).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}: ${key === "check" ? value : JSON.stringify(value)}`,
  );
  return `  - { ${fields.join(", ")} }`;
}

/** None is offered where it would not do: for a tool's own fault, or where the fault left values unread. */
export function waiverLines(acceptance: Acceptance): string[] {
  const open = causesOf(acceptance).filter(
    (cause) =>
      isFault(cause) &&
      cause.check !== TOOL_FAULT &&
      [cause, ...cause.also].every((check) => isWaivable(check) || check.outcome === "warn"),
  );
  const waivers = [...groupBy(open, ({ node, check, part }) => `${node ?? part} ${check}`).values()].flatMap((same) =>
    waiversFor(same as [Cause], acceptance),
  );
  const lines = [...groupBy(waivers, ({ node, ...rest }) => JSON.stringify([!node, rest])).values()].map((same) =>
    lineOf({ ...(same[0] as Waiver), node: toHostlist(same.flatMap(({ node }) => node ?? [])) || undefined }),
  );
  return distinct(lines);
}
