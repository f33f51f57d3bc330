// What a rollout is about to do: for --dry-run, and for the question before it starts.

import { createInterface } from "node:readline";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { pinsIn, type RolloutSettings } from "../ladder/inventory/rollout.ts";
import type { Forecast, PlannedBatch } from "../ladder/rollout/forecast.ts";
import type { Scheduler } from "../ladder/rollout/schedulers/scheduler.ts";
import type { RolloutRequest } from "../ladder/rollout/steps.ts";
import { pinName } from "../ladder/rollout/versions.ts";
import { count, elapsed } from "../ladder/wording.ts";
import type { Io, Terminal } from "./terminal.ts";

export function targetText({ versions }: Pick<RolloutSettings, "versions">): string {
  return pinsIn(versions)
    .map((pin) => `${pinName(pin)} ${pin.version}`)
    .join(", ");
}

export interface BatchStep {
  what: string;
  commands: string[];
}

function siteStep(which: "upgrade" | "rollback" | "reboot", settings: RolloutSettings, lead = ""): BatchStep {
  const where = settings.onController.includes(which) ? "on this machine, once for each node" : "on each node";
  return {
    what: `${lead}${which}, ${where}`,
    commands: [(which === "reboot" ? settings.rebootCommand : settings[which]) ?? ""],
  };
}

export function stepsOf(
  batch: PlannedBatch,
  settings: RolloutSettings,
  request: RolloutRequest,
  scheduler: Scheduler,
): BatchStep[] {
  const { drain, reserve, unreserve, release } = scheduler.describe(batch.number, [
    ...batch.nodes,
    ...(batch.partner ? [batch.partner] : []),
  ]);
  return [
    { what: `drain, and wait up to ${settings.deadlines.drain} until nothing runs`, commands: drain },
    siteStep("upgrade", settings),
    ...(settings.reboot ? [siteStep("reboot", settings)] : []),
    {
      what: "confirm the versions, climb the gates, and compare with the baseline",
      commands: [...reserve, `# ${request.gates.join(", ")}`, ...unreserve],
    },
    settings.rollback
      ? siteStep("rollback", settings, "only if a node fails: ")
      : { what: "a node that fails stays drained, since there is no rollback", commands: [] },
    { what: `watch for ${settings.watch}, and return what has passed`, commands: release },
  ];
}

export function batchText({ number, nodes, partner, isCanary }: PlannedBatch): string {
  return `Batch ${number}${isCanary ? ", the canary" : ""}: ${toHostlist(nodes)}${partner ? `, with ${partner} drained as its partner` : ""}`;
}

export function printForecast(
  terminal: Terminal,
  forecast: Forecast,
  settings: RolloutSettings,
  again: string[],
): void {
  const { batches, underWay, withoutBaseline, seconds, isTestMeasured } = forecast;
  const nodes = batches.flatMap((batch) => batch.nodes);
  if (underWay.length) terminal.line(`It carries on with ${toHostlist(underWay)}, which is drained.`);
  if (again.length) terminal.line(["warn", `It runs the upgrade a second time on ${toHostlist(again)}.`]);
  if (!nodes.length) return;
  terminal.line(
    `It brings ${toHostlist(nodes)} to ${targetText(settings)}, in ${count(batches.length, "batch", "batches")}, with at most ${settings.maxOut} nodes drained. It halts ${settings.budget ? `once ${settings.budget + 1} nodes have failed` : "at the first node that fails"}.`,
  );
  if (settings.scheduler === "none")
    terminal.line([
      "warn",
      "With no scheduler, nothing keeps new work off a node. It waits only for the GPUs to be idle.",
    ]);
  if (settings.allow.length) terminal.line(["warn", `The inventory allows it to: ${settings.allow.join(", ")}.`]);
  if (withoutBaseline.length) terminal.line(`It first takes a baseline of ${toHostlist(withoutBaseline)}.`);
  terminal.line(
    `Estimate: ${elapsed(seconds.whole * 1000)}, and the wait for jobs. That assumes ${elapsed(seconds.upgrade * 1000)} to upgrade${settings.reboot ? " and reboot" : ""}, and ${elapsed(seconds.test * 1000)} to test${isTestMeasured ? ", as in the baseline" : ""}.`,
  );
}

/** An input that ends, or Ctrl-C, is a no. */
export async function isAgreed(io: Io, terminal: Terminal): Promise<boolean> {
  const input = io.stdin?.();
  if (!input) return false;
  terminal.stream.write("Go on? [y/N] ");
  const lines = createInterface({ input, terminal: false, signal: io.interrupt });
  for await (const answer of lines) {
    lines.close();
    return /^y(es)?$/i.test(answer.trim());
  }
  terminal.line();
  return false;
}
