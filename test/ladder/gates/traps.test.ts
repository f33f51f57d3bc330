import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { firmware } from "../../../ladder/gates/firmware.ts";
import { DEFAULT_POLICY, plainSpec } from "../../../ladder/inventory/specs.ts";
import { NCCL_CAUSES } from "../../../ladder/jobs/nccl/causes.ts";
import { readEvidence } from "../../../ladder/record/evidence-file.ts";
import { cablingRules } from "../../../ladder/rules/cabling.ts";
import { everyCheck, site, statuses } from "../../support/cli.ts";

const swap = (from, to) => (text) => text.replace(from, to);
const summary = ({ findings }) => findings.map(({ outcome, check }) => `${outcome} ${check}`);

/** Each changes what one tool or file of a healthy node says, and gives the findings of one gate. */
test.concurrent.for([
  [
    "a placeholder for a serial",
    "firmware",
    "root/sys/class/dmi/id/product_serial",
    "To be filled by O.E.M.",
    ["unjudged host.serial"],
  ],
  [
    "no IPMI device",
    "firmware",
    "tools/ipmitool",
    "echo 'Could not open device' >&2; exit 1",
    ["unjudged bmc.version"],
  ],
  [
    "a kernel that DKMS has not built for",
    "firmware",
    "root/boot/vmlinuz-6.8.0-100-generic",
    "",
    ["warn driver.next-kernel"],
  ],
  ["a toolkit newer than any table", "firmware", "tools/nvcc", swap(/12\.8/g, "14.9"), []],
  ["a toolkit newer than its paired driver", "firmware", "tools/nvcc", swap(/12\.8/g, "13.2"), ["warn cuda.driver"]],
  [
    "a corrupt InfoROM beside a normal report",
    "nvidia-smi",
    "tools/nvidia-smi",
    (text) => `${text}\necho 'WARNING: infoROM is corrupted at gpu 0000:18:00.0'; exit 14`,
    ["fail tool.fault"],
  ],
  [
    "a report that exits with an error",
    "nvidia-smi",
    "tools/nvidia-smi",
    (text) => `${text}\nexit 255`,
    ["error tool.error"],
  ],
  [
    "memory that cannot be repaired",
    "nvidia-smi",
    "tools/nvidia-smi",
    swap("</ecc_errors>", "<unrepairable_memory>Yes</unrepairable_memory></ecc_errors>"),
    ["fail gpu.memory-repair"],
  ],
  ...["<summary>Unhealthy</summary>", "<route_unhealthy>True</route_unhealthy>"].map((element) => [
    `a fabric with ${element}`,
    "topo",
    "tools/nvidia-smi",
    swap(element.replace(/>\w+</, ">N/A<"), element),
    ["fail fabric.state"],
  ]),
  [
    "nccl-tests built for another GPU",
    "nccl-1node",
    "nccl",
    (text) =>
      `${text}\necho "node01: Test CUDA failure common.cu:285 'no kernel image is available for execution on the device'"; exit 2`,
    ["error tool.error"],
  ],
  [
    "ECC counts that are N/A",
    "nvidia-smi",
    "tools/nvidia-smi",
    swap(/(uncorrectable\w*>)0/g, "$1N/A"),
    Array(8).fill("error gpu.ecc-errors"),
  ],
  [
    "ECC that turns off at the next reset",
    "nvidia-smi",
    "tools/nvidia-smi",
    swap("<pending_ecc>Enabled", "<pending_ecc>Disabled"),
    ["fail gpu.ecc-mode"],
  ],
  [
    "a Gen5 GPU in a Gen4 slot",
    "nvidia-smi",
    "tools/nvidia-smi",
    swap("<max_link_gen>5", "<max_link_gen>4"),
    ["fail gpu.pcie-gen"],
  ],
  ["a recovery action", "nvidia-smi", "tools/nvidia-smi", swap("action>None", "action>Reset"), ["fail gpu.recovery"]],
  [
    "a narrow link above the switch",
    "nvidia-smi",
    "root/sys/bus/pci/devices/0000:15:01.0/current_link_width",
    "8",
    ["fail gpu.uplink-width"],
  ],
  [
    "an unknown Xid",
    "nvidia-smi",
    "root/var/log/kernel",
    "[ 1.0] NVRM: Xid (PCI:0000:18:00): 987, new",
    ["fail gpu.xid"],
  ],
  [
    "a fatal SXid",
    "nvidia-smi",
    "root/var/log/kernel",
    "[ 1.0] nvidia-nvswitch0: SXid (PCI:0000:06:00.0): 13, Fatal, Link 4",
    ["fail gpu.xid"],
  ],
  ["an empty kernel log", "nvidia-smi", "root/var/log/kernel", "", ["unjudged gpu.xid"]],
  [
    "ibstat that panics after the rails",
    "ibstat",
    "tools/ibstat",
    (text) => `${text}\necho 'ibpanic: [1] main: stat failed' >&2; exit 255`,
    [],
  ],
  ["ibstat that prints nothing", "ibstat", "tools/ibstat", "", ["error tool.error"]],
  [
    "a rail that is Ethernet",
    "ibstat",
    "tools/ibstat",
    swap("Link layer: InfiniBand", "Link layer: Ethernet"),
    ["fail rail.link-layer"],
  ],
  ["leaves that refuse queries", "ibstat", "tools/smpquery", "echo refused >&2; exit 255", ["unjudged rail.leaf"]],
  ["a link that is not listed", "topo", "tools/nvidia-smi", swap(/.*Link 4: 26.*\n/, ""), ["fail nvlink.count"]],
  [
    "a fabric registration that is under way",
    "topo",
    "tools/nvidia-smi",
    swap("Completed", "In Progress"),
    ["fail fabric.state"],
  ],
  ["lspci without root", "topo", "tools/lspci", (text) => `SUDO_USER=\n${text}`, ["unjudged topo.acs"]],
  [
    "deviceQuery that passes with no GPU",
    "device-query",
    "tools/deviceQuery",
    "echo 'There are no available device(s) that support CUDA'; echo 'Result = PASS'",
    ["fail tool.fault", "fail cuda.count"],
  ],
  [
    "a binary whose library is missing",
    "device-query",
    "tools/deviceQuery",
    "echo 'error while loading shared libraries' >&2; exit 127",
    ["error tool.error"],
  ],
  [
    "bandwidthTest that falls back to GPU 0",
    "bandwidth",
    "tools/bandwidthTest",
    swap("Device 7:", "Device 0:"),
    ["error tool.error"],
  ],
  [
    "a copy above the floor and behind its peers",
    "bandwidth",
    "tools/bandwidthTest",
    swap(/\t5\d\.\d/, "\t48.5"),
    ["fail copy.host-to-device"],
  ],
  [
    "a p2p listing that lacks a matrix",
    "p2p",
    "tools/p2pBandwidthLatencyTest",
    swap("Bidirectional P2P=Enabled", "Other"),
    ["error p2p.two-way"],
  ],
  [
    "a smaller size than was asked for",
    "nccl-1node",
    "nccl",
    (text) => `${text}\nset -- "$@" -e 4294967296`,
    ["error tool.error"],
  ],
  ["checking that is off", "nccl-1node", "nccl", (text) => `${text}\nset -- "$@" -c 0`, ["error tool.error"]],
  ["too few ranks", "nccl-1node", "nccl", (text) => `${text}\nset -- "$@" -g 7`, ["error tool.error"]],
  [
    "an unknown option, with exit 0",
    "nccl-1node",
    "nccl",
    "echo 'invalid option'; echo USAGE:; exit 0",
    ["error tool.error"],
  ],
])("%s", async ([, gate, path, change, expected]) => {
  const { run, patch } = await site({ size: 1 });
  patch("node01", path, change);
  expect(summary((await run("--gate", gate)).json)).toEqual(expected);
});

test.concurrent.for([
  ["ranks on another host", (text) => `${text}\nhost=elsewhere`, {}, "error tool.error"],
  ["two ranks on one GPU", (text) => `${text}\nNCCL_TESTS_DEVICE=0`, {}, "error tool.error"],
  ["a split that was ignored", (text) => `${text}\nunset NCCL_TESTS_SPLIT_MASK`, {}, "error tool.error"],
  ["no log", (text) => `${text}\nNCCL_DEBUG=WARN`, {}, "error nccl.transport"],
  ["a ring faster than its rails", (text) => text, { thresholds: { "rail.rate": 200 } }, "error nccl.line-rate"],
  ["a storage port among the rails", (text) => text, { nccl: { env: { NCCL_IB_HCA: "" } } }, "fail nccl.adapters"],
])("a pair with %s does not pass", async ([, change, settings, expected]) => {
  const { run, patch } = await site({ size: 2, ...settings });
  patch("node01", "nccl", change);
  expect(summary((await run("--gate", "nccl-2node")).json)).toContain(expected);
});

test.concurrent("an unknown plugin is unjudged until the inventory names it", async () => {
  const { run, patch, edit, status, inventory } = await site({ size: 2 });
  patch("node01", "../../nccl-test", swap("network=IB gdr", "network=Acme gdr"));
  const gates = ["--gate", "nccl-2node"];
  expect(summary((await run(...gates)).json)).toEqual(Array(2).fill("unjudged nccl.transport"));
  edit({ nccl: { rdmaPlugins: ["Acme"] } });
  expect(statuses((await status("-i", inventory)).json)["nccl-2node"]).toBe("pass");
});

test.concurrent("units run side by side with the collectives asked for, and then all together", async () => {
  const nccl = { collectives: ["all_gather", "reduce_scatter", "alltoall"], acrossUnits: true };
  const { run, setFaults } = await site({
    size: 4,
    nccl,
    units: { a: "node[01-02]", b: "node[03-04]" },
    thresholds: { "nccl.alltoall-busbw": 60 },
  });
  expect((await run("--gate", "nccl-unit")).json).toMatchObject({ asked: "pass", findings: [] });
  setFaults("slow-at-scale@node04");
  expect((await run("--gate", "nccl-unit")).json.findings).toMatchObject([
    { node: "node04", check: "nccl.unit-busbw" },
  ]);
});

test.concurrent("versions: a tie has no majority, a pin beats the majority, and a pin of no part is unjudged", async () => {
  const { run, edit, status, inventory } = await site({ size: 2, faults: ["bios-skew@node02"], versions: {} });
  const { json } = await run("--gate", "firmware");
  expect([json.nodes.failed, json.findings[0].limit]).toEqual([
    ["node01", "node02"],
    expect.stringContaining("no majority"),
  ]);
  expect(json.notTested.join()).toContain("only consistency was checked");
  const under = async (versions) => {
    edit({ versions });
    return (await status("-i", inventory)).json;
  };
  expect((await under({ bios: "2.3.9" })).nodes.failed).toEqual(["node01"]);
  expect(
    (await under({ bios: "2.4.1", nccl: "2.2" })).findings.filter(({ check }) => check === "nccl.version"),
  ).toHaveLength(2);
  expect(summary(await under({ bios: "2.4.1", nccl: "2.27", nic: { MT_1: "1" } }))).toContain("unjudged nic.firmware");
});

test.concurrent("software that stands in the way of Blackwell fails, and unattended upgrades warn", async () => {
  const { run, patch, cluster } = await site({ size: 1, profile: "hgx-b200", versions: {} });
  patch("node01", "root/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  470.82.01  Tue");
  patch("node01", "tools/systemctl", "echo enabled");
  patch("node01", "tools/apt-config", swap('"0"', '"1"'));
  rmSync(join(cluster.hardware.folder, "bin/ofed_info"));
  rmSync(join(cluster.hardware.nodeFolder("node01"), "root/sys/class/infiniband_mad"), { recursive: true });
  expect(summary((await run("--gate", "firmware")).json)).toEqual([
    "fail driver.flavour",
    "fail fabric-manager.version",
    "fail cuda.driver",
    "fail nvlsm.needs",
    "warn nvlsm.needs",
    "warn os.auto-upgrades",
  ]);
});

test.concurrent.for([
  ["rail-vanished@node03", 3, "hgx-h100", [["node03", "rail.state"]]],
  ["rail-down@node01,node02,node03", 3, "hgx-h100", ["node01", "node02", "node03"].map((node) => [node, "rail.state"])],
  ["unused-port-down@node01", 3, "hgx-b200", []],
  ["rail-down@node01", 1, "hgx-h100", [["node01", "rail.state"]]],
  ["rail-vanished@node01", 1, "hgx-h100", [["node01", "tool.error"]]],
  ["mixed-psid", 1, "hgx-h100", []],
  [
    "mixed-psid",
    2,
    "l40s-pcie",
    [
      ["node01", "tool.error"],
      ["node02", "tool.error"],
    ],
  ],
])("undeclared rails with %s on %i %s", async ([fault, size, profile, expected]) => {
  const { run } = await site({ size, profile, faults: [fault], rails: undefined });
  const { findings } = (await run("--gate", "ibstat")).json;
  expect(findings.map(({ node, check }) => [node, check])).toEqual(expected);
  for (const { remedy } of findings.filter(({ check }) => check === "tool.error"))
    expect(remedy).toContain("under `rails` in the inventory");
});

test.concurrent("with the storage adapter of another model, an undeclared rail that is down everywhere is named", async () => {
  const { run } = await site({ size: 1, faults: ["mixed-psid", "rail-down@node01"], rails: undefined });
  expect((await run("--gate", "ibstat")).json.findings).toMatchObject([
    { check: "rail.state", part: "mlx5_4 (0000:9b:00.0)" },
  ]);
});

test.concurrent("RoCE rails pass by name, with their cabling listed as not tested", async () => {
  const { run, cluster } = await site({
    size: 2,
    rails: Array.from({ length: 8 }, (_, index) => `mlx5_${index}`),
    linkLayer: "Ethernet",
  });
  for (const node of cluster.hardware.nodes) for (const nic of node.nics) nic.linkLayer = "Ethernet";
  cluster.hardware.install(cluster.hardware.nodes);
  const { json } = await run();
  expect([json.verdict, json.notTested.join()]).toEqual([
    "pass",
    expect.stringContaining("on RoCE only the gate links checks it"),
  ]);
});

test.concurrent("a cable plan catches a swap that every node has, and a rail that it lacks is unjudged", async () => {
  const { run, folder, edit, cluster, setFaults } = await site({ size: 2 });
  const rows = cluster.hardware.nodes.flatMap(({ name, nics }) =>
    nics
      .slice(0, 8)
      .map((nic, index) => [name, nic.name, index % 2 ? nic.leaf.name : `0x${nic.leaf.guid}`, nic.leaf.port].join()),
  );
  writeFileSync(join(folder, "cables.csv"), ["node,rail,leaf,port", ...rows.slice(0, -1)].join("\n"));
  edit({ cabling: { plan: "cables.csv" } });
  expect(summary((await run("--gate", "ibstat")).json)).toEqual(["unjudged rail.cable"]);
  setFaults("rails-swapped@node01,node02");
  expect(summary((await run("--gate", "ibstat")).json).filter((line) => line.startsWith("fail"))).toEqual(
    Array(4).fill("fail rail.cable"),
  );
});

test.concurrent("an IOMMU that translates fails, and passthrough does not", async () => {
  const { run, cluster, folder } = await site({ size: 1 });
  mkdirSync(join(folder, "group"));
  symlinkSync(
    join(folder, "group"),
    join(cluster.hardware.nodeFolder("node01"), "root/sys/bus/pci/devices/0000:18:00.0/iommu_group"),
  );
  for (const [type, expected] of [
    ["DMA-FQ", ["fail host.iommu"]],
    ["identity", []],
  ]) {
    writeFileSync(join(folder, "group/type"), `${type}\n`);
    expect(summary((await run("--gate", "topo", "--note", "INC-1")).json)).toEqual(expected);
  }
});

test.concurrent("an Xid's severity can be overridden", async () => {
  const { run } = await site({
    size: 1,
    faults: ["xid-in-log@node01", "application-xid@node01"],
    xids: { 119: "warn", 13: "fail", 31: "ignore" },
  });
  expect(
    everyCheck((await run("--gate", "nvidia-smi")).json).map(
      ({ outcome, observed }) => `${outcome} ${observed.split(" ")[1]}`,
    ),
  ).toEqual(["fail 13", "warn 119"]);
});

test.concurrent.for([
  ["tools/nvidia-smi", "s/Replay Errors: 0/Replay Errors: 2/", "fail new.nvlink-errors"],
  ["tools/nvidia-smi", "s/<dram_uncorrectable>0/<dram_uncorrectable>1/", "fail new.ecc-errors"],
  ["tools/nvidia-smi", "s/<current_link_width>16x/<current_link_width>8x/", "fail new.gpu-state"],
  ["tools/nvidia-smi", "s/hw_therm_slowdown>0/hw_therm_slowdown>9000/", "fail new.slowdown"],
  ["root/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "s/0/5/", "fail new.rail-errors"],
  ["root/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "s/1/0/", "unjudged new.link-downs"],
  ["root/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "s/1/255/", "fail new.link-downs"],
])("recheck sees %s change by %s under load", async ([path, script, expected]) => {
  const { run, patch } = await site({ size: 1 });
  patch("node01", "nccl", (text) => `${text}\nsed -i '${script}' "$SIM_NODE/${path}"`);
  expect(new Set(summary((await run("--gate", "nccl-1node")).json))).toEqual(new Set([expected]));
});

test.concurrent("DCGM passes only where each test passed on every GPU", async () => {
  const { run, patch } = await site({ size: 5, dcgm: { level: 2 } });
  patch("node02", "tools/dcgmi", swap('"Pass"', '"Skip"'));
  patch("node03", "tools/dcgmi", (text) => `${text.replace('"Pass"', '"Fail"')}exit 226`);
  patch(
    "node04",
    "tools/dcgmi",
    (text) => `${text.replace('"results"', '"test_summary": { "status": "Fail" }, "results"')}exit 226`,
  );
  patch("node05", "tools/dcgmi", (text) => `${text}exit 226`);
  const { json } = await run("--gate", "dcgm");
  expect(json.gates.find(({ id }) => id === "dcgm").nodes).toEqual({
    node01: "pass",
    node02: "unjudged",
    node03: "fail",
    node04: "fail",
    node05: "error",
  });
});

test.concurrent("a site check stands at its place, and is judged by exit code, worst number and version", async () => {
  const check = {
    id: "burn",
    after: "ibstat",
    load: false,
    number: { pattern: "([\\d,]+) Gflop", min: 1000 },
    versions: { torch: "torch (\\S+)" },
  };
  const { run, patch } = await site({ size: 5, siteChecks: [{ ...check, command: 'sh "$SIM_NODE/burn"' }] });
  const good = "echo torch 2.8; echo 1,200 Gflop; echo 1,210 Gflop";
  for (const [index, script] of [
    good,
    `${good}; exit 1`,
    good.replace("1,210", "900"),
    good.replace("2.8", "2.7"),
    "echo torch 2.8",
  ].entries())
    patch(`node0${index + 1}`, "burn", script);
  const { json } = await run();
  expect(summary(json)).toEqual(["fail burn.exit", "fail burn.value", "fail burn.torch-version", "fail burn.count"]);
  expect(json.gates.slice(3, 6).map(({ id, status }) => `${id} ${status}`)).toEqual([
    "ibstat pass",
    "burn fail",
    "topo blocked",
  ]);
});

test.concurrent("a rail that is cabled to a switch of its own fails", async () => {
  const { run, cluster } = await site({ size: 3 });
  const nic = cluster.hardware.model("node02").nics.find(({ name }) => name === "mlx5_4");
  nic.leaf = { ...nic.leaf, guid: "00000000deadbeef", name: "storage" };
  cluster.hardware.install(cluster.hardware.nodes);
  expect((await run("--gate", "ibstat")).json.findings).toMatchObject([
    { check: "rail.stray", node: "node02", part: expect.stringContaining("mlx5_4"), outcome: "fail" },
  ]);
});

test.each([
  [1, false],
  [2, "warn"],
  [8, true],
])("a leaf with %i ports beside the 32 of its neighbours' leaf: %s", (ports, met) => {
  const { limit } = cablingRules({ cabling: {}, cables: null }, "InfiniBand", 8).find(({ id }) => id === "rail.stray");
  const peers = { majority: () => ({ value: "usual", count: 32 }), count: () => ports };
  expect(limit.judge({ value: "other" }, peers)).toMatchObject({ met });
});

test.concurrent("adapters that NCCL lists by their Data Direct names are the rails", async () => {
  const { run, cluster } = await site({ size: 2 });
  const file = join(cluster.hardware.folder, "nccl-test");
  writeFileSync(file, readFileSync(file, "utf8").replace("}:1/IB", "}_dma:1/IB"));
  expect(await run("--gate", "nccl-2node")).toMatchObject({ code: 0, json: { findings: [] } });
});

test.each([
  ["Got non-fatal async event: client reregistration(17)", false],
  ["Got async event : GID table change", false],
  ["Got async event : port error", true],
  ["Got non-fatal async event: port error(10)", true],
  ["async fatal event on QP (0x1): local work queue catastrophic error", true],
])("whether %s is a cause: %s", (text, isCause) => {
  expect(NCCL_CAUSES.some(({ pattern }) => pattern.test(`NET/IB : mlx5_0:1 ${text}`))).toBe(isCause);
});

test.each([
  ["Critical, Enabled", "fail"],
  ["Critical, Absent", "warn"],
  ["Warning, Enabled", "warn"],
])("a part that the BMC calls %s is a %s", (value, met) => {
  const { limit } = firmware.rules(plainSpec("hgx-h100"), DEFAULT_POLICY).find(({ id }) => id === "redfish.health");
  expect(limit.judge({ value })).toMatchObject({ met });
});

test.concurrent("a driver with no slowdown counter is listed as not tested", async () => {
  const { run, patch } = await site({ size: 2 });
  patch("node02", "tools/nvidia-smi", swap(/clocks_event_reasons_counters>/g, "other>"));
  expect((await run("--gate", "bandwidth")).json.notTested).toContainEqual(
    expect.stringMatching(/^Time in slowdown under load on node02:/),
  );
});

test.concurrent("a launcher that hangs after a whole table is an error, and no fault of the cluster", async () => {
  const { run, cluster } = await site({ size: 2, deadlines: { launch: "5s" } });
  const file = join(cluster.hardware.folder, "nccl-test");
  writeFileSync(file, readFileSync(file, "utf8").replace("[ $status = 99 ] || exit $status", ""));
  expect(await run("--gate", "nccl-2node")).toMatchObject({
    code: 3,
    json: { findings: [{ outcome: "error", remedy: expect.stringContaining("did not exit") }] },
  });
});

test.concurrent("what one site check leaves running cannot answer for the next", async () => {
  const number = { pattern: "([\\d.]+) TFLOPS", unit: "TFLOPS", min: 600 };
  const siteChecks = [
    { id: "warm", after: "p2p", command: "timeout 4 sh -c 'sleep 1; echo 700 TFLOPS' & sleep 0.2" },
    { id: "gemm", after: "warm", command: "sleep 2; echo no GPU found", number },
  ];
  const { run } = await site({ size: 1, siteChecks });
  expect(await run("--gate", "warm,gemm")).toMatchObject({
    code: 3,
    json: { findings: [{ gate: "gemm", outcome: "error" }] },
  });
});

test.each(["ray::<lambda>", "a&b;c]]>", "bell\x07"])(
  "a job called %j is a job, and its node is still read",
  async (name) => {
    const { run, patch } = await site({ size: 1, faults: ["gpu-busy@node01"] });
    patch("node01", "tools/nvidia-smi", (text) => text.replaceAll(">python3<", `>${name}<`));
    expect(new Set(summary((await run("--gate", "nvidia-smi")).json))).toEqual(new Set(["error node.busy"]));
  },
);

test.each([
  ["hangs", "sleep 60", "deadline"],
  ["fails", "exit 15", "exit 15"],
])("what nvidia-smi says before it %s is kept, with its ending", async (_, then, ending) => {
  const { run, patch, out } = await site({ size: 1, deadlines: { query: "3s" } });
  patch("node01", "tools/nvidia-smi", `echo "no handle for GPU 3"; ${then}`);
  await run("--gate", "nvidia-smi");
  const commands = readEvidence(out, "attempts/0001/evidence/survey/node01.txt");
  expect(commands.find(({ name }) => name === "nvidia-smi")).toMatchObject({ stdout: "no handle for GPU 3\n", ending });
});
