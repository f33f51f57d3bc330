import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { judgeRecord } from "../../../ladder/judge/acceptance.ts";
import { causesOf } from "../../../ladder/judge/causes.ts";
import { readRecord } from "../../../ladder/record/read.ts";
import { Excerpts } from "../../../reports/evidence/excerpts.ts";
import { jobLines } from "../../../reports/evidence/jobs.ts";
import { site } from "../../support/cli.ts";
import { approved } from "../../support/printed.ts";

/** A fault, the checks of its one finding, and the lines of output that its value was read from. */
const CAUSES = [
  ["bios-skew", "bios.version redfish.version", /bios_version:2.3.9$/],
  ["vbios-skew", "gpu.vbios redfish.version", /^<vbios_version>96.00.89/],
  ["dimm-missing", "memory.modules memory.size", /^Locator: P1-DIMMB1$/],
  ["nvme-critical", "nvme.warning", /^"critical_warning": 4,$/],
  ["gpu-lost", "tool.fault gpu.vbios gpu.inforom gpu.gsp gpu.xid", /^Unable to determine/],
  ["remap-failed", "gpu.memory-repair", /^<remapped_row_failure>Yes<[^\n]*$/],
  ["ecc-uncorrectable", "gpu.ecc-errors", /^<dram_uncorrectable>2<[^\n]*$/],
  ["thermal-slowdown", "gpu.slowdown gpu.temperature-margin", /hw_thermal_slowdown>Active/],
  ["gpu-pcie-x8", "gpu.pcie-width", /^<current_link_width>8x<[^\n]*$/],
  ["rail-down", "rail.state", /^State: Down\nPhysical state: Polling$/],
  ["nic-uplink-x4", "rail.pcie-width", /^(\S+current_link_width:4\n?)+$/],
  ["dim-optic", "module.received-light", /^"Rx Power Current[^\n]*-11.300[^\n]*$/],
  ["gpu-isolated", "nvlink.count tool.fault topo.gpu-path", /all links are inActive$/],
  ["nvlink-down", "nvlink.count topo.gpu-path", /^Link 17: <inactive>$/],
  ["acs-on", "topo.acs", /^ACSCtl:[^\n]*ReqRedir\+[^\n]*$/],
  ["slow-host-copy", "copy.host-to-device copy.device-to-host", /^32000000\s+2\d\.\d$/],
  ["slow-pair", "p2p.one-way", /^[15] [^\n]* 2[78]\d\.\d\d [^\n]*$/],
  ["nvls-off", "nccl.node-busbw", /^8589934592 [^\n]* 36\d\.\d\d [^\n]*$/],
  ["rail-slow", "rdma.rate", /^1048576 [^\n]* 19\d\.\d\d [^\n]*$/],
  ["gdr-off", "nccl.gpudirect nccl.pair-busbw", /via NET\/IB\/\d$/],
  ["link-flap", "new.link-downs", /^mlx5_1\S+link_downed:3$/],
].map(([fault, ...rest], at) => [fault, `node${String(at + 1).padStart(2, "0")}`, ...rest]);

describe("with one fault on each node", () => {
  let cluster;
  let acceptance;
  let printed;
  beforeAll(async () => {
    const faults = CAUSES.map(([fault, node]) => `${fault}@${node}`);
    cluster = await site({ size: 30, faults, links: true, rdma: true });
    printed = (await cluster.run("--keep-going")).json;
    acceptance = judgeRecord(readRecord(cluster.out));
  });
  const causesOn = (name) => causesOf(acceptance).filter(({ node }) => node === name);

  test.each(CAUSES)("%s is one finding, with the line that it was read from", (_, node, checks, lines) => {
    const [cause, ...others] = causesOn(node);
    expect([[cause, ...cause.also].map(({ check }) => check).join(" "), others]).toEqual([checks, []]);
    const marked = new Excerpts(acceptance).of(cause, 3).lines.filter(({ isMarked }) => isMarked);
    expect(marked.map(({ text }) => text.trim()).join("\n")).toMatch(lines);
  });

  test("a blame comes with the jobs that failed, and those that cleared the partners", () => {
    expect(jobLines(causesOn("node19")[0], acceptance.history).join("\n")).toMatch(
      /^node\[\S*19\S*\], writes within a leaf: failed, 19\d.*: passed, 38\d\.\d+ Gb\/s$/s,
    );
  });

  test("no skip is suggested for what a fault left unread, and no waiver for a lost GPU", () => {
    expect([printed.suggestedInventory, printed.suggestedWaivers.includes("node05")]).toEqual([undefined, false]);
  });

  test("the printed waivers cover their findings whole", async () => {
    appendFileSync(cluster.inventory, `waivers:\n${printed.suggestedWaivers}\n`);
    const unfilled = await cluster.status("-i", cluster.inventory);
    expect([unfilled.code, /reason/.test(unfilled.stderr)]).toEqual([2, true]);
    writeFileSync(cluster.inventory, approved(readFileSync(cluster.inventory, "utf8")));
    const { json } = await cluster.status("-i", cluster.inventory);
    expect([json.nodes.failed, json.waivers.filter(({ state }) => state !== "in use")]).toEqual([["node05"], []]);
  });

  test("they cover them when they are measured again, and no other fault of the same part", async () => {
    const faults = CAUSES.map(([fault, node]) => `${fault.replace("remap-failed", "remap-pending")}@${node}`);
    cluster.setFaults(...faults);
    const gates = "firmware,host,nvidia-smi,ibstat,links,topo";
    const { json } = await cluster.run("--keep-going", "--gate", gates);
    expect(json.nodes.failed).toEqual(["node05", "node06"]);
  });
});

const WAIVER = { reason: "Riser on order", approver: "The customer", expires: "2099-01-01" };

test.concurrent("a waiver covers a consequence only on its part, in proportion, and while the cause fails", async () => {
  const { run, setFaults, patch } = await site({
    size: 6,
    faults: ["gpu-pcie-x8@node01,node02,node03", "slow-host-copy@node02,node04"],
    waivers: [{ ...WAIVER, node: "node[01-04]", check: "gpu.pcie-width", worst: 8 }],
  });
  // Another GPU of node03 is slow, behind a sound riser.
  patch("node03", "tools/bandwidthTest", (text) => text.replace(/(32000000\s+)5\d\.\d/, "$127.0"));
  const open = async () =>
    (await run("--keep-going", "--gate", "nvidia-smi,bandwidth")).json.findings
      .filter(({ waiver }) => !waiver)
      .map(({ node, check, part }) => `${node} ${check} ${part.slice(0, 5)}`);
  expect(await open()).toEqual([
    "node02 copy.host-to-device GPU 5",
    "node03 copy.host-to-device GPU 0",
    "node04 copy.host-to-device GPU 5",
  ]);
  setFaults("slow-host-copy@node01");
  expect(await open()).toContain("node01 copy.host-to-device GPU 5");
});

test.concurrent("what a waiver covered is measured again once its cause has passed", async () => {
  const waivers = [{ ...WAIVER, node: "node02", check: "gpu.pcie-width", worst: 8 }];
  const { run, setFaults } = await site({ size: 3, faults: ["gpu-pcie-x8@node02"], waivers });
  expect((await run()).json.verdict).toBe("pass-with-exceptions");
  expect((await run("--gate", "firmware")).stderr).not.toContain("UNUSED WAIVER");
  setFaults("slow-host-copy@node02");
  expect((await run("--gate", "nvidia-smi", "--nodes", "node02", "--note", "Reseated")).json.verdict).toBe(
    "incomplete",
  );
  const { verdict, findings } = (await run()).json;
  expect([verdict, findings.map(({ check }) => check)]).toEqual(["fail", ["copy.host-to-device"]]);
});

test.concurrent("a waiver covers a slow unit only where the node's pairs are slow, and the report says what that may hide", async () => {
  const waivers = ["gpu.pcie-width", "rail.rate"].map((check) => ({ ...WAIVER, node: "node02", check }));
  const { run, setFaults, edit, status, inventory } = await site({
    size: 4,
    faults: ["rail-half-rate@node02"],
    waivers,
  });
  const unwaived = async () => {
    edit({ waivers: [] });
    const { json } = await status("-i", inventory);
    edit({ waivers });
    return json.suggestedWaivers.match(/(?<=check: )[^,]+/g);
  };
  const { verdict, notTested } = (await run()).json;
  expect([verdict, notTested.join()]).toEqual(["pass-with-exceptions", expect.stringContaining("on node02 slowed")]);
  expect(await unwaived()).toEqual(["rail.rate"]);
  setFaults("gpu-pcie-x8@node02", "slow-at-scale@node02");
  const { findings } = (await run("--all", "--nodes", "node[01-04]", "--note", "New cable")).json;
  expect(findings.filter(({ waiver }) => !waiver)).toMatchObject([{ node: "node02", check: "nccl.unit-busbw" }]);
  expect(await unwaived()).toContain("nccl.unit-busbw");
});

test.concurrent("each of a few parts gets its own waiver", async () => {
  const { run } = await site({ size: 4, faults: ["rails-swapped@node02"] });
  const { suggestedWaivers } = (await run("--gate", "ibstat")).json;
  expect(suggestedWaivers.match(/part: "[^"]*"/g)).toEqual(['part: "0000:19:00.0"', 'part: "0000:9b:00.0"']);
});

test.concurrent("a part's waiver has that part's worst value", async () => {
  const { run, patch } = await site({ size: 4 });
  const speeds = ["40.0", "40.0", "10.0", "10.0"];
  patch("node02", "tools/bandwidthTest", (text) =>
    text.replace(
      /((?:Device to Host|Host to Device)[^%]*?32000000\s+)(5\d\.\d)/g,
      (_, start, speed) => start + (speeds.shift() ?? speed),
    ),
  );
  expect((await run("--gate", "bandwidth")).json.suggestedWaivers.match(/worst: \d+/g)).toEqual([
    "worst: 36",
    "worst: 9",
  ]);
});

test.concurrent("a waiver of one direction covers the other, as far as its worst value", async () => {
  const { run, status, edit, inventory, patch } = await site({ size: 4, faults: ["slow-host-copy@node01"] });
  patch("node02", "tools/bandwidthTest", (text) => text.replace(/(Device to Host[^%]*?32000000\s+)5\d\.\d/, "$127.0"));
  const { findings } = (await run("--gate", "bandwidth")).json;
  const both = [findings[0], ...findings[0].also].map(({ observed }) => observed);
  const failedUnder = async (change) => {
    edit({ waivers: [{ ...WAIVER, node: "node[01-02]", check: "copy.host-to-device", ...change }] });
    return (await status("-i", inventory)).json.nodes.failed;
  };
  expect(await failedUnder({})).toEqual(["node02"]);
  expect(await failedUnder({ worst: Math.min(...both) })).toEqual(["node02"]);
  expect(await failedUnder({ worst: Math.min(...both) + 0.01 })).toEqual(["node01", "node02"]);
});
