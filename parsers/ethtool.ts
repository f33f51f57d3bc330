import { lines } from "./text.ts";

/** `ethtool -S`, by counter. */
export function parseEthtoolCounters(text: string): Map<string, number> {
  return new Map(
    lines(text).flatMap((line) => {
      const [, name, count] = /^(\w+): (\d+)$/.exec(line) ?? [];
      return name ? [[name, Number(count)]] : [];
    }),
  );
}
