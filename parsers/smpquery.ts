import { capture, lines, sections } from "./text.ts";

export interface Neighbour {
  guid: string;
  /** Often a factory default, so leaves are told apart by GUID. */
  name: string;
  port: number;
}

/** `smpquery -D nodeinfo` and `nodedesc` for several ports, each after a `port ADAPTER:NUMBER` line. */
export function parseNeighbours(text: string): Map<string, Neighbour> {
  const neighbours = new Map<string, Neighbour>();
  for (const { head, body } of sections(lines(text), /^port (\S+)$/)) {
    const guid = capture(body, /^Guid:\.*(0x[0-9a-f]{16})$/i)?.toLowerCase();
    const port = capture(body, /^LocalPort:\.*(\d+)$/);
    const name = capture(body, /^Node Description:\.*(.+)$/);
    if (guid && port) neighbours.set(head[1] ?? "", { guid, name: name ?? guid, port: Number(port) });
  }
  return neighbours;
}
