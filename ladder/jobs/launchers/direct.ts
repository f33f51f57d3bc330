// For programs that need no MPI: each host's script is started the way any command is. So it ends with its connection.

import { forEach, type NodeAccess, runOn } from "../../probes/run-on.ts";
import { Sheet } from "../../probes/sheet.ts";
import type { Target } from "../../probes/target.ts";
import type { Command } from "../../remote/batch-script.ts";
import type { Scripts } from "../workload.ts";
import { type Collector, type Launcher, type Order, type RunningJob, runningWhile } from "./launcher.ts";

export function commandOn(host: Target, { hosts, program, seconds }: Order<Scripts>): Command {
  return { name: `job on ${host.name}`, script: program.scriptOn(host, hosts), seconds };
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

export function directLauncher(access: NodeAccess): Launcher<Scripts> {
  return {
    start: async (order) =>
      runningWhile(
        access.stop,
        (cancelled) => forEach(access, order.hosts, (host) => runOn(access, host, [commandOn(host, order)], cancelled)),
        (sheets, collector) => collect(order, sheets, collector),
      ),
  };
}
