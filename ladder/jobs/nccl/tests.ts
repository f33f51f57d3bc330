import { gpuCount, type Policy, railCount, type Spec } from "../../inventory/plan.ts";
import { HIDDEN, isPublicSetting } from "../../inventory/private-text.ts";
import type { ToolName } from "../../inventory/schemas/inventory.ts";
import type { Variable } from "../../inventory/schemas/keys.ts";
import type { NumberLimitId } from "../../inventory/schemas/profile.ts";

/** One way of running an nccl-tests binary. */
export interface NcclTest {
  id: string;
  title: string;
  binary: ToolName;
  /** The check that its busbw feeds. */
  check: NumberLimitId;
  processesPerHost: number;
  gpusPerProcess: number;
  minBytes: number;
  maxBytes: number;
  env: Record<string, string>;
  /** What its traffic between hosts must cross. */
  path: "local" | "rails" | "nvlink";
  /** Whether its network channels must use GPUDirect. */
  gpuDirect?: "due" | "where possible";
  /** NCCL may leave some rails unused. */
  mayLeaveRails?: boolean;
  /** How many groups run side by side, each with one GPU of every host. Then the slowest is what is timed. */
  splitInto?: number;
  /** Busbw times this is what one rail carried. */
  perRail?: number;
  /** The position of the one rail that it uses. */
  onlyRail?: number;
  /** Neighbours in the ring are put on different leaves, so that it crosses the spine. */
  interleaved?: boolean;
  /** It runs its largest size this often, in place of a sweep. */
  turns?: number;
}

export const TIMED_ITERATIONS = 20;

/** A loop is a sweep over sizes that hardly differ, which every release of nccl-tests can run. */
const TURN_BYTES = 2 ** 16;

export function testArguments({ minBytes, maxBytes, gpusPerProcess, splitInto, turns }: NcclTest): (string | number)[] {
  return [
    ...["-b", turns ? maxBytes - (turns - 1) * TURN_BYTES : minBytes, "-e", maxBytes],
    ...(turns ? ["-i", TURN_BYTES] : ["-f", 2]),
    ...["-g", gpusPerProcess, "-w", 5, "-n", TIMED_ITERATIONS, "-c", 1],
    ...(splitInto ? ["-a", 3] : []),
  ];
}

/** The site's settings cannot change what a test is, or turn off its evidence. A loop's log would fill the disk. */
export function testEnv(test: NcclTest, { nccl }: Policy): Record<string, Variable> {
  return { ...nccl.env, ...test.env, NCCL_DEBUG: test.turns ? "WARN" : "INFO", NCCL_DEBUG_SUBSYS: "INIT,NET,ENV" };
}

function allReduce(spec: Spec): Omit<NcclTest, "id" | "title" | "check"> {
  const sizes = { minBytes: 2 ** 16, maxBytes: spec.traits.messageGiB * 2 ** 30 };
  return {
    binary: "all_reduce_perf",
    processesPerHost: gpuCount(spec),
    gpusPerProcess: 1,
    ...sizes,
    env: {},
    path: "nvlink",
  };
}

/** Under Ring, busbw is the traffic through the NICs. Inside an NVLink domain no NIC would be used at all. */
function ring(spec: Spec): Omit<NcclTest, "id" | "title" | "check"> {
  const env = { NCCL_ALGO: "Ring", ...(spec.traits.multiNodeNvlink ? { NCCL_MNNVL_ENABLE: "0" } : {}) };
  // Without NVLink, NCCL's ring takes the adapters that suit it, and may leave the node from a GPU that is far from them.
  const proof = spec.traits.railsOneByOne ? { mayLeaveRails: true } : ({ gpuDirect: "due" } as const);
  return { ...allReduce(spec), ...proof, env, path: "rails" };
}

export function singleNodeTest(spec: Spec): NcclTest {
  const alone = { processesPerHost: 1, gpusPerProcess: gpuCount(spec), path: "local" } as const;
  return { ...allReduce(spec), ...alone, id: "node", title: "all_reduce", check: "nccl.node-busbw" };
}

function nvlinkTests(spec: Spec, check: NumberLimitId): NcclTest[] {
  return spec.traits.multiNodeNvlink
    ? [{ ...allReduce(spec), id: "nvlink", title: "all_reduce over NVLink", check, env: { NCCL_MNNVL_ENABLE: "1" } }]
    : [];
}

function overRails(spec: Spec, tests: NcclTest[]): NcclTest[] {
  return railCount(spec) === 0 ? [] : tests;
}

export function pairTests(spec: Spec): NcclTest[] {
  const gpus = gpuCount(spec);
  const base = ring(spec);
  const mask: Record<string, string> = Number.isInteger(Math.log2(gpus))
    ? { NCCL_TESTS_SPLIT_MASK: `0x${(gpus - 1).toString(16)}` }
    : { NCCL_TESTS_SPLIT: `MOD ${gpus}` };
  const perRail = gpus / (railCount(spec) || gpus);
  const split: NcclTest = {
    ...base,
    id: "rails",
    title: "all_reduce, each rail apart",
    check: "nccl.rail-busbw",
    env: { ...base.env, ...mask },
    splitInto: gpus,
    perRail,
    // Where GPUs outnumber rails and each must use one itself, the far ones go through host memory by design.
    gpuDirect: perRail > 1 ? undefined : "due",
    minBytes: base.maxBytes / 4,
  };
  const oneByOne = Array.from({ length: railCount(spec) ?? 0 }, (_, position) => ({
    ...railTest(spec, position),
    id: `adapter-${position + 1}`,
  }));
  return [
    ...overRails(spec, [
      { ...base, id: "ring", title: "all_reduce, Ring", check: "nccl.pair-busbw" },
      ...(spec.traits.railsOneByOne ? oneByOne : [split]),
    ]),
    ...nvlinkTests(spec, "nccl.pair-nvlink-busbw"),
  ];
}

/** A few bytes in the way of a real job, to see that one starts. */
export function trialTest(spec: Spec): NcclTest {
  const [first = singleNodeTest(spec)] = pairTests(spec);
  return { ...first, id: "trial", title: "all_reduce of a few bytes", minBytes: 1024, maxBytes: 1024 };
}

/** One rail alone, from the GPU that is nearest to it. */
export function railTest(spec: Spec, position: number): NcclTest {
  const base = ring(spec);
  const alone = { processesPerHost: 1, onlyRail: position, minBytes: base.maxBytes / 4 };
  return {
    ...base,
    ...alone,
    gpuDirect: base.gpuDirect ?? "where possible",
    mayLeaveRails: false,
    id: `rail-${position + 1}`,
    title: `all_reduce, rail ${position + 1} alone`,
    check: "nccl.rail-busbw",
  };
}

export function unitTests(spec: Spec, { nccl }: Policy): NcclTest[] {
  const base = ring(spec);
  const others = nccl.collectives.map((name): NcclTest => {
    const { NCCL_ALGO: _, ...anyAlgorithm } = base.env;
    // These divide the buffer among the ranks, so they start larger.
    const own = { binary: `${name}_perf`, check: `nccl.${name}-busbw`, minBytes: 2 ** 24 } as const;
    return { ...base, ...own, id: name, title: name, env: name === "alltoall" ? anyAlgorithm : base.env };
  });
  return [
    ...overRails(spec, [
      { ...base, id: "in-order", title: "all_reduce, hosts in order", check: "nccl.unit-busbw" },
      {
        ...base,
        id: "interleaved",
        title: "all_reduce, hosts interleaved",
        check: "nccl.unit-busbw",
        interleaved: true,
      },
      ...others,
    ]),
    ...nvlinkTests(spec, "nccl.unit-nvlink-busbw"),
  ];
}

/** A test as a report shows it. */
export function commandLine(test: NcclTest, { nccl }: Policy): string {
  const settings = Object.entries({ ...nccl.env, ...test.env }).map(
    ([name, value]) => `${name}=${isPublicSetting(name, value) ? value : HIDDEN}`,
  );
  return [...settings, test.binary, ...testArguments(test)].join(" ");
}
