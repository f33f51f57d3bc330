// For a tool that is run once for each rail.

import { Unreadable } from "../../parsers/text.ts";
import { quote, sideBySide } from "../remote/shell.ts";
import type { Port } from "./facts.ts";
import { FAILS_ELSEWHERE, type Found, perRail } from "./probe.ts";
import { portsOf, type Rail } from "./rails.ts";

/** By each port's PCI address and number: what was read of it, or why nothing was. */
export type ByRail<Parsed> = Map<string, { parsed: Parsed } | { problem: string }>;

const HEADING = /^rail (\S+)$/m;

function keyOf({ pci, number }: Port): string {
  return `${pci}:${number}`;
}

export function onEachRail(rails: Rail[], command: (port: Port) => string | undefined): string {
  const commands = portsOf(rails).flatMap((port) => {
    const own = port.active ? command(port) : undefined;
    return own ? `echo rail ${quote(keyOf(port))}; ${own}` : [];
  });
  return commands.length ? sideBySide(commands) : "";
}

/** One rail's trouble leaves the others' values standing. */
export function parseByRail<Parsed>(text: string, parse: (own: string) => Parsed): ByRail<Parsed> {
  const [, ...pieces] = text.split(HEADING);
  const all: ByRail<Parsed> = new Map();
  for (let at = 0; at < pieces.length; at += 2) {
    try {
      all.set(pieces[at] as string, { parsed: parse(pieces[at + 1] ?? "") });
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      all.set(pieces[at] as string, { problem: error.message });
    }
  }
  return all;
}

/** One value for each rail. A rail that is down fails elsewhere. */
export function ofEachRail<Parsed>(
  all: ByRail<Parsed>,
  rails: Rail[],
  get: (parsed: Parsed, port: Port) => Found,
): Found[] {
  return perRail(rails, (port) => {
    const own = all.get(keyOf(port)) ?? { problem: "the tool was not asked, or gave no answer" };
    return "parsed" in own ? get(own.parsed, port) : port.active ? { value: null, note: own.problem } : FAILS_ELSEWHERE;
  });
}

export function railAlone<Parsed>(port: Port, parsed: Parsed): ByRail<Parsed> {
  return new Map([[keyOf(port), { parsed }]]);
}
