import { existsSync, readFileSync } from "node:fs";
import { InputError } from "../input-error.ts";
import type { Plan } from "../inventory/plan.ts";

const FOR_THE_PROGRAM = 100;
const FOR_KUBECTL = 256;

/** Running out of descriptors in mid-run would look like dead nodes. Node has raised its soft limit to the hard one. */
export function checkOpenFiles({ transport, ssh, kubernetes }: Plan, nodes: number): void {
  if (!existsSync("/proc/self/limits")) return;
  const limit = Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1]);
  // A socket for the node and one for its BMC, or the pipes of ssh processes. A bastion's one socket carries them all.
  const perNode = transport === "openssh" ? 8 : transport === "kubernetes" ? 1 : ssh.jump ? 0 : 2;
  const needed = FOR_THE_PROGRAM + (kubernetes ? FOR_KUBECTL : 0) + perNode * nodes;
  if (limit < needed)
    throw new InputError(
      `This run needs up to ${needed} open files, and the limit is ${limit}. Raise it with \`ulimit -n ${needed}\`, or in limits.conf.`,
    );
}
