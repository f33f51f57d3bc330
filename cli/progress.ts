import { toHostlist } from "../ladder/inventory/hostlist.ts";
import type { Standing } from "../ladder/judge/cells.ts";
import type { Check } from "../ladder/judge/check.ts";
import type { Progress, TimeLeft } from "../ladder/run/progress.ts";
import { count, elapsed, shortened } from "../ladder/wording.ts";
import { printFindings } from "./findings.ts";
import { LiveDisplay } from "./live-display.ts";
import { gateLine } from "./summary.ts";
import type { Span, Terminal } from "./terminal.ts";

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

/** A line for each finished gate, and below them the step that is running. */
export class ProgressDisplay extends LiveDisplay implements Progress {
  private step?: Step;
  private gateBegan = Date.now();

  constructor(
    terminal: Terminal,
    folder: string,
    private readonly cluster: string,
  ) {
    super(terminal, folder);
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

  protected describe(now: number): Span[] {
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
