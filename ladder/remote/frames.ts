/** Splits a byte stream at marker lines, however the chunks fall. Bytes are decoded only once a frame is whole. */
export class FrameSplitter {
  private held: Buffer = Buffer.alloc(0);
  private readonly needle: Buffer;

  constructor(
    marker: string,
    private readonly onBytes: (bytes: Buffer) => void,
    private readonly onMarker: (words: string[]) => void,
  ) {
    this.needle = Buffer.from(`\n${marker} `);
  }

  push(chunk: Buffer): void {
    let data = this.held.length ? Buffer.concat([this.held, chunk]) : chunk;
    for (;;) {
      const start = data.indexOf(this.needle);
      const end = start < 0 ? -1 : data.indexOf("\n", start + 1);
      if (end < 0) {
        const safe = start < 0 ? Math.max(0, data.length - this.needle.length) : start;
        this.onBytes(data.subarray(0, safe));
        this.held = Buffer.from(data.subarray(safe));
        return;
      }
      this.onBytes(data.subarray(0, start));
      this.onMarker(data.toString("latin1", start + this.needle.length, end).split(" "));
      data = data.subarray(end + 1);
    }
  }

  /** Hands over the tail that was held back in case it began a marker. */
  flush(): void {
    this.onBytes(this.held);
    this.held = Buffer.alloc(0);
  }
}
