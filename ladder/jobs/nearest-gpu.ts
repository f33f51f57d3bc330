import { subjectKey } from "../model/subject.ts";
import { cudaOrder, type Port, portPart } from "../probes/facts.ts";
import type { Target } from "../probes/target.ts";
import { NEAREST_GPU } from "../probes/topo.ts";

/** The CUDA index of the GPU nearest to the rail at this position. */
export function gpuForRail(host: Target, rail: Port | undefined, position: number): number {
  const inOrder = cudaOrder(host.facts.gpus);
  const key = rail && subjectKey({ subject: portPart(rail) });
  const nearest = host.measurements.find((one) => one.id === NEAREST_GPU && subjectKey(one) === key);
  const index = inOrder.findIndex((gpu) => gpu.pci === (nearest?.value ?? rail?.nearGpu?.pci));
  return index >= 0 ? index : Math.floor((position * inOrder.length) / host.rails.length);
}
