import { chmodSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { groupBy } from "../ladder/collections.ts";
import { InputError } from "../ladder/input-error.ts";
import { durationSeconds } from "../ladder/inventory/duration.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import { selectNodes } from "../ladder/inventory/nodes.ts";
import type { Plan } from "../ladder/inventory/plan.ts";
import { type Check, isFault, isOpen, statusOf } from "../ladder/judge/check.ts";
import type { Health } from "../ladder/judge/health.ts";
import type { Verdict } from "../ladder/model/outcome.ts";
import { checkOpenFiles } from "../ladder/remote/open-files.ts";
import { fromWithin, ownName, withoutLoad } from "../ladder/run/check-plans.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { quickLook } from "../ladder/run/quick-look.ts";
import { count } from "../ladder/wording.ts";
import { findingJson } from "../reports/exports/finding.ts";
import { prometheusText } from "../reports/exports/prometheus.ts";
import { reasonLine } from "../reports/finding-groups.ts";
import { EXIT, exitCodeOf, type Io, printJson, Terminal } from "./terminal.ts";

interface CheckFlags {
  inventory: string;
  nodes?: string;
  local?: boolean;
  deadline: string;
  allowUnmeasured?: boolean;
  prometheus?: string;
  json?: boolean;
}

/** Checks may overlap, so each has a draft of its own. Its name must not end in .prom. */
function replaceFile(path: string, text: string): void {
  const draft = `${path}.${process.pid}.new`;
  try {
    writeFileSync(draft, text, { flush: true });
    chmodSync(draft, 0o644);
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}

function tallyOf({ nodes }: Health): Record<"passed" | "failed" | "incomplete", string[]> {
  const those = (...verdicts: Verdict[]): string[] =>
    [...nodes].flatMap(([node, { verdict }]) => (verdicts.includes(verdict) ? node : []));
  return { passed: those("pass", "pass-with-exceptions"), failed: those("fail"), incomplete: those("incomplete") };
}

function weightOf(check: Check): number {
  return isFault(check) ? 3 : check.mishap ? 2 : Number(check.outcome === "error");
}

/**
 * The gravest first. On a failed node, values that could not be read are left out. The same value on many parts is one
 * line.
 */
function faultsIn({ findings, nodes }: Health): Check[] {
  const open = findings.filter(
    (one) => isOpen(one) && !(one.observed === null && nodes.get(one.node ?? "")?.verdict === "fail"),
  );
  const alike = groupBy(open, ({ node, check, observed, limit }) => JSON.stringify([node, check, observed, limit]));
  return [...alike.values()]
    .map(([first, ...others]) => ({
      ...(first as Check),
      ...(others[0] && { part: `${first?.part} and ${others.length} more` }),
    }))
    .sort((a, b) => weightOf(b) - weightOf(a));
}

/**
 * Only a terminal gets the summary line: cron mails whatever is printed, and a script takes the first line as its
 * reason.
 */
function printHealth(io: Io, health: Health, { siteChecks }: Plan): void {
  const isOfSite = ({ gate }: Check): boolean => siteChecks.some(({ id }) => id === gate);
  const terminal = new Terminal(io.stdout);
  for (const fault of faultsIn(health))
    terminal.line([statusOf(fault), `${fault.node}: `], reasonLine(fault, isOfSite(fault) ? fault.quote : undefined));
  if (!io.stdout.isTTY) return;
  const { passed, failed, incomplete } = tallyOf(health);
  const warnings = health.findings.filter((one) => !isOpen(one)).length;
  terminal.line(
    [health.verdict, `${passed.length} of ${count(health.nodes.size, "node")} healthy.`],
    failed.length ? ` Failed: ${toHostlist(failed)}.` : "",
    incomplete.length ? ` Not fully measured: ${toHostlist(incomplete)}.` : "",
    ["quiet", warnings ? ` --json also has ${count(warnings, "warning or waiver", "warnings or waivers")}.` : ""],
  );
}

export async function check(io: Io, flags: CheckFlags): Promise<number> {
  const began = io.startedAt ?? Date.now();
  const seconds = durationSeconds(flags.deadline);
  const whole = withoutLoad(loadInventory(flags.inventory).plan);
  const hostlist = flags.nodes ?? (flags.local ? ownName(whole) : undefined);
  const selected = hostlist === undefined ? whole.nodes : selectNodes(hostlist, whole.nodes);
  const nodes = selected.filter(({ excluded }) => !excluded).map(({ name }) => name);
  const [first, second] = nodes;
  if (!first) throw new InputError(`${hostlist} is excluded in the inventory`);
  if (flags.local && second) throw new InputError("--local reads only this machine, so --nodes takes one name");
  const plan = flags.local ? fromWithin(whole, first) : whole;
  checkOpenFiles(plan, nodes.length);

  // The judge is loaded while the tools run.
  const [looks, { judgeHealth }] = await Promise.all([
    quickLook(plan, nodes, io.interrupt, { began, seconds }),
    import("../ladder/judge/health.ts"),
  ]);
  const health = judgeHealth(plan, looks, new Date());
  const { verdict, findings } = health;
  if (flags.json) {
    const listed = findings.map((cause) => ({
      ...findingJson(cause),
      quote: cause.quote,
      also: cause.also.map(findingJson),
    }));
    printJson(io, { verdict, cluster: plan.cluster, nodes: tallyOf(health), findings: listed });
  } else printHealth(io, health, plan);
  if (io.interrupt.aborted) return verdict === "fail" ? EXIT.failed : EXIT.incomplete;
  try {
    if (flags.prometheus)
      replaceFile(flags.prometheus, prometheusText(health, plan.cluster, new Date(began), new Date()));
  } catch (error) {
    // A full disk must neither drain a healthy node nor hide a fault.
    new Terminal(io.stderr).line(`--prometheus: ${flags.prometheus} was not written: ${(error as Error).message}`);
  }
  return verdict === "incomplete" && flags.allowUnmeasured && !health.hasBadSign ? EXIT.passed : exitCodeOf(verdict);
}
