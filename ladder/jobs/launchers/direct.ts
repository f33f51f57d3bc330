// For programs that need no MPI: each host's script is started the way any command is. So it ends with its connection.

import { runsAsTenant } from "../../inventory/plan.ts";
import type { Measurement } from "../../model/measurement.ts";
import { forEach, type NodeAccess, runOn, troublesOn } from "../../probes/run-on.ts";
import { Sheet } from "../../probes/sheet.ts";
import { query, type Target } from "../../probes/target.ts";
import type { Command } from "../../remote/batch-script.ts";
import type { Scripts } from "../workload.ts";
import { type Collector, type Launcher, neverStarted, type Order, type RunningJob, runningWhile } from "./launcher.ts";

export function commandOn(host: Target, { hosts, program, seconds }: Order<Scripts>): Command {
  return { name: `job on ${host.name}`, place: "load", script: program.scriptOn(host, hosts), seconds };
}

async function collect(
  { hosts }: Order<Scripts>,
  sheets: Sheet[],
  { keep, readLog }: Collector,
): ReturnType<RunningJob["collect"]> {
  const sheet = new Sheet(sheets.flatMap(({ evidence }) => evidence));
  if (sheet.evidence.length) keep("hosts", sheet.evidence);
  for (const [index, own] of sheets.entries()) {
    const host = hosts[index] as Target;
    for (const { name } of own.evidence) own.read(name, (text) => readLog(host, text));
    sheet.measurements.push(...own.measurements.map((one) => ({ ...one, node: host.name })));
  }
  const [ran] = sheet.evidence;
  return { sheet, output: ran && { ran, named: [], whyNotLaunched: () => [] } };
}

async function reachLoad(access: NodeAccess, host: Target): Promise<Measurement[]> {
  const sheet = await runOn(access, host, [{ ...query(host, "load", ":"), place: "load" }], access.stop);
  if (sheet.evidence.length) sheet.read("load", () => {});
  return sheet.measurements;
}

export function directLauncher(access: NodeAccess): Launcher<Scripts> {
  return {
    async start(order) {
      // A host waits only so long for its peer, and a tenant's pod may take longer to answer.
      const troubles = await troublesOn(access, runsAsTenant(access.plan) ? order.hosts : [], (host) =>
        reachLoad(access, host),
      );
      if (troubles.length) return neverStarted(troubles);
      return runningWhile(
        access.stop,
        (cancelled) => forEach(access, order.hosts, (host) => runOn(access, host, [commandOn(host, order)], cancelled)),
        (sheets, collector) => collect(order, sheets, collector),
      );
    },
  };
}
