import { randomBytes } from "node:crypto";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { pauseMs } from "../back-off.ts";
import type { Channel, Shell, ShellListener } from "../connection.ts";
import { complaintsIn, type Kubectl, type KubernetesError } from "./kubectl.ts";
import { type Relay, RelayReader, relayScript } from "./relay-script.ts";

/** What a batch needs of the pod that it runs in. */
export interface ShellPod {
  /** Shell text that runs before each batch. */
  setUp: string;
  /** Batches whose files the next exec may remove. */
  done: Set<string>;
  /** Ends a batch that may still run, now or when the pod is next reached. */
  abandon(batch: string): void;
  /** Starts `sh -s` there. The caller holds a turn. */
  exec(): Promise<Channel>;
  /** Why the pod is gone. */
  loss(): KubernetesError | undefined;
  answered(): void;
  /** After an exec that broke. Gives the error, if there should be no further try. */
  broke(complaint: string): Promise<KubernetesError | undefined>;
}

/** How long a batch keeps its exec while others wait. Queries soon end; loads must all start at about the same time. */
const QUERY_TURN_MS = 30_000;
const LOAD_TURN_MS = 1000;
const LONGEST_ABSENCE_MS = 60_000;

/** How a turn ended: with the batch, by choice, or with a complaint. */
type TurnEnd = "over" | "left" | { complaint: string };

/**
 * One batch in a pod. It takes one exec, unless that breaks, or more nodes are at work than there may be execs. Then it
 * runs on unwatched, and later execs fetch what it has printed.
 */
export class PodShell implements Shell {
  private readonly relay: Relay = { batch: randomBytes(6).toString("hex"), turn: 0, offsets: [0, 0], stop: false };
  private listener?: ShellListener;
  /** Ends the exec or the pause that is under way. */
  private leave: () => void = () => {};
  private awaited?: { since: number; resolve(): void };

  constructor(
    private readonly kubectl: Kubectl,
    private readonly pod: ShellPod,
    private readonly isBrief: boolean,
  ) {}

  run(script: string, listener: ShellListener): void {
    this.relay.script = script;
    this.listener = listener;
    void this.follow().then((error) => this.listener?.closed(error));
  }

  interrupt(): void {
    this.relay.stop = true;
    this.leave();
  }

  catchUp(): Promise<void> {
    return new Promise((resolve) => {
      this.awaited = { since: Date.now(), resolve };
    });
  }

  end(how: Parameters<Shell["end"]>[0]): void {
    this.listener = undefined;
    this.leave();
    if (!this.relay.turn) return;
    if (how === "unfinished") this.pod.abandon(this.relay.batch);
    else this.pod.done.add(this.relay.batch);
  }

  private async follow(): Promise<KubernetesError | undefined> {
    const startedAt = Date.now();
    for (let breaks = 0; this.listener && !this.kubectl.isClosing; ) {
      const wasStopped = this.relay.stop;
      const end = await this.kubectl.execs(() => this.takeTurn());
      const error = this.pod.loss() ?? (typeof end === "object" ? await this.pod.broke(end.complaint) : undefined);
      if (error || end === "over") return error;
      if (this.relay.stop !== wasStopped) continue;
      breaks = end === "left" ? 0 : breaks + 1;
      const woken = new AbortController();
      this.leave = () => woken.abort();
      const absenceMs = Math.min(LONGEST_ABSENCE_MS, LOAD_TURN_MS + (Date.now() - startedAt) / 4);
      await sleep(breaks ? pauseMs(breaks - 1) : absenceMs, undefined, { signal: woken.signal }).catch(() => {});
    }
    return undefined;
  }

  private async takeTurn(): Promise<TurnEnd> {
    const { kubectl, pod, relay } = this;
    if (!this.listener || kubectl.isClosing || pod.loss() || (relay.stop && !relay.turn)) return "over";
    const turnMs = relay.script === undefined ? 0 : this.isBrief ? QUERY_TURN_MS : LOAD_TURN_MS;
    relay.turn++;
    const channel = await pod.exec();
    const done = [...pod.done];
    let [end, attachedAt]: [TurnEnd?, number?] = [];
    const finish = (how: TurnEnd): void => {
      end ??= how;
      channel.close();
    };
    this.leave = () => finish("left");
    const seconds = Math.round(kubectl.connectMs / 1000);
    const silence = setTimeout(() => finish({ complaint: `no answer in ${seconds} s` }), kubectl.connectMs);
    const reader = new RelayReader(
      (stream, bytes) => {
        if (end) return;
        relay.offsets[stream] += bytes.length;
        this.listener?.data(stream ? "stderr" : "stdout", bytes);
      },
      (isOver) => {
        attachedAt ??= Date.now();
        relay.script = undefined;
        pod.answered();
        for (const batch of done.splice(0)) pod.done.delete(batch);
        // A batch that has only just started needs a moment to say so.
        if (this.awaited && Date.now() - Math.max(attachedAt, this.awaited.since) > LOAD_TURN_MS) {
          this.awaited.resolve();
          this.awaited = undefined;
        }
        if (isOver) finish("over");
        else if (kubectl.execs.pendingCount && !this.awaited && Date.now() - attachedAt >= turnMs) finish("left");
      },
    );
    channel.stdout.on("data", (chunk: Buffer) => {
      silence.refresh();
      // What a command prints while its pod is being ended says nothing of the node.
      if (pod.loss()) finish("over");
      else if (!reader.push(chunk)) finish({ complaint: "its answer was garbled" });
    });
    if (this.listener) channel.stdin.end(relayScript(relay, pod.setUp, done));
    else finish("over");
    const [said] = await Promise.all([text(channel.stderr).catch(() => ""), channel.closed]);
    clearTimeout(silence);
    return end ?? { complaint: complaintsIn(said).slice(-2).join("; ") || "the stream ended before the command did" };
  }
}
