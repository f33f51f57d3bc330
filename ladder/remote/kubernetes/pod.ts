import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { GRACE_SECONDS, type Place } from "../batch-script.ts";
import type { Channel, Connection, Shell } from "../connection.ts";
import { connectTcp } from "../local.ts";
import { type Kubectl, KubernetesError } from "./kubectl.ts";
import { hasRunOut } from "./lease.ts";
import { CONTAINER, type Owner, shellIn } from "./manifests.ts";
import { CHECK_KUBELET } from "./nodes.ts";
import { FIND_DRIVER, imageSetUp, loadSetUp, NO_DRIVER } from "./pod-set-up.ts";
import { PodShell, type ShellPod } from "./pod-shell.ts";
import { adviceOnLoss } from "./pod-start.ts";
import { type PodStates, whyGone } from "./pod-states.ts";
import { ENDED, endScript } from "./relay-script.ts";

export function titleOf(place: Place): string {
  return `${place} pod`;
}

interface Surroundings {
  kubectl: Kubectl;
  states: PodStates;
  whyNotReady(): Promise<string | undefined>;
  owner: Owner;
  usesDcgm: boolean;
}

const KEEP_RUNNING =
  "Pods end when the controller sleeps or is cut off for twice deadlines.reconnect. Run again, from a machine that stays up.";
const SET_RUNTIME =
  "Where NVIDIA's container runtime is not the default, set kubernetes.runtimeClass, usually to nvidia.";

/** A pod that the run has created, as a connection to its node. */
export class Pod implements Connection, ShellPod {
  readonly done = new Set<string>();
  /** Since when no exec has got through. It is waited for once in each outage. */
  private lostAt?: number;
  private readonly abandoned = new Set<string>();
  private sweeping = Promise.resolve();
  private readonly kubectl: Kubectl;
  private readonly states: PodStates;

  constructor(
    readonly name: string,
    private readonly place: Place,
    private readonly run: Surroundings,
  ) {
    this.kubectl = run.kubectl;
    this.states = run.states;
  }

  get setUp(): string {
    const imageId = this.states.of(this.name).status.containerStatuses?.[0]?.imageID ?? "";
    return { host: FIND_DRIVER, image: imageSetUp(imageId), load: loadSetUp(this.run.usesDcgm) }[this.place];
  }

  shell(isBrief: boolean): Shell {
    return new PodShell(this.kubectl, this, isBrief);
  }

  exec(args = ["-s"]): Promise<Channel> {
    return this.kubectl.open(["exec", "-i", this.name, "-c", CONTAINER, "--", ...shellIn(this.place, ...args)]);
  }

  abandon(batch: string): void {
    this.abandoned.add(batch);
    void this.sweep();
  }

  /** Tries once to end the batches that were given up while they ran. */
  sweep(): Promise<void> {
    this.sweeping = this.sweeping.then(() =>
      this.abandoned.size ? this.kubectl.execs(() => this.endAbandoned()) : undefined,
    );
    return this.sweeping;
  }

  private async endAbandoned(): Promise<void> {
    if (this.kubectl.isClosing || !this.alive()) return;
    const batches = [...this.abandoned];
    const channel = await this.exec();
    const timer = setTimeout(channel.close, this.kubectl.connectMs + GRACE_SECONDS * 1000);
    channel.stderr.resume();
    channel.stdin.end(endScript(batches));
    const [said] = await Promise.all([text(channel.stdout).catch(() => ""), channel.closed]);
    clearTimeout(timer);
    for (const batch of said.includes(ENDED) ? batches : []) this.abandoned.delete(batch);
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
    const isOfTheLease = hasRunOut(this.run.owner);
    if (!why && !isOfTheLease) return undefined;
    const words = `the ${titleOf(this.place)} ended: ${isOfTheLease ? "the run's Job was deleted, or reached its deadline" : why}`;
    return new KubernetesError(words, isOfTheLease ? KEEP_RUNNING : adviceOnLoss(why ?? ""));
  }

  answered(): void {
    this.lostAt = undefined;
    this.kubectl.isUnderWay = true;
  }

  async broke(complaint: string): Promise<KubernetesError | undefined> {
    if (complaint.startsWith("NotFound: pods")) this.states.forget(this.name);
    this.lostAt ??= Date.now();
    const words = `kubectl exec in the ${titleOf(this.place)}: ${complaint.replace(/\w+ "https:\S+ /g, "").replaceAll(this.name, "POD")}`;
    if (!this.alive()) return this.loss();
    if (complaint.includes(NO_DRIVER)) return new KubernetesError(NO_DRIVER, SET_RUNTIME);
    if (/exit code 12[67]$/.test(complaint))
      return new KubernetesError(words, "It needs a POSIX shell and GNU coreutils, as docs/install.md lists.");
    if (this.kubectl.isRefusal(complaint)) return new KubernetesError(words);
    if (Date.now() - this.lostAt < this.kubectl.reconnectMs) return undefined;
    const advice = /TooManyRequests|too many requests/i.test(complaint)
      ? "The API server is shedding load. Run again, or raise deadlines.reconnect."
      : CHECK_KUBELET;
    return new KubernetesError([words, await this.run.whyNotReady()].filter(Boolean).join("; "), advice);
  }

  alive(): boolean {
    return !this.loss();
  }

  /** All pods are deleted together. */
  close(): void {}
}
