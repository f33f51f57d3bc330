// A soak's results are kept node by node. This makes the findings of a job, or of a rack, read as one.

import { cached, groupBy, withFreshKeys } from "../collections.ts";
import { activeNodes, type Plan, placeOf } from "../inventory/plan.ts";
import { SOAK } from "../jobs/soak/checks.ts";
import { count } from "../wording.ts";
import { type Check, type Judged, worstCheck } from "./check.ts";
import type { ByNode } from "./judge-results.ts";

function isHot({ check }: Check): boolean {
  return check === SOAK.temperature;
}

/** The finding that a result has not had its time. It is no error, only work to do. */
export function timeOwed({ findings }: Judged): Check | undefined {
  return findings.find(({ check }) => check === SOAK.time);
}

export class SoakFindings {
  private readonly ofJobs = new Map<string, Check>();
  /** By node, where others of its rack are hot too. */
  private readonly rackAdvice = new Map<string, string>();

  constructor(plan: Plan, current: ByNode) {
    for (const [rack, nodes] of groupBy(activeNodes(plan), (node) => placeOf(node).rack)) {
      const hot = nodes.filter(({ name }) => current(name)?.findings.some(isHot));
      const advice = `In rack ${rack}, ${hot.length} of ${count(nodes.length, "node")} run hot. Check that rack's cooling: its inlet temperature, airflow or coolant flow.`;
      for (const { name } of rack && hot.length > 1 ? hot : []) this.rackAdvice.set(name, advice);
    }
  }

  of(node: string, result: Judged): Check[] {
    const hottest = worstCheck(result.findings.filter(isHot));
    // A GPU may be slow both in one segment and over all of them.
    const others = withFreshKeys(
      result.findings.filter((check) => !isHot(check) && check !== timeOwed(result)),
      ({ check, part, outcome }) => [`${check} ${part} ${outcome}`],
    );
    return [
      ...others.map((one) => (one.node ? one : cached(this.ofJobs, `${one.check} ${one.part} ${one.when}`, () => one))),
      ...(hottest ? [{ ...hottest, remedy: this.rackAdvice.get(node) ?? hottest.remedy }] : []),
    ];
  }
}
