import { groupBy } from "../../ladder/collections.ts";
import { soak } from "../../ladder/gates/soak.ts";
import { toHostlist } from "../../ladder/inventory/hostlist.ts";
import { SOAK, totalIn } from "../../ladder/jobs/soak/checks.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Measurement } from "../../ladder/model/measurement.ts";
import type { Status } from "../../ladder/model/outcome.ts";
import { elapsed } from "../../ladder/wording.ts";
import { capped } from "./capped.ts";
import { worstByNode } from "./checks.ts";
import { soakPlots } from "./soak-plots.ts";
import { spreadOf } from "./spread.ts";

export interface Soaked {
  node: string;
  status: Status;
  /** Really under load, in the segments that were finished. */
  seconds: number;
  segments: number;
  load: Measurement["value"];
  /** Its all-reduce never left it. */
  wasAlone: boolean;
}

/** Each node's latest soak, whether or not it still counts. */
export function soakedNodes({ gates, history }: Acceptance): Soaked[] {
  const cells = gates.find(({ gate }) => gate === soak)?.cells;
  const latest = new Map(
    history.entries(soak).flatMap((entry) => (entry.kind === "result" && entry.window ? [[entry.node, entry]] : [])),
  );
  return [...(cells ?? [])].flatMap(([node, { status }]) => {
    const measurements = latest.get(node)?.measurements;
    if (!measurements || status === "excluded") return [];
    const [seconds = 0, segments = 0] = [SOAK.time, SOAK.segments].map((id) => totalIn(measurements, id));
    const load = measurements.find(({ id }) => id === SOAK.load)?.value ?? null;
    const wasAlone = segments > 0 && !measurements.some(({ id, like }) => id === SOAK.busbw && like !== "local");
    return { node, status, seconds: Math.round(seconds), segments, load, wasAlone };
  });
}

export function soakView(acceptance: Acceptance): object | undefined {
  const nodes = soakedNodes(acceptance);
  if (!nodes.length) return undefined;
  const most = (key: "seconds" | "segments"): number => Math.max(1, ...nodes.map((node) => node[key]));
  const alike = groupBy(
    nodes.toSorted((a, b) => a.seconds - b.seconds),
    ({ status, seconds, segments, load }) => `${status} ${elapsed(seconds * 1000)} ${segments} ${load}`,
  );
  const rows = [...alike.values()].map((same) => ({
    ...same[0],
    time: elapsed((same[0]?.seconds ?? 0) * 1000),
    nodes: toHostlist(same.map(({ node }) => node)),
  }));
  return {
    duration: acceptance.plan.soak?.duration,
    times: capped(rows, 40),
    spreads: [SOAK.gemm, SOAK.temperature].flatMap((id) => spreadOf(worstByNode(acceptance, soak.id, id)) ?? []),
    ...soakPlots(
      acceptance.record,
      nodes.map(({ node }) => node),
      most("seconds"),
      most("segments"),
    ),
  };
}
