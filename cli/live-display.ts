import { createLogUpdate } from "log-update";
import { isAskedToStop, type Live, tell } from "../ladder/record/live.ts";
import { plainText, type Span, type Terminal } from "./terminal.ts";

/** A log gets a line at least every 30 s, with room for a busy moment. */
const PLAIN_INTERVAL_MS = 25_000;
const TELL_INTERVAL_MS = 1000;
const MOST_LINES_TOLD = 200;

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

/** Lines that stay, and below them what is happening now. Other processes see both through the folder, and can stop the work. */
export abstract class LiveDisplay {
  protected readonly live: Live = { attempt: 0, lines: [], printed: 0, now: "" };
  private readonly output: LiveLine;
  private readonly stopping = new AbortController();
  /** Aborted by `ladder stop`. */
  readonly stopped = this.stopping.signal;
  private readonly timer = setInterval(() => this.draw(), 200).unref();
  private logins = 0;
  private told = 0;

  /** The caller holds the folder's lock. */
  constructor(
    terminal: Terminal,
    private readonly folder: string,
  ) {
    this.output = new LiveLine(terminal);
  }

  protected abstract describe(now: number): Span[];

  aside(login: Promise<unknown>): void {
    this.logins++;
    this.output.clear();
    void Promise.allSettled([login]).then(() => this.logins--);
  }

  close(): void {
    clearInterval(this.timer);
    this.output.clear();
    this.live.now = "  writing the report";
    if (this.live.attempt) this.tell();
  }

  line(...spans: Span[]): void {
    const { live } = this;
    this.output.line(...spans);
    live.lines = [...live.lines.slice(1 - MOST_LINES_TOLD), plainText(spans)];
    // The first line says that the run has begun, which a command that detached it waits for.
    if (++live.printed === 1) this.tell();
  }

  protected draw(): void {
    const now = Date.now();
    const spans = this.describe(now);
    if (!this.logins) this.output.show(...spans);
    if (!this.live.attempt || now - this.told < TELL_INTERVAL_MS) return;
    this.told = now;
    this.live.now = plainText(spans);
    this.tell();
  }

  private tell(): void {
    if (isAskedToStop(this.folder)) this.stopping.abort();
    tell(this.folder, this.live);
  }
}
