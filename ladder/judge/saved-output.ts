import { parseIbstat } from "../../parsers/ibstat.ts";
import { Unreadable } from "../../parsers/text.ts";
import { parseTopo } from "../../parsers/topo.ts";
import { distinct, groupBy } from "../collections.ts";
import { bandwidth, measureBandwidthTest, measureHostCopies } from "../gates/bandwidth.ts";
import { DEFAULT_POLICY, plainSpec } from "../gates/catalogue.ts";
import { dcgm, measureDcgm } from "../gates/dcgm.ts";
import { deviceQuery, measureDeviceQuery } from "../gates/device-query.ts";
import type { Gate } from "../gates/gate.ts";
import { addSmiFailures, measureGpus } from "../gates/gpu-health.ts";
import { ibstat, measurePort } from "../gates/ibstat.ts";
import { rulesOf } from "../gates/ladder.ts";
import type { Measurement } from "../gates/measurement.ts";
import { nccl1node } from "../gates/nccl-1node.ts";
import { nccl2node } from "../gates/nccl-2node.ts";
import { readNvbandwidth } from "../gates/nvbandwidth.ts";
import { nvidiaSmi } from "../gates/nvidia-smi.ts";
import { measureLinks } from "../gates/nvlink.ts";
import { measureP2pTest, measurePeerCopies, p2p } from "../gates/p2p.ts";
import { atLeast, EVENT_RULES, NO_LIMIT, type Rule, unknownLimit } from "../gates/rule.ts";
import { Sheet } from "../gates/sheet.ts";
import { measureGpuMatrix, topo } from "../gates/topo.ts";
import { addXids, tallyXids } from "../gates/xid.ts";
import { gpuCount, numberLimit, railCount, type Spec } from "../inventory/plan.ts";
import { measureSavedNccl } from "../nccl/read-saved.ts";
import { applyRules } from "./apply-rules.ts";
import { type Check, statusOf, type Verdict, verdictOf } from "./check.ts";
import { toFindings } from "./findings.ts";
import { Fleet } from "./fleet.ts";

interface SavedTool {
  gates: Gate[];
  /** `spec` is undefined without a profile. */
  measure(sheet: Sheet, text: string, spec: Spec | undefined): void;
  /** Its output need not cover the whole node: people save one GPU's run, or one matrix. */
  partial?: boolean;
  /** Rules that only saved output needs. */
  extra?(spec: Spec): Rule[];
}

/** Without an inventory, the rails are taken to be the ports of the model and link layer that the fastest port has. */
function measureSavedIbstat(sheet: Sheet, text: string, spec: Spec | undefined): void {
  const { ports } = parseIbstat(text);
  const rate = (spec && numberLimit(spec, "rail.rate")) ?? 0;
  const due = (spec && railCount(spec)) ?? 0;
  const working = (some: typeof ports): typeof ports =>
    some.filter(({ state, rateGbps }) => state === "Active" && rateGbps >= rate);
  const score = (some: typeof ports): number =>
    Math.min(working(some).length, due || 99) * 100 + (some[0]?.linkLayer === "InfiniBand" ? 50 : 0) + some.length;
  const [alike = []] = [...groupBy(ports, ({ caType, linkLayer }) => `${caType} ${linkLayer}`).values()].sort(
    (a, b) => score(b) - score(a),
  );
  // With a profile, enough working ports leave the others unused. Without one, only a port that is half up is surely wrong.
  const rails = !due
    ? ports.filter(({ state, physicalState }) => state === "Active" || physicalState === "LinkUp")
    : working(alike).length >= due
      ? working(alike)
      : alike;
  for (const port of rails) measurePort(sheet, port.port === 1 ? port.ca : `${port.ca}:${port.port}`, port, null);
  sheet.add("rail.count", working(alike).length);
}

export const SAVED_TOOLS: Record<string, SavedTool> = {
  "nvidia-smi": { gates: [nvidiaSmi], measure: measureGpus },
  nvlink: { gates: [topo], measure: (sheet, text) => addSmiFailures(sheet, text) && measureLinks(sheet, text, []) },
  topo: {
    gates: [topo, nvidiaSmi],
    measure(sheet, text) {
      if (!addSmiFailures(sheet, text)) return;
      const matrix = parseTopo(text);
      sheet.add("gpu.count", matrix.gpus.length);
      measureGpuMatrix(sheet, /\bOK += Status|\sOK\s/.test(text) ? "topo.p2p" : "topo.gpu-path", matrix, []);
    },
  },
  ibstat: {
    gates: [ibstat],
    partial: true,
    measure: measureSavedIbstat,
    extra(spec) {
      const due = railCount(spec);
      const limit =
        due === undefined ? unknownLimit("min") : atLeast(due, undefined, spec.limits["rail.count"]?.source ?? "");
      return [
        {
          id: "rail.count",
          title: "Like ports that are active at the rate",
          limit,
          remedy: "Find the rails that are down, slow or missing.",
        },
      ];
    },
  },
  "device-query": { gates: [deviceQuery], measure: (sheet, text) => measureDeviceQuery(sheet, text, []) },
  "bandwidth-test": {
    gates: [bandwidth],
    partial: true,
    measure(sheet, text) {
      measureBandwidthTest(sheet, text, []);
      // A run in one direction only says nothing of the other.
      const read = sheet.measurements.filter(({ value }) => value !== null);
      sheet.measurements.splice(0, sheet.measurements.length, ...read);
    },
  },
  nvbandwidth: {
    gates: [bandwidth, p2p],
    partial: true,
    measure(sheet, text) {
      const report = readNvbandwidth(sheet, text);
      measureHostCopies(sheet, report, []);
      measurePeerCopies(sheet, report, [], []);
    },
  },
  p2p: { gates: [p2p], measure: (sheet, text) => measureP2pTest(sheet, text, [], []) },
  nccl: {
    gates: [nccl1node, nccl2node],
    partial: true,
    measure: measureSavedNccl,
    extra: () => [
      { id: "nccl.checked", title: "A run that can be judged", limit: unknownLimit(), side: true, remedy: "" },
    ],
  },
  "kernel-log": { gates: [nvidiaSmi], measure: (sheet, text) => addXids(sheet, "gpu.xid", tallyXids(text, [])) },
  dcgm: {
    gates: [dcgm({ level: 1, deadline: "1h" })],
    measure: (sheet, text, spec) => measureDcgm(sheet, text, [], spec ? gpuCount(spec) : 0),
  },
};

/** The checks that hold on any platform. */
const UNIVERSAL =
  /^(tool\.|data\.|gpu\.(ecc-errors|memory-repair|recovery|slowdown|xid)$|rail\.state|dcgm\.|nccl\.(transport|gpudirect|checked))/;

/** These tools print nothing but speeds and counts, which only a profile can judge. */
const NEED_A_PROFILE = ["nvlink", "topo", "ibstat", "bandwidth-test", "nvbandwidth", "p2p"];

export interface SavedJudgement {
  verdict: Verdict;
  findings: Check[];
  checks: Check[];
  measurements: (Measurement & { unit?: string })[];
}

/** Judges one tool's saved output with the gates' own readers, and those of their rules that it can answer. */
export function judgeSaved(name: string, text: string, profile: Spec | undefined): SavedJudgement {
  const tool = SAVED_TOOLS[name] as SavedTool;
  const sheet = new Sheet([
    { name, script: "", stdout: text, stderr: "", ending: "exit", exitCode: 0, startedAt: "", ms: 0 },
  ]);
  sheet.main(name, () => {
    tool.measure(sheet, text, profile);
    if (!sheet.measurements.length) throw new Unreadable("could not read anything that a gate judges");
  });
  const { measurements } = sheet;
  const spec = profile ?? plainSpec("hgx-h100");
  const measured = new Set(measurements.map(({ id }) => id));
  const all = [
    ...tool.gates.flatMap((gate) =>
      rulesOf(gate, spec, DEFAULT_POLICY)
        .slice(EVENT_RULES.length)
        .map((rule) => ({ rule, gate })),
    ),
    ...[...(tool.extra?.(spec) ?? []), ...EVENT_RULES].map((rule) => ({ rule, gate: tool.gates[0] as Gate })),
  ];
  const answered = all.filter(({ rule }) => measured.has(rule.id) && (profile || UNIVERSAL.test(rule.id)));
  const peers = new Fleet([{ node: "", measurements }]);
  const checks = [...groupBy(answered, ({ gate }) => gate)].flatMap(([gate, own]) => {
    const rules = own.map(({ rule }) => ({ ...rule, ...(tool.partial || !profile ? { parts: 0 } : {}) }));
    return applyRules(measurements, rules, { gate: gate.id, node: null, peers, isSkipped: () => false });
  });
  const findings = toFindings(checks);
  if (
    !findings.length &&
    (profile
      ? !checks.length
      : NEED_A_PROFILE.includes(name) ||
        measured.has("nccl.sweep") ||
        !measurements.some(({ value }) => value !== null))
  ) {
    const remedy = profile
      ? "The profile has no limit for what this output shows."
      : "Give --profile, to judge these values against a platform.";
    findings.push({
      gate: tool.gates[0]?.id ?? name,
      check: "profile",
      title: "Limits",
      node: null,
      part: null,
      outcome: "unjudged",
      observed: distinct(measured).join(", "),
      limit: NO_LIMIT,
      origin: "",
      remedy,
    });
  }
  const units = new Map(all.map(({ rule }) => [rule.id, rule.unit]));
  return {
    verdict: verdictOf(findings.map(statusOf)),
    findings,
    checks,
    measurements: measurements.map((measurement) => ({ ...measurement, unit: units.get(measurement.id) })),
  };
}
