import { type DcgmResult, parseDcgm } from "../../parsers/dcgm.ts";
import { distinct, groupBy } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { gpuCount, type Plan } from "../inventory/plan.ts";
import { IN_USE, measureDcgmGemm } from "../jobs/soak/loads.ts";
import { TOOL_ERROR } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import type { Limit } from "../model/rule.ts";
import { type Gpu, smiPart } from "../probes/facts.ts";
import type { Sheet } from "../probes/sheet.ts";
import { tool } from "../probes/target.ts";
import { gemmRule } from "../rules/gemm.ts";
import { asManyAsLikeNodes } from "../rules/like-nodes.ts";
import { some } from "../wording.ts";
import { INSIDE_THE_NODE, type NodeGate } from "./gate.ts";

const MOST_QUOTED = 4;
const BUSY = "the GPU was busy";
const PASSED_WITH_ERROR = "pass, with an error recorded";

/** Levels 3 and 4 list these, and skip them unless the site has installed and enabled them. */
const OPTIONAL = /^(nccl[_ ]tests|(cpu[_ ])?eud)\b/i;

function isBad({ status }: DcgmResult): boolean {
  return status === "fail" || status === "warn";
}

function outcomeOf({ status, warnings }: DcgmResult): string {
  if (!warnings.length) return status;
  if (status === "skip") return "skip, with an error recorded";
  if (warnings.every((warning) => IN_USE.test(warning))) return BUSY;
  return status === "pass" ? PASSED_WITH_ERROR : status;
}

/** A test that names some GPUs and not all `due` of them did not run on the others. */
export function measureDcgm(sheet: Sheet, text: string, gpus: Gpu[], due: number): void {
  const diag = parseDcgm(text);
  const { tests, runtimeError } = diag;
  measureDcgmGemm(sheet, diag, gpus);
  if (runtimeError) sheet.add(TOOL_ERROR, runtimeError, { part: "dcgmi" });
  else sheet.add("dcgm.count", tests.filter(({ name }) => !OPTIONAL.test(name)).length);
  for (const { name, results, summary } of tests) {
    const said = new Set(results.flatMap(({ warnings }) => warnings));
    const whole = summary && { ...summary, warnings: summary.warnings.filter((warning) => !said.has(warning)) };
    // A summary mostly repeats what the results say.
    const isNews = whole && (whole.warnings.length || (isBad(whole) && !results.some(isBad)));
    for (const [value, same] of groupBy([...results, ...(isNews ? [whole] : [])], outcomeOf)) {
      const where =
        value === "pass" ? [] : same.flatMap((result) => result.gpus).map((index) => smiPart(gpus, index).label);
      const all = distinct(same.flatMap(({ warnings }) => warnings));
      const telling = all.sort((a, b) => Number(IN_USE.test(a)) - Number(IN_USE.test(b)));
      const words = some(
        telling.map((warning) => `"${warning}"`),
        MOST_QUOTED,
      );
      const advice = value === BUSY ? " Let the GPU go idle, and run again." : "";
      sheet.add("dcgm.test", value, {
        part: where.length ? `${name} on ${where.join(", ")}` : name,
        like: name,
        note: all.length ? `DCGM says: ${words}${advice}` : undefined,
      });
    }
    const covered = new Set(results.flatMap((result) => result.gpus)).size;
    if (!OPTIONAL.test(name) && (!results.length || (covered > 0 && covered < due)))
      sheet.add("dcgm.test", `run on ${covered} of ${due} GPUs`, { part: name });
  }
}

function isOptionalSkip({ value, part = "" }: Measurement): boolean {
  return (value === "skip" || value === "not run") && OPTIONAL.test(part);
}

const passed: Limit = {
  text: "pass",
  origin: "DCGM's own verdict; a test that is skipped, warns or records an error is not a pass",
  judge(measurement) {
    const { value } = measurement;
    if (value === "pass") return true;
    if (value === "fail" || value === "warn" || value === PASSED_WITH_ERROR) return false;
    if (value === BUSY) return { met: "error" };
    if (isOptionalSkip(measurement)) return { met: "not-applicable" };
    return {
      met: "unjudged",
      remedy: `DCGM did not run this test on every GPU. ${measurement.note ?? "Install or enable its plugin."}`,
    };
  },
};

export function dcgm({ level, deadline }: NonNullable<Plan["dcgm"]>): NodeGate {
  return {
    kind: "node",
    id: "dcgm",
    title: "DCGM diagnostics",
    load: true,
    dependsOn: INSIDE_THE_NODE,
    tools: () => [["dcgmi"]],
    recipe: () => level,
    scope: () => [["level", level]],
    method: () => [`dcgmi diag -r ${level} -j`],
    leftUntested(measurements) {
      const skipped = measurements.filter(isOptionalSkip).map(({ part = "" }) => part.split(" on ")[0]);
      return skipped.length ? `DCGM's optional tests, which it skipped: ${distinct(skipped).join(", ")}.` : undefined;
    },
    commands: (node) => [
      {
        name: "dcgmi",
        script: `${tool(node, "dcgmi")} diag -r ${level} -j`,
        seconds: durationSeconds(deadline),
        gpu: true,
      },
    ],
    measure(sheet, { facts, spec }) {
      sheet.read(
        "dcgmi",
        (text, evidence) => {
          measureDcgm(sheet, text, facts.gpus, gpuCount(spec));
          // 226 and 205 say that a test failed, and are good only if the report names it.
          const named = ["fail", "warn", BUSY, PASSED_WITH_ERROR];
          if (evidence.exitCode && !sheet.measurements.some(({ value }) => named.includes(String(value))))
            sheet.add(TOOL_ERROR, `exit ${evidence.exitCode}, and no failed test in its report`, { part: "dcgmi" });
        },
        "any",
      );
    },
    rules: (spec) => [
      {
        id: "dcgm.test",
        universal: true,
        title: "DCGM test",
        mayBeLeftOut: true,
        limit: passed,
        headline: true,
        remedy: "Read DCGM's report in the evidence, and the node's kernel log.",
      },
      gemmRule(spec, 0),
      {
        id: "dcgm.count",
        title: "Tests that DCGM reported",
        parts: 0,
        severity: "unjudged",
        limit: asManyAsLikeNodes,
        remedy: "Install the same release of DCGM, with the same plugins, as on the other nodes.",
      },
    ],
  };
}
