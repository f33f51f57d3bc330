import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { rulesOf } from "../../../ladder/gates/catalogue.ts";
import { firmware } from "../../../ladder/gates/firmware.ts";
import { DEFAULT_POLICY, plainSpec } from "../../../ladder/inventory/specs.ts";
import { applyRules } from "../../../ladder/judge/apply-rules.ts";
import { Fleet } from "../../../ladder/judge/fleet.ts";
import { ladder, site } from "../../support/cli.ts";

const blame = ({ findings }) => findings.map(({ outcome, check, node }) => `${outcome} ${check} ${node}`);

test.concurrent("units that share a network are tested together, or else page 1 says that they were not", async () => {
  const units = { a: "node[01-02]", b: "node[03-04]" };
  const { run } = await site({ size: 4, units, faults: ["spine-degraded"] });
  expect((await run()).json).toMatchObject({ verdict: "fail", findings: [{ node: null, check: "nccl.unit-busbw" }] });

  const apart = await site({ size: 4, units, nccl: { acrossUnits: false } });
  expect((await apart.run()).json.notTested[0]).toContain("Traffic between units");
});

test.concurrent("units are joined whether or not each spells out its link layer, in doctor and a dry run too", async () => {
  const { run, inventory, setFaults } = await site({
    size: 2,
    units: { a: "node01", b: "node02" },
    groups: { late: { nodes: "node02", linkLayer: "InfiniBand" } },
  });
  const { steps } = (await run("--dry-run", "--gate", "nccl-unit")).json;
  expect(steps.filter(({ commands }) => commands.length).at(-1).nodes).toEqual(["node01", "node02"]);
  setFaults("low-memlock@node01");
  expect((await ladder("doctor", "-i", inventory, "--json")).json.problems).toContainEqual(
    expect.objectContaining({ topic: "launch", nodes: "node01" }),
  );
});

test.concurrent.for([[], ["cloud-vm"]])(
  "a fast storage port does not stand in for a rail that is down everywhere: %j",
  async (more) => {
    const { run, cluster } = await site({ rails: undefined, faults: ["rail-down@node01,node02,node03", ...more] });
    const { nodes } = cluster.hardware;
    for (const { nics } of nodes) Object.assign(nics[8], { rateGbps: 400, gpu: nics[4].gpu, bus: nics[4].bus + 4 });
    cluster.hardware.install(nodes);
    const { findings } = (await run("--gate", "ibstat")).json;
    expect(findings.map(({ remedy }) => remedy)).toEqual(Array(3).fill(expect.stringContaining("under `rails`")));
  },
);

test.concurrent("one node of four with a number more is the one that is asked about", async () => {
  const command = "echo got 500; case $SIM_NODE in *04) echo got 500 ;; esac";
  const number = { pattern: "got (\\d+)", min: 400 };
  const { run } = await site({ size: 4, siteChecks: [{ id: "gemm", after: "topo", command, number }] });
  expect(blame((await run("--gate", "gemm")).json)).toEqual(["unjudged gemm.count node04"]);
});

test.concurrent("two nodes that reach one BMC are an error, in a run and to doctor", async () => {
  const { run, edit, settings, inventory } = await site();
  edit({ nodes: settings.nodes.map((node, index) => (index ? { ...node, bmc: settings.nodes[1].bmc } : node)) });
  expect(blame((await run()).json)).toEqual(["error redfish.system node02", "error redfish.system node03"]);
  expect((await ladder("doctor", "-i", inventory, "--json")).json.problems).toContainEqual(
    expect.objectContaining({ topic: "inventory", nodes: "node[02-03]" }),
  );
});

test.concurrent.for(["hgx-h100", "gb200-nvl72"])("on %s, `virtual` holds only for a guest", async (profile) => {
  const firmware = async (faults) =>
    (await (await site({ size: 1, profile, virtual: true, faults })).run("--gate", "firmware")).json;
  expect(blame(await firmware([]))).toEqual(["error host.hypervisor node01"]);
  expect(blame(await firmware(["cloud-vm"]))).toEqual([]);
});

test.concurrent.for(["500 500 nan", "500 500"])(
  "a site check that gives %s where others give three fails",
  async (odd) => {
    const command = `case $SIM_NODE in *02) set -- ${odd} ;; *) set -- 500 500 500 ;; esac; printf 'got %s\\n' "$@"`;
    const number = { pattern: "got (\\d+)", min: 400 };
    const { run } = await site({ siteChecks: [{ id: "gemm", after: "topo", command, number }] });
    expect(blame((await run("--gate", "gemm")).json)).toEqual(["fail gemm.count node02"]);
  },
);

test.concurrent("a fault that most nodes share is not taken for the norm", async () => {
  const found = async (size, fault, gate, profile, ...more) => {
    const { run } = await site({ size, profile, faults: [fault, ...more], rails: undefined });
    return [...new Set(blame((await run("--gate", gate)).json).filter((line) => line.startsWith("fail")))];
  };
  const on = (check, ...numbers) => numbers.map((number) => `fail ${check} node0${number}`);
  expect(await found(3, "bmc-part-missing@node02,node03", "firmware")).toEqual(on("redfish.parts", 2, 3));
  expect(await found(3, "rail-vanished@node02,node03", "ibstat")).toEqual(on("rail.state", 2, 3));
  expect(await found(5, "slow-latency@node01,node02,node03,node04", "p2p")).toEqual(on("p2p.latency", 1, 2, 3, 4));
});

test.concurrent("a supply that is absent on most nodes fails there, and a drive of another make does not", async () => {
  const rules = rulesOf(firmware, plainSpec("hgx-h100"), DEFAULT_POLICY).filter(({ id }) => /^redfish/.test(id));
  const failing = (...nodes) => {
    const members = nodes.map((parts, index) => ({
      node: String(index + 1),
      measurements: [
        ...Object.entries(parts).map(([part, value]) => ({ id: "redfish.version", part, like: part, value })),
        { id: "redfish.parts", value: Object.keys(parts).length },
      ],
    }));
    const subject = { gate: "firmware", peers: new Fleet(members), isSkipped: () => false };
    return members.flatMap(({ node, measurements }) =>
      applyRules(measurements, rules, { ...subject, node }).flatMap(({ outcome }) => (outcome === "fail" ? node : [])),
    );
  };
  expect(failing({ PSU_1: "1.0" }, { PSU_1: "absent" }, { PSU_1: "absent" })).toEqual(["2", "3"]);
  expect(failing({ PSU_1: "absent" }, { PSU_1: "absent" })).toEqual([]);
  expect(failing({ "Acme NVMe SSD": "1" }, { "Acme NVMe SSD": "1" }, { "Other NVMe SSD": "7" })).toEqual([]);
});

test.concurrent("a storage port of another model does not stand in for a rail that all trays lack", async () => {
  const faults = ["rail-vanished@node01,node02,node03"];
  const { run } = await site({ profile: "gb200-nvl72", rails: undefined, faults });
  expect((await run("--gate", "ibstat")).json.findings[0].remedy).toContain("under `rails`");
  const healthy = await site({ size: 2, profile: "gb200-nvl72", rails: undefined });
  expect((await healthy.run("--gate", "ibstat")).json.asked).toBe("pass");
});

test.concurrent("a tray whose IMEX runs alone fails, also where the others leave it to jobs", async () => {
  const { run, patch } = await site({ profile: "gb200-nvl72", faults: ["imex-per-job", "imex-alone@node01"] });
  patch("node01", "tools/pgrep", "echo 2402");
  expect(blame((await run("--gate", "topo")).json)).toEqual(["fail fabric.imex-members node01"]);
});

test.concurrent("an IMEX in a job's own process namespace is not taken for the tray's", async () => {
  const { run, patch, cluster } = await site({ profile: "gb200-nvl72", faults: ["imex-per-job"] });
  mkdirSync(join(cluster.hardware.nodeFolder("node01"), "root/proc/2402"));
  patch("node01", "root/proc/2402/status", "Name:\tnvidia-imex\nNSpid:\t2402\t17\n");
  patch("node01", "tools/pgrep", "echo 2402");
  patch("node01", "tools/nvidia-imex-ctl", "exit 1");
  expect((await run("--gate", "topo")).json).toMatchObject({ asked: "pass", findings: [] });
});

test.concurrent("a rail that carries half is not offered as the floor", async () => {
  const faults = ["rail-slow@node01,node02,node03"];
  const { run } = await site({ profile: "l40s-pcie", thresholds: {}, faults });
  expect((await run("--gate", "nccl-2node")).json.suggestedInventory).toContain("# nccl.rail-busbw: none is suggested");
});

test.concurrent("no limit is suggested where like parts disagree", async () => {
  const suggested = async (...faults) => {
    const { run } = await site({ profile: "l40s-pcie", thresholds: {}, faults });
    return (await run("--gate", "ibstat")).json.suggestedInventory;
  };
  expect(parse(await suggested()).thresholds).toEqual({ "rail.rate": 200 });
  const mixed = await suggested("rail-half-rate@node01,node02,node03");
  expect(mixed).toContain("like parts measure 100 and 200");
  expect(parse(mixed).thresholds?.["rail.rate"]).toBeUndefined();
});
