import { setTimeout as sleep } from "node:timers/promises";
import { recheck } from "../gates/catalogue.ts";
import { fabric } from "../gates/fabric.ts";
import { type Gate, type NodeGate, runsLikeAJob } from "../gates/gate.ts";
import { LAUNCHER_TOOLS } from "../jobs/launchers/launcher.ts";
import { orderFor, runJob } from "../jobs/launchers/run-job.ts";
import { type Burnt, burnCommand, measureBurn } from "../jobs/soak/burn.ts";
import type { Workload } from "../jobs/workload.ts";
import { BUSY, TOOL_ERROR } from "../model/events.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import { CLOSING_PROBES } from "../probes/catalogue.ts";
import { scanFrom } from "../probes/fabric.ts";
import { noFacts } from "../probes/facts.ts";
import { idleGuard, wasIdle } from "../probes/idle.ts";
import { ask, probesFor, readingOf, turnsAtReading } from "../probes/reading.ts";
import { type NodeAccess, runOn, wasInterrupted } from "../probes/run-on.ts";
import type { Sheet } from "../probes/sheet.ts";
import { query, type Target } from "../probes/target.ts";
import type { Known } from "../probes/targets.ts";
import { LOCATE, locate } from "../probes/tools.ts";
import type { AttemptWriter } from "../record/write.ts";
import type { Evidence } from "../remote/batch.ts";
import type { Place } from "../remote/batch-script.ts";
import type { Progress } from "./progress.ts";
import { type FirstReading, readNodes } from "./read-nodes.ts";
import { type FabricScans, scanFabrics } from "./scan-fabrics.ts";
import type { ToolsFolders } from "./tools-folder.ts";

/** What some commands measured, and where their output is kept. */
export interface Taken {
  measurements: Measurement[];
  evidence?: string;
  ms: number;
  /** Ctrl-C cut the batch short. It holds what the finished commands measured. */
  interrupted?: boolean;
}

/** One node's burn in a soak. */
export interface Burn extends Burnt {
  measurements: Measurement[];
  /** It did not run to its end, through no fault that it shows: the connection broke, the GPUs were busy, or Ctrl-C. */
  isLost: boolean;
  /** Stores its output under this name. */
  keep(name: string): string | undefined;
}

/** Says whether a step's output is stored. Without one, all output is. A soak stores little of its own. */
type IsKept = (measured: Reading) => boolean;

/** All that a run does on the nodes. A step that was interrupted gives nothing, or says so. */
export interface Measurer {
  read(
    nodes: string[],
    known: Map<string, Known>,
    done: (first: FirstReading & { evidence?: string }) => void,
  ): Promise<void>;
  /** The reading that closes a load window. It is still taken for a while after Ctrl-C. */
  readAgain(target: Target, isKept?: IsKept): Promise<(Reading & { evidence?: string }) | undefined>;
  /** It holds no measurement if the node is idle. */
  checkIdle(gate: Gate, target: Target): Promise<Taken | undefined>;
  measure(gate: NodeGate, target: Target): Promise<Taken>;
  runJob(gate: Gate, workload: Workload, hosts: Target[], isKept?: IsKept): Promise<Taken | undefined>;
  burn(target: Target, seconds: number): Promise<Burn>;
  /** Ctrl-C ends it. */
  pause(seconds: number): Promise<void>;
  /** Scans the fabrics of these nodes' rails. After a load it is still done for a while after Ctrl-C. */
  scan(readers: Target[], known: Target[], isAfterLoad: boolean): Promise<FabricScans | undefined>;
  /** Why the host that the inventory names for the launcher cannot launch, if it names one. */
  launcherProblem(): Promise<string | undefined>;
}

export function measurerOver(
  access: NodeAccess,
  folders: ToolsFolders,
  writer: AttemptWriter,
  progress: Progress,
): Measurer {
  const { plan, stop, closing } = access;
  const jobs = new Map<Gate, number>();
  const inTurn = turnsAtReading(access);
  let scans = 0;

  function taken(name: string, { measurements, evidence }: Sheet): Taken {
    const ms = evidence.reduce((sum, command) => sum + command.ms, 0);
    return { measurements, ms, evidence: evidence.length ? writer.storeEvidence(name, evidence) : undefined };
  }

  function keeper(evidence: Evidence[]): Burn["keep"] {
    return (name) => (evidence.length ? writer.storeEvidence(name, evidence) : undefined);
  }

  return {
    read(nodes, known, done) {
      const paths = new Map<string, string>();
      const keep = (node: string, evidence: Evidence[]): void =>
        void paths.set(node, writer.storeEvidence(`survey/${node}`, evidence));
      const answered = (node: string, isReached: boolean): void => progress.advance(node, !isReached);
      return readNodes(access, nodes, { folders, known, keep, answered }, (first) =>
        done({ ...first, evidence: paths.get(first.node) }),
      );
    },

    async readAgain(target, isKept = () => true) {
      const output: Evidence[] = [];
      const probes = probesFor(target, CLOSING_PROBES);
      const answers = await ask(access, target, probes, closing, (all) => output.push(...all), inTurn);
      if (closing.aborted) return undefined;
      const reading = readingOf(target, answers);
      const isWanted = isKept(reading) && output.length > 0;
      return {
        ...reading,
        evidence: isWanted ? writer.storeEvidence(`${recheck.id}/${target.name}`, output) : undefined,
      };
    },

    pause: (seconds) => sleep(Math.min(seconds * 1000, 2 ** 31 - 1), undefined, { signal: stop }).catch(() => {}),

    async burn(target, seconds) {
      const sheet = await runOn(access, target, [idleGuard(target), burnCommand(target, seconds)], stop);
      const hasRun = sheet.evidence.length > 0 && wasIdle(sheet);
      const burnt = hasRun ? measureBurn(sheet, target, seconds) : { seconds: 0, gpus: [] };
      const isCutOff = sheet.evidence.some(({ ending }) => ending === "connection-lost" || ending === "interrupted");
      return {
        ...burnt,
        // A copy, so that the few words kept do not hold on to the whole text.
        measurements: structuredClone(sheet.measurements),
        isLost: isCutOff || !sheet.evidence.length || sheet.has(BUSY),
        keep: keeper(sheet.evidence),
      };
    },

    async checkIdle(gate, target) {
      const sheet = await runOn(access, target, [idleGuard(target)], stop);
      if (wasInterrupted(sheet, stop)) return undefined;
      return sheet.evidence.length && wasIdle(sheet)
        ? { measurements: [], ms: 0 }
        : taken(`${gate.id}/${target.name}`, sheet);
    },

    async measure(gate, target) {
      const place: Place = runsLikeAJob(gate) ? "load" : "host";
      const commands = gate.commands(target).map((command) => ({ ...command, place }));
      const sheet = await runOn(access, target, [...(gate.load ? [idleGuard(target)] : []), ...commands], stop);
      if (!sheet.has(TOOL_ERROR) && (!gate.load || wasIdle(sheet))) gate.measure(sheet, target);
      return { ...taken(`${gate.id}/${target.name}`, sheet), interrupted: wasInterrupted(sheet, stop) };
    },

    async runJob(gate, workload, hosts, isKept) {
      const number = (jobs.get(gate) ?? 0) + 1;
      jobs.set(gate, number);
      const folder = `${gate.id}/${String(number).padStart(4, "0")}-${workload.id}`;
      const began = Date.now();
      let evidence: string | undefined;
      const keep = (name: string, commands: Evidence[]): void => {
        const path = writer.storeEvidence(`${folder}/${name}`, commands);
        evidence ??= path;
      };
      const held: Parameters<typeof keep>[] = [];
      const hold: typeof keep = (name, commands) => {
        if (commands.some(({ stdout, stderr }) => stdout || stderr)) held.push([name, commands]);
      };
      const measurements = await runJob(access, orderFor(workload, hosts), isKept ? hold : keep);
      if (measurements && isKept?.({ probes: [], measurements })) for (const output of held) keep(...output);
      return measurements && { measurements, evidence, ms: Date.now() - began };
    },

    async scan(readers, known, isAfterLoad) {
      const signal = isAfterLoad ? closing : stop;
      const found = await scanFabrics(readers, known, (rail, unseen) => {
        const name = `${fabric.id}/${String(++scans).padStart(4, "0")}-from-${rail.target.name}`;
        return scanFrom(access, rail, unseen, signal, (evidence) => writer.storeEvidence(name, evidence));
      });
      return signal.aborted ? undefined : found;
    },

    async launcherProblem() {
      const { host } = plan.launcher;
      const [type] = LAUNCHER_TOOLS[plan.launcher.type];
      const [spec] = Object.values(plan.specs);
      if (!host || !spec) return undefined;
      const command = query({ plan }, type, `${LOCATE}\n${locate(type, spec)} || exit 127`);
      const sheet = await runOn(access, { name: host, facts: noFacts() }, [command], stop);
      if (sheet.evidence.length) sheet.read(type, () => {});
      return sheet.measurements[0] && `${type} on ${host}: ${sheet.measurements[0].value}`;
    },
  };
}
