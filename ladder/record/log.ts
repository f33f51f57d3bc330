import { isDeepStrictEqual } from "node:util";
import { cached } from "../collections.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Abridged, Attempt, Deviation, Entry, NewEntry } from "./entries.ts";

const MOST_VARIANTS = 500;

export type Line = NewEntry & { at: string };

/**
 * One attempt's entries, and their form as lines. Like nodes measure nearly the same, so a line holds only how it differs
 * from the first with the same checks of the same parts. In memory too, what is the same is one object.
 */
export class Log {
  readonly attempt: number;
  readonly entries: Entry[] = [];
  private readonly seqBefore: number;
  /** Line numbers, by the checks and parts that they hold. */
  private readonly models = new Map<string, number>();

  private readonly variants = new Map<Measurement, Map<number, Measurement>>();

  constructor(earlier: Attempt[]) {
    this.attempt = earlier.length + 1;
    this.seqBefore = earlier.reduce((count, { entries }) => count + entries.length, 0);
  }

  /** The next line's text. It must be admitted before another is formatted. */
  format(entry: NewEntry, at: string): string {
    const { kind, measurements = [], ...rest } = entry as NewEntry & { measurements?: Measurement[] };
    if (!measurements.length) return JSON.stringify({ kind, at, ...(entry as object) });
    const layout = JSON.stringify(measurements.map(({ id, part }) => [id, part]));
    const asLine = cached(this.models, layout, () => this.entries.length + 1);
    const model = this.measurementsOn(asLine);
    const stored = model ? { ...rest, asLine, except: deviations(model, measurements) } : entry;
    return JSON.stringify({ kind, at, ...stored });
  }

  /** A parsed line with its measurements in full. Undefined if it refers to a line or a measurement that is not there. */
  expand(line: Abridged): Line | undefined {
    const { asLine, except = [], ...rest } = line;
    if (asLine === undefined) return line as Line;
    const measurements = this.measurementsOn(asLine)?.slice();
    if (!measurements) return undefined;
    for (const [index, other] of except) {
      const model = measurements[index];
      if (!model) return undefined;
      measurements[index] = typeof other === "object" && other ? other : this.withValue(model, other);
    }
    return { ...rest, measurements } as Line;
  }

  admit(line: Line): Entry {
    const entry = Object.assign(line, { attempt: this.attempt, seq: this.seqBefore + this.entries.length + 1 });
    this.entries.push(entry);
    return entry;
  }

  /** Temperatures and speeds come in few values. */
  private withValue(model: Measurement, value: Measurement["value"]): Measurement {
    if (typeof value !== "number") return { ...model, value };
    const known = cached(this.variants, model, () => new Map());
    const variant = known.get(value) ?? { ...model, value };
    if (known.size < MOST_VARIANTS) known.set(value, variant);
    return variant;
  }

  private measurementsOn(line: number): Measurement[] | undefined {
    const entry = this.entries[line - 1];
    return entry && "measurements" in entry ? entry.measurements : undefined;
  }
}

function deviations(model: Measurement[], measurements: Measurement[]): Deviation[] {
  return measurements.flatMap((own, index): Deviation[] => {
    const other = model[index] as Measurement;
    const keys = Object.keys({ ...other, ...own }) as (keyof Measurement)[];
    if (keys.some((key) => key !== "value" && own[key] !== other[key] && !isDeepStrictEqual(own[key], other[key])))
      return [[index, own]];
    return own.value === other.value ? [] : [[index, own.value]];
  });
}
