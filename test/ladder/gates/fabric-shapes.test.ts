import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { buildFleet } from "../../../fixtures/hardware.ts";
import { railsOf, seededHex } from "../../../fixtures/model.ts";
import { Layout } from "../../../ladder/judge/fabric/layout.ts";
import { site } from "../../support/cli.ts";

const found = ({ json }) => json.findings.map(({ outcome, check, part }) => `${outcome} ${check} ${part}`);

/** Puts each node on the set of leaves with the number given for it. */
function recable({ cluster }, zones) {
  const fleet = buildFleet("hgx-h100", zones.length, []);
  for (const [index, node] of fleet.entries()) {
    node.zone = zones[index];
    const port = zones.slice(0, index + 1).filter((zone) => zone === node.zone).length;
    for (const nic of node.nics) {
      const name = nic.leaf.name.replace(/-\d+/, `-${node.zone + 1}`);
      nic.leaf = { name, guid: seededHex(16, name), port };
    }
  }
  cluster.hardware.install(fleet);
}

function throttle({ patch }, ...nodes) {
  for (const node of nodes) patch(node, "perftest", (text) => `${text}\nthrough_spine=8000`);
}

function rewrite({ cluster }, name, change) {
  const path = join(cluster.hardware.folder, "fabric", name);
  writeFileSync(path, change(readFileSync(path, "utf8")));
}

describe.concurrent("slow uplinks", () => {
  const leavesOf = (zone) => [1, 2, 3, 4, 5, 6, 7, 8].map((rail) => `fail rdma.uplink-rate leaf-${zone}-rail-${rail}`);

  test.for([1, 2])("of set %i of three are named, and only a run of most nodes clears them", async (zone) => {
    const made = await site({ size: 6, rdma: true });
    recable(made, [0, 0, 1, 1, 2, 2]);
    throttle(made, `node0${zone * 2 - 1}`, `node0${zone * 2}`);
    expect(found(await made.run("--gate", "rdma"))).toEqual(leavesOf(zone));
    const some = await made.run("--gate", "rdma", "--nodes", "node[01-04]", "--note", "reseated");
    expect(found(some)).toEqual(leavesOf(zone));
  });

  test("are tried again against all leaves by the next plain run", async () => {
    const made = await site({ size: 8, rdma: true });
    recable(made, [0, 0, 1, 1, 2, 2, 3, 3]);
    throttle(made, "node01", "node02");
    expect(found(await made.run())).toEqual(leavesOf(1));
    recable(made, [0, 0, 1, 1, 2, 2, 3, 3]);
    expect((await made.run("--note", "routing corrected")).json.verdict).toBe("pass");
  });

  test("are tried by the plain run that follows racks which passed one by one", async () => {
    const { run } = await site({ size: 4, rdma: true, faults: ["uplinks-congested@node01"] });
    for (const nodes of ["node[01-02]", "node[03-04]"]) await run("--nodes", nodes);
    expect(found(await run())).toEqual(["fail rdma.uplink-rate leaf-1-rail-5 - leaf-2-rail-5"]);
  });

  test("are found where each set of leaves is a unit", async () => {
    const units = { a: "node[01-02]", b: "node[03-04]" };
    const { run } = await site({ size: 4, rdma: true, units, faults: ["uplinks-congested@node01"] });
    expect(found(await run("--gate", "rdma"))).toEqual(["fail rdma.uplink-rate leaf-1-rail-5 - leaf-2-rail-5"]);
  });
});

describe.concurrent("a scan", () => {
  test("that a switch did not answer is unjudged", async () => {
    const made = await site({ size: 1, fabric: true });
    const complaint =
      "src/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,35 Attr 0x11:0) bad status 110; Timed out";
    rewrite(made, "topology", (text) => `${complaint}\n${text}`);
    expect((await made.run("--gate", "fabric")).json.findings).toMatchObject([
      { check: "fabric.scan", outcome: "unjudged" },
    ]);
  });

  test("whose counters are of too few switches proves nothing of the load", async () => {
    const made = await site({ size: 2, fabric: true });
    made.patch("node01", "tools/ibqueryerrors", "echo '## Summary: 1 nodes checked, 0 bad nodes found'");
    expect((await made.run()).json.verdict).toBe("incomplete");
  });

  test("does not pass leaves that no name under uplinks matches", async () => {
    const { run } = await site({ size: 1, fabric: { uplinks: { "Leaf_*": 32 } } });
    const { json } = await run("--gate", "fabric");
    expect(new Set(json.findings.map(({ outcome, check }) => `${outcome} ${check}`))).toEqual(
      new Set(["error fabric.uplinks"]),
    );
  });
});

test("a switch above the spines is a core if it joins two pods, or has no host", () => {
  const names = ["leaf-a", "leaf-b", "spine-a", "spine-b", "core", "management", "cut-off", "above"];
  const switches = names.map((name, at) => ({
    guid: name,
    name,
    adapters: at < 2 || name === "management" ? 1 : 0,
    rails: at < 2 ? [[1, `n${at}`, "mlx5_0"]] : [],
  }));
  const links = ["0-2", "1-3", "2-4", "3-4", ...Array(4).fill("2-5"), "2-6", "4-7"].map((ends, port) => [
    +ends[0],
    port,
    +ends[2],
    port,
    "4xNDR",
  ]);
  expect(new Layout({ switches, links }).levels).toEqual([0, 0, 1, 1, 2, undefined, 2, undefined]);
});

test.concurrent("an optic that only moved to another node explains nothing", async () => {
  const { run, cluster, setFaults } = await site({ size: 2, links: true, faults: ["rail-half-rate@node01"] });
  await run("--gate", "ibstat");
  setFaults();
  const [here, there] = cluster.hardware.nodes.map(railsOf);
  for (const [at, rail] of here.entries()) [rail.module, there[at].module] = [there[at].module, rail.module];
  cluster.hardware.install(cluster.hardware.nodes);
  expect((await run("--gate", "ibstat")).json.findings).toMatchObject([{ check: "history.intermittent" }]);
});

test.concurrent("a hexadecimal traffic class and rdma.args reach perftest, without the GPU's options", async () => {
  const { run, ran } = await site({
    size: 2,
    faults: ["roce"],
    rdma: { memory: "host", args: ["--use_cuda_dmabuf", "--use_old_post_send"] },
    nccl: { env: { NCCL_IB_TC: "0x6a" } },
  });
  await run("--gate", "rdma");
  expect(ran("node01")).toMatch(/--report_gbits --use_old_post_send .*--tclass=106/);
});
