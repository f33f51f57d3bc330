// The tools whose saved output can be judged, each with the gates' own readers.

import { JOB_START } from "../../../parsers/nccl-tests.ts";
import type { Nvbandwidth } from "../../../parsers/nvbandwidth.ts";
import { Unreadable } from "../../../parsers/text.ts";
import { nearestPath, type Topo } from "../../../parsers/topo.ts";
import { bandwidth, HOST_COPY_TESTS, measureBandwidthTest, measureHostCopies } from "../../gates/bandwidth.ts";
import { dcgm, measureDcgm } from "../../gates/dcgm.ts";
import { deviceQuery, measureDeviceQuery } from "../../gates/device-query.ts";
import { fabric } from "../../gates/fabric.ts";
import { PINNABLE } from "../../gates/firmware.ts";
import type { Gate } from "../../gates/gate.ts";
import { ibstat } from "../../gates/ibstat.ts";
import { links } from "../../gates/links.ts";
import { nccl1node } from "../../gates/nccl-1node.ts";
import { nccl2node } from "../../gates/nccl-2node.ts";
import { ncclUnit } from "../../gates/nccl-unit.ts";
import { nvidiaSmi } from "../../gates/nvidia-smi.ts";
import { measureP2pTest, measurePeerCopies, PEER_COPY_TESTS, p2p } from "../../gates/p2p.ts";
import { rdma } from "../../gates/rdma.ts";
import { soak } from "../../gates/soak.ts";
import { topo } from "../../gates/topo.ts";
import { gpuCount, hasNvlink, railCount, type Spec } from "../../inventory/plan.ts";
import { measureGpuBurn } from "../../jobs/soak/loads.ts";
import { none, oneOf, type Rule } from "../../model/rule.ts";
import { gpus } from "../../probes/gpus.ts";
import { railStates } from "../../probes/ibstat.ts";
import { kernelLog } from "../../probes/kernel-log.ts";
import { readNvbandwidth } from "../../probes/nvbandwidth.ts";
import { nvlinks } from "../../probes/nvlink.ts";
import { Sheet } from "../../probes/sheet.ts";
import { gpuPaths, peerSupport } from "../../probes/topo.ts";
import { measureSavedIbstat, savedIbstatRules } from "./ibstat.ts";
import { CHECKED_RULE, isOneJob, measureSavedNccl } from "./nccl.ts";
import { measureSavedLink, measureSavedScan, measureSavedWrite } from "./network.ts";
import { type OutputShape, UNREAD } from "./outputs.ts";
import { asProbed, gatesOf, measureSaved, parseSaved } from "./probes.ts";

export interface SavedTool extends OutputShape {
  gates: Gate[];
  /** `spec` is undefined without a profile. */
  measure(sheet: Sheet, text: string, spec: Spec | undefined): void;
  /** Its output need not cover the whole node: people save one GPU's run, or one matrix. */
  partial?: true;
  /** It prints nothing but speeds and counts, which only a profile can judge. */
  needsProfile?: true;
  /** Its exit code says nothing that its output does not. */
  anyExit?: true;
  /** Rules that only saved output needs. */
  extra?(spec: Spec): Rule[];
}

/** A run takes the driver's version from the kernel, and compares firmware within a group of one model. */
function measureSmi(sheet: Sheet, text: string, spec: Spec | undefined): void {
  const report = parseSaved(gpus, sheet, text, spec);
  if (!report) return;
  const own = new Sheet([]);
  measureSaved(gpus, report, own, spec);
  const models = new Map(
    own.measurements.flatMap(({ id, part, value }) => (id === "gpu.model" ? [[part, String(value)]] : [])),
  );
  for (const one of own.measurements) {
    const isVersion = PINNABLE.some(([id]) => id === one.id);
    if (!isVersion || one.value !== null)
      sheet.measurements.push(isVersion ? { ...one, like: models.get(one.part) } : one);
  }
  if (report.driverVersion && report.gpus.length) sheet.add("driver.version", report.driverVersion);
}

/** Which adapters are rails is not known, but with a rail for each GPU, each GPU must be near some adapter. */
function addNicPaths(sheet: Sheet, { gpus, nicNames }: Topo, spec: Spec | undefined): void {
  if (!spec || !nicNames.length || (railCount(spec) ?? 0) < gpuCount(spec)) return;
  const paths = gpus.map(({ toNics }) => nearestPath(toNics));
  const showsNoSwitch = spec.traits.pciePeers && !paths.some((path) => path === "PIX" || path === "PXB");
  if (showsNoSwitch)
    sheet.add(UNREAD, "the paths to the adapters", {
      note: "No GPU shares a PCIe switch with an adapter. A virtual machine shows this; on bare metal it is a fault.",
    });
  else for (const [index, path] of paths.entries()) sheet.add("topo.nic-path", path, { part: `GPU ${index}` });
}

function measureTopo(sheet: Sheet, text: string, spec: Spec | undefined): void {
  const probe = /\bOK += Status|\sOK\s/.test(text) ? peerSupport : gpuPaths;
  const matrix = parseSaved(probe, sheet, text, spec);
  if (!matrix) return;
  sheet.add("gpu.count", matrix.gpus.length);
  measureSaved(probe, matrix, sheet, spec);
  addNicPaths(sheet, matrix, spec);
}

/** Over PCIe, pairs differ by their path, which is not known here. So a pair is like the same pair of other hosts only. */
function keepPairsApart({ measurements }: Sheet, spec: Spec | undefined): void {
  if (!spec || hasNvlink(spec)) return;
  for (const one of measurements) if (one.subject?.kind === "pair") one.like = `${one.like} ${one.part}`;
}

const UNREAD_RULE: Rule = {
  id: UNREAD,
  title: "Part of the output is not judged",
  parts: 0,
  speaksForItself: true,
  severity: "warn",
  universal: true,
  limit: none("the ladder's rules"),
  remedy: "",
};

const READ_TESTS = PEER_COPY_TESTS.filter((name) => name.includes("write")).map((name) =>
  name.replace("write", "read"),
);

function measureNvbandwidth(sheet: Sheet, text: string, spec: Spec | undefined): void {
  const report = readNvbandwidth(sheet, text);
  const named = (names: string[]): Nvbandwidth => ({
    ...report,
    tests: report.tests.filter(({ name }) => names.includes(name)),
  });
  measureHostCopies(sheet, report, []);
  measurePeerCopies(sheet, named(PEER_COPY_TESTS), [], []);
  measurePeerCopies(sheet, named(READ_TESTS), [], [], "read");
  keepPairsApart(sheet, spec);
  const judged = [...HOST_COPY_TESTS, ...PEER_COPY_TESTS, ...READ_TESTS];
  const others = report.tests.flatMap(({ name, status }) => (judged.includes(name) || status === "Waived" ? [] : name));
  const note = `The limits are for ${judged.join(", ")}.`;
  if (others.length && !sheet.measurements.length)
    throw new Unreadable(`no limit is known for ${others.join(", ")}. ${note}`);
  if (others.length) sheet.add(UNREAD, others.join(", "), { note });
}

const MATRIX_ROW = /^[ \t]*\d+(?:[ \t]+(?:\d+\.\d\d|N\/A)){2}/m;

export const SAVED_TOOLS: Record<string, SavedTool> = {
  "nvidia-smi": {
    gates: gatesOf(gpus),
    opener: /<nvidia_smi_log>/,
    body: /<\/(?:gpu|nvidia_smi_log)>/,
    measure: measureSmi,
  },
  nvlink: {
    ...asProbed(nvlinks),
    needsProfile: true,
    opener: /^[ \t]*GPU (\d+): /m,
    body: /^[ \t]*Link \d+: /m,
  },
  topo: {
    gates: [topo, nvidiaSmi],
    needsProfile: true,
    opener: /^[ \t]*GPU0[ \t]+(?![ \t]|X\s)/m,
    body: /^[ \t]*GPU\d+[ \t]+(?:X|NV\d+|[A-Z]{2,4})\s/m,
    measure: measureTopo,
    extra: () => [UNREAD_RULE],
  },
  ibstat: {
    gates: gatesOf(railStates),
    partial: true,
    needsProfile: true,
    anyExit: true,
    opener: /^[ \t]*(?:CA:?|ibpanic: .{0,80} device) '([^'\n]+)'/m,
    body: /^[ \t]*(?:State|Physical state|Rate): /m,
    measure: measureSavedIbstat,
    extra: savedIbstatRules,
  },
  mlxlink: {
    gates: [links, ibstat],
    partial: true,
    // A report can come with an error for one of its sections.
    anyExit: true,
    opener: /\{\s{0,40}"result"|^[ \t]*(Operational Info|Module Info)[ \t]*$/m,
    body: /Vendor Serial Number|Effective Physical BER/,
    measure: measureSavedLink,
    extra: () => [
      UNREAD_RULE,
      {
        id: "link.state",
        title: "Link state",
        parts: 0,
        universal: true,
        limit: oneOf(["Active"], "a link that is down has no error rate"),
        remedy: "Reseat or replace the cable and its transceivers, and check the leaf's port.",
      },
    ],
  },
  ibnetdiscover: {
    gates: [fabric],
    opener: /^# Topology file: /m,
    unlabelled: /^#\r?\n# Topology file: /,
    prints: /^(?:[[#]|\w+=|(?:Switch|Ca)\s)/,
    body: /^(?:Switch|Ca)\s+\d+ "[SH]-|^\[\d+\]\S*\s+"[SH]-/m,
    measure: measureSavedScan,
  },
  "ib-write-bw": {
    gates: [rdma, links],
    partial: true,
    needsProfile: true,
    opener: /(initializing CUDA(?=\s+(?:Finding|Listing))|RDMA_Write \w* ?BW Test|#bytes +#iterations +BW|"test_info")/,
    body: /^[ \t]*\d+[ \t]+\d+[ \t]+\d+\.\d\d[ \t]+\d+\.\d\d\s|"?BW_average"?:/m,
    measure: measureSavedWrite,
    extra: () => [UNREAD_RULE],
  },
  "device-query": {
    gates: [deviceQuery],
    opener: /(CUDA Device Query)|Detected \d+ CUDA/,
    body: /^[ \t]*(?:Device \d+: "|> Peer access from)/m,
    measure: (sheet, text) => measureDeviceQuery(sheet, text, []),
  },
  "bandwidth-test": {
    gates: [bandwidth],
    partial: true,
    needsProfile: true,
    // One host's file holds a run for each GPU, and perhaps for each direction.
    opener: /\[CUDA Bandwidth Test\](?:[\s\S]{0,200}?Device (\d+)[\s\S]{0,200}?(\w+ to \w+|[HD]2[HD]))?/,
    body: /^[ \t]*(?:\d+[ \t]+\d+\.\d+[ \t]*$|bandwidthTest-[HD]2|Result = )/m,
    measure(sheet, text) {
      measureBandwidthTest(sheet, text, []);
      // A run in one direction only says nothing of the other.
      const read = sheet.measurements.filter(({ value }) => value !== null);
      sheet.measurements.splice(0, sheet.measurements.length, ...read);
    },
  },
  nvbandwidth: {
    gates: [bandwidth, p2p],
    partial: true,
    needsProfile: true,
    opener: /\{\s{0,40}"nvbandwidth"|nvbandwidth Version: |Running (\w+)\./,
    body: new RegExp(`${MATRIX_ROW.source}|"bandwidth_matrix"`, "m"),
    measure: measureNvbandwidth,
    extra: () => [UNREAD_RULE],
  },
  p2p: {
    gates: [p2p],
    needsProfile: true,
    opener: /\[P2P \(Peer-to-Peer\)|^[ \t]*((?:P2P|Unidirectional|Bidirectional)\b.{0,80} Matrix)/m,
    body: MATRIX_ROW,
    measure(sheet, text, spec) {
      measureP2pTest(sheet, text, [], []);
      keepPairsApart(sheet, spec);
    },
  },
  nccl: {
    gates: [nccl1node, nccl2node, ncclUnit],
    partial: true,
    sharedJob: isOneJob,
    opener: JOB_START,
    body: /^\S+:\d+:\d+ \[\d+\] .*NCCL (?:INFO|WARN)|^[ \t]*\d+[ \t]+\d+[ \t]+(?:float|half|bfloat16)\b/m,
    measure: measureSavedNccl,
    extra: () => [CHECKED_RULE],
  },
  "kernel-log": {
    ...asProbed(kernelLog),
    body: /^\[(?: *\d+\.\d+|\w{3} \w{3} [^\]]{1,30})\] |\bkernel: |NVRM: /m,
    prints:
      /^(?!(?:dmesg|journalctl|sudo|-?(?:ba)?sh|ssh|srun|slurmstepd|error|cat|grep|\.\/\S+): |Connection |Host key |Segmentation |Error[: ]|Failed to |NodeAccess denied)/,
  },
  dcgm: {
    gates: [dcgm({ level: 1, deadline: "1h" })],
    opener: /\{\s{0,40}"DCGM (?:GPU )?Diagnostic"|(?:\+[-+]{9,200}\s{1,20})?\| Diagnostic +\| Result /,
    body: /\| +(?:GPU ?\d+: )?(?:Pass|Fail|Warn)|"status" ?:/,
    measure: (sheet, text, spec) => measureDcgm(sheet, text, [], spec ? gpuCount(spec) : 0),
  },
  "gpu-burn": {
    gates: [soak],
    opener: /^Burning for \d+ seconds|^Using compare file|^Run length not specified/m,
    body: /% +proc'd: |^\s*GPU \d+: (?:OK|FAULTY)/m,
    partial: true,
    measure: (sheet, text, spec) => measureGpuBurn(sheet, text, [], spec ? gpuCount(spec) : 0),
  },
};
