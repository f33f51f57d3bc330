import { describe, expect, test } from "vitest";
import { parseBandwidthTest } from "../../parsers/bandwidth-test.ts";
import { parseDcgm } from "../../parsers/dcgm.ts";
import { parseDeviceQuery } from "../../parsers/device-query.ts";
import { parseIbstat } from "../../parsers/ibstat.ts";
import { parseKernelLog } from "../../parsers/kernel-log.ts";
import { parseNcclLog, transportOf } from "../../parsers/nccl-log.ts";
import { parseNcclTests } from "../../parsers/nccl-tests.ts";
import { parseNvbandwidth } from "../../parsers/nvbandwidth.ts";
import { parseSmi } from "../../parsers/nvidia-smi.ts";
import { parseSmiFailures } from "../../parsers/nvidia-smi-failure.ts";
import { parseNvlinkStatus } from "../../parsers/nvlink.ts";
import { parseP2p } from "../../parsers/p2p.ts";
import { pciAddress } from "../../parsers/pci.ts";
import { parseRedfishFirmware, parseRedfishPage } from "../../parsers/redfish.ts";
import { nearestPath, parseTopo } from "../../parsers/topo.ts";
import { corpus, samples } from "../support/corpus.ts";

const distinct = (values) => [...new Set(values)].sort();
const total = (values) => values.reduce((a, b) => a + b, 0);
const without = (object, ...keys) => Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
const tally = (values) => Object.fromEntries(distinct(values).map((v) => [v, values.filter((x) => x === v).length]));

function ncclRun(run) {
  const last = run.rows.at(-1);
  const checks = run.rows.flatMap((row) => [row.outOfPlace.check, row.inPlace.check]).filter((check) => check !== null);
  return {
    ranks: run.ranks.length,
    distinctRanks: distinct(run.ranks.map(({ rank }) => rank)).length,
    hosts: distinct(run.ranks.map(({ host }) => host)).length,
    rows: run.rows.length,
    checkColumn: run.checkColumn,
    largestSizeBytes: last?.bytes,
    busbwAtLargest: { outOfPlace: last?.outOfPlace.busbwGBps, inPlace: last?.inPlace.busbwGBps },
    wrong: checks.length && run.checkColumn === "#wrong" ? total(checks) : null,
    maxError: Math.max(...checks),
    outOfBounds: run.outOfBounds,
    avgBusbw: run.avgBusbwGBps,
    complete: run.complete,
  };
}

/** For each folder: the parser's result and the index's values, in one shape. */
const FOLDERS = {
  "nvidia-smi-xml": (text, expected) => {
    const report = parseSmi(text);
    const value = ([key, text]) => (key === "busId" ? ["pci", pciAddress(text)] : [key, text === "N/A" ? null : text]);
    const gpus = expected.gpus.map((gpu) => Object.fromEntries(Object.entries(gpu).map(value)));
    return [
      { ...report, gpuCount: report.gpus.length },
      { ...without(expected, "schema"), gpus },
    ];
  },
  "nvidia-smi-errors": (text, { kind, pci }) => [
    parseSmiFailures(text)[0],
    { kind, pci: pci ? pciAddress(pci) : null },
  ],
  "nvidia-smi-nvlink": (text, expected) => {
    const gpus = parseNvlinkStatus(text).map((gpu) => ({
      ...gpu,
      activeLinks: gpu.activeGBps.length,
      linkGBs: gpu.activeGBps[0] ?? null,
    }));
    return [{ gpuCount: gpus.length, gpus }, expected];
  },
  topo: (text, expected) => {
    const { gpus, nicNames } = parseTopo(text);
    const actual = {
      gpuCount: gpus.length,
      nicCount: nicNames.length,
      nicNames,
      gpuPairLinks: tally(gpus.flatMap((gpu, index) => gpu.toGpus.slice(index + 1))),
      bestNicPathPerGpu: nicNames.length ? gpus.map((gpu) => nearestPath(gpu.toNics)) : null,
      cpuAffinity: gpus.map((gpu) => gpu.cpuAffinity),
      numaAffinity: gpus.map((gpu) => gpu.numaAffinity),
    };
    return [actual, expected];
  },
  ibstat: (text, { ports, errorLines }) => [parseIbstat(text), { ports, errorLines }],
  "device-query": (text, expected) => {
    const { result, error, devices, peerAccess, driverVersion, runtimeVersion } = parseDeviceQuery(text);
    const actual = {
      result,
      errorCode: error?.code,
      errorText: error?.text,
      gpuCount: devices.length,
      names: distinct(devices.map(({ name }) => name)),
      cudaDriverVersion: driverVersion,
      cudaRuntimeVersion: runtimeVersion,
      computeCapability: devices[0]?.computeCapability,
      memoryMBytes: distinct(devices.map(({ memoryMiB }) => memoryMiB)),
      multiprocessors: devices[0]?.multiprocessors,
      peerAccessYes: peerAccess.filter(({ allowed }) => allowed).length,
      peerAccessNo: peerAccess.filter(({ allowed }) => !allowed).length,
    };
    return [actual, expected];
  },
  "bandwidth-test": (text, expected) => {
    const [run] = parseBandwidthTest(text);
    const copies = Object.entries(run.copies).map(([direction, points]) => [
      direction,
      { points: points.length, max: Math.max(...points.map(({ rate }) => rate)), atLargestSize: points.at(-1)?.rate },
    ]);
    return [{ ...run, devices: run.devices.map(({ name }) => name), ...Object.fromEntries(copies) }, expected];
  },
  p2p: (text, expected) => {
    const { devices, denied, matrices } = parseP2p(text);
    const range = (matrix = []) => {
      const cells = matrix.flatMap((row, i) => row.filter((_, j) => i !== j));
      return { minOffDiagonal: Math.min(...cells), maxOffDiagonal: Math.max(...cells) };
    };
    const actual = {
      deviceLines: devices.length,
      cannotAccessLines: denied.length,
      gpuCount: matrices.oneWay.length,
      unidirectionalDisabledGBs: range(matrices.oneWayDisabled),
      unidirectionalEnabledGBs: range(matrices.oneWay),
      bidirectionalDisabledGBs: range(matrices.twoWayDisabled),
      bidirectionalEnabledGBs: range(matrices.twoWay),
      gpuLatencyDisabledUs: range(matrices.latencyDisabled),
      gpuLatencyEnabledUs: range(matrices.latency),
    };
    return [actual, expected];
  },
  nvbandwidth: (text, expected) => {
    const { version, driverVersion, devices, tests } = parseNvbandwidth(text);
    const shapes = tests.map(({ name, status, matrix }) => {
      const cells = matrix.flat().filter((cell) => cell !== null);
      return [
        name,
        { status, rows: matrix.length, cols: matrix[0]?.length, min: Math.min(...cells), max: Math.max(...cells) },
      ];
    });
    const withoutMatrix = tally(tests.filter(({ matrix }) => !matrix.length).map(({ status }) => status));
    const wanted = Object.entries(expected.tests).map(([name, shape]) => [name, without(shape, "sum", "unit")]);
    return [
      { version, driverVersion, deviceListLength: devices.length, withoutMatrix, tests: Object.fromEntries(shapes) },
      { ...without(expected, "waivedLines"), tests: Object.fromEntries(wanted) },
    ];
  },
  xid: (text, expected) => {
    const events = parseKernelLog(text);
    const summary = (kind) => {
      const own = events.filter((event) => event.kind === kind);
      return [distinct(own.map(({ code }) => code)), own.length, distinct(own.map(({ pci }) => pci))];
    };
    const wanted = (key) => [
      expected[`${key}Codes`].sort(),
      expected[`${key}Lines`],
      expected[`${key}Devices`].map(pciAddress),
    ];
    return [
      [summary("Xid"), summary("SXid")],
      [wanted("xid"), wanted("sxid")],
    ];
  },
  "dcgm-diag": (text, expected) => {
    const { version, tests } = parseDcgm(text);
    const statuses = Object.entries(expected.statuses).map(([name, all]) => [name, all.map((s) => s.toLowerCase())]);
    return [
      [version, tests.map(({ name, results }) => [name, results.map(({ status }) => status)])],
      [expected.dcgmVersion, statuses],
    ];
  },
  redfish: (text, expected) => {
    if (expected.kind === "member") return [parseRedfishFirmware(text), without(expected, "kind")];
    const { links, declaredCount } = parseRedfishPage(text);
    return [
      [links.map((link) => link.split("/").at(-1)), declaredCount],
      [expected.members, expected.declaredCount],
    ];
  },
  "nccl-tests": (text, expected) => {
    const { runs, failures } = parseNcclTests(text);
    const [first, ...laterRuns] = runs.map(ncclRun);
    return [
      { ...first, laterRuns, runCount: runs.length, failedHosts: distinct(failures.map(({ host }) => host)) },
      expected,
    ];
  },
  "nccl-debug": (text, expected) => {
    const log = parseNcclLog(text);
    const hosts = [...log.hosts];
    const channels = hosts.flatMap(([, host]) => host.channels);
    const using = hosts.filter(([, host]) => host.channels.length);
    const transports = distinct(
      using.flatMap(([, host]) => host.channels.map((c) => transportOf(c.network, host.provider))),
    );
    const used = distinct(channels.flatMap(({ adapters }) => adapters ?? []));
    const gdr = channels.filter((channel) => channel.gdr).length;
    const actual = {
      ncclVersion: log.version,
      hosts: hosts.length,
      networks: distinct(hosts.flatMap(([, host]) => host.networks)),
      transport: transports.join() || "none-observed",
      gdr: channels.length ? ({ 0: "off", [channels.length]: "on" }[gdr] ?? "partial") : null,
      netChannelLines: channels.length,
      gdrChannelLines: gdr,
      pxn: channels.some(({ pxn }) => pxn),
      socketHosts: using
        .filter(([, host]) => host.channels.some((c) => c.network === "Socket"))
        .map(([name]) => name)
        .sort(),
      netIndexesUsed: Object.fromEntries(
        using.map(([name, host]) => [name, distinct(host.channels.map(({ index }) => index))]),
      ),
      hcasOffered: distinct(hosts.flatMap(([, host]) => host.offered.map(({ name }) => name))),
      hcasUsed: used.length ? used : null,
      linkLayers: distinct(hosts.flatMap(([, host]) => host.offered.map(({ linkLayer }) => linkLayer))),
      mnnvl: hosts.some(([, host]) => host.localPaths.includes("P2P/MNNVL")),
      warnLines: total(hosts.map(([, host]) => host.complaints.length)),
      ofiProvider: hosts[0][1].provider,
    };
    return [actual, expected];
  },
};

describe.runIf(corpus).each(Object.keys(FOLDERS))("real %s output", (folder) => {
  test.each(samples(folder))("$file gives its indexed values", ({ text, expect: indexed }) => {
    const [actual, expected] = FOLDERS[folder](text, indexed);
    expect(actual).toMatchObject(expected);
  });
});
