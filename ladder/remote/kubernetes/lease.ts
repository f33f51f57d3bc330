// What makes sure that nothing outlives a run. All of its objects belong to one Job, whose deadline the run keeps moving.

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeadHere, ownProcess } from "../../processes.ts";
import type { Creator } from "./creator.ts";
import type { Kubectl } from "./kubectl.ts";
import {
  COMPUTE_DOMAIN_API,
  CONTROLLER_NOTE,
  leaseManifest,
  OURS,
  type Owner,
  RUN_LABEL,
  selectorOf,
} from "./manifests.ts";

/** A pod on a dead node stays Terminating for ever, so after this long it is only taken off the list. */
const MOST_WAIT_MS = 10_000;

const RENEWALS_PER_LEASE = 8;

export class Lease {
  readonly run = randomBytes(5).toString("hex");
  /** Set once the run has asked for one. */
  hasComputeDomain = false;
  private current?: Promise<Owner>;
  private jobs = 0;
  private timer?: NodeJS.Timeout;
  /** It outlasts any outage that the run would wait for. */
  private readonly seconds: number;

  constructor(
    private readonly kubectl: Kubectl,
    private readonly creator: Creator,
  ) {
    this.seconds = Math.ceil((2 * kubectl.reconnectMs) / 1000) + 15;
  }

  /** Takes the lease, if the run holds none. Rejects with a KubernetesError. */
  owner(): Promise<Owner> {
    this.current ??= this.take().catch((error: Error) => {
      this.current = undefined;
      throw error;
    });
    return this.current;
  }

  /** Deletes all that the run created. The Job goes first, so Kubernetes finishes the work if this is cut short. */
  async end(): Promise<void> {
    clearTimeout(this.timer);
    await this.creator.idle();
    if (this.jobs) await this.remove(this.run, this.hasComputeDomain);
  }

  private async take(): Promise<Owner> {
    const { kubectl, run } = this;
    await this.clearDeadRuns();
    const name = `ladder-${run}-${++this.jobs}`;
    const takenAt = Date.now();
    await this.creator.create(leaseManifest(name, run, ownProcess(), this.seconds));
    const uid = await kubectl.call(["get", "job", name, "-o", "jsonpath={.metadata.uid}"]);
    this.renewLater(name, takenAt);
    return { run, job: { name, uid } };
  }

  private renewLater(name: string, takenAt: number): void {
    const renew = async (): Promise<void> => {
      const activeDeadlineSeconds = Math.ceil((Date.now() - takenAt) / 1000) + this.seconds;
      const patch = JSON.stringify({ spec: { activeDeadlineSeconds } });
      const { said } = await this.kubectl.once(["patch", "job", name, "--type=merge", "-p", patch]);
      // It ran out, as when this machine slept. The next pod takes a new one.
      if (said.some((line) => line.startsWith("NotFound"))) this.current = undefined;
      else this.renewLater(name, takenAt);
    };
    if (!this.kubectl.isClosing) this.timer = setTimeout(renew, (this.seconds * 1000) / RENEWALS_PER_LEASE).unref();
  }

  /** Those that were killed on this machine, or whose lease has run out. A run that may be alive is left alone. */
  private async clearDeadRuns(): Promise<void> {
    const fields = [
      `.metadata.labels.${RUN_LABEL}`,
      `.metadata.annotations.${CONTROLLER_NOTE}`,
      '.status.conditions[?(@.type=="Failed")].status',
    ];
    for (const [run = "", controller = "", hasRunOut] of await this.kubectl.list(
      ["jobs", `--selector=${OURS}`],
      fields,
    ))
      if (/^\w+$/.test(run) && run !== this.run && (hasRunOut || isDeadHere(controller))) await this.remove(run, false);
  }

  private async remove(run: string, hasComputeDomain: boolean): Promise<void> {
    const { kubectl } = this;
    const labelSelector = selectorOf(run);
    const deleteAll = (api: string, kind: string, options: object = {}): Promise<string> => {
      const query = new URLSearchParams({ labelSelector, propagationPolicy: "Background", ...options });
      return kubectl.call(["delete", "--raw", `/${api}/namespaces/${kubectl.settings.namespace}/${kind}?${query}`]);
    };
    await deleteAll("apis/batch/v1", "jobs");
    await deleteAll("api/v1", "pods");
    // Until a pod is gone, its GPUs are not free.
    for (
      const since = Date.now();
      await kubectl.call(["get", "pods", `--selector=${labelSelector}`, "--chunk-size=0", "-o", "name"]);
    ) {
      if (Date.now() - since > MOST_WAIT_MS) {
        await deleteAll("api/v1", "pods", { gracePeriodSeconds: 0 });
        break;
      }
      await sleep(Math.max(200, (Date.now() - since) / 4));
    }
    if (hasComputeDomain) await deleteAll(`apis/${COMPUTE_DOMAIN_API}`, "computedomains");
  }
}
