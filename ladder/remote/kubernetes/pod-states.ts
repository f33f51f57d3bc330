// What Kubernetes says of a run's pods. One request by label follows them all, since an evicted pod is gone, with its
// reason, a moment later.

import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { pauseMs } from "../back-off.ts";
import { BETWEEN_FIELDS, complaintsIn, jsonPathRow, type Kubectl } from "./kubectl.ts";
import { selectorOf } from "./manifests.ts";

interface Reasoned {
  reason?: string;
  message?: string;
}

interface PodStatus extends Reasoned {
  phase?: string;
  conditions?: (Reasoned & { type: string; status: string })[];
  containerStatuses?: {
    imageID?: string;
    state?: { running?: object; waiting?: Reasoned; terminated?: Reasoned & { exitCode: number } };
  }[];
}

export interface PodState {
  status: PodStatus;
  isBeingDeleted?: boolean;
  isDeleted?: boolean;
}

export function worded({ reason, message }: Reasoned): string {
  return [reason, message?.trim().replace(/\s+/g, " ")].filter(Boolean).join(": ");
}

/** Why it no longer runs, or soon will not. */
export function whyGone({ status, isBeingDeleted }: PodState): string | undefined {
  const ended = status.containerStatuses?.[0]?.state?.terminated;
  if (!isBeingDeleted && !ended && status.phase !== "Failed") return undefined;
  const disruption = status.conditions?.find((one) => one.type === "DisruptionTarget" && one.status === "True");
  if (status.reason || disruption) return worded(status.reason ? status : (disruption as Reasoned));
  return isBeingDeleted ? "it was deleted" : `${worded(ended ?? {})} (exit ${ended?.exitCode})`;
}

/** Its resources are free again. */
export function hasLeft({ status, isDeleted }: PodState): boolean {
  return !!isDeleted || status.phase === "Failed" || status.phase === "Succeeded";
}

export class PodStates {
  /** Why they cannot be followed now. */
  problem?: string;
  private readonly states = new Map<string, PodState>();
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private following?: Promise<void>;

  constructor(
    private readonly kubectl: Kubectl,
    private readonly run: string,
  ) {}

  of(pod: string): PodState {
    this.following ??= this.follow();
    return this.states.get(pod) ?? { status: {} };
  }

  /** For one that went while the request was broken. */
  forget(pod: string): void {
    this.states.set(pod, { ...this.of(pod), isBeingDeleted: true, isDeleted: true });
  }

  /** Resolves when the pod's state changes, or in a second. */
  async change(pod: string): Promise<void> {
    await once(this.changes, pod, { signal: AbortSignal.timeout(1000) }).catch(() => {});
  }

  /** Each request begins with all pods as they are. */
  private async follow(): Promise<void> {
    const { kubectl } = this;
    const row = jsonPathRow([".type", ".object.metadata.name", ".object.metadata.deletionTimestamp", ".object.status"]);
    const args = [
      "get",
      "pods",
      `--selector=${selectorOf(this.run)}`,
      "--chunk-size=0",
      "--watch",
      "--output-watch-events",
    ];
    for (let tries = 0; !kubectl.isClosing; tries++) {
      const channel = await kubectl.open([...args, "-o", `jsonpath=${row}`]);
      createInterface(channel.stdout).on("line", (line) => {
        const [event, pod = "", deletedAt, status = ""] = line.split(BETWEEN_FIELDS);
        if (!pod || !status.endsWith("}")) return;
        [tries, this.problem] = [0, undefined];
        const isDeleted = event === "DELETED";
        try {
          this.states.set(pod, { status: JSON.parse(status), isDeleted, isBeingDeleted: isDeleted || !!deletedAt });
        } catch {
          // The line was cut off. The next request tells the state again.
        }
        this.changes.emit(pod);
      });
      const [said] = await Promise.all([text(channel.stderr).catch(() => ""), channel.closed]);
      this.problem = complaintsIn(said).at(-1);
      await sleep(pauseMs(tries), undefined, { ref: false });
    }
  }
}
