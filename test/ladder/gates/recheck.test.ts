import { expect, test } from "vitest";
import { bmcWithPsu } from "../../support/bmc.ts";
import { site } from "../../support/cli.ts";

/** A site where this command changes node01's tools after the first load, and before recheck. */
function afterLoad(change, more) {
  const command = `cd "$SIM_NODE/tools" && case $SIM_NODE in *01) ${change} ;; esac`;
  return site({ size: 1, siteChecks: [{ id: "event", after: "bandwidth", command }], ...more });
}

const PCI = "../root/sys/bus/pci/devices";
const powerLimit = (watts) => `sed -i 's/<current_power_limit>700.00 W/<current_power_limit>${watts}/' nvidia-smi`;
/** Makes `nvidia-smi nvlink -s` list one GPU and then exit with this code. */
const oneGpuOnly = (code) =>
  `sed -i '1i [ "$*" = "nvlink -s" ] && { echo "GPU 0: H100"; seq -f "Link %g: 26.562 GB/s" 18; exit ${code}; }' nvidia-smi`;
const LOAD = ["--gate", "bandwidth,event"];

test.concurrent.each([
  ["sed -i 's/Completed/In Progress/' nvidia-smi", "new.gpu-state", "In Progress/Success"],
  ["echo 'exit 1' >pgrep", "changed.fabric.service", "not running"],
  ["sed -i 's/Link 16: [0-9.]* GB.s/Link 16: <inactive>/' nvidia-smi", "changed.nvlink.count", 17],
  ["sed -i 's/Link 16: [0-9.]* GB.s/Link 16: 13.281 GB\\/s/' nvidia-smi", "changed.nvlink.rate", 13.281],
  [powerLimit("350 W"), "changed.gpu.power-limit", 50],
  [`echo 8 >${PCI}/0000:15:01.0/current_link_width`, "changed.gpu.uplink-width", 8],
  [`echo 8 >${PCI}/0000:19:00.0/current_link_width`, "changed.rail.pcie-width", 8],
  [`echo '16.0 GT/s PCIe' >${PCI}/0000:19:00.0/current_link_speed`, "changed.rail.pcie-gen", 4],
  ["rm -r ../root/dev/infiniband", "changed.rail.device-file", "missing"],
  ["sed -i 's/>32766</>7</' nvidia-smi", "changed.fabric.clique", "7", "gb200-nvl72"],
  ["sed -i 's/State: UP/State: DOWN/' nvidia-imex-ctl", "changed.fabric.imex", "DOWN", "gb200-nvl72"],
])("what breaks under load fails recheck: %s", async (change, check, observed, profile = "hgx-h100") => {
  const { run } = await afterLoad(change, { profile });
  const { code, json } = await run(...LOAD);
  const first = json.findings.find(({ gate }) => gate === "recheck");
  expect([code, first]).toMatchObject([1, { check, observed, outcome: "fail" }]);
});

test.concurrent.each([
  [oneGpuOnly(255), "changed.nvlink.count"],
  [oneGpuOnly(0), "changed.nvlink.count"],
  ["echo 'exit 3' >pgrep", "changed.fabric.service"],
  [powerLimit("N\\/A"), "changed.gpu.power-limit"],
])("what cannot be read after the load is neither clean nor a change: %s", async (change, check) => {
  const { run } = await afterLoad(change);
  const { code, json } = await run(...LOAD);
  expect([code, json.findings[0]]).toMatchObject([3, { check, observed: null, outcome: "unjudged" }]);
});

test.concurrent.each([
  ["within its limit", { thresholds: { "gpu.power-limit": 90 } }],
  ["whose check is skipped", { skip: [{ check: "gpu.power-limit", reason: "it floats" }] }],
])("a change %s fails nothing, and makes nothing stale", async (_, terms) => {
  const { run } = await afterLoad(powerLimit("690 W"), terms);
  expect(await run()).toMatchObject({ code: 0, json: { findings: [] } });
  expect(await run()).toMatchObject({ code: 0, json: { measured: ["nvidia-smi"] } });
});

test.concurrent.each([
  ["before", 1, "tool.error"],
  ["after", 2, "changed.nvlink.count"],
])("after one failed reading %s the load, one plain run settles it", async (_, call, check) => {
  const { run, patch } = await site({ size: 1 });
  const once = `if [ "$*" = "nvlink -s" ]; then echo >>"$SIM_NODE/calls"; [ $(wc -l <"$SIM_NODE/calls") = ${call} ] && exit 255; fi`;
  patch("node01", "tools/nvidia-smi", (script) => `${once}\n${script}`);
  const { code, json } = await run();
  expect([code, json.findings[0].check, json.suggestedInventory]).toEqual([3, check, undefined]);
  expect(await run()).toMatchObject({ code: 0, json: { measured: expect.arrayContaining(["bandwidth"]) } });
});

test.concurrent("a fabric manager that died under load is not forgotten by the next run", async () => {
  const { run } = await afterLoad("echo 'exit 1' >pgrep");
  expect((await run()).code).toBe(1);
  const { code, json } = await run();
  expect([code, json.findings[0]]).toMatchObject([1, { gate: "topo", check: "fabric.service" }]);
});

test.concurrent("a state that an earlier gate excuses is neither new under load nor a reason to measure again", async () => {
  const skip = [{ check: "fabric.service", reason: "as agreed" }];
  const waivers = [
    { node: "node01", check: "gpu.power-limit", reason: "agreed", approver: "The customer", expires: "2099-01-01" },
  ];
  const { run, patch } = await site({ size: 1, faults: ["power-capped@node01"], skip, waivers });
  patch("node01", "tools/pgrep", "exit 1");
  expect(await run()).toMatchObject({ code: 0, json: { findings: [{ check: "gpu.power-limit", observed: 57.1 }] } });
  expect(await run()).toMatchObject({ code: 0, json: { measured: [] } });
});

test.concurrent("after a counter was cleared under load, one plain run applies the load again", async () => {
  const counter = "../root/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed";
  const { run } = await afterLoad(`echo 0 >${counter}`, { size: 2 });
  expect(await run()).toMatchObject({
    code: 3,
    json: { findings: [{ check: "new.link-downs", outcome: "unjudged" }] },
  });
  expect(await run()).toMatchObject({ code: 0, json: { measured: expect.arrayContaining(["bandwidth", "p2p"]) } });
});

test.concurrent.each([
  ["OK", "Critical", 1, [["changed.redfish.health", "fail"]]],
  [
    "Warning",
    "Critical",
    1,
    [
      ["redfish.health", "warn"],
      ["changed.redfish.health", "fail"],
    ],
  ],
  ["Warning", "Warning", 0, [["redfish.health", "warn"]]],
])("a power supply that is %s before the load and %s after it", async (before, after, exit, expected) => {
  const place = await site({ size: 1 });
  const health = () => (place.ran("node01").includes("bandwidthTest") ? after : before);
  place.edit({ nodes: [{ ...place.settings.nodes[0], bmc: await bmcWithPsu(place, health) }] });
  const { code, json } = await place.run();
  expect([code, json.findings.map(({ check, outcome }) => [check, outcome]).sort()]).toEqual([exit, expected.sort()]);
});
