import { type NcclHostLog, parseNcclLog } from "../../parsers/nccl-log.ts";
import { gpuCount, hasNvlink, type Spec } from "../inventory/plan.ts";
import { whyNotLaunched } from "../jobs/launchers/causes.ts";
import { addFailure, addWarnings } from "../jobs/nccl/read-failure.ts";
import { addTable } from "../jobs/nccl/read-run.ts";
import { singleNodeScript } from "../jobs/nccl/single-node.ts";
import { commandLine, singleNodeTest, testArguments } from "../jobs/nccl/tests.ts";
import { none } from "../model/rule.ts";
import type { Sheet } from "../probes/sheet.ts";
import { benchmark } from "../probes/target.ts";
import { WARNING_RULE } from "../rules/nccl-network.ts";
import { fabricLog } from "../rules/nvlink.ts";
import { floor } from "../rules/ordered.ts";
import { INSIDE_THE_NODE, type NodeGate } from "./gate.ts";

export function addHostMemory(sheet: Sheet, log: NcclHostLog | undefined, node?: string): void {
  const shared = log?.localPaths.find((path) => /SHM|shared/.test(path));
  if (shared) sheet.add("nccl.host-memory", `channels run via ${shared}`, { node, quote: `via ${shared}` });
}

function slowRemedy(spec: Spec): string {
  if (!hasNvlink(spec)) return "Check the GPUs' PCIe links and clocks, ACS and the IOMMU.";
  const otherwise = "Check clocks and NVLink counters.";
  // Hopper's switches were the first to reduce, and the first whose GPUs register with the fabric.
  return spec.traits.fabricState
    ? `${otherwise} About a quarter too slow means that NVLS is off: look for NCCL_NVLS_ENABLE=0, and read ${fabricLog(spec)}.`
    : otherwise;
}

/** One process drives all of a node's GPUs, so no launcher is needed. */
export const nccl1node: NodeGate = {
  kind: "node",
  id: "nccl-1node",
  title: "NCCL on one node",
  load: true,
  dependsOn: INSIDE_THE_NODE,
  tools: (spec) => (gpuCount(spec) > 1 ? [["all_reduce_perf"]] : []),
  recipe: ({ spec, plan, facts }) => [testArguments(singleNodeTest(spec)), plan.nccl.env, facts.ncclSettings],
  scope: (spec) => [testArguments(singleNodeTest(spec)).join(" ")],
  method: ({ spec, plan }) => [commandLine(singleNodeTest(spec), plan)],

  commands(node) {
    const test = singleNodeTest(node.spec);
    return gpuCount(node.spec) > 1 ? [benchmark(node, test.binary, singleNodeScript(node, test))] : [];
  },

  measure(sheet, node) {
    if (gpuCount(node.spec) < 2) return;
    const test = singleNodeTest(node.spec);
    sheet.read(test.binary, (text, evidence) => {
      const [log] = parseNcclLog(text).hosts.values();
      const logs = [{ names: [], log }];
      if (addTable(sheet, text, test, [node])) addWarnings(sheet, logs);
      else addFailure(sheet, evidence, logs, whyNotLaunched);
      addHostMemory(sheet, log);
    });
  },

  rules(spec) {
    const busbw = floor(spec, "nccl.node-busbw", "GB/s");
    return [
      {
        ...busbw,
        limit: gpuCount(spec) > 1 ? busbw.limit : null,
        title: "All-reduce busbw on one node",
        kind: "speed",
        peers: { percent: 10, outcome: "fail" },
        headline: true,
        remedy: slowRemedy(spec),
      },
      {
        id: "nccl.host-memory",
        title: "GPUs talk through host memory",
        parts: 0,
        limit: hasNvlink(spec) ? none("NVLink joins every pair") : null,
        remedy: "Look for NCCL_P2P_DISABLE or NCCL_P2P_LEVEL in the node's settings, then check NVLink.",
      },
      WARNING_RULE,
    ];
  },
};
