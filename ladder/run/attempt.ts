import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Clock, systemClock } from "../clock.ts";
import { recheck } from "../gates/catalogue.ts";
import type { LoadedInventory } from "../inventory/load.ts";
import { type Plan, whereIn } from "../inventory/plan.ts";
import { type Acceptance, Judge } from "../judge/acceptance.ts";
import type { Standing } from "../judge/cells.ts";
import { isOnlyAboutAnEdit } from "../judge/notes.ts";
import type { Verdict } from "../model/outcome.ts";
import type { NodeAccess } from "../probes/run-on.ts";
import type { AcceptanceRecord } from "../record/entries.ts";
import { AttemptWriter } from "../record/write.ts";
import { Cluster } from "../remote/cluster.ts";
import { checkOpenFiles } from "../remote/open-files.ts";
import { askedVerdict } from "./asked-verdict.ts";
import { climb } from "./climb.ts";
import { type Measurer, measurerOver } from "./measurer.ts";
import type { Progress } from "./progress.ts";
import type { Request } from "./request.ts";
import { headOf } from "./request.ts";
import { ToolsFolders } from "./tools-folder.ts";

/** What one attempt came to. */
export interface Attempted {
  acceptance: Acceptance;
  /** The verdict on what was asked for, which says nothing about the rest of the acceptance. */
  asked: Verdict;
  /** The ids of the gates that measured something. */
  measured: string[];
  interrupted: boolean;
}

export interface Surroundings {
  progress: Progress;
  interrupt: AbortSignal;
  clock?: Clock;
  /** Stands between the run and the nodes, so that a benchmark can give days of answers in minutes. */
  through?(real: Measurer): Measurer;
}

/** A scheduler usually kills a job 30 s after SIGTERM, and the report must be written by then. */
const CLOSING_MS = 15_000;

function accessFor(plan: Plan, { progress, interrupt }: Surroundings): NodeAccess {
  const failure = new AbortController();
  const stop = AbortSignal.any([interrupt, failure.signal]);
  const closing = new AbortController();
  stop.addEventListener("abort", () => setTimeout(() => closing.abort(), CLOSING_MS).unref());
  setMaxListeners(0, stop, closing.signal);
  const cluster = new Cluster(plan, progress);
  return { plan, cluster, stop, closing: closing.signal, abort: () => failure.abort() };
}

/** Runs one attempt, and adds it to the record. It prints nothing. The caller holds the folder's lock. */
export async function runAttempt(
  record: AcceptanceRecord,
  inventory: LoadedInventory,
  request: Request,
  surroundings: Surroundings,
): Promise<Attempted> {
  const { plan } = inventory;
  const { progress, interrupt, clock = systemClock, through = (real: Measurer) => real } = surroundings;
  const folders = new ToolsFolders(plan);
  checkOpenFiles(plan, request.nodes.length);
  const writer = new AttemptWriter(record, inventory, headOf(request), clock);
  progress.started(writer.attempt.number, request.nodes.length);
  if (plan.kubernetes) progress.notice(`${whereIn(plan.kubernetes)}.`);
  if (isOnlyAboutAnEdit(writer.attempt, record.attempts))
    progress.notice("The inventory was edited, so the note explains no failure. Record a repair with `ladder note`.");
  const judge = new Judge(record, plan, clock);
  const access = accessFor(plan, surroundings);
  try {
    await climb(
      { ...access, measurer: through(measurerOver(access, folders, writer, progress)), writer, judge, progress },
      request,
    );
  } finally {
    await access.cluster.close();
  }
  // Closed sockets give back their memory only in a later turn of the event loop, and judging needs it.
  await sleep(1);
  writer.end(interrupt.aborted);
  const acceptance = judge.judge();
  const touched = new Set(
    writer.attempt.entries.flatMap((entry) =>
      entry.kind === "scan" && entry.routine
        ? []
        : "gate" in entry
          ? entry.gate
          : entry.kind === "reading" && entry.closes
            ? recheck.id
            : [],
    ),
  );
  // The run's reading may have given a gate a result that nobody asked for.
  const hasFreshResult = ({ gate, cells }: Standing): boolean =>
    gate.kind === "reading" && [...cells.values()].some(({ result }) => result?.attempt === writer.attempt.number);
  const measured = acceptance.gates.flatMap((standing) =>
    touched.has(standing.gate.id) || hasFreshResult(standing) ? standing.gate.id : [],
  );
  const asked = askedVerdict(acceptance, request, measured);
  const interrupted = interrupt.aborted;
  return { acceptance, measured, interrupted, asked: interrupted && asked !== "fail" ? "incomplete" : asked };
}
