import type { Nvbandwidth } from "../../parsers/nvbandwidth.ts";
import { parseP2p } from "../../parsers/p2p.ts";
import { gpuCount, hasNvlink, numberLimit } from "../inventory/plan.ts";
import type { Measurement } from "../model/measurement.ts";
import { atMost, type Limit, oneOf } from "../model/rule.ts";
import { type Part, pairOf, pairsBelow, subjectKey } from "../model/subject.ts";
import { addCudaError } from "../probes/cuda-fault.ts";
import { cudaPart, type Gpu } from "../probes/facts.ts";
import { nvbandwidthCommand, nvbandwidthLine, readNvbandwidth, standsIn } from "../probes/nvbandwidth.ts";
import type { Sheet } from "../probes/sheet.ts";
import { benchmark, tool } from "../probes/target.ts";
import { GPU_PATH } from "../probes/topo.ts";
import { peerPathRemedy } from "../rules/nvlink.ts";
import { floor } from "../rules/ordered.ts";
import { rounded } from "../wording.ts";
import { INSIDE_THE_NODE, type NodeGate } from "./gate.ts";

const SAMPLE = "p2pBandwidthLatencyTest";

type Matrix = (number | null)[][];

/** What either tool says about the pairs. */
interface PeerCopies {
  tool: string;
  addresses: (string | null)[];
  hasAccess(from: number, to: number): boolean | null;
  oneWayGBps?: Matrix;
  twoWayGBps?: Matrix;
  latencyUs?: Matrix;
}

/** Each pair by its worse direction. On PCIe a pair is like those of its topology class; `paths` gives the class. */
function measurePairs(sheet: Sheet, copies: PeerCopies, gpus: Gpu[], paths: Measurement[]): void {
  const classes = new Map(paths.filter(({ id }) => id === GPU_PATH).map((path) => [subjectKey(path), path.value]));
  const end = (index: number): Part => cudaPart(gpus, index, copies.addresses[index]);
  for (const [a, b] of pairsBelow((copies.oneWayGBps ?? copies.twoWayGBps ?? copies.latencyUs ?? []).length)) {
    const part = pairOf(end(a), end(b));
    const like = `${copies.tool} ${classes.get(subjectKey({ subject: part })) ?? ""}`.trim();
    const access = [copies.hasAccess(a, b), copies.hasAccess(b, a)];
    if (!access.includes(null)) sheet.add("p2p.access", access.includes(false) ? "no" : "yes", { part });
    // Without peer access the cells are filled all the same, by copies through the host.
    if (access.includes(false)) {
      sheet.addFailingElsewhere(["p2p.one-way", "p2p.two-way", "p2p.latency"], part);
      continue;
    }
    const add = (id: string, matrix: Matrix | undefined, worse: typeof Math.min): void => {
      if (matrix) sheet.add(id, worse(matrix[a]?.[b] ?? Number.NaN, matrix[b]?.[a] ?? Number.NaN), { part, like });
    };
    add("p2p.one-way", copies.oneWayGBps, Math.min);
    add("p2p.two-way", copies.twoWayGBps, Math.min);
    add("p2p.latency", copies.latencyUs, Math.max);
  }
}

export function measureP2pTest(sheet: Sheet, text: string, gpus: Gpu[], paths: Measurement[]): void {
  const { error, devices, denied, matrices } = parseP2p(text);
  if (error) addCudaError(sheet, error);
  const hasAccess = (from: number, to: number): boolean | null => {
    if (denied.some(([a, b]) => a === from && b === to)) return false;
    return matrices.connectivity ? matrices.connectivity[from]?.[to] === 1 : null;
  };
  const copies = { tool: "p2p", addresses: devices.map(({ pci }) => pci), hasAccess };
  measurePairs(
    sheet,
    { ...copies, oneWayGBps: matrices.oneWay, twoWayGBps: matrices.twoWay, latencyUs: matrices.latency },
    gpus,
    paths,
  );
}

export const PEER_COPY_TESTS = [
  "device_to_device_memcpy_write_ce",
  "device_to_device_bidirectional_memcpy_write_ce",
  "device_to_device_latency_sm",
];

export function measurePeerCopies(
  sheet: Sheet,
  { tests, devices }: Nvbandwidth,
  gpus: Gpu[],
  paths: Measurement[],
  direction: "write" | "read" = "write",
): void {
  const [oneWay, twoWay, latency] = PEER_COPY_TESTS.map((name) =>
    tests.find((test) => test.name === name.replace("write", direction)),
  );
  // It waives a test when no pair has peer access, and leaves the cell of any such pair empty.
  const oneWayGBps = oneWay?.status === "Waived" ? devices.map(() => []) : oneWay?.matrix;
  const both = twoWay?.matrix ?? [];
  const size = both[0]?.length ?? 0;
  // Newer releases append three matrices, the total last. Older ones print one, of a single direction's share.
  const twoWayGBps =
    both.length > size
      ? both.slice(-size)
      : both.map((row, a) => row.map((cell, b) => cell && cell + (both[b]?.[a] ?? 0)));
  measurePairs(
    sheet,
    {
      tool: direction === "read" ? "nvbandwidth read" : "nvbandwidth",
      addresses: devices,
      hasAccess: (from, to) => (oneWayGBps ? typeof oneWayGBps[from]?.[to] === "number" : null),
      oneWayGBps,
      twoWayGBps: twoWay && twoWayGBps,
      latencyUs: latency?.matrix.map((row) => row.map((ns) => ns && ns / 1000)),
    },
    gpus,
    paths,
  );
}

const MOST_LATENCY_TIMES = 5;

/** Healthy pairs span 2.3 to 3.4 µs, and one pair may read either. */
const LATENCY_TOLERANCE_PERCENT = 60;

/** Latency depends on the host's processors, and healthy pairs spread by half, so like pairs give the limit. */
function latencyLimit(ceiling: Limit | undefined): Limit {
  const text = `under ${MOST_LATENCY_TIMES} times that of like pairs`;
  const origin = "the fastest of like pairs";
  return {
    text: ceiling ? `${ceiling.text}, and ${text}` : text,
    origin: ceiling?.origin ?? origin,
    sense: "max",
    judge(measurement, peers, node) {
      const usual = peers.quantile(measurement, 0);
      if (usual > 0 && Number(measurement.value) >= usual * MOST_LATENCY_TIMES)
        return { met: false, text: `${text}, ${rounded(usual)} µs`, origin };
      return ceiling?.judge(measurement, peers, node) ?? true;
    },
  };
}

export const p2p: NodeGate = {
  kind: "node",
  id: "p2p",
  title: "GPU-to-GPU copies",
  load: true,
  dependsOn: INSIDE_THE_NODE,
  tools: (spec) => (gpuCount(spec) > 1 ? [[SAMPLE, "nvbandwidth"]] : []),
  method: (node) => [standsIn(node, SAMPLE) ? nvbandwidthLine(PEER_COPY_TESTS) : SAMPLE],

  commands(node) {
    if (gpuCount(node.spec) < 2) return [];
    return [
      standsIn(node, SAMPLE) ? nvbandwidthCommand(node, PEER_COPY_TESTS) : benchmark(node, SAMPLE, tool(node, SAMPLE)),
    ];
  },

  measure(sheet, node) {
    if (gpuCount(node.spec) < 2) return;
    const { gpus } = node.facts;
    const paths = node.measurements;
    if (standsIn(node, SAMPLE))
      sheet.read("nvbandwidth", (text) => measurePeerCopies(sheet, readNvbandwidth(sheet, text), gpus, paths));
    else sheet.read(SAMPLE, (text) => measureP2pTest(sheet, text, gpus, paths));
  },

  rules(spec) {
    const parts = pairsBelow(gpuCount(spec)).length;
    const remedy = `Check these GPUs' ${hasNvlink(spec) ? "NVLink errors with `nvidia-smi nvlink -e`" : "PCIe links and ACS"}, and reset them. Have the hardware replaced if it stays slow.`;
    const ceiling = numberLimit(spec, "p2p.latency");
    const latency = latencyLimit(
      ceiling === undefined ? undefined : atMost(ceiling, "µs", spec.limits["p2p.latency"]?.source ?? ""),
    );
    return [
      {
        id: "p2p.access",
        title: "Peer access",
        parts,
        limit: oneOf(["yes"], "collectives copy directly between GPUs"),
        remedy: peerPathRemedy(spec),
      },
      {
        ...floor(spec, "p2p.one-way", "GB/s"),
        title: "One-way peer copy",
        kind: "speed",
        parts,
        peers: { percent: 10, outcome: "fail" },
        headline: true,
        remedy,
      },
      {
        ...floor(spec, "p2p.two-way", "GB/s"),
        title: "Two-way peer copy",
        kind: "speed",
        parts,
        peers: { percent: 20, outcome: "warn" },
        remedy,
      },
      {
        id: "p2p.latency",
        title: "Peer latency",
        kind: "speed",
        unit: "µs",
        parts,
        limit: latency,
        tolerance: LATENCY_TOLERANCE_PERCENT,
        peers: { percent: 100, outcome: "warn" },
        remedy,
      },
    ];
  },
};
