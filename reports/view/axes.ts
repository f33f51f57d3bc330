import { rounded } from "../../ladder/wording.ts";

/** Round numbers that cover a range in about four steps. */
export function ticks(low: number, high: number): number[] {
  const rough = (high - low || 1) / 4;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = ([1, 2, 5, 10].find((factor) => factor * magnitude >= rough) ?? 10) * magnitude;
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(2, Math.ceil(high / step) - first + 1) }, (_, index) =>
    rounded((first + index) * step),
  );
}

export function scale(domain: number[], from: number, to: number): (value: number) => number {
  const [low = 0, high = 1] = [domain[0], domain.at(-1)];
  return (value) => rounded(from + ((value - low) / (high - low || 1)) * (to - from));
}
