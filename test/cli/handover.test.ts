import { appendFileSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ladder, site } from "../support/cli.ts";
import { commandAfter, type, waiversFor } from "../support/printed.ts";

const FAULTS = {
  node02: "vbios-skew",
  node04: "remap-failed",
  node07: "rail-down",
  node09: "rails-swapped",
  node11: "rail-slow",
  node13: "gpu-pcie-x8",
  node15: "unreachable",
};

test("a handover of 16 nodes closes by following only what the tool prints", { timeout: 400_000 }, async () => {
  const faults = new Map(Object.entries(FAULTS));
  const present = () => [...faults].map(([node, fault]) => `${fault}@${node}`);
  const { inventory, out, setFaults, cluster } = await site({
    ...{ size: 16, faults: present() },
    ...{ links: true, fabric: true, rdma: true },
  });

  const first = await type(`ladder run -i ${inventory} --out ${out}`);
  expect(first.stdout).toContain("on node[01,03-14,16]: node[02,15] has not passed firmware");
  const second = await type(commandAfter("To let the healthy nodes climb on", first));
  expect(second.stdout.match(/^(FAIL|ERROR) /gm)).toHaveLength(7);
  expect(second.stdout).toMatch(/bandwidth +pass so far +10 of 16 passed \(all that reached it\)/);
  expect(second.stdout).toContain("0 of 16 nodes passed, 9 healthy as far as tested, 6 failed, 1 incomplete");
  expect(second.stdout).not.toContain("skip:");

  appendFileSync(inventory, waiversFor("node13", second));
  const { items } = (await type(`${commandAfter("Repairs, rack by rack", second)} --json`)).json;
  expect(items.map(({ node, rack, action }) => [node, rack, action])).toEqual([
    ["node02", "R01 U12", "Flash VBIOS 96.00.A5.00.01"],
    ["node04", "R01 U32", "Replace the GPU"],
    ["node07", "R02 U22", "Reseat the cable"],
    ["node09", "R03 U2", "Move mlx5_0 to leaf-2-rail-1 port 1, mlx5_4 to leaf-2-rail-5 port 1"],
    ["node11", "R03 U22", "Reseat the cable"],
    ["node13", "R04 U2", "Reseat the GPU and its riser"],
    ["node15", "R04 U22", expect.stringContaining("Check that the node is powered on")],
  ]);
  expect(items[1].serial).toBe(cluster.hardware.model("node04").gpus[5].serial);
  const { leaf } = cluster.hardware.model("node07").nics[4];
  expect(items[2].cables).toEqual([
    { from: "node07 mlx5_4", to: `${leaf.name} port ${leaf.port}`, basis: "its neighbours" },
  ]);

  for (const { node, gate, verify } of items.filter((item) => item.node !== "node13")) {
    faults.delete(node);
    setFaults(...present());
    const { code, stdout } = await type(verify);
    expect([code, stdout]).toEqual([0, expect.stringContaining(`${node} passed ${gate}.`)]);
    expect([stdout.match(/node\d\d/g).filter((name) => name !== node), /FAIL/.test(stdout)]).toEqual([[], false]);
  }

  let last = await ladder("status", out);
  for (let steps = 0; commandAfter("Next", last); steps++) {
    expect(steps, last.stdout).toBeLessThan(3);
    last = await type(commandAfter("Next", last));
  }
  expect(last.stdout).toContain("PASSED WITH EXCEPTIONS. 15 of 16 nodes passed, 1 passed with an exception");

  const { json } = await ladder("status", out, "--json");
  expect(json.findings).toMatchObject([
    {
      node: "node13",
      check: "gpu.pcie-width",
      also: [{ check: "copy.host-to-device" }, { check: "copy.device-to-host" }],
    },
  ]);
  expect(json.repairs.find(({ node }) => node === "node07")).toMatchObject({
    failures: [{ finding: expect.stringContaining("Down/Polling"), now: "Active/LinkUp" }],
    notes: ["Done: Reseat the cable, mlx5_4 (0000:9b:00.0)"],
  });
  expect(json.repairs.flatMap(({ node, notes }) => (notes.length ? node : []))).toEqual(["node04", "node07", "node11"]);
  const requests = Array.from({ length: json.attempts }, (_, at) => {
    const head = `${out}/attempts/${String(at + 1).padStart(4, "0")}/attempt.json`;
    return JSON.parse(readFileSync(head, "utf8")).request;
  });
  expect(requests.filter((request) => !request.includes("--nodes"))).toEqual(["", "--keep-going", "--keep-going"]);
});
