import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { NEWER_VBIOS } from "../../fixtures/faults.ts";
import { everyCheck, gatesThatAre, ladder, site, statuses } from "../support/cli.ts";

test.concurrent("a handover with two repairs and a waiver", async () => {
  const { run, status, setFaults, edit, out, inventory, ran } = await site({
    size: 4,
    faults: ["rail-down@node02", "gpu-missing@node03", "slow-host-copy@node04"],
  });
  expect(statuses((await run()).json)).toMatchObject({ "nvidia-smi": "fail", ibstat: "blocked" });
  expect((await ladder("status", out, "--failed")).stdout).toBe("node03\n");

  setFaults("rail-down@node02", "slow-host-copy@node04");
  expect((await ladder("note", out, "--nodes", "node03", "INC-1 GPU reseated")).code).toBe(0);
  expect((await run()).json.findings).toMatchObject([{ gate: "ibstat", node: "node02" }]);

  setFaults("slow-host-copy@node04");
  const rerun = await run("--gate", "ibstat", "--nodes", "node02", "--note", "INC-2 cable");
  expect([rerun.code, rerun.json.asked, rerun.json.verdict, ran("node01")]).toEqual([0, "pass", "incomplete", ""]);
  expect(rerun.stderr).toMatch(/node02 passed ibstat.\nThe whole acceptance is still open/);
  expect(await status()).toMatchObject({
    code: 3,
    json: { next: `ladder run -i ${inventory} --out ${out} --nodes node02`, nodes: { passed: [] } },
  });
  expect((await run()).json.nodes.failed).toEqual(["node04"]);

  const waiver = {
    node: "node04",
    part: "0000:ab:00.0",
    worst: 25,
    reason: "Riser on order",
    approver: "The customer",
    expires: "2099-01-01",
  };
  edit({ waivers: [{ ...waiver, check: "copy.host-to-device" }] });
  const { code, json } = await run();
  expect([code, json.verdict, json.measured]).toEqual([
    0,
    "pass-with-exceptions",
    ["p2p", "nccl-1node", "nccl-2node", "nccl-unit", "recheck"],
  ]);
  expect(everyCheck(json)).toMatchObject(
    Array(2).fill({ outcome: "fail", node: "node04", waiver: { approver: "The customer" } }),
  );
  expect(json.repairs).toContainEqual(
    expect.objectContaining({ node: "node02", gate: "ibstat", now: "passed on attempt 4", notes: ["INC-2 cable"] }),
  );
  expect((await ladder("status", out, "--passed")).stdout).toBe("node[01-04]\n");
  expect((await ladder("status", out, "--passed", "--expand")).stdout).toMatch(/^node01\nnode02\n/);

  const again = await run();
  expect([again.code, again.json.measured]).toEqual([0, []]);
  expect(again.stderr).toContain("Nothing was outstanding");
  expect((await ladder("verify", out)).code).toBe(0);
});

test.concurrent("a GPU swap makes earlier gates stale, and only what it touches runs again", async () => {
  const { run, status, setFaults, ran } = await site({ size: 6 });
  await run();
  setFaults("gpu-replaced@node03");
  expect((await run("--gate", "bandwidth", "--nodes", "node03", "--note", "RMA-7")).code).toBe(0);

  const { code, json } = await status();
  expect([code, gatesThatAre("pass", json, "node03")]).toEqual([3, ["bandwidth", "recheck"]]);
  expect([gatesThatAre("stale", json, "node04"), gatesThatAre("stale", json, "node01")]).toEqual([
    ["nccl-2node", "nccl-unit"],
    ["nccl-unit"],
  ]);
  expect(json.outstanding[0].reason).toMatch(/GPU serial of GPU 5 \(0000:ab:00.0\) went from \d+ to \d+/);

  const finished = await run();
  expect(finished.json).toMatchObject({ verdict: "pass", findings: [] });
  expect(ran("node01")).not.toMatch(/deviceQuery|bandwidthTest|-g 8/);
  expect(readFileSync(finished.json.reports.html, "utf8")).toMatch(
    /node03: GPU serial of GPU 5 .* went from \d+ to \d+/,
  );
});

test.concurrent("a rollout whose second batch regresses", async () => {
  const { run, setFaults, edit, settings, out, folder, inventory } = await site({ size: 6 });
  await run();
  edit({ versions: { ...settings.versions, vbios: NEWER_VBIOS } });
  const after = join(folder, "rollout");
  const batch = (nodes) =>
    ladder(
      "run",
      "-i",
      inventory,
      "--out",
      after,
      "--baseline",
      out,
      "--nodes",
      nodes,
      "--watch",
      "1s",
      "--no-pdf",
      "--json",
    );

  setFaults("firmware-update@node01,node02");
  expect(await batch("node[01-02]")).toMatchObject({
    code: 0,
    json: { asked: "pass", verdict: "incomplete", findings: [] },
  });
  expect((await ladder("compare", out, after, "--nodes", "node[01-02]")).stdout).toMatch(
    /VBIOS \S+ to 96.00.CF.00.01.* on 2 nodes .*no speed fell/,
  );

  setFaults("firmware-update@node01,node02", "firmware-regression@node03,node04");
  const { code, json } = await batch("node[03-04]");
  expect([code, json.verdict, statuses(json, "node03").bandwidth, json.nodes.failed]).toEqual([
    1,
    "fail",
    "pass",
    ["node03", "node04"],
  ]);
  expect(readFileSync(json.reports.html, "utf8")).toContain("Comparison with the baseline");
  const compared = await ladder("compare", out, after);
  expect([compared.code, compared.stdout]).toEqual([
    1,
    expect.stringMatching(/Host to GPU copy fell by up to 7\.\d% on node\[03-04\]/),
  ]);
});

test.concurrent("in the same folder, a batch is held to the pins and not to the nodes that are still to come", async () => {
  const { run, setFaults, edit, settings } = await site({ size: 5 });
  await run("--gate", "firmware");
  setFaults("firmware-update@node01");
  expect((await run("--gate", "firmware", "--nodes", "node01")).code).toBe(1);
  edit({ versions: { ...settings.versions, vbios: NEWER_VBIOS } });
  const { code, json } = await run("--gate", "firmware", "--nodes", "node01");
  expect([code, json.nodes.failed]).toEqual([0, ["node02", "node03", "node04", "node05"]]);
});

test.concurrent("a drop that the whole fleet shares is a regression, and other arguments are not comparable", async () => {
  const { run, setFaults, edit, out, folder, inventory } = await site({ size: 2 });
  const gates = ["--gate", "bandwidth,nccl-1node"];
  const into = (name) => ladder("run", "-i", inventory, "--out", join(folder, name), "--no-pdf", ...gates);
  await run(...gates);
  for (const words of [
    ["compare", out, out],
    ["run", "-i", inventory, "--out", out, "--baseline", out],
  ])
    expect((await ladder(...words)).code).toBe(2);

  edit({ nccl: { env: { NCCL_NVLS_ENABLE: "1" } } });
  await into("other");
  expect(await ladder("compare", out, join(folder, "other"), "--json")).toMatchObject({
    code: 3,
    json: { notComparable: Array(2).fill({ gate: "nccl-1node" }) },
  });

  setFaults("firmware-regression@node01,node02");
  expect((await into("slower")).code).toBe(0);
  const { code, json } = await ladder("compare", out, join(folder, "slower"), "--json");
  expect([code, json.regressions.length]).toEqual([1, 2 * 8 * 2]);
  expect((await ladder("compare", out, join(folder, "slower"), "--tolerance", "10")).code).toBe(3);
});

test.concurrent("a note must have words of its own, and a repair lists the one that came after its last failure", async () => {
  const { run, status, setFaults, out } = await site({ size: 2, faults: ["rail-down@node02"] });
  const rerun = (...more) => run("--gate", "ibstat", "--nodes", "node02", ...more);
  await rerun();
  // This run's reading sees the fault again, though its gate is another.
  await run("--gate", "firmware", "--nodes", "node02", "--note", "Cable reseated");
  setFaults();
  const refused = [
    await rerun("--note", "what was found and done"),
    await ladder("note", out, "--nodes", "node02", " What was  found and done."),
    await ladder("report", out, "--note", "Cable replaced"),
  ];
  expect(refused.map(({ code }) => code)).toEqual([2, 2, 2]);
  expect((await rerun()).code).toBe(3);
  await ladder("note", out, "--nodes", "node02", "Cable replaced");
  expect((await status()).json.repairs).toMatchObject([
    { node: "node02", notes: ["Cable reseated", "Cable replaced"] },
  ]);
});

test.concurrent.for([
  ["with", true],
  ["without", false],
])("%s --baseline, compare fails on a drop that went away with no explanation", async ([, hasBaseline], { expect }) => {
  const { run, setFaults, out, inventory } = await site({ size: 2 });
  const after = `${out}-after`;
  const runAfter = (...more) => ladder("run", "-i", inventory, "--out", after, "--no-pdf", "--json", ...more);
  await run();
  setFaults("firmware-regression@node01,node02");
  expect((await runAfter(...(hasBaseline ? ["--baseline", out] : []))).code).toBe(hasBaseline ? 1 : 0);
  expect((await ladder("compare", out, after)).stdout).toMatch(/Regressed\.\n$/);
  setFaults("firmware-update@node01,node02");
  expect((await runAfter("--all")).code).toBe(hasBaseline ? 3 : 0);
  const { code, json } = await ladder("compare", out, after, "--json");
  expect([code, json.verdict, json.acceptance.findings[0].check]).toEqual([1, "unchanged", "history.intermittent"]);
  const tolerant = await ladder("compare", out, after, "--tolerance", "10");
  expect([tolerant.code, tolerant.stdout.includes("is still incomplete")]).toEqual([0, hasBaseline]);
  await ladder("note", after, "--nodes", "node[01-02]", "The hall was too warm");
  expect((await ladder("compare", out, after)).code).toBe(0);
});

test.concurrent("the note of an inventory's edit explains no failure of the fabric", async () => {
  const { run, status, setFaults, edit, out, inventory } = await site({
    size: 4,
    fabric: true,
    faults: ["uplink-slow"],
  });
  await run();
  setFaults();
  expect((await run()).json.verdict).toBe("incomplete");
  edit({ ticket: "DEMO-2" });
  await ladder("report", out, "-i", inventory, "--note", "The ticket was mistyped", "--no-pdf");
  expect((await status()).json.verdict).toBe("incomplete");
  edit({ maxAge: "30d" });
  const edited = await run("--note", "The age was agreed");
  expect([edited.json.verdict, edited.stderr]).toEqual(["incomplete", expect.stringContaining("explains no failure")]);
  await ladder("note", out, "--nodes", "node01", "Dusted");
  await ladder("note", out, "Uplink replaced");
  const { verdict, repairs } = (await status()).json;
  expect([verdict, repairs[0].notes]).toEqual(["pass", ["Uplink replaced"]]);
});

test.concurrent("a run's note explains a failure of the fabric, also where the run asks for a soak", async () => {
  const { run, setFaults } = await site({ size: 4, fabric: true, faults: ["uplink-slow"] });
  await run();
  setFaults();
  const { json } = await run("--gate", "fabric", "--soak", "1h", "--note", "Uplink replaced");
  expect([json.asked, json.findings]).toEqual(["pass", []]);
});

test.concurrent("a copy of an acceptance is compared by all its own runs, whatever the original has gained", async () => {
  const { run, setFaults, out } = await site({ size: 2 });
  const original = `${out}-original`;
  await run();
  cpSync(out, original, { recursive: true });
  expect((await ladder("compare", original, out)).code).toBe(2);
  for (const fault of ["firmware-regression", "firmware-update"]) {
    setFaults(`${fault}@node01,node02`);
    await run("--all");
    await ladder("note", original, "Signed");
    expect((await ladder("compare", original, out)).code).toBe(1);
  }
});
