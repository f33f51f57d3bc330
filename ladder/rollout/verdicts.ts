// What one test says of one node.

import { distinct } from "../collections.ts";
import { baseline, NOT_COMPARABLE, REGRESSION } from "../gates/baseline.ts";
import { recheck } from "../gates/catalogue.ts";
import type { Gate } from "../gates/gate.ts";
import { type Acceptance, narrowed } from "../judge/acceptance.ts";
import { causesOf } from "../judge/causes.ts";
import type { Cell } from "../judge/cells.ts";
import { type Check, isFailure, statusOf } from "../judge/check.ts";
import { comparisonOf } from "../judge/compare.ts";
import { INTERMITTENT } from "../judge/explanations.ts";
import { NO_RESULT_BEFORE, OTHER_PARTS } from "../judge/speeds.ts";
import { CORRUPTION } from "../model/events.ts";
import { NO_EVENT } from "../model/measurement.ts";
import { isWaiting } from "../model/outcome.ts";
import { measuredId } from "../model/rule.ts";
import { isInTheWay } from "./looks.ts";
import type { SpeedChange } from "./steps.ts";

export type TestVerdict =
  | { is: "passed"; waived: Check[] }
  | { is: "failed"; finding: Check; isCorruption: boolean }
  | { is: "slower"; finding: Check; isOfPair: boolean; gates: string[] }
  /** It could not be measured, which is no fault of its hardware. */
  | { is: "undecided"; why: Check | string };

/** A partner answers only for what is blamed on it, and is compared with no baseline. */
export function verdictIn(acceptance: Acceptance, gates: Gate[], node: string, isPartner: boolean): TestVerdict {
  const ids = [...gates, ...(isPartner ? [] : [baseline])].map(({ id }) => id);
  const standings = acceptance.gates.filter(({ gate }) => ids.includes(gate.id));
  const cells = standings.map(({ gate, cells: all }) => ({ gate, ...(all.get(node) as Cell) }));
  const all = cells.flatMap(({ findings }) => findings);
  const causes = causesOf({ findings: all, targets: acceptance.targets });
  const isOfSpeed = ({ gate }: Check): boolean => gate === baseline.id;

  const corruption = all.find(({ check }) => check === CORRUPTION);
  // A test that was cut short goes on where it was, and what failed before the cut has still failed.
  const isItsFault = (check: Check): boolean =>
    (isFailure(check) || check.check === INTERMITTENT) && !isOfSpeed(check) && (!isPartner || check.node === node);
  const failure = corruption ?? causes.find(isItsFault) ?? all.find(isItsFault);
  if (failure) return { is: "failed", finding: failure, isCorruption: !!corruption };
  const pairGates = gates.flatMap(({ id, kind }) => (kind === "group" ? id : []));
  const isOfPair = ({ like = "" }: Check): boolean => pairGates.includes(like);
  const drops = all.filter((check) => check.check === REGRESSION && isFailure(check));
  const [drop] = drops.sort((a, b) => Number(b.observed) - Number(a.observed));
  const slowerAt = distinct(drops.map(({ like = "" }) => like));
  if (drop) return { is: "slower", finding: drop, isOfPair: drops.every(isOfPair), gates: slowerAt };

  // A batch has other pairs than the whole unit had, within its leaves or across them. A baseline may have had none.
  const isHarmless = (check: Check): boolean =>
    (check.check === NOT_COMPARABLE &&
      [OTHER_PARTS, NO_RESULT_BEFORE].includes(String(check.observed)) &&
      isOfPair(check)) ||
    (check.check === INTERMITTENT && isOfSpeed(check));
  const open = [...causes, ...all].find((check) => isInTheWay(check) && !isHarmless(check));
  if (open) return { is: "undecided", why: open };
  const unmeasured = cells.find(({ status }) => isWaiting(status) || status === "error" || status === "fail");
  if (unmeasured) return { is: "undecided", why: `${unmeasured.gate.id} has no result: ${unmeasured.reason}` };
  return { is: "passed", waived: causes.filter((check) => statusOf(check) === "waived") };
}

export function speedChangesIn(acceptance: Acceptance, node: string): SpeedChange[] {
  const speeds = comparisonOf(narrowed(acceptance, [node]))?.cohorts[0]?.speeds ?? [];
  return speeds.map(({ title, medianPercent, worstPercent }) => ({ title, medianPercent, worstPercent }));
}

/** Those that a watch saw, whether they fail or not. */
export function xidsInWatch({ gates }: Acceptance, node: string): string[] {
  const checks =
    gates
      .find(({ gate }) => gate === recheck)
      ?.cells.get(node)
      ?.result?.checks() ?? [];
  const seen = checks.filter(
    ({ rule, observed }) => measuredId(rule) === "gpu.xid" && observed && observed !== NO_EVENT,
  );
  return distinct(seen.map(({ observed, part }) => `${observed}${part ? ` on ${part}` : ""}`));
}
