import { expect, test } from "vitest";
import { parse } from "yaml";
import { shippedProfiles } from "../../../ladder/inventory/profiles/profiles.ts";
import { site } from "../../support/cli.ts";
import { demo } from "../../support/fault-table.ts";

test.concurrent.for([
  ["idle-pcie-gen1"],
  ["dmabuf-only"],
  ["unused-port-down"],
  ["mixed-psid"],
  ["old-correctable-ecc"],
  ["application-xid", ["gpu.xid"]],
  ["gpu-order-shuffled"],
  ["noisy-login"],
  ["nvbandwidth-only"],
  ["torn-nccl-rows"],
  ["harmless-nccl-warn"],
  ["vf-rails"],
  ["mixed-psu-firmware", ["redfish.version"]],
  ["bmc-busy-once"],
  ["sharp-on"],
  ["one-symbol-error", ["new.rail-errors"]],
  ["no-ofed", ["nvlsm.needs"], "hgx-b200"],
  ["nonfatal-nvlink-xid", ["gpu.xid"], "hgx-b200"],
  ["imex-per-job", [], "gb200-nvl72"],
  ["soft-thermal-at-cap", [], "gb200-nvl72"],
])("%s is accepted", async ([oddity, warnings = [], profile = "hgx-h100"]) => {
  const { code, json } = await demo("--profile", profile, "--size", 3, "--inject", `${oddity}@node02`);
  expect([...new Set(json.findings.map(({ outcome, check }) => `${outcome} ${check}`))]).toEqual(
    warnings.map((check) => `warn ${check}`),
  );
  expect([code, json.verdict]).toEqual([0, "pass"]);
});

test.concurrent("on PCIe nodes NCCL's ring may take one adapter, and a slow one is still named", async () => {
  const found = async (...faults) => {
    const injected = ["pcie-ring-one-adapter", ...faults].flatMap((fault) => ["--inject", fault]);
    const { json } = await demo("--profile", "l40s-pcie", "--size", 3, ...injected);
    return json.findings.filter(({ outcome }) => outcome !== "unjudged");
  };
  expect(await found()).toEqual([]);
  expect(await found("rail-slow@node02")).toMatchObject([{ node: "node02", part: "mlx5_1 (0000:9b:00.0)" }]);
});

test.concurrent("racks that are not declared as units are not taken for one NVLink domain", async () => {
  const { json } = await demo("--profile", "gb200-nvl72", "--size", 20);
  expect([json.findings, json.verdict]).toEqual([[], "pass"]);
});

const WITHOUT_A_PUBLISHED_FIGURE = {
  "l40s-pcie": ["p2p.one-way", "p2p.two-way", "nccl.node-busbw", "nccl.pair-busbw", "nccl.unit-busbw"],
};

test.concurrent.for(shippedProfiles())(
  "%s has no finding but its missing limits, which the printed lines settle",
  async (profile) => {
    const { run, edit, settings } = await site({ profile });
    const { json } = await run();
    expect([...new Set(json.findings.map(({ check, limit }) => `${check}: ${limit}`))]).toEqual(
      (WITHOUT_A_PUBLISHED_FIGURE[profile] ?? []).map((check) => `${check}: no limit known`),
    );
    if (json.findings.length)
      edit({ thresholds: { ...settings.thresholds, ...parse(json.suggestedInventory).thresholds } });
    expect((await run()).json).toMatchObject({ verdict: "pass", measured: [] });
  },
);

test.concurrent("a cloud VM with no sudo, BMC or toolkit climbs every gate, and is told how to finish", async () => {
  const { run, edit } = await site({ faults: ["cloud-vm"] });
  const { code, json } = await run();
  expect([code, json.outstanding]).toEqual([3, []]);
  expect(new Set(json.findings.map(({ outcome }) => outcome))).toEqual(new Set(["unjudged"]));
  const lines = parse(json.suggestedInventory);
  expect(lines).toMatchObject({ virtual: true, skip: [{ check: "gpu.xid" }, { check: "new.xid" }] });
  edit(lines);
  expect((await run()).json).toMatchObject({ verdict: "pass-with-exceptions", findings: [] });
});

test.concurrent("with one node the multi-node gates do not apply", async () => {
  const { json } = await demo("--size", 1);
  expect(json.gates.filter(({ status }) => status === "not-applicable").map(({ id }) => id)).toEqual([
    "rdma",
    "nccl-2node",
    "nccl-unit",
  ]);
  expect(json.verdict).toBe("pass");
  expect(json.notTested.join()).toContain("Multi-node NCCL");
});
