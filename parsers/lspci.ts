import { capture, lines, sections, Unreadable, unreadable } from "./text.ts";

/**
 * From `lspci -D -vvv`: for each device, whether ACS sends peer traffic up to the root complex. ACS lies beyond the first
 * 256 bytes of configuration space, so a port that shows nothing from there is left out as unknown.
 */
export function parseAcsRedirects(text: string): Map<string, boolean> {
  const devices = sections(lines(text), /^([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) /);
  if (!devices.length) throw unreadable("lspci", text);
  // Without root the capabilities are hidden, which would read as "ACS is off".
  if (text.includes("<access denied>")) throw new Unreadable("could not read PCI capabilities: lspci ran without root");
  // A switch's upstream port has no ACS to show.
  const known = /^Capabilities: \[([0-9a-f]{3} v\d+\]|.*Upstream Port)|^ACSCtl:/;
  return new Map(
    devices
      .filter(({ body }) => body.some((line) => known.test(line)))
      .map(({ head, body }) => [head[1] ?? "", /(ReqRedir|CmpltRedir)\+/.test(capture(body, /^ACSCtl:(.*)/) ?? "")]),
  );
}
/** What is printed on a card, and the slot that it is in. */
export interface AdapterLabel {
  pci: string;
  slot: string | null;
  partNumber: string | null;
  serial: string | null;
}

/** From `lspci -D -vv`. The numbers are in a card's Vital Product Data, which only root can read. */
export function parseAdapterLabels(text: string): AdapterLabel[] {
  return sections(lines(text), /^([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) /).map(({ head, body }) => ({
    pci: head[1] ?? "",
    slot: capture(body, /^Physical Slot: (.+)/),
    partNumber: capture(body, /^\[PN\] Part number: (.+)/),
    serial: capture(body, /^\[SN\] Serial number: (.+)/),
  }));
}
