import { execFileSync } from "node:child_process";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { pciAddressesIn } from "../../parsers/pci.ts";
import { NVIDIA_SMI } from "../../scripts/system-programs.js";
import { gatesThatAre, until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";
import { startRealNodes } from "./bench/real-nodes.ts";

const NEEDS = ["namespaces", "sshd", "mpirun", "gcc", "ibsim", "opensm", "lspci", "browser", "pdftotext", NVIDIA_SMI];

describe("four nodes with the vendors' real programs", { ...needs(...NEEDS), timeout: 400_000 }, () => {
  let hosts;
  let inventory;
  let runs = 0;
  const ladder = (...args) => hosts.startLadder([...args, "-i", inventory]).done;
  const run = (...args) => ladder("run", "--out", join(hosts.folder, `out-${++runs}`), "--json", ...args);
  beforeAll(async () => {
    hosts = await startRealNodes();
    inventory = join(hosts.folder, "drafted.yaml");
    const { code, stderr } = await ladder("init", "node[01-04]", ...hosts.login);
    if (code) throw new Error(stderr);
    appendFileSync(inventory, "thresholds: { rail.rate: 200 } # ibsim's top rate\n");
  });

  test("the inventory from init climbs every gate to a PDF, and a fault at any of four is put on its node", async () => {
    expect((await ladder("doctor", "--json")).json.problems).toEqual([]);
    const { code, json } = await run();
    expect(json.findings).toEqual([]);
    expect([code, json.verdict, gatesThatAre("pass", json).length]).toEqual([0, "pass", 15]);
    expect(execFileSync("pdftotext", ["-l", "1", json.reports.pdf, "-"], { encoding: "utf8" })).toContain("Passed");

    for (const [fault, node, gate, part] of [
      ["remap-pending", "node02", "nvidia-smi", "GPU 5 (0000:ab:00.0)"],
      ["rail-down", "node03", "ibstat", "mlx5_4 (0000:9b:00.0)"],
      ["acs-on", "node04", "topo", "mlx5_4 (0000:9b:00.0)"],
      ["rail-slow", "node01", "rdma", "mlx5_4 (0000:9b:00.0)"],
    ]) {
      await hosts.setFaults(`${fault}@${node}`);
      const faulty = await run("--no-pdf");
      expect(faulty.json.findings).toMatchObject([{ gate, node, part, outcome: "fail" }]);
      expect(faulty.code).toBe(1);
    }
  });

  test.each([
    ["nvidia-smi", "ecc-uncorrectable", "remap-failed", "ecc-off", "mig-enabled"],
    ["nvidia-smi", "persistence-off", "compute-mode", "power-capped", "thermal-slowdown"],
    ["nvidia-smi", "gpu-pcie-x8", "gpu-missing", "gpu-busy", "driver-library-mismatch"],
    ["nvidia-smi", "gpu-lost", "idle-pcie-gen1", "old-correctable-ecc", "gpu-order-shuffled"],
    ["ibstat", "rail-half-rate", "rail-vanished", "rails-swapped", "unused-port-down"],
    ["topo", "nvlink-down", "gpu-isolated", "acs-on", "gpu-order-shuffled"],
  ])("at %s, they and the simulator give the same findings for %s, %s, %s and %s", async (gate, ...names) => {
    const faults = names.map((name, index) => `${name}@node0${index + 1}`);
    // A lost GPU keeps its number in one of nvidia-smi's two ways of reporting it, and the simulator prints the other.
    const gist = ({ json }) =>
      json.findings.map(({ node, outcome, check, part }) => [node, outcome, check, pciAddressesIn(part ?? "")]);
    await hosts.setFaults(...faults);
    const real = gist(await run("--no-pdf", "--gate", gate));
    hosts.simulate(...faults);
    expect(real).toEqual(gist(await hosts.run({}, "--gate", gate)));
    expect(real).not.toEqual([]);
  });

  const ofTheFabric = ({ json }) =>
    json.findings.map(({ gate, outcome, check, node, part }) => [gate, outcome, check, node, part]);

  test("the real infiniband-diags find a narrow uplink, and then one that goes down", async () => {
    await hosts.setFaults("uplink-slow@node01");
    const narrow = ["fabric", "fail", "fabric.link-rate", null, "leaf-1-rail-5 port 34 - spine-1 port 10"];
    expect(ofTheFabric(await run("--no-pdf", "--gate", "fabric"))).toEqual([narrow]);
    hosts.fabric().tell('Unlink "leaf-1-rail-2"[36]');
    await sleep(2000);
    const result = await run("--no-pdf", "--gate", "fabric");
    expect(ofTheFabric(result)).toEqual([["fabric", "fail", "fabric.uplinks", null, "leaf-1-rail-2"], narrow]);
    expect(result.json.findings[0].remedy).toMatch(/spine-2 has 1 of 2.* no uplink on port 36/);
  });

  test("they find an uplink that counts errors under load, and pass over old counts", async () => {
    await hosts.setFaults();
    const count = (leaf, errors) =>
      hosts.fabric().tell(`PerformanceSet "${leaf}"[35] PortCounters.SymbolErrorCounter=${errors}`);
    count("leaf-1-rail-1", 900);
    const running = run("--no-pdf", "--gate", "nccl-unit,recheck");
    await until(() => readFileSync(join(hosts.hardware.folder, "fabric/loads"), "utf8"));
    count("leaf-1-rail-3", 1234);
    const result = await running;
    expect(ofTheFabric(result)).toEqual([
      ["recheck", "fail", "new.switch-symbol-errors", null, "leaf-1-rail-3 port 35 - spine-2 port 5"],
    ]);
    expect(result.json.findings[0].observed).toBe(1234);
  });

  test("they find that the subnet manager has died, though every port is still active", async () => {
    await hosts.setFaults();
    await hosts.fabric().stopManager();
    expect(ofTheFabric(await run("--no-pdf", "--gate", "ibstat,fabric"))).toEqual([
      ["fabric", "fail", "fabric.subnet-manager", null, "the fabric of leaf-1-rail-1"],
    ]);
  });

  test("a port that no subnet manager has configured reads the same in the real ibstat", async () => {
    await hosts.setFaults();
    writeFileSync(
      join(hosts.hardware.nodeFolder("node02"), "root/sys/class/infiniband/mlx5_4/ports/1/state"),
      "2: INIT\n",
    );
    expect((await run("--no-pdf", "--gate", "ibstat")).json.findings).toMatchObject([
      { node: "node02", observed: "Initializing/LinkUp", remedy: expect.stringContaining("subnet manager") },
    ]);
  });

  test("with no adapter the real ibstat prints nothing and exits 0, and every rail is missing", async () => {
    await hosts.setFaults();
    execFileSync("sh", ["-c", `rm -r ${hosts.hardware.nodeFolder("node02")}/root/sys/class/infiniband/*`]);
    const { json } = await run("--no-pdf", "--gate", "ibstat");
    expect(json.findings.map(({ node, observed }) => `${node} ${observed}`)).toEqual(Array(8).fill("node02 missing"));
  });

  test("ACS is not taken for off where lspci sees only 256 bytes of each bridge", async () => {
    await hosts.setFaults("acs-on@node01");
    execFileSync("sh", [
      "-c",
      `truncate -s 256 ${hosts.hardware.nodeFolder("node01")}/root/sys/bus/pci/devices/*/config`,
    ]);
    const { json } = await run("--no-pdf", "--gate", "topo");
    expect([...new Set(json.findings.map(({ node, outcome, check }) => `${node} ${outcome} ${check}`))]).toEqual([
      "node01 unjudged topo.acs",
    ]);
  });
});
