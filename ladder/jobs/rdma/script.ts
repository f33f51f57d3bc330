// What each host of a pair runs: on every rail at once, a latency test and then a write in each direction.

import { numberLimit } from "../../inventory/plan.ts";
import type { RdmaSettings } from "../../inventory/schemas/gates.ts";
import { cudaOrder, type Port } from "../../probes/facts.ts";
import { gidOf, ncclNumber } from "../../probes/roce.ts";
import { type Target, toolPath } from "../../probes/target.ts";
import { quote, quoteAll, sideBySide } from "../../remote/shell.ts";
import { startUpAddresses } from "../launchers/interface.ts";
import { gpuForRail } from "../nearest-gpu.ts";

export interface WriteTest {
  id: string;
  title: string;
  memory: NonNullable<RdmaSettings["memory"]>;
  withLatency: boolean;
  /** A few bytes, to see that it starts. */
  isTrial?: true;
}

const SECONDS = 10;
export const WRITE_OPTIONS = ["-s", 2 ** 20, "-q", 4, "-D", SECONDS, "-F", "--report_gbits"];
/** It takes no GPU memory, and a timed run has no typical value. */
export const LATENCY_OPTIONS = ["-F", "-s", 8, "-n", 10_000];

const TRIAL_OPTIONS = ["-s", 1024, "-n", 100, "-F", "--report_gbits"];

const FIRST_PORT = 18_515;
/** For the other host's login, and for CUDA to start on every GPU at once. */
const WAIT_SECONDS = 60;

/**
 * A server waits for ever and a client tries once, so the one gets a deadline and the other tries again. A refused
 * connection does not use the server up, as a probe of its port would. `--foreground` keeps both in the batch's process
 * group, which is killed at its end.
 */
const RUN = `run() {
  name=$1 peer=$2 tries=0; shift 2
  while output=$(timeout --foreground -k 2 ${WAIT_SECONDS + SECONDS} "$@" $peer 2>&1); code=$?; [ -n "$peer" ]; do
    case $output in *"Couldn't connect to"*) [ $((tries += 1)) -lt ${WAIT_SECONDS * 5} ] || break ;; *) break ;; esac
    sleep 0.2
  done
  printf 'run %s %s exit %s\\n%s\\n' "$name" "\${peer:+sent}" "$code" "$output"
  return "$code"
}`;

/** The positions of the rails that are up on both hosts. */
export function sharedRails(hosts: Target[]): number[] {
  return [...(hosts[0]?.rails.keys() ?? [])].filter((at) => hosts.every(({ rails }) => rails[at]?.port?.active));
}

function portAt({ rails }: Target, position: number): Port {
  return rails[position]?.port as Port;
}

/** Without NVLink, a rail that shares no PCIe switch with a GPU is used through host memory. */
function reachesGpu(host: Target, position: number): boolean {
  return !host.spec.traits.railsOneByOne || !!portAt(host, position).nearGpu;
}

/** Both ends take the same way to GPU memory. ConnectX-8 on Grace has its full rate only over its direct path. */
function gpuOptions(host: Target, hosts: Target[], position: number): string[] {
  const all = (fits: (one: Target) => boolean | undefined): boolean => hosts.every(fits);
  const has = (option: string): boolean => all(({ facts }) => facts.perftestOptions?.includes(option));
  const isDirect =
    host.spec.traits.multiNodeNvlink && (numberLimit(host.spec, "rail.rate") ?? 0) > 400 && has("--use_data_direct");
  const hasPeermem = all(({ measurements }) =>
    measurements.some(({ id, value }) => id === "driver.peermem" && value === "loaded"),
  );
  const gpu = cudaOrder(host.facts.gpus)[gpuForRail(host, portAt(host, position), position)];
  return [
    `--use_cuda_bus_id=${gpu?.pci}`,
    ...((isDirect || !hasPeermem) && has("--use_cuda_dmabuf") ? ["--use_cuda_dmabuf"] : []),
    ...(isDirect ? ["--use_data_direct"] : []),
  ];
}

/** The traffic goes as NCCL's would: from the same address, in the same class. */
function pathOptions(host: Target, port: Port): (string | number)[] {
  const [gid, trafficClass, level] = [
    gidOf(host, port),
    ncclNumber(host, "NCCL_IB_TC"),
    ncclNumber(host, "NCCL_IB_SL"),
  ];
  return [
    ...["-d", port.adapter, "-i", port.number],
    ...(port.roce && gid !== undefined ? ["-x", gid] : []),
    ...(port.roce && trafficClass ? [`--tclass=${trafficClass}`] : []),
    ...(level ? ["-S", level] : []),
  ];
}

/** Each run has a TCP port of its own, so a client never meets the server of another. A rail stops at its first failure. */
export function writeScript({ memory, withLatency, isTrial }: WriteTest, host: Target, hosts: Target[]): string {
  const side = hosts.indexOf(host);
  const peer = quote(startUpAddresses(hosts)[1 - side] as string);
  const rails = sharedRails(hosts).map((position) => {
    const intoGpu = memory === "gpu" && hosts.every((one) => reachesGpu(one, position));
    const write = [
      toolPath(host, "ib_write_bw"),
      ...(isTrial ? TRIAL_OPTIONS : WRITE_OPTIONS),
      ...(intoGpu ? gpuOptions(host, hosts, position) : []),
      ...(host.plan.rdma?.args ?? []).filter((word) => intoGpu || !/^--use_(cuda|data_direct)/.test(word)),
    ];
    const runs = [
      ...(withLatency
        ? [{ name: "latency", sender: 1, words: [toolPath(host, "ib_write_lat"), ...LATENCY_OPTIONS] }]
        : []),
      ...[1, 0].map((sender) => ({ name: "write", sender, words: write })),
    ];
    const steps = runs.map(({ name, sender, words }, index) => {
      const port = (host.plan.rdma?.port ?? FIRST_PORT) + index * host.rails.length + position;
      return `run '${position} ${name}' ${sender === side ? peer : "''"} ${quoteAll([...words, ...pathOptions(host, portAt(host, position)), "-p", port])}`;
    });
    return steps.join(" && ");
  });
  return `${RUN}\n${sideBySide(rails)}`;
}
