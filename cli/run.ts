import { toHostlist } from "../ladder/inventory/hostlist.ts";
import type { Plan } from "../ladder/inventory/plan.ts";
import { readSources } from "../ladder/inventory/private-text.ts";
import { latestPlan } from "../ladder/record/read.ts";
import { withRecord } from "../ladder/record/write.ts";
import { baselineFor } from "../ladder/run/baseline.ts";
import { planRun } from "../ladder/run/dry-run.ts";
import { loadInventory, withSoak } from "../ladder/run/load-inventory.ts";
import { type Request, type RunOptions, resolveRequest } from "../ladder/run/request.ts";
import { acceptanceJson } from "../reports/exports/json.ts";
import { printAnswer } from "./answer.ts";
import { nextCommand, printNext } from "./next.ts";
import { EXIT, exitCodeOf, type Io, printJson, Terminal } from "./terminal.ts";

export interface RunFlags extends RunOptions {
  inventory: string;
  out: string;
  baseline?: string;
  dryRun?: boolean;
  detach?: boolean;
  pdf: boolean;
  json?: boolean;
}

function dryRun(io: Io, plan: Plan, request: Request, json: boolean | undefined): number {
  const steps = planRun(plan, request);
  const terminal = new Terminal(io.stdout);
  if (json) printJson(io, { steps });
  for (const { gate, nodes, commands } of json ? [] : steps) {
    terminal.line(["heading", `# ${gate} on ${toHostlist(nodes)}`]);
    for (const { name, script, seconds } of commands)
      terminal.line(["quiet", `## ${name}, within ${seconds} s\n`], script);
    terminal.line();
  }
  return EXIT.passed;
}

export async function run(io: Io, flags: RunFlags): Promise<number> {
  const inventory = withSoak(loadInventory(flags.inventory), flags.soak ?? latestPlan(flags.out)?.soak?.asked);
  const { plan } = inventory;
  const request = resolveRequest(plan, flags);
  if (flags.baseline) request.baseline = baselineFor(flags.out, flags.baseline);
  if (flags.dryRun) return dryRun(io, plan, request, flags.json);

  // A variable that is not set is refused before a folder is made.
  readSources(plan);
  if (plan.kubernetes)
    inventory.plan = await (await import("../ladder/remote/kubernetes/kubectl.ts")).withContext(plan);
  if (flags.detach) return (await import("./detach.ts")).detach(io, flags);
  // Loaded only now, so that bad input is refused without waiting for SSH and the reports' libraries.
  const [{ runAttempt }, { ProgressDisplay }, { publish }] = await Promise.all([
    import("../ladder/run/attempt.ts"),
    import("./progress.ts"),
    import("./publish.ts"),
  ]);
  const terminal = new Terminal(flags.json ? io.stderr : io.stdout);
  return withRecord(flags.out, plan.cluster, async (record) => {
    const progress = new ProgressDisplay(terminal, flags.out, plan.cluster);
    const interrupt = AbortSignal.any([io.interrupt, progress.stopped]);
    const attempt = runAttempt(record, inventory, request, { progress, interrupt });
    const attempted = await attempt.finally(() => progress.close());
    const { acceptance, asked, measured, interrupted } = attempted;
    if (interrupted) terminal.line(["warn", "\nInterrupted. What had finished is kept."]);
    else if (!measured.length && asked !== "incomplete")
      terminal.line("\nNothing was outstanding. --all measures everything again.");
    const answered = printAnswer(terminal, request, attempted);
    const reports = await publish(terminal, acceptance, flags.pdf);
    printNext(terminal, acceptance, answered);
    if (flags.json)
      printJson(io, { ...acceptanceJson(acceptance), asked, measured, next: nextCommand(acceptance), reports });
    return exitCodeOf(asked);
  });
}
