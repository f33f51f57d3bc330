import { expect, test } from "vitest";
import { readAdapters } from "../../ladder/probes/adapters.ts";
import { largestCopyGBps, parseBandwidthTest } from "../../parsers/bandwidth-test.ts";
import { parseImex } from "../../parsers/imex.ts";
import { parseKernelLog } from "../../parsers/kernel-log.ts";
import { parseNcclLog, transportOf } from "../../parsers/nccl-log.ts";
import { parseNcclTests } from "../../parsers/nccl-tests.ts";
import { parseSmi } from "../../parsers/nvidia-smi.ts";
import { parseNvlinkErrors } from "../../parsers/nvlink.ts";
import { pciAddress } from "../../parsers/pci.ts";
import { parseNeighbours } from "../../parsers/smpquery.ts";

const log = (...texts) => parseNcclLog(texts.map((text) => `h:1:2 [0] NCCL INFO ${text}\n`).join("")).hosts.get("h");
const channel = (via) => `Channel 00/0 : 0[0] -> 8[0] [send] via ${via}`;

test.each([
  [
    ["NET/IB : Using [0]mlx5_3:1/IB [1]mlx5_0:1/RoCE [RO]; OOB eth0", channel("NET/IB/1(3)/GDRDMA/Shared")],
    { adapters: ["mlx5_0"], gdr: true, pxn: true },
  ],
  [
    ["NET/IB : Using [0]={[0] mlx5_2:1/RoCE, [1] mlx5_3:1/RoCE} [1]mlx5_4:1/RoCE", channel("NET/IB/0")],
    { adapters: ["mlx5_2", "mlx5_3"], gdr: false },
  ],
  [
    ["NET/IB : Made virtual device [2] name=mlx5_0+mlx5_1 speed=800000 ndevs=2", channel("NET/IB/2/GDRDMA(PCI)")],
    { adapters: ["mlx5_0", "mlx5_1"], gdr: true },
  ],
  [
    ["NET/IB : Using [0]mlx5_0:1:0:1/IB/SHARP", channel("NET/IBext_v10/0/GDRDMA")],
    { adapters: ["mlx5_0"], network: "IBext_v10" },
  ],
  [["NET/IB : Using [0]mlx5_0:1/IB", channel("NET/IB/2/GDRDMA")], { adapters: null }],
])("an NCCL channel's adapter is resolved through its own process's list: %j", (texts, expected) => {
  expect(log(...texts).channels).toMatchObject([expected]);
});

test.each([
  ["Libfabric", "efa", "rdma"],
  ["Libfabric", "tcp", "socket"],
  ["Libfabric", null, "unknown"],
  ["UCX", null, "unknown"],
])("the network %s with provider %s is %s", (network, provider, transport) => {
  expect(transportOf(network, provider)).toBe(transport);
});

test("columns are found by name, so added ones and overflowing counts do not shift them", () => {
  const placement = "time algbw busbw #wrong i_min i_max i_p99 i_cv%";
  const text = `# nThread 1 validation: 1\n# size count type redop root ${placement} ${placement} timestamp\n8 2 float sum -1 1.0e+07 1 2 1.04858e+06 5 6 7 8 9 3 4 0 5 6 7 8 2026-01-02 03:04:05\n`;
  expect(parseNcclTests(text).runs[0].rows).toMatchObject([
    { outOfPlace: { busbwGBps: 2, check: 1_048_580 }, inPlace: { busbwGBps: 4, check: 0 } },
  ]);
});

test.each([
  ["NVRM: Xid (0000:03:00): 14, Channel 00000001", [14, "0000:03:00.0"]],
  ["NVRM: Xid (PCI:0000:01:00 GPU-I:05): 94, pid=7, Contained", [94, "0000:01:00.0"]],
  [
    "NVRM: The NVIDIA GPU 0000:18:00.0\nNVRM: (PCI ID: 10de:2330) installed in this system has\nNVRM: fallen off the bus and is not responding",
    [79, "0000:18:00.0"],
  ],
])("the kernel's %j is one event", (text, expected) => {
  expect(parseKernelLog(text).map(({ code, pci }) => [code, pci])).toEqual([expected]);
});

test("bandwidthTest's MB/s are of 2^20 bytes", () => {
  const [run] = parseBandwidthTest(
    "[CUDA Bandwidth Test]\nHost to Device Bandwidth, 1 Device(s)\nTransfer Size (Bytes) Bandwidth(MB/s)\n33554432 50000.0",
  );
  expect(largestCopyGBps(run, "h2d")).toBe(52.4);
});

test("NVLink 5's corrected errors are no damage, and no known counter is no zero", () => {
  expect(
    parseNvlinkErrors("GPU 0: B300\nLink 0: FEC Errors - 0: 99\nLink 0: Raw Errors: 7\nLink 0: Symbol Errors: 2"),
  ).toEqual(new Map([[0, 2]]));
  expect(() => parseNvlinkErrors("GPU 0: B300\nLink 0: Raw Errors: 7")).toThrow("could not read");
});

test("NVLink 5's retrainings and discards count as damage, each once", () => {
  const counters = ["Link recovery successful events: 500", "Total link recovery events: 500", "Tx discards: 2"];
  const text = ["GPU 0: NVIDIA B300", ...counters.map((counter) => `\t Link 0: ${counter}`)].join("\n");
  expect(parseNvlinkErrors(text).get(0)).toBe(502);
});

test("a blank switch description is no name, and an adapter is no switch", () => {
  const answer = ["port mlx5_0:1", "NodeType:....Channel Adapter", "Guid:....0x00000000000000ab", "LocalPort:....1"];
  expect(parseNeighbours([...answer, "Node Description:........"].join("\n")).neighbours.get("mlx5_0:1")).toEqual({
    guid: "0x00000000000000ab",
    name: "0x00000000000000ab",
    port: 1,
    isAdapter: true,
  });
});

test("a management device at its parent's address is no adapter", () => {
  const files = (name) => [`${name}/device/uevent:PCI_SLOT_NAME=0000:03:00.0`, `${name}/ports/1/state:4: ACTIVE`];
  expect(readAdapters([...files("mlx5_0"), ...files("smi0")].join("\n"), null)).toMatchObject([{ name: "mlx5_0" }]);
});

test("an IMEX domain whose ready members refuse each other is not up", () => {
  expect(parseImex("Node #0 - a - READY\nNode #1 - b - READY\n0 C N\n1 N C\nDomain State: UP").state).toBe(
    "UP; 0 of 2 members fully connected",
  );
});

test("XML that declares entities is refused", () => {
  expect(() => parseSmi('<!DOCTYPE x [<!ENTITY a "aaaa">]><nvidia_smi_log>&a;</nvidia_smi_log>')).toThrow(
    "declares entities",
  );
});

test.each(["00000000:5E:00.0", "0000:5e:00", "5e:00.0"])("%s is one address", (spelling) => {
  expect(pciAddress(spelling)).toBe("0000:5e:00.0");
});
