import { randomBytes } from "node:crypto";
import { lastLine } from "../../parsers/text.ts";
import type { Variable } from "../inventory/schemas/keys.ts";
import { batchScript, type Command, GRACE_SECONDS } from "./batch-script.ts";
import { ConnectError, type Connection, isOutOfTime, type Shell } from "./connection.ts";
import { FrameSplitter } from "./frames.ts";
import { onAbort } from "./on-abort.ts";
import { RemoteShell } from "./remote-shell.ts";
import { throwIfRefused } from "./sessions.ts";

/** Only `exit` means that the command ran to its own end. */
export type Ending =
  "exit" | "deadline" | "out-of-time" | "too-much-output" | "connection-lost" | "interrupted" | "not-started";

/** What one command did on one host. */
export interface Evidence {
  name: string;
  script: string;
  stdout: string;
  stderr: string;
  ending: Ending;
  exitCode: number | null;
  startedAt: string;
  ms: number;
  /** For a lost connection that knows why. */
  cause?: Pick<ConnectError, "message" | "advice" | "part">;
}

export interface BatchOptions {
  /** Set in this order, so a later search path goes in front of an earlier one. */
  env: Record<string, Variable>[];
  signal?: AbortSignal;
  forwardAgent?: boolean;
}

export const MOST_OUTPUT_BYTES = 8_000_000;

/** How long after a command's deadline the controller stops waiting for the node to enforce it. */
const PATIENCE_SECONDS = GRACE_SECONDS + 3;

/** One command's share of the two streams. */
interface Frame {
  stdout: Buffer[];
  stderr: Buffer[];
  bytes: number;
  began?: number;
  ended?: number;
  exitCode?: number;
  skipped?: boolean;
}

/** Runs commands on a host in one round trip. Unless the login itself fails them, there is evidence for each. */
export async function runBatch(
  connection: Connection,
  commands: Command[],
  options: BatchOptions,
): Promise<Evidence[]> {
  const marker = `ladder-${randomBytes(8).toString("hex")}`;
  const script = batchScript(commands, marker, options.env);
  const frames: Frame[] = commands.map(() => ({ stdout: [], stderr: [], bytes: 0 }));
  /** What the login printed before the script began: a banner, or why it would not run a command. */
  const greeting: Frame = { stdout: [], stderr: [], bytes: 0 };
  let shell: Shell | undefined;
  let loss: ConnectError | undefined;
  /** The time here at which the node started. */
  let bootedAt: number | undefined;
  const timeOf = (uptime: number): number => {
    if (!shell?.catchUp || !uptime) return Date.now();
    bootedAt ??= Date.now() - uptime * 1000;
    return Math.round(bootedAt + uptime * 1000);
  };
  let timer: NodeJS.Timeout | undefined;
  let finish: (ending: Ending) => void = () => {};
  const finished = new Promise<Ending>((resolve) => {
    finish = resolve;
  });
  const allow = (seconds: number): void => {
    clearTimeout(timer);
    const own = setTimeout(
      async () => {
        if (!options.signal?.aborted) await shell?.catchUp?.();
        if (timer === own) finish("deadline");
      },
      Math.min((seconds + PATIENCE_SECONDS) * 1000, 2 ** 31 - 1),
    );
    timer = own;
  };
  // The channel stays open a little longer, to see that the command has ended.
  const interrupt = (): void => {
    if (!shell || isOutOfTime(options.signal)) finish("interrupted");
    shell?.interrupt();
    allow(0);
  };

  let streamsOpen = 2;
  const splitters = (["stdout", "stderr"] as const).map((stream) => {
    let frame: Frame | undefined = greeting;
    let index = -1;
    const onBytes = (bytes: Buffer): void => {
      if (!frame) return;
      frame.bytes += bytes.length;
      if (frame.bytes > (commands[index]?.mostBytes ?? MOST_OUTPUT_BYTES)) finish("too-much-output");
      else frame[stream].push(bytes);
    };
    return new FrameSplitter(marker, onBytes, (words) => {
      const [event, number, code] = words;
      index = Number(number);
      const named = frames[index];
      frame = event === "begin" ? named : undefined;
      if (event === "done" && --streamsOpen === 0) finish("exit");
      if (!named || stream === "stderr") return;
      const now = timeOf(Number(words.at(-1)?.slice(1)));
      if (event === "begin") named.began = now;
      if (event === "begin" && !options.signal?.aborted) allow(commands[index]?.seconds ?? 0);
      if (event === "end") Object.assign(named, { ended: now, exitCode: Number(code) });
      if (event === "skipped") named.skipped = true;
    });
  });

  const areQueries = commands.every(({ leavesNothing }) => leavesNothing);
  let over = false;
  const start = async (): Promise<void> => {
    const taken = connection.shell?.(areQueries) ?? (await RemoteShell.take(connection, options.forwardAgent ?? false));
    if (over) return taken.end("unfinished");
    shell = taken;
    shell.run(script, {
      data: (stream, chunk) => splitters[stream === "stdout" ? 0 : 1]?.push(chunk),
      closed(cause) {
        loss = cause;
        finish("connection-lost");
      },
    });
  };
  allow(commands[0]?.seconds ?? 0);
  const stopListening = onAbort(options.signal, interrupt);
  if (options.signal?.aborted) finish("interrupted");
  else {
    start().catch((error: Error) => {
      greeting.stderr.push(Buffer.from(error.message));
      finish("connection-lost");
    });
  }
  const cause = await finished;
  over = true;
  for (const splitter of splitters) splitter.flush();
  clearTimeout(timer);
  stopListening();
  // What was killed at its deadline may have left something behind too.
  const killed = frames.some(({ exitCode }) => exitCode === 124 || exitCode === 137);
  shell?.end(cause !== "exit" ? "unfinished" : areQueries && !killed ? "clean" : "finished");

  const cutAt = frames.findIndex((frame) => frame.exitCode === undefined && !frame.skipped);
  const ending = options.signal?.aborted ? whyCut(options.signal, commands[cutAt], frames[cutAt]) : cause;
  if (frames[0]?.began === undefined && !options.signal?.aborted) {
    if (loss) throw loss;
    if (connection.alive()) blameLogin(greeting, ending);
  }
  return commands.map((command, index) => {
    const evidence = toEvidence(command, frames[index] as Frame, index === cutAt ? ending : "not-started");
    return loss && evidence.ending === "connection-lost" ? lostTo(loss, evidence) : evidence;
  });
}

/** Once the time for all has run out, a command that has had this long counts as hung. */
const FAIR_CHANCE_SECONDS = 3;

function whyCut(signal: AbortSignal, command: Command | undefined, frame: Frame | undefined): Ending {
  if (!isOutOfTime(signal)) return "interrupted";
  return command && frame?.began && Date.now() - frame.began >= Math.min(command.seconds, FAIR_CHANCE_SECONDS) * 1000
    ? "deadline"
    : "out-of-time";
}

function lostTo({ message, advice, part }: ConnectError, evidence: Evidence): Evidence {
  const stderr = `${evidence.stderr}\nladder: ${message}\n`.trimStart();
  return { ...evidence, ending: "connection-lost", stderr, cause: { message, advice, part } };
}

/** The evidence of a command that was never sent. */
export function unsent(command: Command, cause?: ConnectError): Evidence {
  const evidence = toEvidence(command, { stdout: [], stderr: [], bytes: 0 }, "not-started");
  return cause ? lostTo(cause, evidence) : evidence;
}

/** Throws if it was the login that kept a batch from answering. A silent end is a lost connection like any other. */
function blameLogin({ stdout, stderr }: Frame, ending: Ending): void {
  const text = Buffer.concat([...stdout, ...stderr]).toString();
  if (ending === "connection-lost") throwIfRefused(text);
  const said = lastLine(text);
  if (!said && ending !== "deadline") return;
  const what = ending === "deadline" ? "started no command in time" : "ended before any command answered";
  throw new ConnectError("no-command", `the login ${what}${said ? `: ${said}` : ""}`);
}

function toEvidence({ name, script, seconds, mostBytes }: Command, frame: Frame, ifUnfinished: Ending): Evidence {
  const began = frame.began ?? Date.now();
  const ms = (frame.ended ?? Date.now()) - began;
  const { exitCode = null } = frame;
  // 137 is also what the kernel's out-of-memory killer leaves, long before any deadline.
  const timedOut = exitCode === 124 || (exitCode === 137 && ms >= seconds * 1000);
  const flooded = frame.bytes > (mostBytes ?? MOST_OUTPUT_BYTES);
  return {
    name,
    script,
    stdout: Buffer.concat(frame.stdout).toString(),
    stderr: Buffer.concat(frame.stderr).toString(),
    ending: flooded ? "too-much-output" : exitCode === null ? ifUnfinished : timedOut ? "deadline" : "exit",
    exitCode,
    startedAt: new Date(began).toISOString(),
    ms,
  };
}
