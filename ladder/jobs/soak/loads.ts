// The programs that can burn a node's GPUs: how each is started, and what its output says.

import { type DcgmDiag, parseDcgm } from "../../../parsers/dcgm.ts";
import { parseGpuBurn } from "../../../parsers/gpu-burn.ts";
import { lastLine, Unreadable } from "../../../parsers/text.ts";
import type { Soak } from "../../inventory/plan.ts";
import type { ToolName } from "../../inventory/schemas/inventory.ts";
import { CORRUPTION, TOOL_ERROR, TOOL_FAULT } from "../../model/events.ts";
import { cudaPart, type Gpu, smiPart } from "../../probes/facts.ts";
import type { Sheet } from "../../probes/sheet.ts";
import { type Target, tool } from "../../probes/target.ts";
import { quote } from "../../remote/shell.ts";
import { rounded } from "../../wording.ts";
import { SOAK } from "./checks.ts";

export interface Load {
  name: string;
  /** As a report shows it. */
  method: string;
  script(node: Target, seconds: number): string;
  /** Shell text that its output goes through. */
  filter: string;
  measure(sheet: Sheet, text: string, gpus: Gpu[], exitCode: number): void;
}

/** What DCGM records where something else held the GPU or its memory. */
export const IN_USE =
  /utilization.* (greater than|did not reach idle)|Couldn't allocate at least|processes with graphics contexts|currently running on the GPU|'out of memory'|busy or unavailable/i;

/** The speeds and the wrong results of DCGM's GEMM, wherever a report has them. */
export function measureDcgmGemm(sheet: Sheet, { gflops, wrong }: DcgmDiag, gpus: Gpu[]): void {
  for (const [index, words] of wrong) sheet.add(CORRUPTION, words, { part: smiPart(gpus, index) });
  for (const [index, speed] of gflops)
    sheet.add(SOAK.gemm, rounded(speed / 1000), { part: smiPart(gpus, index), like: "dcgm" });
}

/** On a GPU that DCGM does not know, the test is skipped unless it is allowed. */
function dcgmArguments(seconds: number | string): string {
  return `diag -r diagnostic -p "diagnostic.test_duration=${seconds};diagnostic.is_allowed=true" -j -v`;
}

const dcgm: Load = {
  name: "dcgm",
  method: `dcgmi ${dcgmArguments("SECONDS")}`,
  script: (node, seconds) => `exec ${tool(node, "dcgmi")} ${dcgmArguments(seconds)}`,
  filter: "cat",
  measure(sheet, text, gpus, exitCode) {
    const diag = parseDcgm(text);
    measureDcgmGemm(sheet, diag, gpus);
    for (const { name, results, summary } of diag.tests) {
      const all = [...results, ...(summary ? [summary] : [])];
      const complaints = all.filter(({ status, warnings }) => warnings.length || ["fail", "warn"].includes(status));
      for (const { gpus: [index] = [], warnings, status } of complaints) {
        if (sheet.has(CORRUPTION) && (index === undefined || diag.wrong.has(index))) continue;
        const isNoFault = status === "skip" || (warnings.length > 0 && warnings.every((one) => IN_USE.test(one)));
        const part = index === undefined ? name : smiPart(gpus, index);
        sheet.add(isNoFault ? TOOL_ERROR : TOOL_FAULT, `${name}: ${warnings.join(" ") || status}`, { part });
      }
    }
    if (sheet.has(CORRUPTION, TOOL_FAULT, TOOL_ERROR)) return;
    if (diag.runtimeError || exitCode)
      throw new Unreadable(diag.runtimeError ?? `exit ${exitCode}, and no failed test`);
    if (diag.gflops.size < gpus.length)
      throw new Unreadable(`DCGM's test \`diagnostic\` ran on ${diag.gflops.size} of ${gpus.length} GPUs`);
  },
};

/** `due` is the number of GPUs that it must have burnt. */
export function measureGpuBurn(sheet: Sheet, text: string, gpus: Gpu[], due: number): void {
  const burn = parseGpuBurn(text);
  if (burn.gpus.every(({ died, gflops, wasWrong }) => died && !gflops && !wasWrong))
    throw new Unreadable("every worker of gpu-burn died before it had done any work. Read the kernel log");
  for (const [index, { wasWrong, died, gflops }] of burn.gpus.entries()) {
    const part = cudaPart(gpus, index);
    if (wasWrong) sheet.add(CORRUPTION, "a GEMM gave another result than the first", { part, quote: "errors:" });
    if (died) sheet.add(TOOL_FAULT, "its worker died", { part, quote: "DIED" });
    else if (gflops !== null) sheet.add(SOAK.gemm, rounded(gflops / 1000), { part, like: "gpu-burn" });
    else if (!wasWrong) sheet.add(TOOL_ERROR, "gpu-burn shows no work on it", { part });
  }
  if (sheet.has(CORRUPTION, TOOL_FAULT)) return;
  if (!burn.complete) throw new Unreadable("gpu-burn's output ends before its verdict");
  if (burn.gpus.length < due) throw new Unreadable(`gpu-burn ran on ${burn.gpus.length} of ${due} GPUs`);
}

/** It redraws a line several times a second. Kept are one for each 5%, and the first of each GPU's errors. */
const THIN_PROGRESS = String.raw`awk 'BEGIN { RS = "\r" } {
  state = $0; sub(/.*errors:/, "", state); sub(/temps:.*/, "", state); gsub(/-?[0-9]+/, "", state)
  if (!seen[int($1 / 5)]++ || !seen[state]++ || /Killing|Tested|alive|ladder: exit/) { print; fflush() }
}'`;

const GPU_BURN_NAMES: ToolName[] = ["gpu_burn", "gpu-burn"];

const gpuBurn: Load = {
  name: "gpu-burn",
  method: "gpu_burn -tc SECONDS",
  script(node, seconds) {
    const name = GPU_BURN_NAMES.find((one) => node.facts.tools[one]) ?? "gpu_burn";
    // It looks for its kernel in the current folder, and would take letters in a path to it for options.
    // Without -stts, which old builds lack, it idles for 30 s at its end.
    return `burn=$(readlink -f ${tool(node, name)}); cd "\${burn%/*}" || exit
quick=; grep -qa -e -stts "$burn" && quick="-stts 10"
exec ${tool(node, name)} -tc $quick ${seconds}`;
  },
  filter: THIN_PROGRESS,
  measure: (sheet, text, gpus) => measureGpuBurn(sheet, text, gpus, gpus.length),
};

function siteCommand(command: string): Load {
  return {
    name: "the site's command",
    method: "the site's command",
    script: (_, seconds) => `LADDER_SECONDS=${seconds} exec sh -c ${quote(command)}`,
    filter: "tail -n 200",
    measure(sheet, text, _, exitCode) {
      if (exitCode === 126 || exitCode === 127) throw new Unreadable(`it cannot start: ${lastLine(text)}`);
      sheet.add(SOAK.exit, exitCode);
    },
  };
}

/** The programs of which a node needs one. */
export function loadTools({ load, command }: Soak): ToolName[] {
  if (command) return [];
  return [...(load === "gpu-burn" ? [] : (["dcgmi"] as const)), ...(load === "dcgm" ? [] : GPU_BURN_NAMES)];
}

export function loadOn({ plan, facts }: Pick<Target, "plan" | "facts">): Load {
  const soak = plan.soak as Soak;
  if (soak.command) return siteCommand(soak.command);
  const choices = loadTools(soak);
  return (choices.find((name) => facts.tools[name]) ?? choices[0]) === "dcgmi" ? dcgm : gpuBurn;
}
