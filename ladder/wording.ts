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

/** A long hostlist gives way first, so that its sentence keeps its end. No cut leaves part of a number, which would read as another. */
export function shortened(text: string, most: number): string {
  if (text.length <= most) return text;
  const brief = text.replace(/\[[\d,-]{30,}\]/, (list) => {
    const room = Math.max(24, list.length - (text.length - most));
    return `${list.slice(0, list.lastIndexOf(",", room - 3) + 1) || "["}…]`;
  });
  return brief.length <= most ? brief : `${brief.slice(0, most - 1).replace(/\b\d[\d.,]*$/, "")}…`;
}

/** `2026-03-01 14:05` */
export function utcMinute(time: string | Date): string {
  return utcSecond(time).slice(0, 16);
}

/** Names the one choice that differs only in case, punctuation or its ending, or else lists them. */
export function suggest(given: string, choices: string[]): string {
  const bare = (name: string): string =>
    name
      .toLowerCase()
      .replace(/[^a-z0-9]|s$/g, "")
      .replace("z", "s");
  const near = choices.find((choice) => bare(choice) === bare(given));
  return near ? `did you mean ${near}?` : `expected one of ${some(choices, 40)}`;
}
