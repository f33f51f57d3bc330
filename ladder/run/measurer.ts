import { recheck, toolsInUse } from "../gates/catalogue.ts";
import { fabric } from "../gates/fabric.ts";
import type { Gate, NodeGate } from "../gates/gate.ts";
import { orderFor, runJob } from "../jobs/launchers/run-job.ts";
import type { Workload } from "../jobs/workload.ts";
import { TOOL_ERROR } from "../model/events.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import { CLOSING_PROBES } from "../probes/catalogue.ts";
import { scanFrom } from "../probes/fabric.ts";
import { noFacts } from "../probes/facts.ts";
import { idleGuard, wasIdle } from "../probes/idle.ts";
import { ask, probesFor, readingOf } from "../probes/reading.ts";
import { type NodeAccess, runOn, wasInterrupted } from "../probes/run-on.ts";
import { INSTALL_IT, NOT_INSTALLED, type Sheet } from "../probes/sheet.ts";
import { query, type Target } from "../probes/target.ts";
import type { Known } from "../probes/targets.ts";
import { LOCATE, locate } from "../probes/tools.ts";
import type { AttemptWriter } from "../record/write.ts";
import type { Evidence } from "../remote/batch.ts";
import type { Progress } from "./progress.ts";
import { type FirstReading, readNodes } from "./read-nodes.ts";
import { type Survey, scanFabrics } from "./scan-fabrics.ts";
import type { ToolsFolders } from "./tools-folder.ts";

/** What some commands measured, and where their output is kept. */
export interface Taken {
  measurements: Measurement[];
  evidence?: string;
  ms: number;
  /** Ctrl-C cut the batch short. It holds what the finished commands measured. */
  interrupted?: boolean;
}

/** All that a run does on the nodes. A step that was interrupted gives nothing, or says so. */
export interface Measurer {
  read(
    nodes: string[],
    known: Map<string, Known>,
    done: (first: FirstReading & { evidence?: string }) => void,
  ): Promise<void>;
  /** The reading that closes a load window. It is still taken for a while after Ctrl-C. */
  readAgain(target: Target): Promise<(Reading & { evidence?: string }) | undefined>;
  /** It holds no measurement if the node is idle. */
  checkIdle(gate: Gate, target: Target): Promise<Taken | undefined>;
  measure(gate: NodeGate, target: Target): Promise<Taken>;
  runJob(gate: Gate, workload: Workload, hosts: Target[]): Promise<Taken | undefined>;
  /** Scans the fabrics of these nodes' rails. After a load it is still done for a while after Ctrl-C. */
  scan(readers: Target[], known: Target[], isAfterLoad: boolean): Promise<Survey | undefined>;
  /** Why the host that the inventory names for the launcher cannot launch, if it names one. */
  launcherProblem(): Promise<string | undefined>;
}

/** The errors of the programs that a gate needs, and the node lacks or has in a build that will not do. */
export function missingTools(gate: Gate, target: Target): Measurement[] {
  const missing = toolsInUse(gate, target).flatMap(({ name, path }) =>
    path ? [] : { id: TOOL_ERROR, value: NOT_INSTALLED, part: name, note: INSTALL_IT },
  );
  return missing.length ? missing : (gate.unfitTools?.(target) ?? []);
}

export function measurerOver(
  access: NodeAccess,
  folders: ToolsFolders,
  writer: AttemptWriter,
  progress: Progress,
): Measurer {
  const { plan, stop, closing } = access;
  const jobs = new Map<Gate, number>();
  let scans = 0;

  function taken(name: string, { measurements, evidence }: Sheet): Taken {
    const ms = evidence.reduce((sum, command) => sum + command.ms, 0);
    return { measurements, ms, evidence: evidence.length ? writer.storeEvidence(name, evidence) : undefined };
  }

  return {
    read(nodes, known, done) {
      const paths = new Map<string, string>();
      const keep = (node: string, evidence: Evidence[]): void =>
        void paths.set(node, writer.storeEvidence(`survey/${node}`, evidence));
      const answered = (isReached: boolean): void => progress.advance(!isReached);
      return readNodes(access, nodes, { folders, known, keep, answered }, (first) =>
        done({ ...first, evidence: paths.get(first.node) }),
      );
    },

    async readAgain(target) {
      let evidence: string | undefined;
      const answers = await ask(access, target, probesFor(target, CLOSING_PROBES), closing, (commands) => {
        evidence = writer.storeEvidence(`${recheck.id}/${target.name}`, commands);
      });
      return closing.aborted ? undefined : { ...readingOf(target, answers), evidence };
    },

    async checkIdle(gate, target) {
      const sheet = await runOn(access, target, [idleGuard(target)], stop);
      if (wasInterrupted(sheet, stop)) return undefined;
      return sheet.evidence.length && wasIdle(sheet)
        ? { measurements: [], ms: 0 }
        : taken(`${gate.id}/${target.name}`, sheet);
    },

    async measure(gate, target) {
      const sheet = await runOn(
        access,
        target,
        [...(gate.load ? [idleGuard(target)] : []), ...gate.commands(target)],
        stop,
      );
      if (!sheet.has(TOOL_ERROR) && (!gate.load || wasIdle(sheet))) gate.measure(sheet, target);
      return { ...taken(`${gate.id}/${target.name}`, sheet), interrupted: wasInterrupted(sheet, stop) };
    },

    async runJob(gate, workload, hosts) {
      const number = (jobs.get(gate) ?? 0) + 1;
      jobs.set(gate, number);
      const folder = `${gate.id}/${String(number).padStart(4, "0")}-${workload.id}`;
      const began = Date.now();
      let evidence: string | undefined;
      const measurements = await runJob(access, orderFor(workload, hosts), (name, commands) => {
        const path = writer.storeEvidence(`${folder}/${name}`, commands);
        evidence ??= path;
      });
      return measurements && { measurements, evidence, ms: Date.now() - began };
    },

    async scan(readers, known, isAfterLoad) {
      const signal = isAfterLoad ? closing : stop;
      const survey = await scanFabrics(readers, known, (rail, unseen) => {
        const name = `${fabric.id}/${String(++scans).padStart(4, "0")}-from-${rail.target.name}`;
        return scanFrom(access, rail, unseen, signal, (evidence) => writer.storeEvidence(name, evidence));
      });
      return signal.aborted ? undefined : survey;
    },

    async launcherProblem() {
      const { host, type } = plan.launcher;
      const [spec] = Object.values(plan.specs);
      if (!host || !spec) return undefined;
      const command = query({ plan }, type, `${LOCATE}\n${locate(type, spec)} || exit 127`);
      const sheet = await runOn(access, { name: host, facts: noFacts() }, [command], stop);
      if (sheet.evidence.length) sheet.read(type, () => {});
      return sheet.measurements[0] && `${type} on ${host}: ${sheet.measurements[0].value}`;
    },
  };
}
