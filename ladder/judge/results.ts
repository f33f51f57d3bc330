import { cached, distinct, groupBy, withFreshKeys } from "../collections.ts";
import { rulesOf } from "../gates/catalogue.ts";
import type { Gate, ReadingGate } from "../gates/gate.ts";
import type { Plan, Spec } from "../inventory/plan.ts";
import { BUSY, EVENT_RULES, isToolTrouble } from "../model/events.ts";
import type { Measurement, Reading } from "../model/measurement.ts";
import { judgedId, type Rule } from "../model/rule.ts";
import { isWatchedBetweenRuns } from "../probes/catalogue.ts";
import type { Attempt, Entry } from "../record/entries.ts";
import { byIdIn } from "./by-id.ts";
import type { Judged, Moment } from "./check.ts";
import { difference, valuesOf } from "./difference.ts";
import type { NodeTimeline, Timeline } from "./timeline.ts";
import { acrossWindow, type LoadWindow } from "./windows.ts";

/** What one gate measured on one node at one time. */
export interface Result extends Moment {
  node: string;
  at: string;
  recipe: string;
  measurements: Measurement[];
  evidence?: string;
  window?: number;
  soak?: Judged["soak"];
  /** When its failures came to light, if that was before it was stored. */
  noticed?: Moment;
}

function ruleIds(gate: Gate, plan: Plan): Map<string, Rule> {
  return new Map(rulesOf(gate, Object.values(plan.specs)[0] as Spec, plan).map((rule) => [judgedId(rule), rule]));
}

/** The part of a reading that a gate judges. Where a probe failed that the gate can do without, its measurements are unread. */
export function viewOf(gate: ReadingGate, reading: Reading, plan: Plan): Measurement[] {
  const rules = cached(JUDGED_IDS, gate, () => ruleIds(gate, plan));
  const events: Measurement[] = [];
  const values: Measurement[] = [];
  byIdIn(reading).forEach((own, id) => {
    if (rules.has(id)) for (const one of own) (EVENT_IDS.has(id) ? events : values).push(one);
  });
  if (!events.length) return values;
  const unread = gate.reads.flatMap(({ name, adds, measurements: declared }) => {
    const trouble = adds ? undefined : events.find((one) => one.from === name && isToolTrouble(one));
    return Object.entries(trouble ? declared : {})
      .filter(([id, { occasional }]) => rules.has(id) && !occasional && !values.some((one) => one.id === id))
      .map(([id]) => ({ id, value: null, note: String(trouble?.value), from: name }));
  });
  const own = events.filter(({ from = "" }) => gate.needs.some(({ name }) => name === from));
  return [...withFreshKeys(own, ({ id, part, value }) => [`${id} ${part} ${value}`]), ...values, ...unread];
}

const EVENT_IDS = new Set(EVENT_RULES.map(({ id }) => id));
const JUDGED_IDS = new WeakMap<Gate, Map<string, Rule>>();

/**
 * Whether a reading shows a state or a setting that the gate's last result did not. A new part or version is not
 * counted here: it makes results stale.
 */
function isNews(gate: ReadingGate, seen: Measurement[], reading: Reading, view: Measurement[]): boolean {
  const isSeen = (now: Measurement): boolean => seen.some(({ id, value }) => id === now.id && value === now.value);
  if (view.some((one) => isToolTrouble(one) && !isSeen(one))) return true;
  const before = valuesOf({
    probes: reading.probes,
    measurements: seen.filter((one) => !isToolTrouble(one)),
  });
  return difference(before, { probes: reading.probes, measurements: view }).some((one) => {
    const { kind = "identity" } = JUDGED_IDS.get(gate)?.get(one.declared.id) ?? {};
    if (kind === "identity" || !isWatchedBetweenRuns(one.declared)) return false;
    return one.how === "counted"
      ? one.before.value !== one.after.value
      : one.how === "changed" || one.how === "appeared";
  });
}

/**
 * The results of a gate that judges readings: one for each run that climbed it, and one for each later reading that
 * shows something new. So a fault is never dropped because the run was asked for another gate.
 */
function ofReadings(
  gate: ReadingGate,
  entries: Entry<"result">[],
  life: NodeTimeline,
  timeline: Timeline,
  attempts: Attempt[],
): Result[] {
  const results: Result[] = [];
  let seen: Measurement[] | undefined;
  const inOrder = [...life.readings, ...entries.filter(({ fromReading }) => !fromReading)].sort(
    (a, b) => a.seq - b.seq,
  );
  for (const entry of inOrder) {
    if (entry.kind === "result") {
      results.push(entry);
      seen = entry.measurements;
      continue;
    }
    const { node, attempt, seq, at, evidence, recipes } = entry;
    const recipe = recipes?.[gate.id];
    if (recipe === undefined) continue;
    const view = viewOf(gate, entry, (attempts[attempt - 1] as Attempt).plan);
    const grown = timeline.growthAt(entry).filter(({ id }) => JUDGED_IDS.get(gate)?.has(id));
    const isClimbed = entries.some((one) => one.fromReading && one.attempt === attempt);
    const isResult = isClimbed || grown.length > 0 || (!!seen && isNews(gate, seen, entry, view));
    seen ??= view;
    if (!isResult) continue;
    // A busy GPU is an error only in a run that climbs this gate. It does not undo an earlier pass.
    const measurements = [...view.filter(({ id }) => isClimbed || id !== BUSY), ...grown];
    results.push({ node, attempt, seq, at, evidence, recipe, measurements });
    seen = measurements;
  }
  return results;
}

function ofWindows({ windows }: NodeTimeline): Result[] {
  return windows.flatMap((window) =>
    window.closings.map((closing): Result => {
      const { node, attempt, seq, at, evidence } = closing;
      const first = window.closings[0] ?? closing;
      // If a later run closed the window, the failure is dated just before its reading, so that the changes in that
      // reading can explain it.
      const noticed = { attempt: first.attempt, seq: first.attempt === window.number ? first.seq : first.seq - 1 };
      const measurements = cached(
        cached(ACROSS, window, () => new Map()),
        closing,
        () => acrossWindow(window, closing),
      );
      return { node, attempt, seq, at, evidence, recipe: "", measurements, window: window.number, noticed };
    }),
  );
}

const ACROSS = new WeakMap<LoadWindow, Map<Entry<"reading">, Measurement[]>>();

/** Every result of a gate, oldest first. `entries` are the gate's own. */
export function resultsOf(gate: Gate, entries: Entry[], timeline: Timeline, attempts: Attempt[]): Result[] {
  const stored = entries.filter((entry) => entry.kind === "result");
  if (gate.kind !== "reading" && gate.kind !== "window") return stored;
  const byNode = groupBy(stored, ({ node }) => node);
  return distinct([...timeline.nodes, ...byNode.keys()])
    .flatMap((node) => {
      const [own, life] = [byNode.get(node) ?? [], timeline.of(node)];
      return gate.kind === "reading" ? ofReadings(gate, own, life, timeline, attempts) : [...own, ...ofWindows(life)];
    })
    .sort((a, b) => a.seq - b.seq);
}
