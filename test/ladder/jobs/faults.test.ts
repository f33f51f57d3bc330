import { expect, test } from "vitest";
import { demo, expectCaught } from "../../support/fault-table.ts";

const RAIL = "mlx5_4 (0000:9b:00.0)";

test.concurrent.for([
  ["nvls-off", "nccl-1node", "fail", "nccl.node-busbw"],
  ["wrong-values", "nccl-1node", "fail", "data.corruption"],
  ["low-memlock", "nccl-2node", "fail", "tool.fault"],
  ["non-mpi-binary", "nccl-2node", "error", "tool.error", "all_reduce_perf", ["node01", "node02", "node03", "node04"]],
  ["socket-fallback", "nccl-2node", "fail", "nccl.transport"],
  ["gdr-off", "nccl-2node", "fail", "nccl.gpudirect"],
  ["rail-unused", "nccl-2node", "fail", "nccl.adapters", RAIL],
  ["rail-slow", "nccl-2node", "fail", "nccl.rail-busbw", RAIL],
  ["nccl-hang", "nccl-2node", "fail", "tool.fault"],
  ["slow-at-scale", "nccl-unit", "fail", "nccl.unit-busbw"],
  ["spine-degraded", "nccl-unit", "fail", "nccl.unit-busbw", "fabric between node[01-02] and node[03-04]", [null]],
])("%s is caught at %s", expectCaught);

test.concurrent("with no known-good partner, it is one of the two", async () => {
  const { code, json } = await demo("--size", 2, "--inject", "rail-slow@node02", "--gate", "nccl-2node");
  expect(json.findings).toMatchObject([
    { node: null, part: "node[01-02]", remedy: expect.stringContaining("one of the two") },
  ]);
  expect([code, json.nodes.failed]).toEqual([1, []]);
});

test.concurrent("a slow rail is named where adapter names differ between the hosts", async () => {
  const { json } = await demo(
    "--size",
    3,
    "--inject",
    "rail-slow@node03",
    "--inject",
    "gpu-order-shuffled@node03",
    "--gate",
    "topo,nccl-2node",
  );
  expect(json.findings).toMatchObject([{ node: "node03", part: "mlx5_7 (0000:9b:00.0)" }]);
});

test.concurrent("corruption between nodes is traced to its node", async () => {
  const { json } = await demo("--size", 4, "--inject", "wrong-values@node02", "--gate", "nccl-2node");
  expect(json.findings).toMatchObject([{ node: "node02", check: "data.corruption" }]);
});
