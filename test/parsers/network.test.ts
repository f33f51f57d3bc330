import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { buildFabric } from "../../fixtures/fabric.ts";
import { buildFleet } from "../../fixtures/hardware.ts";
import { ibnetdiscoverOutput } from "../../fixtures/render/fabric.ts";
import { judgeSaved } from "../../ladder/judge/saved/judge-saved.ts";
import { parseEthtoolCounters } from "../../parsers/ethtool.ts";
import { switchName } from "../../parsers/ibnetdiscover.ts";
import { parseIbqueryerrors } from "../../parsers/ibqueryerrors.ts";
import { parseLldp } from "../../parsers/lldpctl.ts";
import { parseMlnxQos } from "../../parsers/mlnx-qos.ts";
import { parseWriteBandwidth } from "../../parsers/perftest.ts";
import { parseSwitchFirmware } from "../../parsers/vendstat.ts";
import { injections, ladder } from "../support/cli.ts";
import { corpus } from "../support/corpus.ts";

const gist = ({ findings }) => findings.map(({ outcome, check, part }) => `${outcome} ${check} ${part}`);
const scanOf = (size, ...faults) => ibnetdiscoverOutput(buildFabric(buildFleet("hgx-h100", size, injections(faults))));

describe("a saved scan", () => {
  test("of three levels passes, and a spine that lacks a link to the core is named", () => {
    const text = scanOf(160);
    expect(judgeSaved("ibnetdiscover", text, undefined).verdict).toBe("pass");
    const [, port, core, itsPort] = /^Switch.*;spine-2-3:[\s\S]*?^\[(\d+)\]\t"S-(\w+)"\[(\d+)\].*;core/m.exec(text);
    const blocks = text.split("\n\n").map((block) => {
      const own = /^Switch.*;spine-2-3:/m.test(block) ? port : block.includes(`Switch\t65 "S-${core}"`) && itsPort;
      return own ? block.replace(new RegExp(`^\\[${own}\\].*\n`, "m"), "") : block;
    });
    expect(gist(judgeSaved("ibnetdiscover", blocks.join("\n\n"), undefined))).toEqual([
      "fail fabric.uplinks spine-2-3",
    ]);
  });

  test("shows an uplink in the wrong spine, though the leaf's count is right", () => {
    const switches = buildFabric(buildFleet("hgx-h100", 8, []));
    const [leaf, other] = [switches[0], switches.at(-1)];
    const uplink = leaf.ports.get(33);
    uplink.to.box.ports.delete(uplink.to.port);
    uplink.to = { box: other, port: 60 };
    other.ports.set(60, { ...uplink, to: { box: leaf, port: 33 } });
    expect(gist(judgeSaved("ibnetdiscover", ibnetdiscoverOutput(switches), undefined))).toEqual([
      "fail fabric.spine-links leaf-1-rail-1 - spine-1",
    ]);
  });

  test("never passes where it is cut off among the switches, or has a speed that the tool did not know", () => {
    const text = scanOf(4, "uplink-missing@node01");
    const cuts = fc.nat(text.length - 1);
    fc.assert(
      fc.property(cuts, (at) => judgeSaved("ibnetdiscover", text.slice(0, at), undefined).verdict !== "pass"),
      { seed: 1, numRuns: 200 },
    );
    expect(judgeSaved("ibnetdiscover", scanOf(4).replaceAll("4xNDR", "4x???"), undefined).verdict).toBe("incomplete");
  });
});

test.each([
  ["MF0;leaf-1:MQM9700/U1", "leaf-1"],
  ["MF0;director:CS8500/L07/U1", "director/L07"],
  ["Quantum-2 Mellanox Technologies", "Quantum-2 Mellanox Technologies"],
])("the switch %s is called %s", (description, name) => expect(switchName(description)).toBe(name));

test("three bytes are not taken for a switch's firmware", () => {
  expect(
    parseSwitchFirmware(
      "lid 1\nfw_version:  27.2012.1010\nlid 2\nfw_version:  31.00.00\nlid 3\nvendstat: iberror: failed",
    ),
  ).toEqual(new Map([[1, "27.2012.1010"]]));
});

const report = (module, counters = {}) =>
  JSON.stringify({
    result: {
      output: {
        "Module Info": { "Vendor Serial Number": "S1", "Vendor Part Number": "P1", "FW Version": "N/A", ...module },
        "Physical Counters and BER Info": {
          "Effective Physical BER": "15E-255",
          "Effective Physical Errors": "0",
          "Raw Physical BER": "3E-7",
          ...counters,
        },
      },
    },
    status: { code: 0 },
  });
const COPPER = { "Cable Type": "Passive copper cable", "Temperature [C]": "N/A", "Rx Power Current [dBm]": "N/A" };
const OPTIC = {
  "Cable Type": "Optical Module (separated)",
  "Temperature [C]": "50 [-5..75]",
  "Rx Power Current [dBm]": "1,1 [-8..6]",
  "Tx Power Current [dBm]": "1,1 [-6..6]",
};

test.each([
  ["copper", report(COPPER), []],
  [
    "active copper, whose sensors read zero",
    report({
      ...OPTIC,
      "Cable Type": "Active cable (active copper / optics)",
      "Cable Technology": "Copper cable, linear active equalizers",
      "Rx Power Current [dBm]": "-40,-40 [-40..-40]",
    }),
    [],
  ],
  [
    "one lane that is too strong",
    report({ ...OPTIC, "Rx Power Current [dBm]": "1,6.5 [-8..6]" }),
    ["fail module.received-light"],
  ],
  [
    "light near the end of its range",
    report({ ...OPTIC, "Rx Power Current [dBm]": "1,-7.5 [-8..6]" }),
    ["warn module.received-light"],
  ],
  [
    "an optic that gives no light",
    report({ ...OPTIC, "Rx Power Current [dBm]": "N/A" }),
    ["unjudged module.received-light"],
  ],
  ["a warm module", report({ ...OPTIC, "Temperature [C]": "72 [-5..75]" }), ["warn module.temperature"]],
  ["symbol errors", report(OPTIC, { "Symbol BER": "4E-11", "Symbol Errors": "900" }), ["fail link.symbol-ber"]],
  ["a raw rate near FEC's end", report(OPTIC, { "Raw Physical BER": "9E-5" }), ["fail link.raw-ber"]],
])("mlxlink's report of %s", (_, text, expected) => {
  expect(gist(judgeSaved("mlxlink", text, undefined))).toEqual(expected.map((one) => `${one} module S1`));
});

test.each([
  [
    "MiB/s",
    " #bytes #iterations BW peak[MiB/sec] BW average[MiB/sec] MsgRate[Mpps]\n 65536 5000 0.00 46000.00 0.736",
    385.88,
  ],
  [
    "the slower of two runs",
    " #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n 65536 1 0.00 390.00 0.7\n 65536 1 0.00 200.00 0.4",
    200,
  ],
])("ib_write_bw in %s", (_, text, rateGbps) => expect(parseWriteBandwidth(text).rateGbps).toBe(rateGbps));

test("a row of ib_write_bw that is cut off is not read", () => {
  expect(() =>
    parseWriteBandwidth(" #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n 65536 5000 0.00 39"),
  ).toThrow();
});

test("LLDP of one interface, from a switch with no name", () => {
  const chassis = { id: { type: "mac", value: "02:00:00:00:00:09" } };
  const text = JSON.stringify({
    lldp: {
      interface: { eth2: { chassis, port: { id: { type: "mac", value: "02:00:00:00:01:09" }, descr: "swp9" } } },
    },
  });
  expect(parseLldp(text).get("eth2")).toMatchObject([{ guid: "02:00:00:00:00:09", port: "swp9" }]);
});

const samples = corpus && join(corpus, "../samples");

describe.skipIf(!samples || !existsSync(samples))("real output", () => {
  const read = (path) => readFileSync(join(samples, path), "utf8");
  const judge = (tool, path, ...more) => ladder("judge", tool, join(samples, path), "--json", ...more);

  test("the scan of 40 switches fails on its thin leaves, by name", async () => {
    const { code, json } = await judge("ibnetdiscover", "ibnetdiscover/ndr-40-switches-uneven-uplinks.txt");
    const thin = {
      "01-01": 17,
      "01-02": 14,
      "01-03": 16,
      "01-05": 16,
      "01-07": 16,
      "01-08": 17,
      "02-03": 15,
      "02-04": 16,
      "02-06": 16,
      "03-07": 15,
      "04-02": 16,
      "04-04": 16,
    };
    expect([
      code,
      Object.fromEntries(json.findings.map(({ part, observed }) => [part.replace("leaf-", ""), observed])),
    ]).toEqual([1, thin]);
  });

  test.each([
    ["ibnetdiscover", "ibnetdiscover/adapter-alone.txt", 3],
    ["mlxlink", "mlxlink/400g-ethernet-healthy-json.txt", 0],
    ["mlxlink", "mlxlink/module-text-trimmed.txt", 0],
    ["ib-write-bw", "ib_write_bw/800g-table-only.txt", 0, "hgx-b300"],
    ["ib-write-bw", "ib_write_bw/edr-trained-at-fdr-table-only.txt", 1],
  ])("%s on %s exits %i", async (tool, path, code, profile = "hgx-h100") => {
    expect((await judge(tool, path, "--profile", profile)).code).toBe(code);
  });

  test.each([
    ["roce-duration-mode", { rateGbps: 99.61, mtu: 4096, linkLayer: "Ethernet" }],
    ["gpu-dmabuf-all-sizes-mtu1024", { rateGbps: 92.39, mtu: 1024, showsGpuMemory: false }],
    ["json-no-unit", { rateGbps: 18.7, device: "mlx5_11" }],
  ])("ib_write_bw: %s", (name, expected) =>
    expect(parseWriteBandwidth(read(`ib_write_bw/${name}.txt`))).toMatchObject(expected),
  );

  test("the other readers", () => {
    expect(parseLldp(read("lldpctl/two-ports-json.txt")).get("eth0")).toMatchObject([
      { name: "leaf01", port: "FourHundredGigE1/0/98", frameBytes: 9216 },
    ]);
    expect(parseLldp(read("lldpctl/list-valued-fields-json.txt")).get("eth1")).toMatchObject([
      { name: "leaf02.example", port: "ethernet12a" },
    ]);
    expect(parseLldp(read("lldpctl/no-neighbour-json.txt")).size).toBe(0);
    expect(parseMlnxQos(read("mlnx_qos/dscp30-remapped.txt"))).toMatchObject({
      paused: [3],
      priorityByDscp: { 26: 3, 30: 6, 48: 6 },
    });
    expect(parseMlnxQos(read("mlnx_qos/trust-pcp.txt")).trust).toBe("pcp");
    expect(parseEthtoolCounters(read("ethtool-S/bad-module-filtered.txt")).get("rx_crc_errors_phy")).toBe(13_147_323);
    expect(parseIbqueryerrors(read("ibqueryerrors/qdr-errors.txt"))).toHaveLength(10);
    expect(parseIbqueryerrors(read("ibqueryerrors/saturated-tail.txt"))[0]).toMatchObject({
      guid: "0x00aa000300000001",
      counts: { SymbolErrorCounter: 65_535 },
    });
  });
});
