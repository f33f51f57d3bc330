// The site's own commands. A flash that is cut off can ruin a part, so each runs on by itself, whatever becomes of the
// controller. It leaves its exit code in a folder, and making that folder is what lets it start only once.

import { type Plan, type PlanNode, workPathOf } from "../inventory/plan.ts";
import { quote } from "../remote/shell.ts";
import type { HostAnswer } from "./hosts.ts";

export type CommandState =
  | { is: "running" }
  | { is: "ended"; exitCode: number; output: string }
  /** It was begun or may have been, and is gone with no exit code. */
  | { is: "lost" }
  | { is: "unknown"; problem: string };

export interface CommandOrder {
  node: PlanNode;
  command: string;
  /** The same name always stands for the same run of it. */
  name: string;
  /** Where it runs on the controller: the folder that holds what it leaves. */
  folder?: string;
  /** It is started only on this boot of its node, since a restart may have wiped the folder. Without it, never. */
  startOn?: string;
}

export const READ_BOOT_ID = 'cat "$LADDER_ROOT/proc/sys/kernel/random/boot_id"';

const MOST_OUTPUT = 200_000;

/** The end of a pod takes every process of its control groups. */
const LEAVE_THE_POD =
  'for procs in /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/*/cgroup.procs; do [ ! -w "$procs" ] || { echo $$ >"$procs" && [ "$procs" = /sys/fs/cgroup/cgroup.procs ] && break; }; done';

/** Shell text that starts the command unless it was started before or another of its node still runs, and tells how it stands. */
export function commandScript({ node, command, name, folder, startOn }: CommandOrder, plan: Plan): string {
  const work = quote(`${folder ?? `${workPathOf(plan)}/rollout`}/${node.name}`);
  const variables = {
    LADDER_NODE: node.name,
    LADDER_ADDRESS: node.address ?? node.name,
    LADDER_BMC: node.bmc?.address ?? "",
  };
  const detached = [
    'mkdir -m 700 "$1" || exit',
    ...(plan.transport === "kubernetes" && !folder ? [LEAVE_THE_POD] : []),
    'echo "$$ $2" >"$1/process"',
    'sh -c "$3" >"$1/output" 2>&1',
    'echo $? >"$1/exit"',
  ];
  const mayStart = startOn === undefined ? "false" : folder ? "true" : `[ "$boot" = ${quote(startOn)} ]`;
  return `work=${work}; case $work in /*) ;; *) work=$HOME/$work ;; esac
own=$work/${quote(name)}; boot=$(${READ_BOOT_ID} 2>/dev/null)
is_running() {
  [ ! -s "$1/exit" ] && [ -s "$1/process" ] && read -r pid begun_on <"$1/process" && [ "$begun_on" = "$boot" ] && kill -s 0 "$pid" 2>/dev/null
}
if [ ! -d "$own" ] && ${mayStart}; then
  for other in "$work"/*; do ! is_running "$other" || { echo "an earlier command is still running, as process $pid" >&2; exit 1; }; done
  (umask 077; mkdir -p "$work") && command -v setsid >/dev/null || exit
  ${Object.entries(variables)
    .map(([key, value]) => `${key}=${quote(value)}`)
    .join(
      " ",
    )} setsid sh -c ${quote(detached.join("\n"))} sh "$own" "$boot" ${quote(command)} </dev/null >/dev/null 2>&1 &
  tries=0; until [ -s "$own/process" ] || [ $((tries += 1)) -gt 200 ]; do sleep 0.05; done
  [ -d "$own" ] || { echo "$own cannot be made" >&2; exit 1; }
fi
if is_running "$own"; then echo running
elif [ -s "$own/exit" ]; then echo "exit $(cat "$own/exit")"; tail -c ${MOST_OUTPUT} "$own/output"
else echo lost; fi`;
}

export function stateFrom({ stdout, problem }: HostAnswer): CommandState {
  const [, word, code, output = ""] = /^(running|lost|exit (\d+))\n(.*)/s.exec(stdout) ?? [];
  if (code && !problem) return { is: "ended", exitCode: Number(code), output };
  if (word === "running" || word === "lost") return { is: word };
  return { is: "unknown", problem: problem ?? "it gave no answer" };
}
