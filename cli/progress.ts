import { createLogUpdate } from "log-update";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import type { Standing } from "../ladder/judge/cells.ts";
import type { Check } from "../ladder/judge/check.ts";
import type { Live } from "../ladder/record/live.ts";
import type { Progress, TimeLeft } from "../ladder/run/progress.ts";
import { count, elapsed } from "../ladder/wording.ts";
import { shortened } from "../reports/view/marks.ts";
import { printFindings } from "./findings.ts";
import { gateLine } from "./summary.ts";
import { plainText, type Span, type Terminal } from "./terminal.ts";

/** A log gets a line at least every 30 s, with room for a busy moment. */
const PLAIN_INTERVAL_MS = 25_000;
const TELL_INTERVAL_MS = 1000;
const MOST_LINES_TOLD = 200;

/** While items keep finishing, their pace tells the time left. After so long without one, only the deadline does. */
const STALL_MS = 5000;

interface Step {
  title: string;
  noun: string;
  total: number;
  /** By its first node. */
  open: Map<string, string[]>;
  failed: number;
  time: TimeLeft;
  began: number;
  advanced: number;
}

function timeLeft({ time, total, open, began, advanced }: Step, now: number): string {
  const [spent, done] = [now - began, total - open.size];
  if ("aboutSeconds" in time) return `about ${elapsed(Math.max(0, time.aboutSeconds * 1000 - spent))} left`;
  if (done * 10 >= total && now - advanced < STALL_MS) return `about ${elapsed((spent * open.size) / done)} left`;
  const most = time.mostSeconds * 1000 - spent;
  return most > 0 ? `${elapsed(most)} to the deadline` : "past the deadline of one command";
}

/** A line that is redrawn on a terminal. In a log it is printed whenever nothing else has been for a while. */
export class LiveLine {
  private readonly redraw: ReturnType<typeof createLogUpdate> | undefined;
  private said = Date.now();

  constructor(private readonly terminal: Terminal) {
    const { stream } = terminal;
    this.redraw = stream.isTTY ? createLogUpdate(stream as NodeJS.WriteStream, { showCursor: true }) : undefined;
  }

  show(...spans: Span[]): void {
    if (this.redraw) this.redraw(this.terminal.format(...spans));
    else if (Date.now() - this.said >= PLAIN_INTERVAL_MS) this.line(...spans);
  }

  /** A line that stays, above it. */
  line(...spans: Span[]): void {
    this.clear();
    this.said = Date.now();
    this.terminal.line(...spans);
  }

  clear(): void {
    this.redraw?.clear();
  }
}

/** A line for each finished gate, and below them the step that is running. `tell` passes both on to other processes. */
export class ProgressDisplay implements Progress {
  private step?: Step;
  private logins = 0;
  private gateBegan = Date.now();
  private told = 0;
  private readonly live: Live = { attempt: 0, lines: [], printed: 0, now: "" };
  private readonly output: LiveLine;
  private readonly timer = setInterval(() => this.draw(), 200).unref();

  constructor(
    terminal: Terminal,
    private readonly cluster: string,
    private readonly tell: (live: Live) => void,
  ) {
    this.output = new LiveLine(terminal);
  }

  started(attempt: number, nodes: number): void {
    this.live.attempt = attempt;
    this.line(["heading", `${this.cluster}: attempt ${attempt} on ${count(nodes, "node")}`]);
  }

  begin(title: string, items: string[][], noun: string, time: TimeLeft): void {
    const open = new Map(items.map((nodes) => [nodes[0] ?? "", nodes]));
    this.step = { title, noun, total: open.size, open, failed: 0, time, began: Date.now(), advanced: 0 };
    this.draw();
  }

  advance(node: string, failed: boolean): void {
    if (!this.step?.open.delete(node)) return;
    this.step.advanced = Date.now();
    if (failed) this.step.failed++;
  }

  found(findings: Check[]): void {
    printFindings(this, findings);
    this.line();
  }

  gateDone(standing: Standing, measured: number): void {
    this.step = undefined;
    this.line(...gateLine(standing), [
      "quiet",
      measured ? `  (${elapsed(Date.now() - this.gateBegan)})` : "  (not measured in this run)",
    ]);
    this.gateBegan = Date.now();
  }

  notice(text: string): void {
    this.line(["warn", `  ${text}`]);
  }

  aside(login: Promise<unknown>): void {
    this.logins++;
    this.output.clear();
    void Promise.allSettled([login]).then(() => this.logins--);
  }

  close(): void {
    clearInterval(this.timer);
    this.output.clear();
    this.live.now = "  writing the report";
    if (this.live.attempt) this.tell(this.live);
  }

  line(...spans: Span[]): void {
    const { live } = this;
    this.output.line(...spans);
    live.lines = [...live.lines.slice(1 - MOST_LINES_TOLD), plainText(spans)];
    // The first line says that the run has begun, which a command that detached it waits for.
    if (++live.printed === 1) this.tell(live);
  }

  private draw(): void {
    const now = Date.now();
    const spans = this.describe(now);
    if (!this.logins) this.output.show(...spans);
    if (!this.live.attempt || now - this.told < TELL_INTERVAL_MS) return;
    this.told = now;
    this.live.now = plainText(spans);
    this.tell(this.live);
  }

  private describe(now: number): Span[] {
    const spent = `${elapsed(now - this.gateBegan)} spent`;
    if (!this.step) return [`  preparing the next gate, ${spent}`];
    const { title, total, noun, open, failed } = this.step;
    const awaited = shortened(toHostlist([...open.values()].flat()), 60);
    const counts: Span[] = [
      `${total - open.size} of ${count(total, noun)} done, `,
      [failed ? "fail" : "quiet", `${failed} failing`],
      ", ",
    ];
    return [
      `  ${title}: `,
      ...(total ? counts : []),
      `${spent}, ${timeLeft(this.step, now)}`,
      ["quiet", awaited && `; waiting for ${awaited}`],
    ];
  }
}
