import type { Neighbour } from "../../parsers/smpquery.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import { type Part, partAt } from "../model/subject.ts";

export interface Gpu {
  pci: string;
  /** nvidia-smi's index, which may change at each boot. */
  index: number;
  numaNode: number | null;
}

export interface Port {
  pci: string;
  adapter: string;
  number: number;
  psid: string | null;
  active: boolean;
  rateGbps: number | null;
  linkLayer: string | null;
  leaf?: Neighbour;
  /** On RoCE: its network interface, and the indexes of its routable RoCE v2 addresses, those of IPv4 first. */
  roce?: { interface?: string; gids: number[] };
  /** For a virtual function: the physical one, which has the link, and its adapter if it shows as one. */
  physical?: { pci: string; adapter?: string };
  /** The GPU on its PCIe switch, and how many bridges the two have in common. */
  nearGpu?: { pci: string; bridges: number };
}

export interface Address {
  interface: string;
  /** As 192.0.2.7/24. */
  cidr: string;
  /** The login came in by it, or else the default route leaves by it. */
  role?: "login" | "default route";
}

/** What later gates need to know about a node in order to address it. It is read at the start of every run. */
export interface Facts {
  hostname: string;
  home: string;
  bootId: string;
  hypervisor: boolean;
  /** In nvidia-smi's order. */
  gpus: Gpu[];
  ports: Port[];
  tools: Partial<Record<ToolName, { path: string; sha256: string }>>;
  /** Where the inventory's folder of tools was copied to. */
  toolsFolder?: string;
  /** NCCL settings of the node itself, as NAME=VALUE. */
  ncclSettings: string[];
  addresses?: Address[];
  /** Of the load image, where load runs in one. */
  imageDigest?: string;
  /** Where Open MPI is installed, if not with the system. */
  mpiPrefix?: string;
  /** The options of ib_write_bw that tell what it was built with. */
  perftestOptions?: string[];
  /** The multi-node NVLink domain: cluster UUID and clique. */
  nvlinkDomain?: string;
}

export function noFacts(): Facts {
  return { hostname: "", home: "", bootId: "", hypervisor: false, gpus: [], ports: [], tools: {}, ncclSettings: [] };
}

export function gpuPart({ index, pci }: Pick<Gpu, "index" | "pci">): Part {
  return partAt(pci, `GPU ${index} (${pci})`);
}

/** The GPU with this nvidia-smi index. */
export function smiPart(gpus: Gpu[], index: number): Part {
  const gpu = gpus[index];
  return gpu ? gpuPart(gpu) : { kind: "part", label: `GPU ${index}` };
}

/** The GPU at this address, or else whatever `name` says is there. */
export function devicePart(gpus: Gpu[], pci: string, name = "GPU"): Part {
  const gpu = gpus.find((known) => known.pci === pci);
  return gpu ? gpuPart(gpu) : partAt(pci, `${name} ${pci}`);
}

/** The order in which CUDA programs number the GPUs, since every command sets CUDA_DEVICE_ORDER=PCI_BUS_ID. */
export function cudaOrder(gpus: Gpu[]): Gpu[] {
  return gpus.toSorted((a, b) => (a.pci < b.pci ? -1 : 1));
}

/** A CUDA program's GPU: by the address that it printed if it did, or else by its index. */
export function cudaPart(gpus: Gpu[], index: number, pci?: string | null): Part {
  const gpu = pci ? (gpus.find((known) => known.pci === pci) ?? { index, pci }) : cudaOrder(gpus)[index];
  return gpu ? gpuPart(gpu) : smiPart([], index);
}

export function withPort(name: string, port: Pick<Port, "number">): string {
  return port.number === 1 ? name : `${name}:${port.number}`;
}

/** The two ways in which the inventory can name a port: by address, and by adapter. */
export function portNames(port: Port): [string, string] {
  return [withPort(port.pci, port), withPort(port.adapter, port)];
}

/** ADAPTER:NUMBER of the port that holds the cable. */
export function physicalPort(port: Port): string {
  return `${physicalAdapter(port)}:${port.number}`;
}

/** The adapter that holds the cable. */
export function physicalAdapter({ adapter, physical }: Port): string {
  return physical?.adapter ?? adapter;
}

export function portPart(port: Port): Part {
  return { ...partAt(port.pci, portLabel(port)), ...(port.number > 1 && { port: port.number }) };
}

export function portLabel(port: Port): string {
  // Saved output does not tell the address.
  return `${withPort(port.adapter, port)}${port.pci && ` (${port.pci})`}`;
}
