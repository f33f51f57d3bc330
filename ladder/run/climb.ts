import { setMaxListeners } from "node:events";
import { without } from "../collections.ts";
import { firmware } from "../gates/firmware.ts";
import type { Gate, Target } from "../gates/gate.ts";
import { recipeOf } from "../gates/ladder.ts";
import type { Measurement } from "../gates/measurement.ts";
import { recheck } from "../gates/recheck.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import type { LoadedInventory } from "../inventory/load.ts";
import { type Acceptance, Judge, type Standing } from "../judge/acceptance.ts";
import { stops } from "../judge/check.ts";
import { withBaseline } from "../judge/regression.ts";
import type { AcceptanceRecord } from "../record/entries.ts";
import { AttemptWriter } from "../record/write.ts";
import { Cluster } from "../remote/cluster.ts";
import { checkOpenFiles } from "../remote/open-files.ts";
import { readCounters, runRecheck, takeOverOpenLoads } from "./counters.ts";
import { runGroupGate } from "./group-gate.ts";
import { runNodeGate } from "./node-gate.ts";
import { describeRequest, type Request } from "./request.ts";
import { forEach, type Progress, type Session, storeEvidence, storeResult } from "./session.ts";
import { launcherProblem, missingTools, readNode } from "./survey.ts";
import { ToolsFolders } from "./tools-folder.ts";

export interface Climbed {
  acceptance: Acceptance;
  /** The ids of the gates that measured something. */
  measured: string[];
  interrupted: boolean;
}

interface Surveyed {
  evidence?: string;
  reached: boolean;
  /** What could be learnt of a node that was not reached. */
  measurements: Measurement[];
}

/** One attempt: the survey, then each gate on the nodes where it is due, then recheck. */
class Climb {
  private readonly surveys = new Map<string, Surveyed>();
  /** The selected nodes that nothing has stopped. */
  private climbing: string[];
  private stopped = false;
  /** The nodes that lack a program, by the gate that needs it. */
  private readonly lacking = new Map<string, string[]>();
  private acceptance!: Acceptance;

  constructor(
    private readonly session: Session,
    private readonly request: Request,
    private readonly folders: ToolsFolders,
  ) {
    this.climbing = request.nodes;
  }

  async run(): Promise<void> {
    const { session, request } = this;
    session.progress.begin("reading identities and versions", request.nodes.length, "node");
    const reached = await this.survey(request.nodes);
    if (session.stop.aborted) return;
    this.acceptance = session.judge();
    takeOverOpenLoads(session, this.acceptance, reached);
    if (session.counters.size) this.acceptance = session.judge();
    this.findMissingTools();
    await this.findLauncher();
    for (const gate of request.gates.filter(({ kind }) => kind !== "closing")) {
      // No load is applied in a run that cannot get to its end.
      const hopeless = !request.keepGoing && gate.load && this.lacking.size > 0;
      if (this.stopped || hopeless || session.stop.aborted) break;
      await this.climbGate(gate);
    }
    await this.close();
  }

  /** Returns the nodes that could be read. */
  private async survey(nodes: string[]): Promise<string[]> {
    const { session } = this;
    const fresh = new Set(nodes.filter((node) => !this.surveys.has(node)));
    await forEach(
      session,
      session.plan.nodes.filter(({ name }) => fresh.has(name)),
      async (node) => {
        const { sheet, facts } = await readNode(session, this.folders, node);
        const evidence = storeEvidence(session, `survey/${node.name}`, sheet);
        if (session.stop.aborted) return;
        const { measurements } = sheet;
        if (facts) session.writer.append({ kind: "survey", node: node.name, evidence, facts, measurements });
        this.surveys.set(node.name, {
          evidence,
          reached: !!facts,
          measurements: facts ? [] : structuredClone(measurements),
        });
        if (!this.acceptance) session.progress.advance(!facts);
      },
    );
    return nodes.filter((node) => this.surveys.get(node)?.reached);
  }

  private standing({ id }: Gate): Standing {
    return this.acceptance.gates.find(({ gate }) => gate.id === id) as Standing;
  }

  private target(node: string): Target {
    return this.acceptance.targets.get(node) as Target;
  }

  private dueAt(gate: Gate): string[] {
    const { cells } = this.standing(gate);
    const asked = new Set(this.request.askedAt(gate));
    return this.climbing.filter((node) => {
      const { due, status, result } = cells.get(node) ?? {};
      const leftOut =
        this.acceptance.history.terms.exceptions.gateSkip(gate.id, node) || (status === "not-applicable" && !result);
      return asked.has(node) && !leftOut && (due || this.request.again || !this.surveys.get(node)?.reached);
    });
  }

  /** A missing program is its gate's error, recorded and announced now rather than an hour in. */
  private findMissingTools(): void {
    for (const gate of this.request.gates) {
      const lacking = this.dueAt(gate)
        .filter((node) => this.surveys.get(node)?.reached)
        .flatMap((node) => {
          const sheet = missingTools(gate, this.target(node));
          return sheet ? { node, sheet } : [];
        });
      if (!lacking.length) continue;
      for (const { node, sheet } of lacking) storeResult(this.session, gate, this.target(node), sheet);
      const nodes = lacking.map(({ node }) => node);
      this.lacking.set(gate.id, nodes);
      this.session.progress.notice(
        `${gate.id} needs ${lacking[0]?.sheet.measurements[0]?.part}, which ${toHostlist(nodes)} lacks.`,
      );
    }
  }

  /** A launcher on a host of its own is no node's tool, so its absence is announced and stored with no result. */
  private async findLauncher(): Promise<void> {
    const gate = this.request.gates.find((one) => one.kind === "group" && this.dueAt(one).length);
    const problem = gate && (await launcherProblem(this.session));
    if (!problem) return;
    this.lacking.set(gate.id, this.lacking.get(gate.id) ?? []);
    this.session.progress.notice(`${gate.id} cannot run: ${problem}.`);
  }

  private async climbGate(gate: Gate): Promise<void> {
    const { session, request } = this;
    const due = this.dueAt(gate);
    // The survey is the firmware gate's measurement. A node that it could not read gets that error at its first gate.
    const fromSurvey = due.filter((node) => gate.id === firmware.id || !this.surveys.get(node)?.reached);
    for (const node of fromSurvey) {
      const { evidence, reached, measurements = [] } = this.surveys.get(node) ?? {};
      session.writer.append({
        kind: "result",
        gate: gate.id,
        node,
        recipe: recipeOf(gate, this.target(node)),
        ms: 0,
        evidence,
        asSurveyed: reached || undefined,
        measurements,
      });
    }
    const unfit = [...fromSurvey, ...(this.lacking.get(gate.id) ?? [])];
    const ready = without(due, unfit);
    if (gate.kind === "node" && ready.length)
      await runNodeGate(
        session,
        gate,
        ready.map((node) => this.target(node)),
        this.acceptance,
      );
    if (gate.kind === "group" && ready.length) {
      const reduced = request.named || request.keepGoing;
      await runGroupGate(session, gate, this.acceptance, {
        due: ready,
        climbing: without(this.climbing, unfit),
        reduced,
        survey: (nodes) => this.survey(nodes),
      });
    }
    if (due.length) this.acceptance = session.judge();
    const standing = this.standing(gate);
    if (!session.stop.aborted) session.progress.gateDone(standing, due.length);
    const halted = this.climbing.filter((node) => standing.cells.get(node)?.findings.some(stops));
    this.stopped = halted.length > 0 && !request.keepGoing;
    this.climbing = without(this.climbing, halted);
  }

  /** Recheck follows any load. Without load it runs when it is named, watched, or the only thing left. */
  private async close(): Promise<void> {
    const { session, request } = this;
    const finished = !this.stopped && !session.stop.aborted && (request.keepGoing || !this.lacking.size);
    const asked =
      request.gates.includes(recheck) &&
      (request.named ||
        this.dueAt(recheck).every((node) => this.standing(recheck).cells.get(node)?.status === "stale"));
    const idle = !finished ? [] : request.watchSeconds ? this.climbing : asked ? this.dueAt(recheck) : [];
    await forEach(session, idle, async (node) => {
      const problem = await readCounters(session, this.target(node), false);
      if (!problem || session.stop.aborted) return;
      session.writer.append({
        kind: "counters",
        node,
        load: false,
        watchSeconds: request.watchSeconds,
        measurements: [],
      });
      storeResult(session, recheck, this.target(node), problem);
    });
    if (!session.counters.size) return;
    await runRecheck(session, session.judge(), finished ? (request.watchSeconds ?? 0) : 0);
    this.acceptance = session.judge();
    session.progress.gateDone(this.standing(recheck), session.counters.size);
  }
}

/** A scheduler usually kills a job 30 s after SIGTERM, and the report must be written by then. */
const CLOSING_MS = 15_000;

/** Runs one attempt, and adds it to the record. The caller holds the folder's lock. */
export async function climb(
  record: AcceptanceRecord,
  inventory: LoadedInventory,
  request: Request,
  progress: Progress,
  interrupt: AbortSignal,
): Promise<Climbed> {
  const { plan } = inventory;
  const folders = new ToolsFolders(plan);
  checkOpenFiles(plan, request.nodes.length);
  const writer = new AttemptWriter(
    record,
    inventory,
    { kind: "run", note: request.note, request: describeRequest(request) },
    request.baseline,
  );
  const judge = new Judge(record, plan);
  const cluster = new Cluster(plan, (login) => progress.aside(login));
  const failure = new AbortController();
  const stop = AbortSignal.any([interrupt, failure.signal]);
  const closing = new AbortController();
  stop.addEventListener("abort", () => setTimeout(() => closing.abort(), CLOSING_MS).unref());
  setMaxListeners(0, stop, closing.signal);
  const session: Session = {
    plan,
    cluster,
    writer,
    progress,
    stop,
    closing: closing.signal,
    abort: () => failure.abort(),
    judge: () => withBaseline(judge.judge(writer.attempt.number), record.baseline),
    counters: new Map(),
    watchSeconds: request.watchSeconds,
  };
  try {
    await new Climb(session, request, folders).run();
  } finally {
    await cluster.close();
  }
  writer.end(interrupt.aborted);
  const measured = new Set(writer.attempt.entries.flatMap((entry) => ("gate" in entry ? entry.gate : [])));
  return {
    acceptance: withBaseline(judge.judge(), record.baseline),
    measured: [...measured],
    interrupted: interrupt.aborted,
  };
}
