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

export function hasRunOut({ goodUntil = 0 }: Owner): boolean {
  return Date.now() > goodUntil;
}

export class Lease {
  readonly run = randomBytes(5).toString("hex");
  /** Set once the run has asked for one. */
  hasComputeDomain = false;
  private current?: Promise<Owner>;
  private held?: Owner;
  private clearing?: Promise<void>;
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

  /** Takes the lease, if the run holds none or it ran out, as when this machine slept. Rejects with a KubernetesError. */
  owner(): Promise<Owner> {
    if (this.held && hasRunOut(this.held)) [this.current, this.held] = [undefined, undefined];
    this.current ??= this.take().catch((error: Error) => {
      this.current = undefined;
      throw error;
    });
    return this.current;
  }

  /** Deletes the runs that were killed on this machine, or whose lease has run out. One that may be alive is left alone. */
  clearDeadRuns(): Promise<void> {
    const fields = [
      `.metadata.labels.${RUN_LABEL}`,
      `.metadata.annotations.${CONTROLLER_NOTE}`,
      '.status.conditions[?(@.type=="Failed")].status',
    ];
    this.clearing ??= this.kubectl
      .list(["jobs", `--selector=${OURS}`], fields)
      .then(async (jobs) => {
        for (const [run = "", controller = "", isOver] of jobs)
          if (/^\w+$/.test(run) && run !== this.run && (isOver || isDeadHere(controller)))
            await this.remove(run, false);
      })
      // What is left ends by itself. If the cause lasts, this run's own first call meets it too, and names it.
      .catch(() => {});
    return this.clearing;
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
    this.held = { run, job: { name, uid }, goodUntil: takenAt + this.seconds * 1000 };
    this.renewLater(this.held, takenAt);
    return this.held;
  }

  private renewLater(owner: Owner, takenAt: number): void {
    const renew = async (): Promise<void> => {
      if (hasRunOut(owner)) return;
      const activeDeadlineSeconds = Math.ceil((Date.now() - takenAt) / 1000) + this.seconds;
      const patch = JSON.stringify({ spec: { activeDeadlineSeconds } });
      const { ok, said } = await this.kubectl.once([
        "patch",
        "job",
        owner.job?.name ?? "",
        "--type=merge",
        "-p",
        patch,
      ]);
      if (ok) owner.goodUntil = takenAt + activeDeadlineSeconds * 1000;
      else if (said.some((line) => line.startsWith("NotFound"))) owner.goodUntil = 0;
      this.renewLater(owner, takenAt);
    };
    if (!this.kubectl.isClosing) this.timer = setTimeout(renew, (this.seconds * 1000) / RENEWALS_PER_LEASE).unref();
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
