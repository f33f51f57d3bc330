import { expect, test } from "vitest";
import { site, statuses, until } from "../../support/cli.ts";

const BOOT_ID = "root/proc/sys/kernel/random/boot_id";
const OTHER_BOOT = "11111111-1111-1111-1111-111111111111";
const GATE = ["--gate", "nccl-1node"];
const summary = ({ json }) => json.findings.map(({ outcome, check }) => `${outcome} ${check}`);

test.concurrent("corruption does not hide behind a waived failure, and a new GPU clears it", async () => {
  const waiver = { node: "node01", check: "nccl.node-busbw", reason: "r", approver: "a", expires: "2099-01-01" };
  const faults = ["wrong-values@node01", "nvls-off@node01"];
  const { run, setFaults } = await site({ size: 1, faults, waivers: [waiver] });
  await run(...GATE);
  setFaults("nvls-off@node01");
  expect(summary(await run(...GATE))).toContain("fail data.corruption");
  setFaults("gpu-replaced@node01");
  expect(summary(await run(...GATE))).toEqual([]);
});

test.concurrent("corruption counts although the benchmark then hangs", async () => {
  const { run, patch } = await site({ size: 1, faults: ["wrong-values@node01"], deadlines: { benchmark: "3s" } });
  patch("node01", "nccl", (text) => `${text}\nawk() { command awk "$@" | grep -v '^# [OA]'; return 99; }\n`);
  expect(summary(await run(...GATE))).toEqual(["error tool.error", "fail data.corruption"]);
});

test.concurrent("a restart before the first load fails recheck, and is not its own repair", async () => {
  const { run, patch } = await site({ size: 1 });
  patch("node01", "tools/deviceQuery", (text) => `echo ${OTHER_BOOT} >"$SIM_NODE/${BOOT_ID}"\n${text}`);
  expect(summary(await run("--gate", "device-query,bandwidth"))).toEqual(["fail new.boot"]);
  expect(summary(await run("--gate", "bandwidth"))).toEqual(["unjudged history.intermittent"]);
});

test.concurrent("a node that went down under load is flagged when it passes later", async () => {
  const { run, patch, ran, cluster, setFaults } = await site({ size: 1, deadlines: { reconnect: "1s" } });
  patch("node01", "nccl", (text) => `${text}\nsleep 60\n`);
  const running = run(...GATE);
  await until(() => ran("node01").includes("all_reduce_perf"));
  cluster.hardware.model("node01").conditions.add("unreachable");
  cluster.dropConnections();
  expect(statuses((await running).json)).toMatchObject({ recheck: "error" });
  setFaults();
  patch("node01", BOOT_ID, OTHER_BOOT);
  expect((await run(...GATE)).json.findings).toMatchObject([{ gate: "recheck", check: "history.intermittent" }]);
});
