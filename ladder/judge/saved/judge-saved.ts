import { firstFailure } from "../../../parsers/failures.ts";
import { Unreadable } from "../../../parsers/text.ts";
import { distinct, groupBy, withFreshKeys } from "../../collections.ts";
import { rulesOf } from "../../gates/catalogue.ts";
import type { Gate } from "../../gates/gate.ts";
import type { Spec } from "../../inventory/plan.ts";
import { DEFAULT_POLICY, plainSpec } from "../../inventory/specs.ts";
import { SWEEP } from "../../jobs/nccl/read-run.ts";
import { CORRUPTION, TOOL_ERROR, TOOL_FAULT } from "../../model/events.ts";
import type { Measurement } from "../../model/measurement.ts";
import { type Verdict, verdictOf } from "../../model/outcome.ts";
import { judgedId, NO_LIMIT, type Peers, type Rule } from "../../model/rule.ts";
import { Sheet } from "../../probes/sheet.ts";
import { completed } from "../../rules/gate-rule.ts";
import { applyRules } from "../apply-rules.ts";
import { type Check, statusOf } from "../check.ts";
import { toFindings } from "../findings.ts";
import { Fleet } from "../fleet.ts";
import { type Output, outputsIn, ownLines } from "./outputs.ts";
import { SAVED_TOOLS, type SavedTool } from "./tools.ts";

const ALSO_A_FAILURE =
  "The file holds this failure beside the results, perhaps of another host or run. Collect that output again.";

export interface SavedJudgement {
  verdict: Verdict;
  hosts: string[];
  findings: Check[];
  checks: Check[];
  measurements: (Measurement & { unit?: string })[];
}

function measure(name: string, tool: SavedTool, output: Output, profile: Spec | undefined): Measurement[] {
  const { text, exitCode } = output;
  const sheet = new Sheet([
    { name, script: "", stdout: text, stderr: "", ending: "exit", exitCode, startedAt: "", ms: 0 },
  ]);
  const read = (): void => {
    tool.measure(sheet, text, profile);
    if (!sheet.measurements.length) throw new Unreadable("could not read anything that a gate judges");
  };
  sheet.read(name, read, tool.anyExit ? "any" : [0]);
  // A reader passes over what is not its tool's, which may be all that is left of another host or another run.
  const failure = sheet.has(TOOL_ERROR, TOOL_FAULT, CORRUPTION)
    ? undefined
    : firstFailure(text, tool.prints ?? ownLines(tool));
  if (failure) sheet.add(TOOL_ERROR, failure, { note: ALSO_A_FAILURE });
  return sheet.measurements.map((one) => ({ ...one, node: one.node ?? output.host ?? undefined }));
}

function remark(
  tool: SavedTool,
  own: Pick<Check, "check" | "title" | "node" | "outcome" | "observed" | "limit" | "remedy">,
): Check {
  const rule = { id: own.check, title: own.title, limit: null, remedy: own.remedy };
  return { gate: tool.gates[0]?.id ?? "", rule, part: null, origin: "", ...own };
}

/** With no profile, the rules are read from one whose remedies fit the GPUs that the text names. */
function platformOf(text: string): Spec {
  return plainSpec(/\bGB[23]00\b/.test(text) ? "gb200-nvl72" : "hgx-h100");
}

function checksOf(measurements: Measurement[], rules: Map<Gate, Rule[]>, node: string | null, peers: Peers): Check[] {
  const measured = new Set(measurements.map(({ id }) => id));
  return [...rules].flatMap(([gate, own]) => {
    const answered = own.filter((rule) => measured.has(judgedId(rule)));
    return applyRules(measurements, answered, { gate: gate.id, node, peers, isSkipped: () => false });
  });
}

/** Judges one tool's saved output host by host, with the gates' own readers and those of their rules that it can answer. */
export function judgeSaved(name: string, text: string, profile: Spec | undefined): SavedJudgement {
  const tool = SAVED_TOOLS[name] as SavedTool;
  const spec = profile ?? platformOf(text);
  const all = withFreshKeys(
    [
      ...tool.gates.flatMap((gate) => rulesOf(gate, spec, DEFAULT_POLICY).map((rule) => ({ rule, gate }))),
      ...(tool.extra?.(spec) ?? []).map((rule) => ({ rule: completed(rule), gate: tool.gates[0] as Gate })),
    ],
    ({ rule }) => [rule.id],
  );
  const usable = groupBy(
    all.filter(({ rule }) => profile || rule.universal),
    ({ gate }) => gate,
  );
  const anyNumber = tool.partial || !profile ? { parts: 0 } : {};
  const rules = new Map([...usable].map(([gate, own]) => [gate, own.map(({ rule }) => ({ ...rule, ...anyNumber }))]));

  const outputs = outputsIn(text, tool).map((output) => ({
    ...output,
    measurements: measure(name, tool, output, profile),
  }));
  const peers = new Fleet(outputs.map(({ host, measurements }) => ({ node: host ?? "", measurements })));
  const judged = outputs.map(({ host, measurements }) => {
    const checks = checksOf(measurements, rules, host, peers);
    const findings = toFindings(checks);
    const lacksLimits = profile
      ? checks.every(({ outcome }) => outcome === "warn")
      : tool.needsProfile ||
        measurements.some(({ id }) => id === SWEEP) ||
        measurements.every(({ value }) => value === null);
    if (lacksLimits && findings.every(({ outcome }) => outcome === "warn")) {
      const remedy = profile
        ? "The profile has no limit for what this output shows."
        : "Give --profile, to judge these values against a platform.";
      const observed = distinct(measurements.map(({ id }) => id)).join(", ");
      findings.push(
        remark(tool, {
          check: "profile",
          title: "Limits",
          node: host,
          outcome: "unjudged",
          observed,
          limit: NO_LIMIT,
          remedy,
        }),
      );
    }
    return { checks, findings };
  });

  const findings = judged.flatMap((one) => one.findings);
  const numbered = outputs.filter((output) => output.numbered).length;
  if (numbered) {
    findings.push(
      remark(tool, {
        check: "hosts",
        title: "The hosts cannot be told apart",
        node: null,
        outcome: "warn",
        observed: `${numbered} outputs with no host's name, judged one by one in the file's order`,
        limit: "a name for each",
        remedy: "Collect them with pdsh or clush, or print a line such as `==== node01 ====` before each.",
      }),
    );
  }
  const units = new Map(all.map(({ rule }) => [rule.id, rule.unit]));
  return {
    verdict: verdictOf(findings.map(statusOf)),
    hosts: distinct(outputs.flatMap(({ host }) => host ?? [])),
    findings,
    checks: judged.flatMap((one) => one.checks),
    measurements: outputs.flatMap(({ measurements }) =>
      measurements.map((one) => ({ ...one, unit: units.get(one.id) })),
    ),
  };
}
