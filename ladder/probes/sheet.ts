import { firstComplaint, lastLine, Unreadable } from "../../parsers/text.ts";
import { CORRUPTION, TOOL_ERROR, TOOL_FAULT } from "../model/events.ts";
import { type Details, type Measurement, measurementOf } from "../model/measurement.ts";
import type { Evidence } from "../remote/batch.ts";

/** Reads one command's stdout and stderr. It throws Unreadable where they make no sense. */
export type Reader = (text: string, evidence: Evidence) => void;

/** The measurements of one batch. What can go wrong with any command is handled here, once. */
export class Sheet {
  private from: string | undefined;

  constructor(
    readonly evidence: Evidence[],
    readonly measurements: Measurement[] = [],
  ) {}

  add(id: string, value: Measurement["value"], details: Details = {}): void {
    this.measurements.push(measurementOf(id, value, { from: this.from, ...details }));
  }

  addFailingElsewhere(ids: string[], part: Details["part"]): void {
    for (const id of ids) this.add(id, null, { part, moot: true });
  }

  has(...ids: string[]): boolean {
    return this.measurements.some(({ id }) => ids.includes(id));
  }

  /** Reads one command's output. An exit code outside `goodExits` is an error, whatever was printed. */
  read(name: string, read: Reader, goodExits: number[] | "any" = [0]): void {
    const evidence = this.find(name);
    if (evidence.ending === "not-started") {
      const cause = this.stopper(evidence) ?? evidence;
      if (!this.has(TOOL_ERROR)) this.addProblem(cause, endingProblem(cause) ?? "");
      return;
    }
    const problem = this.attempt(evidence, read);
    if (evidence.ending !== "exit") this.salvageCorruption(evidence, read);
    const explained = this.measurements.some(
      ({ id, from }) => from === name && [TOOL_ERROR, TOOL_FAULT, CORRUPTION].includes(id),
    );
    const badExit = goodExits !== "any" && !goodExits.includes(evidence.exitCode ?? -1) && !explained;
    if (problem || badExit) this.addProblem(evidence, problem ?? exitProblem(evidence));
  }

  private addProblem(evidence: Evidence, problem: string): void {
    const { name, cause } = evidence;
    if (
      !this.measurements.some(
        ({ id, from, value }) => id === TOOL_ERROR && (from === name || cause) && value === problem,
      )
    )
      this.add(TOOL_ERROR, problem, {
        part: cause?.part ?? name,
        from: name,
        note: cause?.advice ?? ADVICE[adviceKey(evidence)],
        mishap: mishapOf(evidence),
      });
  }

  /** The command whose end kept this one from starting. */
  private stopper(evidence: Evidence): Evidence | undefined {
    const before = this.evidence.slice(0, this.evidence.indexOf(evidence));
    return before.findLast(({ ending }) => ending !== "exit" && ending !== "not-started");
  }

  /** Output that was cut off proves nothing good, but corruption that it shows is still a fault. */
  private salvageCorruption(evidence: Evidence, read: Reader): void {
    const kept = this.measurements.length;
    if (evidence.stdout || evidence.stderr) this.attempt({ ...evidence, ending: "exit", exitCode: 0 }, read);
    this.measurements.push(...this.measurements.splice(kept).filter(({ id }) => id === CORRUPTION));
  }

  find(name: string): Evidence {
    const evidence = this.evidence.find((command) => command.name === name);
    if (!evidence) throw new Error(`the batch has no command "${name}"`);
    return evidence;
  }

  private attempt(evidence: Evidence, read: Reader): string | undefined {
    const problem = endingProblem(evidence);
    if (problem) return problem;
    this.from = evidence.name;
    try {
      read(`${evidence.stdout}\n${evidence.stderr}`, evidence);
      return undefined;
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      return evidence.exitCode ? exitProblem(evidence) : error.message;
    } finally {
      this.from = undefined;
    }
  }
}

export const NOT_INSTALLED = "not installed";

export const INSTALL_IT =
  "Install it with its libraries, or give its path or a folder of tools under `tools` in the inventory.";

const ADVICE: Record<string, string | undefined> = {
  missing: INSTALL_IT,
  deadline:
    "A GPU tool that hangs usually means a stuck driver or GPU: read the kernel log, and reboot the node. If it is only slow, raise `deadlines`.",
  "out-of-time": "See what is slow on the node, or raise --deadline.",
  "too-much-output": "Run this command on the node by hand, to see why it prints without end.",
  "connection-lost": "Check that the node did not crash, and the path to it. Then run again.",
};

/** How a shell reports SIGILL, SIGABRT, SIGBUS, SIGFPE and SIGSEGV. */
const CRASHES = [132, 134, 135, 136, 139];

export function mishapOf({ ending, exitCode }: Evidence): Measurement["mishap"] {
  if (ending === "deadline") return "hung";
  return CRASHES.includes(exitCode ?? 0) ? "crashed" : undefined;
}

function adviceKey({ ending, exitCode }: Evidence): string {
  return exitCode === 126 || exitCode === 127 ? "missing" : ending;
}

/** The tool's own first error, or else the last that it said. */
function ownWords({ stdout, stderr }: Evidence): string {
  const said = firstComplaint(stderr) ?? firstComplaint(stdout) ?? lastLine(stderr) ?? lastLine(stdout);
  return said ? `: ${said}` : "";
}

export function exitProblem(evidence: Evidence): string {
  return `exit ${evidence.exitCode ?? "unknown"}${ownWords(evidence)}`;
}

/** Why a command's output cannot be trusted to be whole. */
export function endingProblem(evidence: Evidence): string | undefined {
  switch (evidence.ending) {
    case "exit":
      return adviceKey(evidence) === "missing" ? `not installed, or cannot start${ownWords(evidence)}` : undefined;
    case "deadline":
      return "it did not finish within its deadline";
    case "out-of-time":
      return "the time for the whole check ran out";
    case "too-much-output":
      return "it printed more than the limit on output";
    case "connection-lost":
      return evidence.cause?.message ?? `the connection was lost${ownWords({ ...evidence, stdout: "" })}`;
    case "interrupted":
      return "the run was interrupted";
    case "not-started":
      return "not started, because an earlier command did not finish";
  }
}
