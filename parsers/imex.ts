import { capture, lines, unreadable } from "./text.ts";

/** From `nvidia-imex-ctl -N`: "UP", or the domain's state with what is wrong. */
export function parseImexState(text: string): string {
  const all = lines(text);
  const state = capture(all, /^Domain State: (\w+)/);
  const members = all.filter((line) => /^Node #\d+/.test(line));
  if (!state || !members.length) throw unreadable("`nvidia-imex-ctl -N`", text);
  const unready = members.find((line) => !/\bREADY\b/.test(line));
  if (unready) return `${state}; ${unready.replace(/\s+/g, " ")}`;
  // Members can all be ready and still refuse each other.
  const connected = all.filter((line) => /^\d+(\s+C)+$/.test(line)).length;
  return connected === members.length ? state : `${state}; ${connected} of ${members.length} members fully connected`;
}
