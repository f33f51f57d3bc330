import { capture, lines, sections } from "./text.ts";

export interface Neighbour {
  guid: string;
  /** Often a factory default, so leaves are told apart by GUID. */
  name: string;
  /** Ethernet switches name their ports. */
  port: number | string;
  /** The largest frame that an Ethernet port says it takes. */
  frameBytes?: number;
  /** The cable ends at another host, and not at a switch. */
  isAdapter?: true;
}

/** Both by ADAPTER:NUMBER. */
export interface Neighbours {
  neighbours: Map<string, Neighbour>;
  refusals: Map<string, string>;
}

/** `smpquery -D nodeinfo` and `nodedesc` for several ports, each after a `port ADAPTER:NUMBER` line. */
export function parseNeighbours(text: string): Neighbours {
  const found: Neighbours = { neighbours: new Map(), refusals: new Map() };
  for (const { head, body } of sections(lines(text), /^port (\S+)$/)) {
    const guid = capture(body, /^Guid:\.*(0x[0-9a-f]{16})$/i)?.toLowerCase();
    const port = capture(body, /^LocalPort:\.*(\d+)$/);
    // The description is padded with dots, so a line of dots alone means that there is none.
    const name = capture(body, /^Node Description:\.*([^.].*)$/);
    const kind = capture(body, /^NodeType:\.*(Channel Adapter)/) ? { isAdapter: true as const } : {};
    // smpquery prints this on stdout.
    const refusal = capture(body, /(iberror: .*)/);
    if (guid && port) found.neighbours.set(head[1] ?? "", { guid, name: name ?? guid, port: Number(port), ...kind });
    else if (refusal) found.refusals.set(head[1] ?? "", refusal);
  }
  return found;
}
