import { EventEmitter, once } from "node:events";

interface RunningBatch {
  number: number;
  /** All that could still go wrong is in its watch, so the next batch may begin. */
  isWatched: boolean;
  run(): Promise<void>;
}

/** The batches that are under way. */
export class RunningBatches {
  private readonly running = new Map<number, RunningBatch>();
  private readonly waiting = new Set<number>();
  private readonly events = new EventEmitter().setMaxListeners(0);
  private readonly crash = new AbortController();
  /** Aborted by what a batch threw, which is its reason. */
  readonly crashed = this.crash.signal;
  /** How often a batch has reached its watch, or its end. */
  changes = 0;

  get size(): number {
    return this.running.size;
  }

  get areAllWatched(): boolean {
    return [...this.running.values()].every(({ isWatched }) => isWatched);
  }

  has(number: number): boolean {
    return this.running.has(number);
  }

  start(batch: RunningBatch): void {
    this.running.set(batch.number, batch);
    void batch
      .run()
      .catch((error: unknown) => this.fail(error))
      .then(() => {
        this.running.delete(batch.number);
        this.events.emit("ended");
        this.wake();
      });
  }

  fail(error: unknown): void {
    this.crash.abort(error);
  }

  wake(): void {
    this.changes++;
    this.events.emit("changed");
  }

  async changed(): Promise<void> {
    await once(this.events, "changed");
  }

  /** Two batches never wait for each other. */
  async awaitAnother(number: number): Promise<boolean> {
    if (![...this.running.keys()].some((other) => other !== number && !this.waiting.has(other))) return false;
    this.waiting.add(number);
    await once(this.events, "ended");
    return this.waiting.delete(number);
  }

  async ended(): Promise<void> {
    while (this.size) await this.changed();
    this.crashed.throwIfAborted();
  }
}
