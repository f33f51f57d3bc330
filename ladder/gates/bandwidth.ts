import { largestCopyGBps, parseBandwidthTest } from "../../parsers/bandwidth-test.ts";
import type { Nvbandwidth } from "../../parsers/nvbandwidth.ts";
import { Unreadable } from "../../parsers/text.ts";
import { gpuCount } from "../inventory/plan.ts";
import type { Rule } from "../model/rule.ts";
import { addCudaError } from "../probes/cuda-fault.ts";
import { cudaOrder, cudaPart, type Gpu } from "../probes/facts.ts";
import { nvbandwidthCommand, nvbandwidthLine, readNvbandwidth, standsIn } from "../probes/nvbandwidth.ts";
import type { Sheet } from "../probes/sheet.ts";
import { benchmark, tool } from "../probes/target.ts";
import { floor } from "../rules/ordered.ts";
import { INSIDE_THE_NODE, type NodeGate } from "./gate.ts";

const COPIES = [
  { id: "copy.host-to-device", title: "Host to GPU copy", direction: "h2d", test: "host_to_device_memcpy_ce" },
  { id: "copy.device-to-host", title: "GPU to host copy", direction: "d2h", test: "device_to_host_memcpy_ce" },
] as const;

const COPY_OPTIONS = "--memory=pinned --htod --dtoh";

export const HOST_COPY_TESTS: string[] = COPIES.map(({ test }) => test);

/** `asked` is the index that was passed: given one that is out of range, bandwidthTest measures GPU 0 and passes. */
export function measureBandwidthTest(sheet: Sheet, text: string, gpus: Gpu[], asked?: number): void {
  for (const run of parseBandwidthTest(text)) {
    const index = run.devices[0]?.index;
    const part = cudaPart(gpus, asked ?? index ?? 0);
    if (run.error) {
      addCudaError(sheet, run.error, part);
      continue;
    }
    if (run.cumulative)
      throw new Unreadable("could not read one GPU's bandwidth: --device=all prints a sum, which hides a slow GPU");
    if (run.result !== "PASS")
      throw new Unreadable(`could not read bandwidthTest: ${run.result ? "it reports FAIL" : "it is cut off"}`);
    if (asked !== undefined && index !== asked)
      throw new Unreadable(`bandwidthTest measured device ${index}, not ${asked}`);
    for (const { id, direction } of COPIES)
      sheet.add(id, largestCopyGBps(run, direction), { part, like: "bandwidthTest" });
  }
}

export function measureHostCopies(sheet: Sheet, { tests, devices }: Nvbandwidth, gpus: Gpu[]): void {
  for (const { id, test } of COPIES) {
    const rows = tests.find(({ name }) => name === test)?.matrix ?? [];
    for (const index of rows[0]?.keys() ?? []) {
      const cells = rows.map((row) => row[index] ?? Number.NaN);
      sheet.add(id, Math.min(...cells), { part: cudaPart(gpus, index, devices[index]), like: "nvbandwidth" });
    }
  }
}

/** bandwidthTest sets no affinity of its own, and a copy from the far socket is slower. */
function boundTo(numaNode: number | null, command: string): string {
  if (numaNode === null) return command;
  return `command -v numactl >/dev/null && exec numactl --cpunodebind=${numaNode} --membind=${numaNode} ${command}
read -r cpus <"$LADDER_ROOT/sys/devices/system/node/node${numaNode}/cpulist" && exec taskset -c "$cpus" ${command}
exec ${command}`;
}

/** Host copies, one GPU at a time. They also prove the PCIe generation, which may read lower while a link idles. */
export const bandwidth: NodeGate = {
  kind: "node",
  id: "bandwidth",
  title: "Host copy bandwidth",
  load: true,
  dependsOn: INSIDE_THE_NODE,
  tools: () => [["bandwidthTest", "nvbandwidth"]],
  method: (node) => [
    standsIn(node, "bandwidthTest") ? nvbandwidthLine(HOST_COPY_TESTS) : `bandwidthTest --device=N ${COPY_OPTIONS}`,
  ],

  commands(node) {
    if (standsIn(node, "bandwidthTest")) return [nvbandwidthCommand(node, HOST_COPY_TESTS)];
    return cudaOrder(node.facts.gpus).map(({ numaNode }, index) =>
      benchmark(
        node,
        `bandwidthTest ${index}`,
        boundTo(numaNode, `${tool(node, "bandwidthTest")} --device=${index} ${COPY_OPTIONS}`),
      ),
    );
  },

  measure(sheet, node) {
    const { gpus } = node.facts;
    if (standsIn(node, "bandwidthTest"))
      sheet.read("nvbandwidth", (text) => measureHostCopies(sheet, readNvbandwidth(sheet, text), gpus));
    else
      for (const index of gpus.keys())
        sheet.read(`bandwidthTest ${index}`, (text) => measureBandwidthTest(sheet, text, gpus, index));
  },

  rules: (spec) =>
    COPIES.map(
      ({ id, title }, index): Rule => ({
        ...floor(spec, id, "GB/s"),
        title,
        kind: "speed",
        parts: gpuCount(spec),
        peers: { percent: 10, outcome: "fail" },
        headline: index === 0,
        remedy: spec.notApplicable.includes("gpu.pcie-width")
          ? "Check this GPU's link to its processor (nvidia-smi c2c -s), and that processor's memory. Then power-cycle the node."
          : "Check this GPU's PCIe generation and width under load, and its socket's memory. Then reseat its board or riser.",
      }),
    ),
};
