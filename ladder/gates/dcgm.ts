import { parseDcgm } from "../../parsers/dcgm.ts";
import { groupBy } from "../collections.ts";
import { durationSeconds } from "../inventory/duration.ts";
import { gpuCount, type Plan } from "../inventory/plan.ts";
import type { Gpu } from "./facts.ts";
import { type NodeGate, tool } from "./gate.ts";
import { smiLabel } from "./nvlink.ts";
import { type Limit, type Outcome, TOOL_ERROR } from "./rule.ts";
import type { Sheet } from "./sheet.ts";

/** A test that names some GPUs and not all `due` of them did not run on the others. */
export function measureDcgm(sheet: Sheet, text: string, gpus: Gpu[], due: number): void {
  for (const { name, results, summary } of parseDcgm(text).tests) {
    if (["fail", "warn"].includes(summary.status) && !results.some(({ status }) => status === summary.status))
      sheet.add("dcgm.test", summary.status, { part: name, note: summary.warnings[0] });
    for (const [status, same] of groupBy(results, (result) => result.status)) {
      const where =
        status === "pass" ? [] : same.flatMap((result) => result.gpus).map((index) => smiLabel(gpus, index));
      sheet.add("dcgm.test", status, {
        part: where.length ? `${name} on ${where.join(", ")}` : name,
        note: same.flatMap(({ warnings }) => warnings)[0],
      });
    }
    const covered = new Set(results.flatMap((result) => result.gpus)).size;
    if (!results.length || (covered > 0 && covered < due))
      sheet.add("dcgm.test", `run on ${covered} of ${due} GPUs`, { part: name });
  }
}

const OUTCOMES: Record<string, Outcome> = { pass: "pass", warn: "warn", fail: "fail" };

const passed: Limit = {
  text: "pass",
  origin: "DCGM's own verdict; a skipped test is not a pass",
  judge: ({ value }) => ({ met: OUTCOMES[String(value)] ?? "unjudged" }),
};

export function dcgm({ level, deadline }: NonNullable<Plan["dcgm"]>): NodeGate {
  return {
    kind: "node",
    id: "dcgm",
    title: "DCGM diagnostics",
    load: true,
    tools: () => [["dcgmi"]],
    recipe: () => level,
    commands: (node) => [
      {
        name: "dcgmi",
        script: `${tool(node, "dcgmi")} diag -r ${level} -j`,
        seconds: durationSeconds(deadline),
        gpu: true,
      },
    ],
    measure(sheet, { facts, spec }) {
      sheet.main(
        "dcgmi",
        (text, evidence) => {
          measureDcgm(sheet, text, facts.gpus, gpuCount(spec));
          // 226 and 205 say that a test failed, and are good only if the report names it.
          if (evidence.exitCode && !sheet.measurements.some(({ value }) => value === "fail"))
            sheet.add(TOOL_ERROR, `exit ${evidence.exitCode}, and no failed test in its report`, { part: "dcgmi" });
        },
        "any",
      );
    },
    rules: () => [
      {
        id: "dcgm.test",
        title: "DCGM test",
        limit: passed,
        headline: true,
        remedy: "Read DCGM's message in the evidence. For a skipped test, install or enable its plugin.",
      },
    ],
  };
}
