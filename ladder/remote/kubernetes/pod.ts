import type { Duplex } from "node:stream";
import type { Place } from "../batch-script.ts";
import type { Channel, Connection, Shell } from "../connection.ts";
import { connectTcp } from "../local.ts";
import { exportLines } from "../shell.ts";
import { isRefusal, type Kubectl, KubernetesError } from "./kubectl.ts";
import { CONTAINER, shellIn } from "./manifests.ts";
import { CHECK_KUBELET } from "./nodes.ts";
import { PodShell, type ShellPod } from "./pod-shell.ts";
import { adviceOnLoss } from "./pod-start.ts";
import { type PodStates, whyGone } from "./pod-states.ts";
import { FIND_DRIVER, FIND_LIBCUDA } from "./relay-script.ts";

export function titleOf(place: Place): string {
  return { host: "host pod", image: "pod of the load image", load: "load pod" }[place];
}

/** A pod that the run has created, as a connection to its node. */
export class Pod implements Connection, ShellPod {
  readonly done = new Set<string>();
  /** Since when no exec has got through. It is waited for once in each outage. */
  private lostAt?: number;

  constructor(
    readonly name: string,
    private readonly place: Place,
    private readonly kubectl: Kubectl,
    private readonly states: PodStates,
    private readonly whyNodeIsNotReady: () => Promise<string | undefined>,
  ) {}

  get setUp(): string {
    const imageId = this.states.of(this.name).status.containerStatuses?.[0]?.imageID ?? "";
    const ofImage = [...exportLines({ LADDER_IMAGE_ID: imageId }), FIND_LIBCUDA].join("; ");
    return { host: FIND_DRIVER, image: ofImage, load: ":" }[this.place];
  }

  shell(isBrief: boolean): Shell {
    return new PodShell(this.kubectl, this, isBrief);
  }

  exec(args = ["-s"]): Promise<Channel> {
    return this.kubectl.open(["exec", "-i", this.name, "-c", CONTAINER, "--", ...shellIn(this.place, ...args)]);
  }

  open(command: string): Promise<Channel> {
    return new Promise((resolve) =>
      this.kubectl.execs(async () => {
        const channel = await this.exec(["-c", command]);
        resolve(channel);
        await channel.closed;
      }),
    );
  }

  reach(host: string, port: number): Promise<Duplex> {
    return connectTcp(host, port, this.kubectl.connectMs / 1000);
  }

  loss(): KubernetesError | undefined {
    const why = whyGone(this.states.of(this.name));
    return why ? new KubernetesError(`the ${titleOf(this.place)} ended: ${why}`, adviceOnLoss(why)) : undefined;
  }

  answered(): void {
    this.lostAt = undefined;
  }

  async broke(complaint: string): Promise<KubernetesError | undefined> {
    if (complaint.startsWith("NotFound: pods")) this.states.forget(this.name);
    this.lostAt ??= Date.now();
    const words = `kubectl exec in the ${titleOf(this.place)}: ${complaint.replaceAll(this.name, "POD")}`;
    if (!this.alive()) return this.loss();
    if (/exit code 12[67]$/.test(complaint))
      return new KubernetesError(words, "It needs a POSIX shell and GNU coreutils, as docs/install.md lists.");
    if (isRefusal(complaint)) return new KubernetesError(words);
    if (Date.now() - this.lostAt < this.kubectl.reconnectMs) return undefined;
    const advice = /TooManyRequests|too many requests/i.test(complaint)
      ? "The API server is shedding load. Run again, or raise deadlines.reconnect."
      : CHECK_KUBELET;
    return new KubernetesError([words, await this.whyNodeIsNotReady()].filter(Boolean).join("; "), advice);
  }

  alive(): boolean {
    return !this.loss();
  }

  /** All pods are deleted together. */
  close(): void {}
}
