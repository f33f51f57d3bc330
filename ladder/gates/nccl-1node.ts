import { parseNcclLog } from "../../parsers/nccl-log.ts";
import { gpuCount } from "../inventory/plan.ts";
import { addFailure, addTable } from "../nccl/read-run.ts";
import { singleNodeTest, testArguments, testEnv } from "../nccl/tests.ts";
import { exportLines, quoteAll } from "../remote/shell.ts";
import { benchmark, type NodeGate, toolPath } from "./gate.ts";
import { hasNvlink } from "./nvlink.ts";
import { floor, none } from "./rule.ts";

/** One process drives all of a node's GPUs, so no launcher is needed. */
export const nccl1node: NodeGate = {
  kind: "node",
  id: "nccl-1node",
  title: "NCCL on one node",
  load: true,
  tools: (spec) => (gpuCount(spec) > 1 ? [["all_reduce_perf"]] : []),
  recipe: ({ spec, plan, facts }) => [testArguments(singleNodeTest(spec)), plan.nccl.env, facts.ncclSettings],

  commands(node) {
    const test = singleNodeTest(node.spec);
    const command = `exec ${quoteAll([toolPath(node, test.binary), ...testArguments(test)])}`;
    return gpuCount(node.spec) > 1
      ? [benchmark(node, test.binary, [...exportLines(testEnv(test, node.plan)), command].join("\n"))]
      : [];
  },

  measure(sheet, node) {
    if (gpuCount(node.spec) < 2) return;
    const test = singleNodeTest(node.spec);
    sheet.main(test.binary, (text, evidence) => {
      const [log] = parseNcclLog(text).hosts.values();
      if (!addTable(sheet, text, test, [node])) addFailure(sheet, evidence, [{ log }]);
      const shared = log?.localPaths.find((path) => /SHM|shared/.test(path));
      if (shared) sheet.add("nccl.host-memory", `channels run via ${shared}`, { quote: `via ${shared}` });
    });
  },

  rules(spec) {
    const busbw = floor(spec, "nccl.node-busbw", "GB/s");
    return [
      {
        ...busbw,
        limit: gpuCount(spec) > 1 ? busbw.limit : null,
        title: "All-reduce busbw on one node",
        peers: { percent: 10, outcome: "fail" },
        headline: true,
        remedy:
          "About a quarter too slow on an NVSwitch node means that NVLS is off: restart the fabric manager, and look for NCCL_NVLS_ENABLE=0. Otherwise check clocks and NVLink counters.",
      },
      {
        id: "nccl.host-memory",
        title: "GPUs talk through host memory",
        parts: 0,
        limit: hasNvlink(spec) ? none("NVLink joins every pair") : null,
        remedy: "Look for NCCL_P2P_DISABLE or NCCL_P2P_LEVEL in the node's settings, then check NVLink.",
      },
    ];
  },
};
