import { groupBy } from "../collections.ts";
import { InputError } from "../input-error.ts";

export const MOST_NODES = 16_384;

/** A name is safe as a file name, and cannot be taken for a command's option. */
const NAME = /^[A-Za-z0-9][\w.-]{0,252}$/;

/** Expands Slurm's notation: `gpu[001-064]`, `r[1-2]n[08-10],login1`. */
export function expandHostlist(hostlist: string): string[] {
  const terms = hostlist.match(/(?:[^\s,[\]]|\[[^[\]]*\])+|[[\]]/g) ?? [];
  if (!terms.length) throw new InputError("expected a node name or a hostlist such as gpu[001-064]");
  const names: string[] = [];
  for (const term of terms) {
    let expanded = [""];
    for (const piece of term.split(/(\[[^\]]*\])/)) {
      const room = Math.floor((MOST_NODES - names.length) / expanded.length);
      const endings = /^\[.*\]$/.test(piece) ? expandRanges(piece.slice(1, -1), room) : [piece];
      if (endings.length > room) throw tooMany();
      expanded = expanded.flatMap((start) => endings.map((ending) => start + ending));
      if ((expanded[0]?.length ?? 0) > 253) break;
    }
    if (!expanded.every((name) => NAME.test(name))) {
      throw new InputError(
        `"${hostlist.slice(0, 80)}" is no hostlist: expected letters, digits, ".", "_", "-" and ranges such as [01-08]`,
      );
    }
    names.push(...expanded);
  }
  return names;
}

function tooMany(): InputError {
  return new InputError(`the hostlist has more than ${MOST_NODES} nodes, the most that one acceptance holds`);
}

function expandRanges(ranges: string, room: number): string[] {
  const numbers: string[] = [];
  for (const range of ranges.split(",")) {
    const [, from, to = from] = /^(\d{1,15})(?:\s*-\s*(\d{1,15}))?$/.exec(range.trim()) ?? [];
    if (!from || Number(to) < Number(from))
      throw new InputError(`[${range}] is no range: expected rising numbers such as [01-08]`);
    if (numbers.length + Number(to) - Number(from) >= room) throw tooMany();
    for (let number = Number(from); number <= Number(to); number++)
      numbers.push(String(number).padStart(from.length, "0"));
  }
  return numbers;
}

/** The shortest usual spelling, which `scontrol` and `expandHostlist` read back. */
export function toHostlist(names: Iterable<string>): string {
  const split = [...new Set(names)].map((name) => {
    const [, prefix = name, digits = "", suffix = ""] = /^(.*?)(\d{1,15})(\D*)$/.exec(name) ?? [];
    return { prefix, digits, suffix };
  });
  const families = groupBy(split, ({ prefix, digits, suffix }) => `${prefix}${digits && "#"}${suffix}`);
  return [...families]
    .sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }))
    .map(([family, members]) => {
      const numbers = members.map(({ digits }) => digits).sort((a, b) => a.length - b.length || Number(a) - Number(b));
      return family.replace("#", numbers.length === 1 ? numbers.join() : `[${toRanges(numbers)}]`);
    })
    .join(",");
}

function toRanges(numbers: string[]): string {
  const ranges: { from: string; to: string }[] = [];
  for (const number of numbers) {
    const open = ranges.at(-1);
    if (open && String(Number(open.to) + 1).padStart(open.from.length, "0") === number) open.to = number;
    else ranges.push({ from: number, to: number });
  }
  return ranges.map(({ from, to }) => (from === to ? from : `${from}-${to}`)).join(",");
}
