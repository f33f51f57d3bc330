import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { railsOf } from "../../../fixtures/model.ts";
import { BURN, findingsOf, gatesOn, Handover } from "../../support/built/handover.ts";
import { site, startLadder, until } from "../../support/cli.ts";

const checksIn = ({ json }) => json.findings.map(({ outcome, check, node }) => `${outcome} ${check} ${node}`);

describe("no edit of a site check changes what its earlier results rest on", () => {
  test("one that turns out to apply load runs again, inside a window", async () => {
    const handover = new Handover(2, { siteChecks: [{ ...BURN, load: false }] });
    await handover.run();
    handover.edit({ siteChecks: [BURN] });
    expect(gatesOn(handover.review(), "n1", "stale")).toEqual(["burn"]);
  });

  test("an area that it depends on only since explains no failure", async () => {
    const handover = new Handover(2, { siteChecks: [{ ...BURN, dependsOn: ["gpu"] }] });
    handover.strike("n1", "fails-site-check");
    await handover.run();
    handover.heal("n1");
    handover.replace("n1", "nic");
    await handover.run();
    handover.edit({ siteChecks: [BURN] });
    expect(findingsOf(handover.review())).toEqual(["unjudged history.intermittent n1"]);
  });

  test("an area that it no longer depends on still makes the earlier result stale", async () => {
    const handover = new Handover(2, { siteChecks: [BURN] });
    await handover.run();
    handover.replace("n1", "gpu");
    handover.strike("n1", "fails-site-check");
    handover.edit({ siteChecks: [{ ...BURN, dependsOn: ["software"] }] });
    expect(findingsOf(await handover.run())).toEqual(["fail burn.exit n1"]);
  });

  test("a floor that becomes a ceiling is not held against the lowest number", async () => {
    const check = (limit) => [
      {
        id: "lat",
        after: "topo",
        load: false,
        command: "echo 6 us; echo 50 us",
        number: { pattern: "(\\d+) us", ...limit },
      },
    ];
    const { run, edit } = await site({ size: 1, siteChecks: check({ min: 0 }) });
    await run();
    edit({ siteChecks: check({ max: 10 }) });
    expect((await run()).json.findings).toMatchObject([{ check: "lat.value", observed: 50 }]);
  });
});

test("a pin that no site check captures is refused", async () => {
  const siteChecks = [{ ...BURN, versions: { torch: "(.*)" } }];
  const { run } = await site({ size: 1, siteChecks, versions: { site: { pytorch: "2.8" } } });
  expect(await run()).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no site check captures this version"),
  });
});

test("a load that was cut short, and provoked a fault, cannot be taken out unseen", async () => {
  for (const isNoticedFirst of [true, false]) {
    const handover = new Handover(2);
    await handover.run();
    handover.edit({ siteChecks: [BURN] });
    // It dies before the check has stored a result.
    await handover.run({ killedAfter: 5 });
    handover.node("n1").xids.push("under the burn");
    if (isNoticedFirst) await handover.run();
    handover.edit({ siteChecks: [] });
    await handover.run();
    handover.replace("n1", "gpu");
    expect((await handover.run()).verdict).toBe("pass-with-exceptions");
  }
});

test("Ctrl-C does not discard a value that had already failed", async () => {
  const { inventory, out, folder, patch, setFaults, run } = await site({ size: 1, faults: ["slow-host-copy@node01"] });
  const reached = join(folder, "reached");
  writeFileSync(reached, "");
  patch(
    "node01",
    "tools/bandwidthTest",
    (text) => `case "$*" in --device=7*) echo yes >${reached}; sleep 60 ;; esac\n${text}`,
  );
  const { child, done } = startLadder(["run", "-i", inventory, "--out", out, "--no-pdf"]);
  await until(() => readFileSync(reached, "utf8"));
  child.kill("SIGINT");
  await done;
  setFaults();
  expect(checksIn(await run())).toEqual(["unjudged history.intermittent node01"]);
});

describe("DCGM", () => {
  const report = (tests) => {
    const listed = Object.entries(tests).map(([name, status]) => ({ name, results: [{ status }] }));
    return JSON.stringify({ "DCGM GPU Diagnostic": { test_categories: [{ category: "all", tests: listed }] } });
  };
  async function withDcgm(size) {
    const made = await site({ size, dcgm: { level: 3 } });
    const program = join(made.folder, "dcgmi");
    writeFileSync(program, '#!/bin/sh\ncat "$SIM_NODE/dcgm.json"', { mode: 0o755 });
    made.edit({ tools: { dcgmi: program } });
    return { ...made, reports: (node, tests) => made.patch(node, "dcgm.json", report(tests)) };
  }

  test.each([{ eud: "Skip" }, {}])("a test that failed and is then left out (%j) has not passed", async (later) => {
    const { run, reports } = await withDcgm(1);
    reports("node01", { memory: "Pass", eud: "Fail" });
    await run();
    reports("node01", { memory: "Pass", ...later });
    expect(checksIn(await run("--nodes", "node01", "--note", "reseated"))).toEqual(["unjudged dcgm.test node01"]);
    reports("node01", { memory: "Pass", eud: "Pass" });
    expect((await run()).json.verdict).toBe("pass");
  });

  test("a node that reports fewer tests than its peers is unjudged, and a plain run tries it again", async () => {
    const { run, reports } = await withDcgm(2);
    reports("node01", { memory: "Pass", pcie: "Pass" });
    reports("node02", { memory: "Pass" });
    expect(checksIn(await run())).toEqual(["unjudged dcgm.count node02"]);
    reports("node02", { memory: "Pass", pcie: "Pass" });
    expect((await run()).json).toMatchObject({ verdict: "pass", measured: expect.arrayContaining(["dcgm"]) });
  });
});

describe("the cable plan", () => {
  async function miscabled() {
    const made = await site({ size: 2, cabling: { plan: "cables.csv" } });
    const rows = made.cluster.hardware.nodes.flatMap((node) =>
      railsOf(node).map(({ name, leaf }) => [node.name, name, leaf.name, leaf.port].join()),
    );
    const plan = (change = (text) => text) =>
      writeFileSync(join(made.folder, "cables.csv"), change(["node,rail,leaf,port", ...rows].join("\n")));
    plan((text) => text.replace("node02,mlx5_4,leaf-1-rail-5,2", "node02,mlx5_4,leaf-1-rail-5,9"));
    const ibstat = (...more) => made.run("--gate", "ibstat", ...more);
    expect(checksIn(await ibstat())).toEqual(["fail rail.cable node02"]);
    return { ...made, plan, ibstat };
  }

  test("a run that could not read the cable does not make an edit look like a repair", async () => {
    const { plan, ibstat, setFaults } = await miscabled();
    setFaults("sudo-denied@node02");
    await ibstat();
    setFaults();
    plan();
    expect(checksIn(await ibstat())).toContain("warn history.loosened node02");
  });

  test("nor does a note about another node", async () => {
    const { plan, ibstat } = await miscabled();
    plan();
    await ibstat("--nodes", "node01", "--note", "power cord reseated");
    expect(checksIn(await ibstat())).toEqual(["warn history.loosened node02"]);
  });

  test("nor a new name for the node", async () => {
    const { plan, ibstat, edit, settings } = await miscabled();
    edit({ nodes: [settings.nodes[0], { ...settings.nodes[1], name: "gpu02", replaces: "node02" }] });
    plan((text) => text.replaceAll("node02", "gpu02"));
    expect(checksIn(await ibstat())).toEqual(["warn history.loosened gpu02"]);
  });

  test.each([
    ["node01,mlx5_44,leaf-1-rail-5,7", "unjudged port.names node01"],
    ["node01,0000:9b:00.0,leaf-1-rail-5,7", "fail rail.cable node01"],
  ])("the row %s is not passed over", async (row, finding) => {
    const { plan, ibstat } = await miscabled();
    plan((text) => `${text}\n${row}`);
    expect(checksIn(await ibstat("--note", "mistyped"))).toEqual([finding]);
  });
});
