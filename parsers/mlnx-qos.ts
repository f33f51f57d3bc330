import { capture, lines, unreadable, words } from "./text.ts";

export interface Qos {
  /** What the adapter takes a packet's priority from: dscp or pcp. */
  trust: string;
  priorityByDscp: Record<number, number>;
  /** The priorities with flow control. */
  paused: number[];
}

/** `mlnx_qos -i INTERFACE`. One priority's list of DSCP values can span two lines. */
export function parseMlnxQos(text: string): Qos {
  const all = lines(text);
  const [trust, enabled] = [capture(all, /^Priority trust state: (\w+)/), capture(all, /^enabled\s+([01\s]+)$/)];
  if (!trust || !enabled) throw unreadable("mlnx_qos's settings", text);
  const mapped = all.flatMap((line) => {
    const [, priority, values = ""] = /^prio:(\d) dscp:([\d,]+)/.exec(line) ?? [];
    return (values.match(/\d+/g) ?? []).map((dscp) => [Number(dscp), Number(priority)]);
  });
  return {
    trust,
    priorityByDscp: Object.fromEntries(mapped),
    paused: words(enabled).flatMap((flag, priority) => (flag === "1" ? priority : [])),
  };
}
