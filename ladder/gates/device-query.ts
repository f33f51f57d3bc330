import { parseDeviceQuery } from "../../parsers/device-query.ts";
import { gpuCount } from "../inventory/plan.ts";
import { TOOL_FAULT } from "../model/events.ts";
import { oneOf } from "../model/rule.ts";
import { type Part, pairOf, pairsBelow } from "../model/subject.ts";
import { addCudaError } from "../probes/cuda-fault.ts";
import { cudaPart, type Gpu, gpuPart } from "../probes/facts.ts";
import type { Sheet } from "../probes/sheet.ts";
import { gpuQuery, tool } from "../probes/target.ts";
import { peerPathRemedy } from "../rules/nvlink.ts";
import { floor, ordered } from "../rules/ordered.ts";
import { INSIDE_THE_NODE, type NodeGate } from "./gate.ts";

export function measureDeviceQuery(sheet: Sheet, text: string, gpus: Gpu[]): void {
  const { error, result, devices, peerAccess } = parseDeviceQuery(text);
  if (error) {
    addCudaError(sheet, error);
    return;
  }
  if (result !== "PASS" || !devices.length)
    sheet.add(TOOL_FAULT, devices.length ? `Result = ${result}` : "CUDA sees no GPU");
  const parts = devices.map(({ index, pci }) => cudaPart(gpus, index, pci));
  const unseen = gpus.map(gpuPart).filter(({ address }) => !parts.some((part) => part.address === address));
  sheet.add("cuda.count", devices.length, { part: unseen.map(({ label }) => label).join(", ") || undefined });
  for (const [index, device] of devices.entries()) {
    const part = parts[index];
    sheet.add("cuda.model", device.name, { part });
    sheet.add("cuda.capability", device.computeCapability, { part });
    sheet.add("cuda.sms", device.multiprocessors, { part });
  }
  for (const [a, b] of pairsBelow(devices.length)) {
    const both = peerAccess.filter(({ from, to }) => (from === a && to === b) || (from === b && to === a));
    const allowed = both.every((access) => access.allowed) ? "yes" : "no";
    sheet.add("cuda.peer-access", both.length ? allowed : null, { part: pairOf(parts[a] as Part, parts[b] as Part) });
  }
}

/** deviceQuery prints PASS with any number of GPUs, so only its values count. */
export const deviceQuery: NodeGate = {
  kind: "node",
  id: "device-query",
  title: "CUDA devices",
  usesCuda: true,
  dependsOn: INSIDE_THE_NODE,
  tools: () => [["deviceQuery"]],
  method: () => ["deviceQuery"],
  commands: (node) => [gpuQuery(node, "deviceQuery", tool(node, "deviceQuery"))],
  measure: (sheet, { facts }) => sheet.read("deviceQuery", (text) => measureDeviceQuery(sheet, text, facts.gpus)),

  rules(spec) {
    const parts = gpuCount(spec);
    const remedy = "Check the delivery against the order, and the node's profile.";
    return [
      {
        ...ordered(spec, "gpu.count"),
        id: "cuda.count",
        title: "GPUs that CUDA sees",
        headline: true,
        remedy: "Check this user's access to /dev/nvidia*, and the kernel log.",
      },
      { ...ordered(spec, "gpu.model"), id: "cuda.model", title: "GPU model in CUDA", kind: "identity", parts, remedy },
      { ...ordered(spec, "cuda.capability"), title: "Compute capability", kind: "identity", parts, remedy },
      { ...floor(spec, "cuda.sms", "SMs"), title: "Multiprocessors", kind: "identity", parts, remedy },
      {
        id: "cuda.peer-access",
        title: "Peer access",
        parts: pairsBelow(parts).length,
        limit: oneOf(["yes"], "collectives copy directly between GPUs"),
        remedy: peerPathRemedy(spec),
      },
    ];
  },
};
