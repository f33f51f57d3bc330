// Between a soak's segments each node is read, and held against the opening of its load window.

import { recheck } from "../gates/catalogue.ts";
import { toHostlist } from "../inventory/hostlist.ts";
import { type Check, stops } from "../judge/check.ts";
import { judgeResults } from "../judge/judge-results.ts";
import { acrossWindow, type LoadWindow } from "../judge/windows.ts";
import type { Reading } from "../model/measurement.ts";
import { forEach } from "../probes/run-on.ts";
import { utcSecond } from "../wording.ts";
import type { Session } from "./session.ts";
import type { SoakingNode } from "./soak-node.ts";

/** A reading that does not pass `recheck`. No other is kept. */
export interface BadSample {
  reading: Reading;
  findings: Check[];
}

export interface Samples {
  bad: Map<SoakingNode, BadSample>;
  /** The nodes that could not be reached. They lose this segment, and may be back for the next. */
  away: Set<SoakingNode>;
}

export function noSamples(): Samples {
  return { bad: new Map(), away: new Set() };
}

export async function sampleNodes({ means }: Session, nodes: SoakingNode[]): Promise<Samples> {
  const { history, clock } = means.judge;
  const { bad, away } = noSamples();
  await forEach(means, nodes, async (node) => {
    const { name } = node.target;
    const window = history.timeline.of(name).windows.at(-1) as LoadWindow;
    let findings: Check[] = [];
    const reading = await means.measurer.readAgain(node.target, (sample) => {
      if (!sample.probes.length) return false;
      const moment = { ...window.opening, at: clock().toISOString(), cleanAt: node.cleanAt };
      const result = { ...moment, recipe: "", measurements: acrossWindow(window, { ...moment, ...sample }) };
      findings = judgeResults(recheck, new Map([[name, result]]), history.terms)(name)?.findings.filter(stops) ?? [];
      return findings.length > 0;
    });
    if (!reading || (!reading.probes.length && means.stop.aborted)) return;
    if (!reading.probes.length) {
      away.add(node);
      node.lose(reading.measurements, `at ${utcSecond(clock().getTime())}`);
    } else if (findings.length) bad.set(node, { reading, findings });
    else node.cleanAt = clock().toISOString();
    means.progress.advance(name, findings.length > 0);
  });
  const names = toHostlist([...away].map(({ target }) => target.name));
  if (names) means.progress.notice(`${names} cannot be read, so this segment does not count there.`);
  return { bad, away };
}
