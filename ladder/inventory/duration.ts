import { InputError } from "../input-error.ts";

export const DURATION = "^([0-9]+(?:\\.[0-9]+)?) ?(s|m|h|d)$";

export function durationSeconds(text: string): number {
  const [, amount, unit = ""] = new RegExp(DURATION).exec(text.trim()) ?? [];
  const seconds = Number(amount) * ({ s: 1, m: 60, h: 3600, d: 86_400 }[unit] ?? Number.NaN);
  if (!(seconds > 0)) throw new InputError(`"${text}" is no duration: expected one such as 90s, 30m, 2h or 14d`);
  return seconds;
}
