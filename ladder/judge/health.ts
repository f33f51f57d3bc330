// Is a node healthy now? One look at it, held to the rules of the gates that need no load. There is no history.

import { withFreshKeys } from "../collections.ts";
import { ladderOf, SHIPPED_GATES } from "../gates/catalogue.ts";
import type { Gate, NodeGate, ReadingGate } from "../gates/gate.ts";
import type { Plan } from "../inventory/plan.ts";
import { wholeMask } from "../inventory/private-text.ts";
import { BUSY, isToolTrouble, TOOL_ERROR } from "../model/events.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import { type Status, type Verdict, verdictOf, worstStatus } from "../model/outcome.ts";
import { PROBES } from "../probes/catalogue.ts";
import { isOfSetUp } from "../probes/smi-failures.ts";
import type { Target } from "../probes/target.ts";
import { type Cause, toCauses } from "./causes.ts";
import { statusOf } from "./check.ts";
import { Exceptions } from "./exceptions.ts";
import { type ByNode, judgeResults } from "./judge-results.ts";
import { type Result, viewOf } from "./results.ts";
import type { Terms } from "./terms.ts";

/** What a node showed, or why it could not be read. `ofSiteChecks` has their measurements by id. */
export type Look =
  | { target: Target; reading: Reading; ofSiteChecks?: Record<string, Measurement[]> }
  | { target?: undefined; troubles: Measurement[] };

export interface Health {
  verdict: Verdict;
  /** Each node's verdict, and its status at each gate. */
  nodes: Map<string, { verdict: Verdict; gates: Record<string, Status> }>;
  findings: Cause[];
  /** Whether something that could not be measured is itself a sign of trouble on its node. */
  hasBadSign: boolean;
}

/** No CUDA program is among them: its context would take memory from a job that is starting. */
export function gatesWithoutLoad(plan: Plan): (ReadingGate | NodeGate)[] {
  return ladderOf(plan).flatMap((gate) =>
    gate.kind === "reading" || (gate.kind === "node" && gate.ofTheSite && !gate.load) ? gate : [],
  );
}

function measuredAt(gate: Gate, look: Look, plan: Plan): Measurement[] | undefined {
  if (!look.target) return look.troubles;
  if (gate.kind !== "reading") return look.ofSiteChecks?.[gate.id];
  const view = viewOf(gate, look.reading, plan).filter(({ id }) => id !== BUSY);
  // A gate can do without some of its tools, but not without saying that one hung.
  return [
    ...view,
    ...look.reading.measurements.filter((one) => gate.reads.some(({ name }) => name === one.from) && isBadSign(one)),
  ];
}

const NEEDED = SHIPPED_GATES.flatMap((gate) => (gate.kind === "reading" ? gate.needs : []));

/** A tool that hung or crashed, or a needed one that is there and gave no answer. A slow BMC is common on a healthy node. */
function isBadSign(one: Measurement): boolean {
  const probe = PROBES.find(({ name }) => name === one.from);
  if (one.id !== TOOL_ERROR || !probe || probe.area === "bmc") return false;
  return !!one.mishap || ((!!probe.gpu || NEEDED.includes(probe)) && !isOfSetUp(one));
}

export function judgeHealth(plan: Plan, looks: Map<string, Look>, now: Date): Health {
  const exceptions = new Exceptions(plan, now);
  const judged = new Map<string, ByNode>();
  const terms: Terms = {
    plan,
    exceptions,
    mask: wholeMask([plan]),
    before(_, gate, node) {
      const build = looks.get(node)?.target;
      const earlier = [...judged].slice(0, [...judged.keys()].indexOf(gate));
      const failuresOf = (id: string) =>
        earlier.flatMap(([, of]) => of(node)?.failures ?? []).flatMap(({ check }) => (check.check === id ? check : []));
      return build && { build, failuresOf };
    },
  };
  for (const gate of gatesWithoutLoad(plan)) {
    const results = [...looks].flatMap(([node, look]): [string, Result][] => {
      const measurements = exceptions.gateSkip(gate.id, node) ? undefined : measuredAt(gate, look, plan);
      return measurements ? [[node, { node, attempt: 0, seq: 0, at: "", recipe: "", measurements }]] : [];
    });
    judged.set(gate.id, judgeResults(gate, new Map(results), terms));
  }

  const nodes: Health["nodes"] = new Map();
  const findings = [...looks.keys()].flatMap((node) => {
    const results = [...judged].map(([gate, of]) => ({ gate, result: of(node) }));
    const gates = results.map(({ gate, result }): [string, Status] => [gate, result?.status ?? "skipped"]);
    nodes.set(node, { gates: Object.fromEntries(gates), verdict: verdictOf(gates.map(([, status]) => status)) });
    // One command that failed is met again at each gate that needs it.
    return withFreshKeys(
      results.flatMap(({ result }) => result?.findings ?? []),
      ({ check, part, observed }) => (isToolTrouble({ id: check, value: null }) ? [`${part} ${observed}`] : []),
    );
  });
  const statuses = [...nodes.values()].flatMap(({ gates }) => Object.values(gates));
  return {
    verdict: verdictOf([worstStatus(findings.map(statusOf)), ...statuses]),
    nodes,
    hasBadSign: findings.some(({ node, mishap, command }) => {
      const look = looks.get(node ?? "");
      return (
        mishap || (look?.target && look.reading.measurements.some((one) => one.from === command && isBadSign(one)))
      );
    }),
    findings: toCauses(findings, (node) => looks.get(node)?.target),
  };
}
