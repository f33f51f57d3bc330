// A saved file is a reading too: of one probe, on a node of which nothing else is known.

import { SHIPPED_GATES } from "../../gates/catalogue.ts";
import type { Gate } from "../../gates/gate.ts";
import type { Spec } from "../../inventory/plan.ts";
import { noFacts } from "../../probes/facts.ts";
import { measureWith, type Probe, type ReadNode } from "../../probes/probe.ts";
import type { Rail } from "../../probes/rails.ts";
import type { Sheet } from "../../probes/sheet.ts";
import type { Evidence } from "../../remote/batch.ts";

/** The gates that judge what a probe measures, the one that needs it first. */
export function gatesOf(probe: Probe): Gate[] {
  const gates = SHIPPED_GATES.filter((gate) => gate.kind === "reading");
  return [...gates.filter(({ needs }) => needs.includes(probe)), ...gates.filter(({ reads }) => reads.includes(probe))];
}

/** With no profile, nothing is expected of the platform. */
const NO_PLATFORM = { traits: {} } as Spec;

export function parseSaved<Parsed>(
  probe: Probe<Parsed>,
  sheet: Sheet,
  text: string,
  spec = NO_PLATFORM,
): Parsed | undefined {
  return probe.parse(text, { sheet, spec, evidence: sheet.evidence[0] as Evidence });
}

/** Adds all that the probe declares. */
export function measureSaved<Parsed>(
  probe: Probe<Parsed>,
  parsed: Parsed,
  sheet: Sheet,
  spec = NO_PLATFORM,
  rails: Rail[] = [],
): void {
  const railChoice = { names: [], linkLayer: null };
  const node = {
    name: "",
    unit: "",
    spec,
    facts: noFacts(),
    rails,
    railChoice,
    parsed: () => undefined,
  } as unknown as ReadNode;
  for (const measurement of measureWith(probe, parsed, node)) sheet.measurements.push(measurement);
}

/** How a tool's saved output is measured where its probe says it all. */
export function asProbed<Parsed>(probe: Probe<Parsed>): {
  gates: Gate[];
  measure(sheet: Sheet, text: string, spec: Spec | undefined): void;
} {
  return {
    gates: gatesOf(probe),
    measure(sheet, text, spec) {
      const parsed = parseSaved(probe, sheet, text, spec);
      if (parsed !== undefined) measureSaved(probe, parsed, sheet, spec);
    },
  };
}
