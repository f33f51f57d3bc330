export function withCommas(number: number): string {
  return number.toLocaleString("en-US");
}

export function count(number: number, noun: string, plural = `${noun}s`): string {
  return `${withCommas(number)} ${number === 1 ? noun : plural}`;
}

export function rounded(value: number): number {
  return Math.round(value * 100) / 100;
}

export function withUnit(value: number | string, unit: string | undefined): string {
  if (typeof value !== "number") return value;
  if (unit) return `${rounded(value)} ${unit}`;
  return value && Math.abs(value) < 0.001 ? value.toExponential() : String(value);
}

export function elapsed(ms: number): string {
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${(ms / 1000).toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** The first few of a list, and how many more there are. */
export function some(items: string[], shown: number): string {
  const more = items.length - shown;
  return more > 0 ? `${items.slice(0, shown).join(", ")} and ${more} more` : items.join(", ");
}

/** Text from a node or a file, with nothing left in it that a terminal or a page would act on. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069\ufffe\uffff]/gu, "\ufffd");
}

/** `2026-03-01 14:05:09 UTC` */
export function utcSecond(time: string | number | Date): string {
  return `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}
