import { cached, groupBy, withFreshKeys } from "../../collections.ts";
import { rulesOf } from "../../gates/catalogue.ts";
import { whyNoFabric } from "../../gates/fabric.ts";
import type { Gate } from "../../gates/gate.ts";
import { activeNode, activeNodes, type Spec, specOf } from "../../inventory/plan.ts";
import type { Fabric } from "../../model/fabric.ts";
import type { Measurement } from "../../model/measurement.ts";
import { worstStatus } from "../../model/outcome.ts";
import { subjectKey } from "../../model/subject.ts";
import { SWITCH_GROWTH } from "../../rules/switch-counters.ts";
import { applyRules } from "../apply-rules.ts";
import { type Check, failuresAmong, isFinding, type Judged, statusOf, stops } from "../check.ts";
import { toFindings } from "../findings.ts";
import { Fleet } from "../fleet.ts";
import type { ByNode } from "../judge-results.ts";
import type { Terms } from "../terms.ts";
import { measureFabric, plannedLinks } from "./measure.ts";
import type { Scan } from "./scans.ts";

const HELD = "the fabric has a fault, and no node is to blame";

/** What a gate judges of each fabric of a scan. Growth under load is `recheck`'s. */
function measured(gate: Gate, scan: Scan, { plan }: Terms, group: string): Measurement[][] {
  const { fabrics, earlier, entry } = scan;
  if (gate.kind === "window") return fabrics.map(({ grown }) => grown);
  const isScanned = (node: (typeof plan.nodes)[number]): boolean => {
    const own = specOf(plan, node);
    return (
      scan.nodes.has(node.name) || !!whyNoFabric({ spec: own, railChoice: { names: [], linkLayer: own.linkLayer } })
    );
  };
  const specOn = ({ reader }: Fabric): Spec => specOf(plan, activeNode(plan, reader) ?? { group });
  const planned = plannedLinks(
    fabrics.map(({ layout }) => layout),
    plan,
    activeNodes(plan).every(isScanned),
  );
  return fabrics.map(({ layout, fabric, grown }, index) =>
    measureFabric(layout, fabric, plan, specOn(fabric), earlier).concat(
      entry.afterLoad ? [] : grown,
      index ? [] : planned,
    ),
  );
}

/** Of each id, the measurement that stands for all in a node's list of checks. */
function lowestOfEach(measurements: Measurement[]): Measurement[] {
  return [...groupBy(measurements, ({ id }) => id).values()].map((same) =>
    same.reduce((lowest, one) => (Number(one.value) < Number(lowest.value) ? one : lowest)),
  );
}

/** One scan, judged once for all its nodes. Each finding is in the results of the nodes that it holds up, and blames none. */
export function judgeScan(gate: Gate, scan: Scan, terms: Terms): ByNode {
  const { plan, exceptions, mask } = terms;
  const { attempt, seq, at, nodes } = scan.entry;
  const active = nodes.filter((node) => activeNode(plan, node));
  const first = activeNode(plan, active[0] ?? "");
  if (!first) return () => undefined;
  const growthIds = Object.values(SWITCH_GROWTH);
  const rules = rulesOf(gate, specOf(plan, first), plan).filter(
    ({ id }) => gate.kind === "scan" || growthIds.includes(id),
  );
  const all = measured(gate, scan, terms, first.group);
  const versions = all.flat().filter(({ like }) => like);
  const peers = new Fleet([{ node: "", measurements: versions }]);

  function judge(pick: (own: Measurement[]) => Measurement[], findingsOnly = false): Check[] {
    return all.flatMap((own, index) => {
      const context = {
        gate: gate.id,
        node: null,
        evidence: scan.fabrics[index]?.fabric.evidence,
        mask,
        peers,
        isSkipped: () => false,
      };
      return (
        applyRules(pick(own), rules, context, findingsOnly)
          // A pin's model may be on another fabric.
          .filter(({ absent }) => !absent || (findingsOnly && scan.fabrics.length === 1))
          .map((check) => exceptions.waive({ ...check, hosts: scan.hostsOf(check.subject) }))
          .filter(({ check, hosts = [] }) => !exceptions.skipsCheck(gate.id, check, hosts))
      );
    });
  }

  const found = judge((own) => own, true);
  const failures = failuresAmong(found, { attempt, seq });
  const findings = toFindings(found);
  const byNode = <T>(items: T[], checkOf: (item: T) => Check): Map<string, T[]> => {
    const own = new Map<string, T[]>();
    for (const item of items) for (const node of checkOf(item).hosts ?? []) cached(own, node, () => []).push(item);
    return own;
  };
  const [findingsOn, failuresOn] = [byNode(findings, (check) => check), byNode(failures, ({ check }) => check)];
  let typical: Check[] | undefined;
  const judged = new Map<string, Judged>();

  return (node) =>
    activeNode(plan, node) &&
    cached(judged, node, () => {
      const own = findingsOn.get(node) ?? [];
      const isHeld = own.some(stops);
      return {
        ...{ attempt, seq, at, recipes: {}, findings: own, failures: failuresOn.get(node) ?? [] },
        evidence: scan.fabrics[0]?.fabric.evidence,
        status: isHeld ? "blocked" : worstStatus([...own.map(statusOf), "pass"]),
        held: isHeld ? HELD : undefined,
        checks() {
          typical ??= withFreshKeys(
            judge(lowestOfEach).filter((check) => !isFinding(check)),
            ({ check }) => [check],
          );
          return [...own, ...typical];
        },
        find: (check) =>
          judge((some) => some.filter((one) => one.id === check.check && subjectKey(one) === subjectKey(check)))[0],
      };
    });
}
