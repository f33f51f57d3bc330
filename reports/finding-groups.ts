import { distinct, groupBy } from "../ladder/collections.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { type Check, STATUSES, type Status, statusOf } from "../ladder/judge/check.ts";
import { withUnit } from "../ladder/wording.ts";

/** Findings with one cause and one next step. */
export interface FindingGroup {
  status: Status;
  gate: string;
  check: string;
  /** "VBIOS differs on gpu[017,022]" */
  heading: string;
  remedy: string;
  members: Check[];
}

export function observedText({ observed, unit }: Pick<Check, "observed" | "unit">): string {
  return observed === null ? "not read" : withUnit(observed, unit);
}

/** `gpu017 mlx5_4 (0000:5e:00.0): 200 Gb/s, expected at least 400 Gb/s` */
export function findingLine(check: Check): string {
  const place = [check.node, check.part].filter(Boolean).join(" ");
  return `${place ? `${place}: ` : ""}${observedText(check)}${expectation(check)}`;
}

function expectation({ check, limit, observed, outcome }: Check): string {
  if (/^(tool|data|node|history)\./.test(check) || observed === null) return "";
  return outcome === "unjudged" && /^no/.test(limit) ? (limit === "none" ? "" : `, ${limit}`) : `, expected ${limit}`;
}

function heading([first, ...others]: [Check, ...Check[]]): string {
  const nodes = distinct([first, ...others].flatMap(({ node }) => node ?? []));
  const differs = /^(pinned|agreement)/.test(first.origin) && first.observed !== null;
  return `${first.title}${differs ? " differs" : ""}${nodes.length ? ` on ${toHostlist(nodes)}` : ""}`;
}

/** Worst first, and within that in the ladder's order. */
export function groupFindings(findings: Check[]): FindingGroup[] {
  const groups = groupBy(
    findings,
    (check) => `${check.gate} ${check.check} ${statusOf(check)} ${check.remedy} ${!check.node}`,
  );
  return [...groups.values()]
    .map((members) => {
      const [first] = members as [Check];
      return {
        status: statusOf(first),
        gate: first.gate,
        check: first.check,
        heading: heading(members as [Check]),
        remedy: first.remedy,
        members,
      };
    })
    .sort((a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status));
}
