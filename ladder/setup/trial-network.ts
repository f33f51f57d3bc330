// What would keep the gates links, fabric and rdma from measuring.

import { distinct } from "../collections.ts";
import { ladderOf, rulesOf } from "../gates/catalogue.ts";
import { FABRIC_SCAN, fabric, whyNoFabric } from "../gates/fabric.ts";
import type { Gate } from "../gates/gate.ts";
import { rdma } from "../gates/rdma.ts";
import { orderFor, runJob } from "../jobs/launchers/run-job.ts";
import { trialWrite } from "../jobs/rdma/workload.ts";
import { applyRules } from "../judge/apply-rules.ts";
import { type Check, stops } from "../judge/check.ts";
import type { Exceptions } from "../judge/exceptions.ts";
import { NO_PEERS } from "../judge/fleet.ts";
import { unitsOf } from "../judge/units.ts";
import { EVENT_RULES } from "../model/events.ts";
import { scanFrom } from "../probes/fabric.ts";
import type { NodeAccess } from "../probes/run-on.ts";
import type { Target } from "../probes/target.ts";
import { missingTools } from "../run/missing-tools.ts";
import { scanFabrics } from "../run/scan-fabrics.ts";

function readyFor(gate: Gate, targets: Target[], exceptions: Exceptions): Target[] {
  return targets.filter(
    (target) =>
      ladderOf(target.plan).includes(gate) &&
      !exceptions.gateSkip(gate.id, target.name) &&
      !missingTools(gate, target).length,
  );
}

/** By node: why its fabric, or the switches' counters or the subnet manager there, cannot be read. */
export async function tryScan(
  access: NodeAccess,
  targets: Target[],
  exceptions: Exceptions,
): Promise<[node: string, problem: string][]> {
  const readers = readyFor(fabric, targets, exceptions).filter(
    ({ name, ...node }) => !whyNoFabric(node) && !exceptions.skipsCheck(fabric.id, FABRIC_SCAN, [name]),
  );
  const { fabrics, unseen } = await scanFabrics(readers, targets, (rail, left) =>
    scanFrom(access, rail, left, access.stop, () => ""),
  );
  const inPart = fabrics.flatMap(({ reader, counts, manager, complaint }) =>
    [complaint, typeof counts === "string" && counts, manager && "problem" in manager && manager.problem].flatMap(
      (problem): [string, string][] => (problem ? [[reader, problem]] : []),
    ),
  );
  return [...[...unseen].map(([node, { problem }]): [string, string] => [node, problem]), ...inPart];
}

/** Two idle nodes of each unit write a few bytes on every rail, which tries the TCP ports and the GPUs' memory. */
export async function tryWrites(access: NodeAccess, idle: Target[], exceptions: Exceptions): Promise<Check[]> {
  const { plan } = access;
  const ready = new Map(readyFor(rdma, idle, exceptions).map((target) => [target.name, target]));
  const pairs = unitsOf(rdma, { plan, exceptions }).map(({ members }) =>
    members.flatMap((node) => ready.get(node) ?? []).slice(0, 2),
  );
  const found = pairs
    .filter(({ length }) => length > 1)
    .map(async (pair) => {
      const measurements = await runJob(access, orderFor(trialWrite(plan.rdma?.memory ?? "gpu"), pair), () => {});
      const rules = rulesOf(rdma, (pair[0] as Target).spec, plan).slice(0, EVENT_RULES.length);
      return applyRules(measurements ?? [], rules, {
        gate: rdma.id,
        node: null,
        peers: NO_PEERS,
        isSkipped: () => false,
      })
        .filter(stops)
        .map((check) => ({
          ...check,
          part: "ib_write_bw",
          hosts: distinct(check.node ? [check.node] : pair.map(({ name }) => name)),
        }));
    });
  return (await Promise.all(found)).flat();
}
