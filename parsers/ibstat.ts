import { capture, leadingNumber, lines, sections, Unreadable, unreadable } from "./text.ts";

export interface IbPort {
  ca: string;
  caType: string | null;
  firmware: string | null;
  port: number;
  state: string;
  physicalState: string;
  /** A down port still prints a rate. */
  rateGbps: number;
  linkLayer: string;
}

export interface Ibstat {
  ports: IbPort[];
  /** An unreadable adapter makes ibstat complain, and the others are still good. */
  errorLines: string[];
}

export function parseIbstat(text: string): Ibstat {
  const all = lines(text);
  const ports = sections(all, /^CA:? '([^']+)'/).flatMap(({ head, body }) => {
    const ca = head[1] ?? "";
    const cutOff = new Unreadable(`could not read ibstat: the entry of ${ca} is cut off`);
    const blocks = sections(body, /^Port (\d+):/);
    if (blocks.length < Number(capture(body, /^Number of ports: (\d+)/) ?? 1)) throw cutOff;
    return blocks.map((block) => {
      const state = capture(block.body, /^State: (.+)/);
      const physicalState = capture(block.body, /^Physical state: (.+)/);
      const rateGbps = leadingNumber(capture(block.body, /^Rate: (.+)/));
      const linkLayer = capture(block.body, /^Link layer: (InfiniBand|IB|Ethernet|Unknown|Unspecified)$/);
      if (!state || !physicalState || rateGbps === null || !linkLayer) throw cutOff;
      return {
        ca,
        caType: capture(body, /^CA type: (.+)/),
        firmware: capture(body, /^Firmware version: (.+)/),
        port: Number(block.head[1]),
        state,
        physicalState,
        rateGbps,
        linkLayer: linkLayer === "IB" ? "InfiniBand" : linkLayer,
      };
    });
  });
  if (!ports.length) throw unreadable("an adapter from ibstat", text);
  return { ports, errorLines: all.filter((line) => /^ib(panic|warn):/.test(line)) };
}
