import type { Variable } from "../inventory/schemas/keys.ts";
import { exportLines, quote } from "./shell.ts";

/**
 * Where on a node a command runs: on the host, in the load's image with no device, or there with the node's GPUs and
 * adapters. Without a load image, all three are the host.
 */
export type Place = "host" | "image" | "load";

export interface Command {
  name: string;
  /** The host, unless given. */
  place?: Place;
  /** Shell text. `$SUDO` is empty for root and `sudo -n` for others; `$LADDER_ROOT` goes before /sys, /proc and /etc. */
  script: string;
  seconds: number;
  /** It talks to the GPU driver. Once one of these has hung, the others are not started. */
  gpu?: boolean;
  /** If it fails or prints anything, no later command is started. */
  guard?: boolean;
  /** It is known to leave no process behind. After any other the shell is replaced, lest one write into the next batch. */
  leavesNothing?: boolean;
  mostBytes?: number;
  /** Shell text that ends what the command started outside its process group, should the connection close on it. */
  ifAbandoned?: string;
}

/** How long a command has between TERM and KILL. A launcher needs it to end its ranks. */
export const GRACE_SECONDS = 5;

/**
 * One shell script that runs the commands in turn, and frames each one's stdout and stderr between marker lines.
 *
 * sshd does not end a command whose connection is gone. So standard input stays open as a lifeline: when it closes,
 * the reader tells this shell, which ends the running command. `timeout` leads each command's process group.
 *
 * The braces make the shell read all of it before any runs. It exports nothing in that shell, which serves later batches.
 */
export function batchScript(commands: Command[], marker: string, env: Record<string, Variable>[]): string {
  return [
    "{",
    // Hardened images export TMOUT, at which bash's `read` would give up the lifeline.
    "unset TMOUT CUDA_VISIBLE_DEVICES",
    'job= hung= stop= undo= sudo="sudo -n"',
    "prepare() {",
    '  export LC_ALL=C PATH="$PATH:/usr/sbin:/sbin" CUDA_DEVICE_ORDER=PCI_BUS_ID SUDO="$sudo"',
    ...env.flatMap(exportLines),
    "}",
    ...(commands.some(({ script }) => script.includes("$SUDO")) ? ['[ "$(prepare; id -u)" = 0 ] && sudo='] : []),
    // The node's own clock times a command whose output is fetched later.
    `mark() { up=; [ ! -r /proc/uptime ] || read -r up _ </proc/uptime; printf '\\n${marker} %s\\n' "$* @$up"; printf '\\n${marker} %s\\n' "$*" >&2; }`,
    'sweep() { kill -s KILL -- "-$job" 2>/dev/null; job=; }',
    // Until `timeout` has made its group, nothing has started, and the child may still have this shell's trap for TERM.
    'halt() { job=$!; if kill -s 0 -- "-$job"; then kill "$job"; else kill -s KILL "$job"; fi; wait "$job"; sweep; } 2>/dev/null',
    `trap 'trap "" HUP INT TERM PIPE; [ -z "$job" ] || halt; (prepare; eval "$undo") >/dev/null 2>&1; kill -s KILL "$lifeline"; exit 1' HUP INT TERM PIPE`,
    '{ read -r _ <&3; kill "$$"; } >/dev/null 2>&1 &',
    "lifeline=$!",
    "run() {",
    '  if [ -n "$stop" ] || { [ "$2" = gpu ] && [ -n "$hung" ]; }; then mark skipped "$1"; return; fi',
    '  undo=$5; mark begin "$1"',
    `  job=next; { prepare; exec timeout -k ${GRACE_SECONDS} "$3" sh -c "$4"; } 3<&- &`,
    '  job=$!; wait "$job" 2>/dev/null; code=$?; sweep',
    "  case $2$code in gpu124 | gpu137) hung=1 ;; guard[!0]*) stop=1 ;; esac",
    '  mark end "$1" "$code"',
    "}",
    ...commands.map(({ script, seconds, gpu, guard, ifAbandoned = "" }, index) => {
      const text = guard ? `said=$(${script}); code=$?; printf %s "$said"; [ -z "$said" ] && exit "$code"` : script;
      return `run ${index} ${guard ? "guard" : gpu ? "gpu" : "plain"} ${Math.ceil(seconds)} ${quote(text)} ${quote(ifAbandoned)}`;
    }),
    'kill -s KILL "$lifeline"; wait "$lifeline" 2>/dev/null; trap - HUP INT TERM PIPE',
    "mark done",
    "} 3<&0 </dev/null",
    "",
  ].join("\n");
}
