import { expect, test } from "vitest";
import { parse } from "yaml";
import { shippedProfiles } from "../../../ladder/profiles/profiles.ts";
import { site } from "../../support/cli.ts";
import { demo } from "../../support/fault-table.ts";

test.concurrent.for([
  "idle-pcie-gen1",
  "dmabuf-only",
  "unused-port-down",
  "mixed-psid",
  "old-correctable-ecc",
  "application-xid",
  "gpu-order-shuffled",
  "noisy-login",
  "nvbandwidth-only",
  "torn-nccl-rows",
  "harmless-nccl-warn",
])("%s is accepted", async (oddity) => {
  const { code, json } = await demo("--size", 3, "--inject", `${oddity}@node02`);
  expect(json.findings.map(({ outcome, check }) => `${outcome} ${check}`)).toEqual(
    oddity === "application-xid" ? ["warn gpu.xid", "warn gpu.xid"] : [],
  );
  expect([code, json.verdict]).toEqual([0, "pass"]);
});

const WITHOUT_A_PUBLISHED_FIGURE = {
  "hgx-b200": ["p2p.one-way", "p2p.two-way"],
  "hgx-b300": [
    "gpu.pcie-gen",
    "rail.pcie-gen",
    "copy.host-to-device",
    "copy.device-to-host",
    "p2p.one-way",
    "p2p.two-way",
  ],
  "gb200-nvl72": ["copy.host-to-device", "copy.device-to-host", "p2p.two-way", "nccl.node-busbw"],
  "l40s-pcie": ["p2p.one-way", "p2p.two-way", "nccl.node-busbw"],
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
    "nccl-2node",
    "nccl-unit",
  ]);
  expect(json.verdict).toBe("pass");
  expect(json.notTested.join()).toContain("Multi-node NCCL");
});
