import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { type Cause, causesOf } from "../../ladder/judge/causes.ts";
import { involvedIn } from "../../ladder/judge/check.ts";
import { TOOL_ERROR, TOOL_FAULT } from "../../ladder/model/events.ts";
import { shortened } from "../../ladder/wording.ts";
import { Excerpts } from "../evidence/excerpts.ts";
import { jobLines } from "../evidence/jobs.ts";
import { alsoLines, groupFindings, observedText, whenOrWhence } from "../finding-groups.ts";
import { assetOf, placeText, serialsOf } from "../work/parts.ts";
import { capped } from "./capped.ts";

/** Lines either side of the marked one. */
const CONTEXT = { paper: 2, screen: 7 };
const MOST_EXCERPTS = { paper: 40, screen: 1500 };
const MOST_JOBS = 8;

/** The findings in groups. Paper gets the first rows of each, and the page all of them. */
export function faultsView(acceptance: Acceptance, medium: "paper" | "screen"): object {
  const onPaper = medium === "paper";
  const excerpts = new Excerpts(acceptance);
  const all = groupFindings(causesOf(acceptance));
  const groups = capped(all, onPaper ? 60 : all.length);
  const rowsEach = onPaper ? Math.max(4, Math.min(40, Math.floor(300 / all.length))) : 2000;
  // Each group has the output of its first row, and all share what room is left.
  const excerptsEach = Math.max(1, Math.floor(MOST_EXCERPTS[medium] / all.length));
  const rowOf = (cause: Cause, index: number): object => {
    const asset = cause.node === null ? undefined : assetOf(acceptance, cause.node);
    const isFailure = cause.outcome === "fail" || cause.outcome === "error";
    const isShown = index < Math.min(excerptsEach, onPaper ? 3 : excerptsEach) && (isFailure || !onPaper);
    return {
      node: cause.node,
      nodes: toHostlist(involvedIn(cause)),
      rack: asset && placeText(asset),
      chassisSerial: asset?.chassisSerial,
      serial: asset && serialsOf(cause, asset),
      part: cause.part && shortened(cause.part, 300),
      observed: shortened(observedText(cause), 400),
      aside: whenOrWhence(cause),
      limit: cause.limit,
      isMessage: cause.check === TOOL_FAULT || cause.check === TOOL_ERROR,
      origin: isFailure && !cause.rule.speaksForItself && cause.origin,
      also: alsoLines(cause).map((line) => shortened(line, 400)),
      jobs: capped(isShown && isFailure ? jobLines(cause, acceptance.history) : [], MOST_JOBS),
      excerpt: isShown ? excerpts.of(cause, CONTEXT[medium]) : !onPaper && cause.evidence && { file: cause.evidence },
    };
  };
  return {
    more: groups.more,
    groups: groups.rows.map(({ members, heading, ...group }) => {
      const { rows, more } = capped(members, onPaper && group.status === "unjudged" ? 3 : rowsEach);
      return {
        ...group,
        heading: shortened(heading, 300),
        title: members[0]?.title,
        waiver: members[0]?.waiver,
        more,
        rows: rows.map(rowOf),
      };
    }),
  };
}
