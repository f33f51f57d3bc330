import { resolve } from "node:path";
import { systemClock } from "../ladder/clock.ts";
import { InputError } from "../ladder/input-error.ts";
import type { LoadedInventory } from "../ladder/inventory/load.ts";
import { readSources, wholeMask } from "../ladder/inventory/private-text.ts";
import type { RolloutSettings } from "../ladder/inventory/rollout.ts";
import { type Acceptance, judgeRecord } from "../ladder/judge/acceptance.ts";
import { readRecord } from "../ladder/record/read.ts";
import { withContext } from "../ladder/remote/kubernetes/kubectl.ts";
import { earlierRollout, type RolloutFolder, withRollout } from "../ladder/rollout/folder.ts";
import { forecast } from "../ladder/rollout/forecast.ts";
import { batchPlan } from "../ladder/rollout/gates.ts";
import { Hosts } from "../ladder/rollout/hosts.ts";
import { Journal } from "../ladder/rollout/journal.ts";
import { checkAgainst, rolloutRequestOf } from "../ladder/rollout/request.ts";
import { runRollout } from "../ladder/rollout/rollout.ts";
import { withScheduler } from "../ladder/rollout/schedulers/kubernetes.ts";
import { realSite, schedulerOf } from "../ladder/rollout/site.ts";
import type { RolloutRequest } from "../ladder/rollout/steps.ts";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { ToolsFolders } from "../ladder/run/tools-folder.ts";
import { nearby } from "../reports/commands.ts";
import { reasonLine } from "../reports/finding-groups.ts";
import { changeRecordOf } from "../reports/rollout/change-record.ts";
import { writeChangeRecord } from "../reports/rollout/revision.ts";
import { announce } from "./publish.ts";
import { RolloutDisplay } from "./rollout-display.ts";
import { batchText, isAgreed, printForecast, stepsOf, targetText } from "./rollout-plan.ts";
import { exitCodeOfRollout, printEnding } from "./rollout-summary.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

export interface RolloutFlags {
  inventory: string;
  baseline?: string;
  out: string;
  nodes?: string;
  again?: string;
  dryRun?: boolean;
  yes?: boolean;
  detach?: boolean;
  pdf: boolean;
  json?: boolean;
  /** The words that go on with it, if they do not begin with `rollout`. */
  command?: string[];
}

interface Asked {
  inventory: LoadedInventory;
  settings: RolloutSettings;
  request: RolloutRequest;
  baseline?: Acceptance;
}

function readFlags(flags: RolloutFlags): Asked {
  const inventory = loadInventory(flags.inventory);
  const { rollout: settings } = inventory;
  if (!settings) throw new InputError(`${flags.inventory} has no key \`rollout\`. docs/rollout.md has an example.`);
  const named = Object.entries({ "-i": flags.inventory, "--baseline": flags.baseline, "--out": flags.out });
  const words = flags.command ?? [
    "rollout",
    ...named.flatMap(([option, path]) => (path ? [option, nearby(path)] : [])),
  ];
  const command = [...words, ...(flags.nodes === undefined ? [] : ["--nodes", flags.nodes])];
  const request = rolloutRequestOf(inventory, settings, {
    nodes: flags.nodes,
    baseline: flags.baseline && resolve(flags.baseline),
    command,
  });
  return {
    inventory,
    settings,
    request,
    baseline: flags.baseline ? judgeRecord(readRecord(flags.baseline)) : undefined,
  };
}

async function carryOut(
  io: Io,
  terminal: Terminal,
  folder: RolloutFolder,
  asked: Asked,
  againList?: string,
): Promise<void> {
  const { inventory, settings, request, baseline } = asked;
  const { journal, header, path } = folder;
  const { plan } = inventory;
  const again = checkAgainst(journal, request, inventory, againList);
  const schedulerPlan = settings.scheduler === "kubernetes" ? await withContext(withScheduler(plan, settings)) : plan;
  const display = new RolloutDisplay(terminal, path);
  const stop = AbortSignal.any([io.interrupt, display.stopped]);
  const hosts = new Hosts(plan);
  const scheduler = schedulerOf(schedulerPlan, settings, header.id, hosts);
  const mask = wholeMask([plan], [settings.upgrade, settings.rollback ?? "", settings.rebootCommand]) ?? String;
  folder.onLine = (line) => display.step(line);
  const invocation = journal.lines.filter(({ step }) => step === "started").length + 1;
  display.started(`${plan.cluster}: rollout ${header.id} to ${targetText(settings)}. Times are UTC.`, invocation);
  try {
    await runRollout(
      {
        ...{ id: header.id, plan: batchPlan(plan), settings, journal, baseline, stop, mask },
        site: realSite(inventory, folder, { scheduler, hosts }, stop, mask),
        reasonOf: (finding) => reasonLine(finding),
        tell: (batch, text) => display.tellOf(batch, text),
      },
      request,
      again,
    );
  } finally {
    await hosts.close();
    display.close();
  }
}

export async function rollout(io: Io, flags: RolloutFlags): Promise<number> {
  const asked = readFlags(flags);
  const { inventory, settings, request, baseline } = asked;
  const { plan } = inventory;
  const terminal = new Terminal(flags.json ? io.stderr : io.stdout);
  const earlier = earlierRollout(flags.out, plan.cluster);
  const journal = earlier?.journal ?? new Journal([], () => {}, systemClock);
  const again = checkAgainst(journal, request, inventory, flags.again);
  const ahead = forecast(batchPlan(plan), settings, request, journal, { baseline, again });

  if (flags.dryRun) {
    const scheduler = schedulerOf(withScheduler(plan, settings), settings, earlier?.header.id ?? "ID", new Hosts(plan));
    const batches = ahead.batches.map((batch) => ({ ...batch, steps: stepsOf(batch, settings, request, scheduler) }));
    if (flags.json)
      printJson(io, { batches, underWay: ahead.underWay, estimateSeconds: Math.round(ahead.seconds.whole) });
    for (const batch of flags.json ? [] : batches) {
      terminal.line(["heading", `# ${batchText(batch)}`]);
      for (const { what, commands } of batch.steps)
        terminal.line(["quiet", `## ${what}`], ...commands.map((one) => `\n${one}`));
      terminal.line();
    }
    printForecast(terminal, ahead, settings, again);
    return EXIT.passed;
  }

  // What a test would refuse is refused before a node is drained.
  readSources(plan);
  new ToolsFolders(plan);
  inventory.plan = await withContext(plan);
  if (!flags.yes && (ahead.batches.length || ahead.underWay.length)) {
    printForecast(terminal, ahead, settings, again);
    if (!(await isAgreed(io, terminal))) throw new InputError("Nothing was changed. Answer y, or give --yes.");
  }
  if (flags.detach) return (await import("./detach.ts")).detach(io, flags, ["--yes"]);
  return withRollout(flags.out, plan.cluster, async (folder) => {
    await carryOut(io, terminal, folder, asked, flags.again);
    const record = changeRecordOf(folder);
    const code = exitCodeOfRollout(folder, record);
    printEnding(terminal, record, code);
    terminal.line();
    const reports = announce(terminal, flags.out, await writeChangeRecord(folder, flags.pdf));
    if (flags.json) printJson(io, { ...record, reports });
    return code;
  });
}

/** `ladder report` on a rollout's folder. */
export function reportAgain(
  io: Io,
  path: string,
  flags: { inventory?: string; pdf: boolean; json?: boolean },
): Promise<number> {
  if (flags.inventory !== undefined) throw new InputError(`${path} is a rollout, whose record no inventory changes.`);
  return withRollout(path, undefined, async (folder) => {
    const reports = announce(
      new Terminal(flags.json ? io.stderr : io.stdout),
      path,
      await writeChangeRecord(folder, flags.pdf),
    );
    if (flags.json) printJson(io, { verdict: changeRecordOf(folder).verdict, reports });
    return flags.pdf && !reports.pdf ? EXIT.incomplete : EXIT.passed;
  });
}
