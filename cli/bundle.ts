import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import pLimit from "p-limit";
import { distinct } from "../ladder/collections.ts";
import { InputError } from "../ladder/input-error.ts";
import { selectNodes } from "../ladder/inventory/nodes.ts";
import type { Plan } from "../ladder/inventory/plan.ts";
import { wholeMask } from "../ladder/inventory/private-text.ts";
import { judgeRecord, narrowed } from "../ladder/judge/acceptance.ts";
import { latestAttempt } from "../ladder/record/entries.ts";
import { readRecord } from "../ladder/record/read.ts";
import { withAccess } from "../ladder/run/access.ts";
import { BUG_REPORT, collectFrom } from "../ladder/run/collect.ts";
import { bundleFiles, bundleSummary } from "../reports/bundle.ts";
import { nearby } from "../reports/commands.ts";
import { inventoryFor } from "./edited-inventory.ts";
import { EXIT, type Io, printJson, Terminal } from "./terminal.ts";

interface BundleFlags {
  nodes: string;
  out: string;
  collect?: boolean;
  inventory?: string;
  json?: boolean;
}

type Put = (path: string, data: string | Buffer) => void;

/** A bug report can take 100 MB of memory. */
const NODES_AT_ONCE = 4;

/** Returns what could not be had. A log may hold the private values of an `earlier` inventory too. */
function collect(plan: Plan, earlier: Plan[], nodes: string[], put: Put, stop: AbortSignal): Promise<string[]> {
  const mask = wholeMask([plan, ...earlier]) ?? String;
  return withAccess(plan, stop, async (access) => {
    const problems = await pLimit(NODES_AT_ONCE).map(nodes, async (node) =>
      (await collectFrom(access, node)).flatMap(({ name, text, problem }) => {
        if (text !== undefined && name === BUG_REPORT) put(`${node}/collected/${name}.gz`, gzipSync(mask(text)));
        else if (text !== undefined) put(`${node}/collected/${name}`, mask(text));
        return problem ? `${text ? "Only a part of" : "Not collected:"} ${name} of ${node}: ${mask(problem)}` : [];
      }),
    );
    return problems.flat();
  });
}

export async function bundle(io: Io, folder: string, flags: BundleFlags): Promise<number> {
  const out = resolve(flags.out);
  if (existsSync(out))
    throw new InputError(`${flags.out} exists, and is never overwritten. Name another file with --out.`);
  const beside = dirname(out);
  if (!existsSync(`${beside}/`)) throw new InputError(`--out: ${nearby(beside)} is no folder`);
  const record = readRecord(folder);
  if (/^(attempts|reports)(\/|$)/.test(relative(realpathSync(folder), realpathSync(beside))))
    throw new InputError(`--out: a file in ${nearby(beside)} would alter the acceptance's record. Name another place.`);
  const whole = judgeRecord(record);
  const nodes = selectNodes(flags.nodes, whole.plan.nodes).map(({ name }) => name);
  const acceptance = narrowed(whole, nodes);
  const { plan } = flags.inventory === undefined ? latestAttempt(record) : await inventoryFor(record, flags.inventory);
  if (flags.collect) selectNodes(flags.nodes, plan.nodes);
  const terminal = new Terminal(flags.json ? io.stderr : io.stdout);

  // Beside the archive, so that it gets its name only when it is whole.
  const work = mkdtempSync(join(beside, ".ladder-bundle-"));
  try {
    const name =
      basename(out)
        .replace(/\.t(ar\.)?gz$/, "")
        .replace(/^\W+|[^\w.-]+/g, "") || "bundle";
    const put: Put = (path, data) => {
      mkdirSync(dirname(join(work, name, path)), { recursive: true });
      writeFileSync(join(work, name, path), data);
    };
    for (const [path, text] of bundleFiles(acceptance)) put(path, text);
    if (flags.collect)
      new Terminal(io.stderr).line("Collecting from the nodes. nvidia-bug-report.sh takes a few minutes.");
    const earlier = distinct(record.attempts.map((attempt) => attempt.plan));
    const problems = flags.collect ? await collect(plan, earlier, nodes, put, io.interrupt) : [];
    const summary = bundleSummary(acceptance, whole, problems);
    put("summary.txt", summary);
    execFileSync("tar", ["-czf", ".archive", name], { cwd: work });
    renameSync(join(work, ".archive"), out);
    terminal.line(summary);
    if (problems.some((problem) => /sudo/.test(problem)))
      terminal.line([
        "warn",
        "Collecting needs root, or sudo with no password for nvidia-bug-report.sh, journalctl and ipmitool.",
      ]);
    terminal.line(`Bundle: ${nearby(out)}`);
    if (flags.json) printJson(io, { bundle: out, summary, problems });
    return problems.length ? EXIT.incomplete : EXIT.passed;
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}
