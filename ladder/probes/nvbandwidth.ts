import { type Nvbandwidth, parseNvbandwidth } from "../../parsers/nvbandwidth.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import { CORRUPTION, TOOL_ERROR } from "../model/events.ts";
import type { Command } from "../remote/batch-script.ts";
import { addCudaError } from "./cuda-fault.ts";
import type { Sheet } from "./sheet.ts";
import { benchmark, type Target, tool } from "./target.ts";

/** nvbandwidth stands in for a CUDA sample that the node lacks. */
export function standsIn({ facts }: Target, sample: ToolName): boolean {
  return !facts.tools[sample] && !!facts.tools.nvbandwidth;
}

export function nvbandwidthLine(tests: string[], program = "nvbandwidth"): string {
  return `${program} -j -t ${tests.join(" ")}`;
}

export function nvbandwidthCommand(node: Target, tests: string[]): Command {
  return benchmark(node, "nvbandwidth", nvbandwidthLine(tests, tool(node, "nvbandwidth")));
}

/** Its report, after adding the faults that it shows. It exits 0 for a test that failed to run. */
export function readNvbandwidth(sheet: Sheet, text: string): Nvbandwidth {
  const report = parseNvbandwidth(text);
  if (report.corruption) sheet.add(CORRUPTION, report.corruption, { quote: report.corruption });
  else if (report.error) addCudaError(sheet, report.error);
  for (const { name, status } of report.tests) {
    if (!["Passed", "Waived"].includes(status)) sheet.add(TOOL_ERROR, `its status is "${status}"`, { part: name });
  }
  return report;
}
