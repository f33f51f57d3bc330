// The operator's own kubectl, so that every kind of login works.

import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { lines } from "../../../parsers/text.ts";
import { InputError } from "../../input-error.ts";
import { durationSeconds } from "../../inventory/duration.ts";
import type { Plan } from "../../inventory/plan.ts";
import type { KubernetesSettings } from "../../inventory/schemas/kubernetes.ts";
import { pauseMs } from "../back-off.ts";
import { type Channel, ConnectError } from "../connection.ts";
import { local, openProcess, programEnv } from "../local.ts";

/** With the one that follows the pods, these make 64 processes. Calls have their own share, so commands cannot starve them. */
const MOST_EXECS = 56;
const MOST_CALLS = 7;

export const CHECK_ACCESS = "`ladder doctor` checks the context, the rights and Pod Security.";

/** What Kubernetes would not or could not do. It says nothing of the node's hardware. */
export class KubernetesError extends ConnectError {
  override readonly part = "Kubernetes";

  constructor(
    message: string,
    override readonly advice = CHECK_ACCESS,
    kind: "scheduler" | "unreachable" = "scheduler",
  ) {
    super(kind, message);
  }
}

export interface Answer {
  ok: boolean;
  stdout: string;
  /** Its complaints, one on each line. */
  said: string[];
}

/** Without kubectl's own log and the words that begin every error. */
export function complaintsIn(stderr: string): string[] {
  return lines(stderr)
    .filter((line) => !/^([EWI]\d{4} |Warning: )/.test(line))
    .map((line) =>
      line
        .replace(/^error: |error when creating "STDIN": /g, "")
        .replace(/^Error from server(?: \((\w+)\))?: /, (_, reason) => (reason ? `${reason}: ` : "")),
    );
}

const REFUSAL = /^(Forbidden|NotFound|Invalid|BadRequest)\b| is (invalid|forbidden)/;
/** An API server that is starting says these to a login that it will soon know again, and a login plugin may be offline. */
const OF_THE_LOGIN = /cannot \w+ resource|Unauthorized|logged in|x509:|getting credentials/;

/** The plan with the context that its calls will name, so that a `use-context` in mid-run changes nothing. */
export async function withContext(plan: Plan): Promise<Plan> {
  const { kubernetes } = plan;
  if (!kubernetes) return plan;
  const named = kubernetes.context ? [`--context=${kubernetes.context}`] : [];
  const words = [...named, "config", "view", "--minify", "-o", "jsonpath={.current-context}"];
  const { exitCode, stdout, stderr } = await local({ env: programEnv(plan) })`exec kubectl ${words}`;
  if (exitCode === 127) throw new InputError("kubectl is not on PATH, and Kubernetes is reached through it.");
  if (exitCode || !stdout)
    throw new InputError(
      `kubernetes.context: ${complaintsIn(stderr).at(-1) ?? "none is set"}. \`kubectl config get-contexts\` lists them.`,
    );
  return { ...plan, kubernetes: { ...kubernetes, context: stdout.trim() } };
}

/** Every call of one run. */
export class Kubectl {
  readonly settings: KubernetesSettings;
  /** How long one request may go unanswered, and for how long a server that was there is tried again. */
  readonly connectMs: number;
  readonly reconnectMs: number;
  /** A turn at `kubectl exec`. */
  readonly execs = pLimit(MOST_EXECS);
  /** Once it is set, no command is started, and calls are repeated only until then. */
  private closedBy?: number;
  private readonly calls = pLimit(MOST_CALLS);
  private readonly env: NodeJS.ProcessEnv;
  private readonly running = new Set<Channel>();
  private hasAnswered = false;
  /** Set once a command has run in a pod, which proves the login and its rights. */
  isUnderWay = false;

  /** The plan has been through `withContext`. */
  constructor(plan: Plan) {
    this.settings = plan.kubernetes as KubernetesSettings;
    this.env = programEnv(plan);
    this.connectMs = durationSeconds(plan.deadlines.connect) * 1000;
    this.reconnectMs = durationSeconds(plan.deadlines.reconnect) * 1000;
  }

  /** Starts a process that lasts, for which the caller holds a turn. `close` ends it. */
  async open(args: string[]): Promise<Channel> {
    const channel = await this.spawn(args);
    this.running.add(channel);
    void channel.closed.then(() => this.running.delete(channel));
    if (this.isClosing) channel.close();
    return channel;
  }

  /** One try. `requests` is how many it makes in a row. */
  once(args: string[], input = "", requests = 1): Promise<Answer> {
    return this.calls(async () => {
      const channel = await this.spawn([`--request-timeout=${Math.ceil(this.connectMs / 1000)}s`, ...args]);
      const printed = { stdout: "", stderr: "" };
      for (const name of ["stdout", "stderr"] as const)
        channel[name].setEncoding("utf8").on("data", (text: string) => {
          printed[name] += text;
        });
      channel.stdin.end(input);
      // A login plugin that waits for a person is not bound by kubectl's own timeout.
      const ms = 3 * this.connectMs + requests * 1000;
      const timer = setTimeout(() => {
        printed.stderr += `\nkubectl gave no answer in ${Math.round(ms / 1000)} s`;
        channel.close();
      }, ms);
      const ok = (await channel.closed) === 0;
      clearTimeout(timer);
      const said = complaintsIn(printed.stderr);
      this.hasAnswered ||= ok || said.some((line) => /TooManyRequests|too many requests/i.test(line));
      return { ok, stdout: printed.stdout, said };
    });
  }

  /** Whether trying again would only get the same answer. */
  isRefusal(complaint: string): boolean {
    return OF_THE_LOGIN.test(complaint) ? !this.isUnderWay : REFUSAL.test(complaint);
  }

  /** Waits for the next try, unless there should be none. A server that never answered is not waited for. */
  async mayTryAgain(complaint: string, tries: number, since: number): Promise<boolean> {
    const isAwaited = this.hasAnswered && Date.now() < (this.closedBy ?? since + this.reconnectMs);
    if (this.isRefusal(complaint) || (tries > 0 && !isAwaited)) return false;
    await sleep(pauseMs(tries));
    return true;
  }

  /** What a call prints. It must do no harm if it is repeated. Rejects with a KubernetesError. */
  async call(args: string[], input?: string): Promise<string> {
    for (let tries = 0, since = Date.now(); ; tries++) {
      const { ok, stdout, said } = await this.once(args, input);
      if (ok) return stdout;
      const complaint = said.at(-1) ?? "kubectl failed, and did not say why";
      if (!(await this.mayTryAgain(complaint, tries, since))) throw new KubernetesError(complaint);
    }
  }

  /** These fields of each object, as JSONPath prints them: text as it is, a map as JSON, and nothing where there is none. */
  async list(args: string[], fields: string[]): Promise<string[][]> {
    const text = await this.call(["get", ...args, "-o", `jsonpath={range .items[*]}${jsonPathRow(fields)}{end}`]);
    return text.split("\n").flatMap((row) => (row ? [row.split(BETWEEN_FIELDS)] : []));
  }

  get isClosing(): boolean {
    return this.closedBy !== undefined;
  }

  /** `ms` is the time for clearing up. */
  close(ms: number): void {
    this.closedBy = Date.now() + ms;
    for (const channel of this.running) channel.close();
  }

  private spawn(args: string[]): Promise<Channel> {
    const { context, namespace } = this.settings;
    return openProcess(["kubectl", `--context=${context}`, `--namespace=${namespace}`, ...args], this.env);
  }
}

/** Not a tab, which kubectl turns into spaces when it watches. */
export const BETWEEN_FIELDS = "\x1f";

export function jsonPathRow(fields: string[]): string {
  return `${fields.map((field) => `{${field}}`).join(`{${JSON.stringify(BETWEEN_FIELDS)}}`)}{"\\n"}`;
}
