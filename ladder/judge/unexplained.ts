import type { Gate } from "../gates/gate.ts";
import { NEW_BOOT } from "../gates/growth.ts";
import { CORRUPTION } from "../gates/rule.ts";
import type { Change } from "./changes.ts";
import { type Check, isFault, type Judged, stops } from "./check.ts";
import type { History } from "./history.ts";
import type { Circumstances } from "./staleness.ts";

const INTERMITTENT = "history.intermittent";

/** One node's results at one gate. */
export interface Past {
  gate: Gate;
  node: string;
  result: Judged;
  earlier: Judged[];
}

/** The node itself, and where it was not to blame alone, the others of its job. */
function suspects({ node }: Past, failure: Judged, fault: Check): string[] {
  return fault.node ? [node] : [node, ...Object.keys(failure.recipes)];
}

function changedSince(
  failure: Judged,
  hosts: string[],
  counts: (change: Change) => boolean,
  { result }: Past,
  { changes }: Circumstances,
): boolean {
  return hosts.some((host) =>
    changes.get(host)?.some((change) => change.seq > failure.seq && change.seq < result.seq && counts(change)),
  );
}

function wentAway({ node, result }: Past, failure: Judged, fault: Check): Check {
  return {
    ...fault,
    check: INTERMITTENT,
    title: "Intermittent failure",
    node,
    outcome: "warn",
    observed: `${fault.check} failed on attempt ${failure.attempt} and passed on attempt ${result.attempt}, with no repair and no note`,
    unit: undefined,
    limit: "a repair between a failure and a pass",
    origin: "the record",
    remedy:
      "Treat it as a fault that comes and goes, and watch this part. If it was repaired, run the gate again with --note.",
  };
}

/** Corruption stays a failure until a part, firmware or software changes, or this very gate has measured again with a note. */
export function lingeringCorruption(past: Past, circumstances: Circumstances): Check[] {
  const { gate, result, earlier } = past;
  if (!earlier.length || result.findings.some(({ check }) => check === CORRUPTION)) return [];
  const noted = [...earlier, result].findLast(
    ({ attempt, status, held }) => circumstances.attempts[attempt - 1]?.note && status !== "error" && !held,
  );
  const isRepair = ({ kind, id }: Change): boolean =>
    kind === "hardware" || (gate.kind === "group" && (id === "nic.firmware" || id === "nic.guid"));
  for (const failure of earlier.filter(({ attempt }) => attempt >= (noted?.attempt ?? 0)).reverse()) {
    const fault = failure.findings.find(({ check }) => check === CORRUPTION);
    if (!fault || changedSince(failure, suspects(past, failure, fault), isRepair, past, circumstances)) continue;
    return [
      {
        ...fault,
        node: past.node,
        remedy: `${fault.remedy} After the repair, run this gate again with --note.`,
        observed: `${fault.observed} on attempt ${failure.attempt}, with no repair and no note since`,
      },
    ];
  }
  return [];
}

/** A failure that went away with no change, no note and no new limit was not repaired. A link that came back is no repair. */
export function intermittent(past: Past, history: History, circumstances: Circumstances): Check[] {
  const { gate, node, result, earlier } = past;
  if (!earlier.length || result.held || result.findings.some((check) => check.outcome === "fail" || stops(check)))
    return [];
  // A node that recheck could not reach, and that has restarted since, went down under the load.
  const faultOf = (one: Judged): Check | undefined => {
    const lost =
      gate.id === "recheck" && changedSince(one, [node], ({ kind }) => kind === "reboot", past, circumstances);
    const error = lost ? one.findings.find(stops) : undefined;
    return one.findings.find(isFault) ?? (error && { ...error, check: NEW_BOOT });
  };
  const failure = earlier.findLast(faultOf);
  const fault = failure && faultOf(failure);
  if (!failure || !fault || fault.check === CORRUPTION) return [];
  const hosts = suspects(past, failure, fault);
  const isRepair = ({ kind }: Change): boolean => kind !== "link" && (kind !== "reboot" || fault.check !== NEW_BOOT);
  const isExplained =
    circumstances.attempts
      .slice(failure.attempt, result.attempt)
      .some(
        ({ kind, note, number }) =>
          note &&
          (kind === "review" ||
            hosts.some((host) => circumstances.readings.get(host)?.some(({ attempt }) => attempt === number))),
      ) ||
    changedSince(failure, hosts, isRepair, past, circumstances) ||
    failure.recipes[node] !== result.recipes[node] ||
    !history.asJudgedNow(gate, failure.attempt).get(node)?.findings.some(stops);
  return isExplained ? [] : [wentAway(past, failure, fault)];
}
