import { distinct, groupBy } from "../ladder/collections.ts";
import { REGRESSION } from "../ladder/gates/baseline.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import type { Cause } from "../ladder/judge/causes.ts";
import { type Check, statusOf } from "../ladder/judge/check.ts";
import { STATUSES, type Status } from "../ladder/model/outcome.ts";
import { shortened, withUnit } from "../ladder/wording.ts";

/** Findings with one cause and one next step. */
export interface FindingGroup<Member extends Check = Check> {
  status: Status;
  gate: string;
  check: string;
  /** "VBIOS differs on gpu[017,022]" */
  heading: string;
  remedy: string;
  members: Member[];
}

export function observedText({ observed, unit }: Pick<Check, "observed" | "unit">): string {
  return observed === null ? "not read" : withUnit(observed, unit);
}

/** The time of a fault in a long load, or the two speeds of a drop from the baseline. */
export function whenOrWhence({ check, quote, when }: Check): string | undefined {
  return check === REGRESSION ? quote : when;
}

/** `gpu017 mlx5_4 (0000:5e:00.0): 200 Gb/s, expected at least 400 Gb/s` */
export function findingLine(check: Check): string {
  const place = [check.node, check.part].filter(Boolean).join(" ");
  const aside = whenOrWhence(check);
  return `${place ? `${place}: ` : ""}${observedText(check)}${expectation(check)}${aside ? ` (${aside})` : ""}`;
}

/** The same without its node, for where that is already named. */
export function partLine(check: Check): string {
  return findingLine({ ...check, node: null });
}

const LONGEST_REASON = 200;

/** One short line that a scheduler can show as the reason for a drain: `Rail state, mlx5_4: Down, expected Active` */
export function reasonLine(check: Check, said?: string): string {
  const { title, part, observed, remedy } = check;
  const line =
    observed === null
      ? `${title}${part ? `, ${part}` : ""}: ${remedy}`
      : `${title}${part ? ", " : ": "}${partLine(check)}`;
  return shortened(`${line}${said ? ` (${said})` : ""}`.replace(/\s+/g, " ").replaceAll('"', "'"), LONGEST_REASON);
}

/** Who accepted it, or else what to do. */
export function waiverOrRemedy({ waiver, remedy }: Pick<Check, "waiver" | "remedy">): string {
  return waiver ? `Waived by ${waiver.approver} until ${waiver.expires}: ${waiver.reason}` : remedy;
}

/** The other checks of a cause, a line for each kind. */
export function alsoLines({ also }: Cause): string[] {
  const [unread, failed] = [
    also.filter(({ observed }) => observed === null),
    also.filter(({ observed }) => observed !== null),
  ];
  return [
    ...[...groupBy(failed, ({ title }) => title)].map(([title, same]) => `${title}, ${same.map(partLine).join("; ")}`),
    ...(unread.length ? [`Not read: ${distinct(unread.map(({ title }) => title)).join(", ")}`] : []),
  ];
}

function expectation({ rule, limit, observed, outcome }: Check): string {
  if (rule.speaksForItself || observed === null) return "";
  if (outcome !== "unjudged") return `, expected ${limit}`;
  return rule.limit?.unknown || !rule.limit ? `, ${limit}` : rule.severity === "unjudged" ? "" : `, expected ${limit}`;
}

function heading([first, ...others]: [Check, ...Check[]]): string {
  const nodes = distinct([first, ...others].flatMap(({ node }) => node ?? []));
  const differs = !!first.rule.limit?.pins && first.observed !== null && !first.absent;
  return `${first.title}${differs ? " differs" : ""}${nodes.length ? ` on ${toHostlist(nodes)}` : ""}`;
}

/** One note can explain the failures of many nodes. */
function remedyOf(members: [Check, ...Check[]]): string {
  const [{ remedy, remedyFor }] = members;
  return remedyFor?.(members.flatMap(({ needsNoteOn }) => needsNoteOn ?? [])) ?? remedy;
}

/** Worst first, and within that in the ladder's order. */
export function groupFindings<Member extends Check>(findings: Member[]): FindingGroup<Member>[] {
  const groups = groupBy(
    findings,
    (check) =>
      `${check.gate} ${check.check} ${check.edits && check.title} ${statusOf(check)} ${check.needsNoteOn ? "" : check.remedy} ${!check.node} ${JSON.stringify(check.waiver)}`,
  );
  return [...groups.values()]
    .map((members) => {
      const [first] = members as [Member];
      return {
        status: statusOf(first),
        gate: first.gate,
        check: first.check,
        heading: heading(members as [Member]),
        remedy: remedyOf(members as [Member]),
        members,
      };
    })
    .sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
}
