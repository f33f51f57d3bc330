import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, expect, test } from "vitest";
import { bmcWithPsu } from "../../support/bmc.ts";
import { gatesThatAre, ladder, scratch, site } from "../../support/cli.ts";

const ALL = [
  "firmware",
  "host",
  "nvidia-smi",
  "ibstat",
  "topo",
  "device-query",
  "bandwidth",
  "p2p",
  "nccl-1node",
  "nccl-2node",
  "nccl-unit",
  "recheck",
];
const JOBS = ["nccl-2node", "nccl-unit"];
/** It changes no gate's result, and gives a run something to do after it has reread the node. */
const siteChecks = [{ id: "probe", command: "true", after: "nccl-unit", load: false }];

let place;
let original;
beforeAll(async () => {
  place = await site({ size: 4, siteChecks });
  original = { ...place.settings };
  expect((await place.run()).code).toBe(0);
});

let out;
beforeEach(() => {
  out = join(scratch(), "copy");
  cpSync(place.out, out, { recursive: true });
  place.setFaults();
  place.edit({ nccl: undefined, tools: undefined, exclude: undefined, maxAge: undefined, ...original });
});

const run = (...args) => ladder("run", "-i", place.inventory, "--out", out, "--no-pdf", "--json", ...args);
const change = (alter) => {
  const { hardware } = place.cluster;
  alter(hardware.model("node01"));
  hardware.install(hardware.nodes);
};
/** The stale gates of the changed node, of its partner, and of another node of its unit. */
const stale = ({ json }) =>
  ["node01", "node02", "node03"].map((node) => gatesThatAre("stale", json, node).filter((id) => id !== "probe"));
const reread = () => run("--gate", "probe", "--nodes", "node01");
/** A run that was asked for another gate fails this one, and what was measured after it no longer counts. */
async function expectRereadToFail(gate) {
  const { json } = await reread();
  expect(gatesThatAre("fail", json, "node01")[0]).toBe(gate);
  expect(gatesThatAre("stale", json, "node01")).toEqual(expect.arrayContaining(ALL.slice(5)));
}

test.each([
  ["the BIOS", (node) => Object.assign(node.versions, { bios: "9" }), [ALL, JOBS, ["nccl-unit"]]],
  ["the chassis", (node) => Object.assign(node, { serial: "OTHER1" }), [ALL, JOBS, ["nccl-unit"]]],
  [
    "the NCCL library",
    (node) => Object.assign(node.versions, { nccl: "2.28.3" }),
    [ALL.filter((id) => id !== "host"), JOBS, ["nccl-unit"]],
  ],
  ["a CPLD", (node) => Object.assign(node.versions, { cpld: "2" }), [ALL, JOBS, ["nccl-unit"]]],
  [
    "a NIC",
    (node) => Object.assign(node.nics[0], { guid: "1".repeat(16) }),
    [["firmware", "ibstat", "topo", ...JOBS], JOBS, ["nccl-unit"]],
  ],
  [
    "a leaf port",
    (node) => Object.assign(node.nics[0].leaf, { port: 33 }),
    [["firmware", "ibstat", "topo", ...JOBS], JOBS, ["nccl-unit"]],
  ],
  ["the BMC", (node) => Object.assign(node.versions, { bmcAux: "0b" }), [["firmware", "host", "nvidia-smi"], [], []]],
  ["the boot id", (node) => Object.assign(node, { bootId: "0".repeat(36) }), [ALL.slice(1, 6), [], []]],
  ["what can be read", (node) => node.conditions.add("no-sudo"), [[], [], []]],
])("a change of %s", async (_, alter, expected) => {
  change(alter);
  expect(stale(await reread())).toEqual(expected);
});

test.each([
  ...["ecc-off", "mig-enabled", "power-capped", "persistence-off", "compute-mode"].map((fault) => [
    fault,
    "nvidia-smi",
  ]),
  ["nccl-env-drift", "firmware"],
  ["rail-down", "ibstat"],
  ["nic-pcie-x8", "ibstat"],
  ["nvlink-down", "topo"],
  ["fabric-manager-dead", "topo"],
])("a later reading of %s fails %s", async (fault, gate) => {
  place.setFaults(`${fault}@node01`);
  await expectRereadToFail(gate);
});

test.each([
  [
    "a corrupt infoROM",
    "nvidia-smi",
    (script) => `echo 'WARNING: infoROM is corrupted at gpu 0000:18:00.0'\n${script}`,
  ],
  ["a slow NVLink", "topo", (script) => script.replace(/(Link 16:) [\d.]+/, "$1 13.281")],
  ["no fabric state", "topo", (script) => script.replace(/>(Completed|Success)</g, ">N/A<")],
])("a later reading of %s fails %s", async (_, gate, patch) => {
  place.patch("node01", "tools/nvidia-smi", patch);
  await expectRereadToFail(gate);
});

test("a root port's width is not taken for another value of its GPU that equals it", async () => {
  const a100 = await site({ size: 1, profile: "hgx-a100" });
  expect((await a100.run()).code).toBe(0);
  a100.patch("node01", "root/sys/bus/pci/devices/0000:15:01.0/current_link_width", "4\n");
  const { code, json } = await a100.run();
  expect([code, json.findings[0]]).toMatchObject([1, { check: "gpu.uplink-width", observed: 4 }]);
});

test("a PCI listing that cannot be read is no change", async () => {
  rmSync(join(place.cluster.hardware.nodeFolder("node01"), "root/sys/bus/pci/devices"), { recursive: true });
  expect(stale(await reread())).toEqual([[], [], []]);
});

test("GPUs that only have other numbers leave topo as it is", async () => {
  place.setFaults("gpu-order-shuffled@node01");
  expect(stale(await reread())[0]).not.toContain("topo");
});

test("a later reading of no verbs device file fails ibstat", async () => {
  rmSync(join(place.cluster.hardware.nodeFolder("node01"), "root/dev/infiniband"), { recursive: true });
  await expectRereadToFail("ibstat");
});

test("a later reading of a part that the BMC calls critical fails the next plain run", async () => {
  const [first, ...others] = original.nodes;
  place.edit({ nodes: [{ ...first, bmc: await bmcWithPsu(place, () => "Critical") }, ...others] });
  expect(await run()).toMatchObject({ code: 1, json: { findings: [{ check: "redfish.health", node: "node01" }] } });
});

test("a change that was undone still counts, and one made while it was unreadable too", async () => {
  change((node) => node.conditions.add("no-sudo"));
  await reread();
  place.setFaults("bmc-skew@node01");
  await reread();
  place.setFaults();
  expect(stale(await reread())[0]).toEqual(["firmware", "host", "nvidia-smi"]);
});

test("a rerun that fails makes all later gates stale, also once it passes again", async () => {
  place.setFaults("slow-host-copy@node01");
  await run("--gate", "bandwidth", "--nodes", "node01");
  place.setFaults();
  const rerun = await run("--gate", "bandwidth", "--nodes", "node01");
  expect(stale(rerun)).toEqual([["p2p", "nccl-1node", ...JOBS], JOBS, ["nccl-unit"]]);
  expect(rerun.json.findings).toMatchObject([{ check: "history.intermittent", node: "node01", outcome: "unjudged" }]);
});

test("another binary makes its gate stale", async () => {
  const folder = join(scratch(), "bin");
  mkdirSync(folder);
  writeFileSync(join(folder, "deviceQuery"), "#!/bin/sh\n", { mode: 0o755 });
  place.edit({ tools: { deviceQuery: join(folder, "deviceQuery") } });
  expect(stale(await reread())).toEqual([["device-query"], [], []]);
});

test.each([
  ["the NCCL environment", { nccl: { env: { NCCL_X: "1" } } }, Array(3).fill(["nccl-1node", ...JOBS])],
  ["the unit's members", { exclude: [{ nodes: "node04", reason: "gone" }] }, Array(3).fill(["nccl-unit"])],
])("an edit of %s shows without the cluster", async (_, edit, expected) => {
  place.edit(edit);
  expect(stale(await ladder("status", out, "-i", place.inventory, "--json"))).toEqual(expected);
});

test("a result is too old only when a run starts", async () => {
  place.edit({ maxAge: "0.001s" });
  expect((await ladder("status", out, "-i", place.inventory)).code).toBe(0);
  expect(stale(await reread())).toEqual([ALL, ALL, ALL]);
});

test("a node that no longer answers is not accepted", async () => {
  place.setFaults("unreachable@node01");
  expect(await run()).toMatchObject({ code: 3, json: { findings: [{ node: "node01", outcome: "error" }] } });
});

test("a rerun of one node borrows a partner that passed and is idle", async () => {
  place.setFaults("gpu-busy@node02");
  const { code, json } = await run("--gate", "nccl-2node", "--nodes", "node01");
  expect([code, json.verdict]).toEqual([0, "pass"]);
  expect(["node02", "node03"].map((node) => place.ran(node).includes("all_reduce_perf"))).toEqual([false, true]);
});

test("a borrowed partner that has gone bad is the one that is blamed", async () => {
  place.setFaults("gdr-off@node02");
  const { json } = await run("--gate", "nccl-2node", "--nodes", "node01");
  expect(json.nodes.failed).toEqual(["node02"]);
});
