import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { gatesThatAre, ladder, site, statuses } from "../../support/cli.ts";

const WAIVER = { reason: "agreed", approver: "The customer", expires: "2099-01-01" };

test.concurrent("an Xid from a failed run is not taken for the next run's starting point", async () => {
  const { run } = await site({ size: 1, faults: ["xid-under-load@node01"] });
  await run();
  expect((await run()).json.findings).toContainEqual(
    expect.objectContaining({ gate: "nvidia-smi", check: "gpu.xid", outcome: "fail" }),
  );
});

test.concurrent("recheck closes a run that failed under load", async () => {
  const { run } = await site({ size: 1, faults: ["nvls-off@node01", "xid-under-load@node01"] });
  expect(gatesThatAre("fail", (await run()).json)).toEqual(["nccl-1node", "recheck"]);
});

test.concurrent("a named load gate does not load a busy GPU", async () => {
  const { run, ran } = await site({ size: 2, faults: ["gpu-busy@node02"] });
  for (const gate of ["bandwidth", "nccl-2node", "nccl-unit"]) expect((await run("--gate", gate)).code).toBe(3);
  expect(ran("node02")).not.toMatch(/bandwidthTest|all_reduce_perf/);
});

test.concurrent("corruption stays a failure when its gate is skipped", async () => {
  const { run, edit } = await site({ size: 1, faults: ["wrong-values@node01"] });
  await run();
  edit({ skip: [{ gate: "nccl-1node", reason: "inconvenient" }] });
  expect((await run()).json).toMatchObject({ verdict: "fail", findings: [{ check: "data.corruption" }] });
});

test.concurrent("a waiver covers only its check, part, worst value and days", async () => {
  const { run, status, edit, inventory } = await site({ size: 1, faults: ["rail-half-rate@node01"] });
  await run("--gate", "ibstat");
  for (const [change, gate, state] of [
    [{}, "waived", "in use"],
    [{ part: "MLX5_4", worst: 200 }, "waived", "in use"],
    [{ part: "00000000:9B:00.0" }, "waived", "in use"],
    [{ part: "mlx5_" }, "fail", "unused"],
    [{ worst: 201 }, "fail", "unused"],
    [{ check: "rail.state" }, "fail", "unused"],
    [{ expires: "2020-01-01" }, "fail", "expired"],
  ]) {
    edit({ waivers: [{ ...WAIVER, node: "node01", check: "rail.rate", ...change }] });
    const { json } = await status("-i", inventory);
    expect([change, statuses(json).ibstat, json.waivers[0].state]).toEqual([change, gate, state]);
  }
});

test.concurrent("a waiver of a rail that is down unblocks the next gate", async () => {
  const { run } = await site({
    size: 1,
    faults: ["rail-down@node01"],
    waivers: [{ ...WAIVER, node: "node01", check: "rail.state" }],
  });
  expect((await run()).json.verdict).toBe("pass-with-exceptions");
});

test.concurrent("one waiver of a slow rail covers the unit too, and ends in a pass with exceptions", async () => {
  const { run, edit, status, inventory } = await site({ size: 4, faults: ["rail-slow@node03"] });
  await run();
  const waivers = [{ ...WAIVER, node: "node03", check: "nccl.rail-busbw", part: "mlx5_4" }];
  edit({ waivers });
  const { json } = await status("-i", inventory);
  expect([json.verdict, statuses(json, "node03")["nccl-2node"], json.waivers[0].state]).toEqual([
    "incomplete",
    "blocked",
    "in use",
  ]);
  expect((await run()).json).toMatchObject({
    verdict: "pass-with-exceptions",
    findings: [{ check: "nccl.rail-busbw", also: [{ check: "nccl.unit-busbw" }] }],
    nodes: { waived: ["node03"], passed: ["node01", "node02", "node04"] },
  });
});

test.concurrent("--keep-going lets healthy nodes climb, and only an exclusion makes them the unit", async () => {
  const { run, edit, ran, setFaults } = await site({ size: 3, faults: ["rail-down@node03"] });
  const { json } = await run("--keep-going");
  expect([
    statuses(json, "node01")["nccl-2node"],
    statuses(json, "node01")["nccl-unit"],
    statuses(json, "node03").topo,
  ]).toEqual(["pass", "unjudged", "blocked"]);
  setFaults("rail-down@node03");
  edit({ exclude: [{ nodes: "node03", reason: "returned" }] });
  const excluded = await run();
  expect([excluded.json.verdict, excluded.json.measured, ran("node03")]).toEqual(["pass-with-exceptions", [], ""]);
  expect(excluded.stderr).toContain("2 of 3 nodes passed, 1 excluded");
  expect((await run("--nodes", "node03")).code).toBe(2);
});

test.concurrent("an edited limit judges the stored measurements again, and the report shows the edit", async () => {
  const { run, status, edit, out, inventory } = await site({ size: 3 });
  await run();
  edit({ thresholds: { "nccl.pair-busbw": 380 } });
  expect((await ladder("status", out)).stdout).toContain("was edited since");
  expect(statuses((await status("-i", inventory)).json)["nccl-2node"]).toBe("fail");
  const { json } = await ladder("report", out, "-i", inventory, "--no-pdf", "--json");
  expect([json.verdict, (await status()).code]).toEqual(["fail", 1]);
  expect(readFileSync(json.reports.html, "utf8")).toContain("limit nccl.pair-busbw added: 380");
});

test.concurrent("a failure that a lowered limit lets pass is an exception, with its edit in every report", async () => {
  const { run, edit } = await site({ size: 1, faults: ["nvls-off@node01"] });
  await run();
  edit({ thresholds: { "nccl.node-busbw": 300 } });
  const { json } = await run();
  expect(json).toMatchObject({
    verdict: "pass-with-exceptions",
    edits: { exceptions: ["limit nccl.node-busbw: 430 to 300"] },
    repairs: [{ gate: "nccl-1node", now: expect.stringContaining("edited inventory"), failures: [{ attempt: 1 }] }],
  });
  for (const kind of ["html", "markdown"])
    expect(readFileSync(json.reports[kind], "utf8")).toContain("limit nccl.node-busbw: 430 to 300");
});

test.concurrent("once sudo works, the load runs again so that recheck can be judged", async () => {
  const { run, setFaults } = await site({ size: 1, faults: ["sudo-denied@node01"] });
  expect((await run()).code).toBe(3);
  setFaults();
  expect((await run("--gate", "recheck")).code).toBe(3);
  expect((await run("--gate", "bandwidth")).json.verdict).toBe("incomplete");
  expect((await run()).json).toMatchObject({
    verdict: "pass",
    measured: expect.arrayContaining(["nccl-1node", "recheck"]),
  });
});

test.concurrent("an Xid between two attempts is not taken for the load's starting point", async () => {
  const { run, setFaults } = await site({ size: 1 });
  await run("--gate", "nvidia-smi");
  setFaults("xid-in-log@node01");
  expect(gatesThatAre("fail", (await run("--gate", "bandwidth")).json)).toEqual(["nvidia-smi"]);
  expect((await run()).json.findings).toMatchObject([{ check: "gpu.xid", outcome: "fail" }]);
});

test.concurrent.for([
  ["ecc-uncorrectable", "gpu.ecc-errors"],
  ["remap-failed", "gpu.memory-repair"],
  ["thermal-slowdown", "gpu.slowdown"],
  ["gpu-pcie-x8", "gpu.pcie-width"],
  ["gpu-lost", "tool.fault"],
  ["driver-library-mismatch", "tool.fault"],
])("a run that has nothing left to do still fails on %s, which its reading saw", async ([fault, check]) => {
  const { run, setFaults } = await site({ size: 1 });
  await run("--gate", "firmware,nvidia-smi");
  setFaults(`${fault}@node01`);
  expect((await run()).json.findings).toContainEqual(
    expect.objectContaining({ gate: "nvidia-smi", check, outcome: "fail" }),
  );
});

test.concurrent("a waiver does not cover a multi-node job that crashed", async () => {
  const waivers = ["tool.fault", "nccl.transport"].map((check) => ({ ...WAIVER, node: "node02", check }));
  const { run } = await site({ size: 4, faults: ["socket-fallback@node02"], waivers });
  expect(await run("--gate", "nccl-2node")).toMatchObject({ code: 1, json: { nodes: { failed: ["node02"] } } });
});

test.concurrent("an older pass does not come back when a lowered limit leaves newer jobs unfinished", async () => {
  const { run, setFaults, edit } = await site({ size: 3 });
  await run("--gate", "nccl-2node");
  setFaults("rail-slow@node02");
  await run("--gate", "nccl-2node");
  edit({ thresholds: { "nccl.pair-busbw": 150 } });
  expect((await run()).json.findings[0]).toMatchObject({ node: "node02", check: "nccl.rail-busbw", outcome: "fail" });
});

test.concurrent("what was taken out of the inventory after it was measured is listed beside the verdict", async () => {
  const { run, edit, settings } = await site({
    size: 2,
    siteChecks: [{ id: "burn", command: "false", after: "topo" }],
  });
  await run("--gate", "burn");
  edit({ siteChecks: [], nodes: settings.nodes.slice(0, 1), virtual: true });
  expect((await run("--gate", "firmware")).json).toMatchObject({
    notTested: expect.arrayContaining([
      "Measured earlier, and since taken out of the inventory: burn.",
      "Excluded: node02 (taken out of the inventory).",
    ]),
    findings: [
      { check: "host.hypervisor", outcome: "error" },
      { check: "history.loosened", gate: "burn" },
    ],
    nodes: { excluded: ["node02"] },
  });
});

test.concurrent("a fabric that a later reading finds unhealthy fails topo", async () => {
  const { run, patch } = await site({ size: 1 });
  await run("--gate", "topo");
  patch("node01", "tools/nvidia-smi", (text) => text.replace("<summary>N/A", "<summary>Unhealthy"));
  expect((await run()).json.findings).toMatchObject([{ gate: "topo", check: "fabric.state", outcome: "fail" }]);
});

test.concurrent("a recheck with a waiver does not stand in for an earlier one that could not read the log", async () => {
  const waivers = [{ ...WAIVER, node: "node01", check: "new.rail-errors" }];
  const { run, setFaults, patch } = await site({ size: 1, faults: ["sudo-denied@node01"], waivers });
  await run("--gate", "bandwidth");
  setFaults();
  const counter = "$SIM_NODE/root/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error";
  patch("node01", "nccl", (text) => `${text}\necho 5 >"${counter}"`);
  expect(statuses((await run("--gate", "nccl-1node")).json)).toMatchObject({ recheck: "unjudged" });
  expect((await run()).json.measured).toContain("bandwidth");
});

test.concurrent("a counter that runs into its maximum has grown, and one that stays there proves nothing", async () => {
  const { run, patch } = await site({ size: 1 });
  await run("--gate", "ibstat");
  patch("node01", "root/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "255\n");
  expect((await run("--gate", "ibstat")).json.findings).toMatchObject([{ check: "new.link-downs", outcome: "fail" }]);
  const { json } = await run("--gate", "ibstat,recheck", "--nodes", "node01", "--note", "cable");
  expect(json.findings).toMatchObject([
    { gate: "recheck", outcome: "unjudged", remedy: expect.stringContaining("maximum") },
  ]);
});

test.concurrent("a variable under `env` is no repair of a node", async () => {
  const { run, setFaults, edit } = await site({ size: 1, faults: ["rail-down@node01"] });
  await run("--gate", "ibstat");
  setFaults();
  edit({ env: { NCCL_DEBUG: "WARN" } });
  expect((await run("--gate", "ibstat")).json.findings).toMatchObject([{ check: "history.intermittent" }]);
});

test.concurrent("a link layer that is no longer ordered is an exception", async () => {
  const { run, edit } = await site({ size: 1, linkLayer: "Ethernet" });
  await run("--gate", "ibstat");
  edit({ linkLayer: undefined });
  expect((await run("--gate", "ibstat")).json.findings).toMatchObject([{ check: "history.loosened" }]);
});

test.concurrent("a run of one node does not exit 0 while its unit blames it", async () => {
  const { run } = await site({ size: 4, faults: ["slow-at-scale@node02"] });
  await run();
  expect((await run("--nodes", "node02")).code).toBe(1);
});

test.concurrent("compare does not pass over a failure of the later acceptance, repeated or not", async () => {
  const { run, setFaults, out, inventory } = await site({ size: 1 });
  await run("--gate", "nccl-1node");
  for (const faults of [["xid-under-load@node01"], []]) {
    setFaults(...faults);
    await ladder("run", "-i", inventory, "--out", `${out}-later`, "--no-pdf", "--gate", "nccl-1node");
    expect(await ladder("compare", out, `${out}-later`)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("Xid 74"),
    });
  }
});

/** Changes how the simulated jobs turn out. */
function patchJobs({ patch }, from, to) {
  patch("node01", "../../nccl-table.awk", (text) => {
    expect(text).toContain(from);
    return text.replace(from, to);
  });
}

test.concurrent("a rack that is split where its NVLink failed is an exception", async () => {
  const place = await site({ size: 4, profile: "gb200-nvl72" });
  const crosses = '("node01" in seen || "node02" in seen) && ("node03" in seen || "node04" in seen)';
  patchJobs(
    place,
    "  size = ranks / groups",
    `  if (nvlink_domain && ${crosses}) peak *= 0.5\n  size = ranks / groups`,
  );
  expect((await place.run("--gate", "nccl-unit")).code).toBe(1);
  place.edit({ units: { a: "node[01-02]", b: "node[03-04]" } });
  const { json } = await place.run("--gate", "nccl-unit", "--note", "two half racks");
  expect(json.findings).toMatchObject([{ check: "history.loosened", node: null }]);
});

test.concurrent("corruption is not cleared by other jobs than the one that showed it", async () => {
  const place = await site({ nccl: { collectives: ["reduce_scatter"] } });
  patchJobs(place, "wrong = conditions ~ /,wrong-values,/", 'wrong = binary ~ /reduce_scatter/ && "node02" in seen');
  await place.run("--gate", "nccl-unit");
  place.edit({ nccl: { collectives: [] } });
  place.setFaults("firmware-update@node01,node02,node03");
  expect((await place.run("--gate", "nccl-unit")).json.findings).toMatchObject([{ check: "history.loosened" }]);
});

test.concurrent("an Xid after the load fails, though the log could not be read before it", async () => {
  const { run, patch } = await site({ size: 1, faults: ["xid-under-load@node01"] });
  for (const tool of ["journalctl", "dmesg"])
    patch("node01", `tools/${tool}`, (script) => `[ -e "$SIM_NODE/loaded" ] || exit 1\n${script}`);
  patch("node01", "nccl", (script) => `${script}\n: >"$SIM_NODE/loaded"`);
  expect((await run("--gate", "nccl-1node")).json.findings[0]).toMatchObject({ check: "new.xid", outcome: "fail" });
});

test.concurrent("a counter that could not be read before the load is held against its last value", async () => {
  const { run, patch } = await site({ size: 1 });
  await run("--gate", "ibstat");
  const counter = "root/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error";
  patch("node01", counter, "");
  patch("node01", "nccl", (script) => `${script}\necho 200 >"$SIM_NODE/${counter}"`);
  expect((await run("--gate", "nccl-1node")).json.findings[0]).toMatchObject({ outcome: "fail", observed: 200 });
});
