import { guidOf } from "./ibnetdiscover.ts";
import { capture, lines, unreadable } from "./text.ts";

export interface PortErrors {
  guid: string;
  port: number;
  /** By name. A counter that is not listed is zero. */
  counts: Record<string, number>;
}

/** `ibqueryerrors`. With no subnet manager it prints no summary and exits 0, and a switch that does not answer looks clean. */
export function parseIbqueryerrors(text: string, switches = 1): PortErrors[] {
  const all = lines(text);
  const checked = capture(all, /^## Summary: (\d+) nodes checked/);
  if (!checked) throw unreadable("ibqueryerrors's summary", text);
  if (Number(checked) < switches) throw unreadable(`the counters of ${switches} switches`, `${checked} nodes checked`);
  const failures = capture(all, /^##\s+(\d+ PMA query failures)/);
  if (failures) throw unreadable("the counters of every switch", failures);
  return all.flatMap((line) => {
    // `port ALL` is a sum.
    const [, guid, port, rest = ""] = /^GUID (0x[0-9a-f]+) port (\d+):(.*)/.exec(line) ?? [];
    const counts = [...rest.matchAll(/\[(\w+) == (\d+)/g)].map(([, name, count]) => [name, Number(count)]);
    return guid ? { guid: guidOf(guid), port: Number(port), counts: Object.fromEntries(counts) } : [];
  });
}
