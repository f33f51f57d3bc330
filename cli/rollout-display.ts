import { groupBy } from "../ladder/collections.ts";
import { toHostlist } from "../ladder/inventory/hostlist.ts";
import type { JournalLine } from "../ladder/rollout/steps.ts";
import { elapsed, shortened } from "../ladder/wording.ts";
import { stepText } from "../reports/rollout/wording.ts";
import { LiveDisplay } from "./live-display.ts";
import type { Span } from "./terminal.ts";

/** A line for each step, with the nodes that take it at about the same time, and below them what each batch is doing. */
export class RolloutDisplay extends LiveDisplay {
  private readonly doing = new Map<number, { text: string; since: number }>();
  private unshown: JournalLine[] = [];

  started(heading: string, invocation: number): void {
    this.live.attempt = invocation;
    this.line(["heading", heading]);
  }

  step(line: JournalLine): void {
    this.unshown.push(line);
  }

  tellOf(batch: number, text: string | undefined): void {
    if (!text) this.doing.delete(batch);
    else if (this.doing.get(batch)?.text !== text) this.doing.set(batch, { text, since: Date.now() });
  }

  override close(): void {
    this.showSteps();
    super.close();
  }

  protected override draw(): void {
    this.showSteps();
    super.draw();
  }

  protected describe(now: number): Span[] {
    const each = [...this.doing].map(
      ([batch, { text, since }]) => `  batch ${batch}, ${shortened(text, 120)} (${elapsed(now - since)})`,
    );
    return [each.join("\n") || "  choosing the next batch"];
  }

  private showSteps(): void {
    const told = this.unshown.flatMap((line) => {
      const text = stepText(line);
      return text && "node" in line ? { at: line.at, node: line.node, text } : [];
    });
    this.unshown = [];
    for (const same of groupBy(told, ({ text }) => text[1]).values()) {
      const [{ at, text }] = same as [(typeof told)[number]];
      this.line(["quiet", `${at.slice(11, 19)} `], `${toHostlist(same.map(({ node }) => node))} `, text);
    }
  }
}
