import { capture, lines, sections } from "./text.ts";

const LARGEST_BYTE = 255;

/**
 * `vendstat -N` for several switches, each after a `lid NUMBER` line: the firmware version by LID. For a chip that it does
 * not know, such as Quantum-2, vendstat prints three bytes that cannot hold the version, and those are left out.
 */
export function parseSwitchFirmware(text: string): Map<number, string> {
  return new Map(
    sections(lines(text), /^lid (\d+)$/).flatMap(({ head, body }) => {
      const version = capture(body, /^fw_version:\s+([\d.]+)$/);
      return version?.split(".").some((number) => Number(number) > LARGEST_BYTE) ? [[Number(head[1]), version]] : [];
    }),
  );
}
