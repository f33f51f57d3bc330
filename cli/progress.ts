import { createLogUpdate } from "log-update";
import type { Standing } from "../ladder/judge/cells.ts";
import type { Progress } from "../ladder/run/progress.ts";
import { count, elapsed } from "../ladder/wording.ts";
import { gateLine } from "./summary.ts";
import type { Span, Terminal } from "./terminal.ts";

/** Without a terminal, a step that goes on for long says so at this interval. */
const PLAIN_INTERVAL_MS = 30_000;

/** One line that is redrawn while a step runs, below a line for each finished gate. Without a terminal, plain lines. */
export class ProgressDisplay implements Progress {
  private step?: {
    title: string;
    total: number;
    noun: string;
    done: number;
    failed: number;
    began: number;
    said: number;
  };
  private logins = 0;
  private gateBegan = Date.now();
  private readonly live: ReturnType<typeof createLogUpdate> | undefined;
  private readonly timer = setInterval(() => this.draw(), 200).unref();

  constructor(
    private readonly terminal: Terminal,
    private readonly cluster: string,
  ) {
    this.live = terminal.stream.isTTY
      ? createLogUpdate(terminal.stream as NodeJS.WriteStream, { showCursor: true })
      : undefined;
  }

  started(attempt: number, nodes: number): void {
    this.say(["heading", `${this.cluster}: attempt ${attempt} on ${count(nodes, "node")}`]);
  }

  begin(title: string, total: number, noun: string): void {
    this.step = { title, total, noun, done: 0, failed: 0, began: Date.now(), said: Date.now() };
    if (this.live) this.draw();
  }

  advance(failed: boolean): void {
    if (!this.step) return;
    this.step.done++;
    if (failed) this.step.failed++;
  }

  gateDone(standing: Standing, measured: number): void {
    this.step = undefined;
    this.say(...gateLine(standing), [
      "quiet",
      measured ? `  (${elapsed(Date.now() - this.gateBegan)})` : "  (not measured in this run)",
    ]);
    this.gateBegan = Date.now();
  }

  notice(text: string): void {
    this.step = undefined;
    this.say(["warn", `  ${text}`]);
  }

  aside(login: Promise<unknown>): void {
    this.logins++;
    this.live?.clear();
    void Promise.allSettled([login]).then(() => this.logins--);
  }

  close(): void {
    clearInterval(this.timer);
    this.live?.clear();
  }

  private say(...spans: Span[]): void {
    this.live?.clear();
    this.terminal.line(...spans);
  }

  private draw(): void {
    if (!this.step || this.logins) return;
    const { title, total, noun, done, failed, began, said } = this.step;
    const spans: Span[] = [
      `  ${title}: ${done} of ${count(total, noun)} done, `,
      [failed ? "fail" : "quiet", `${failed} failing`],
      `, ${elapsed(Date.now() - began)}`,
    ];
    if (this.live) this.live(this.terminal.format(...spans));
    else if (Date.now() - said >= PLAIN_INTERVAL_MS) {
      this.step.said = Date.now();
      this.terminal.line(...spans);
    }
  }
}
