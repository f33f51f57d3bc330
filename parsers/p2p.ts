import { type CudaError, findCudaError } from "./cuda-error.ts";
import { pciFromNumbers } from "./pci.ts";
import { lines, sections, Unreadable, unreadable, words } from "./text.ts";

const MATRICES = {
  connectivity: /^P2P Connectivity Matrix/,
  oneWayDisabled: /^Unidirectional P2P=Disabled Bandwidth/,
  oneWay: /^Unidirectional P2P=Enabled Bandwidth (\(P2P Writes\) )?Matrix/,
  twoWayDisabled: /^Bidirectional P2P=Disabled Bandwidth/,
  twoWay: /^Bidirectional P2P=Enabled Bandwidth/,
  latencyDisabled: /^P2P=Disabled Latency/,
  latency: /^P2P=Enabled Latency (\(P2P Writes\) )?Matrix/,
};

export interface P2p {
  devices: { index: number; pci: string }[];
  /** Pairs without peer access. Their cells are filled all the same, by copies through the host. */
  denied: [number, number][];
  /** GB/s, or microseconds as the GPU sees them. The diagonal is local memory. */
  matrices: Partial<Record<keyof typeof MATRICES, number[][]>>;
  error: CudaError | null;
}

/** p2pBandwidthLatencyTest, whole or as the single matrices that people paste. */
export function parseP2p(text: string): P2p {
  const all = lines(text);
  const error = findCudaError(all);
  const matrices: P2p["matrices"] = {};
  for (const { head, body } of error ? [] : sections(all, /^(P2P|Unidirectional|Bidirectional)\b.* Matrix.*/)) {
    const name = Object.entries(MATRICES).find(([, heading]) => heading.test(head[0]))?.[0];
    if (name) matrices[name as keyof typeof MATRICES] = readMatrix(head[0], body);
  }
  if (!error && !Object.keys(matrices).length) throw unreadable("p2pBandwidthLatencyTest", text);
  const whole = all.some((line) => line.startsWith("[P2P (Peer-to-Peer)"));
  if (!error && whole && !matrices.latency)
    throw new Unreadable("could not read p2pBandwidthLatencyTest: it is cut off");
  const devices: P2p["devices"] = [];
  const denied: P2p["denied"] = [];
  for (const line of all) {
    const device = /^Device: (\d+), .*pciBusID: (\w+), pciDeviceID: (\w+), pciDomainID: ?(\w+)/.exec(line);
    const hex = (index: number): number => Number.parseInt(device?.[index] ?? "", 16);
    if (device) devices.push({ index: Number(device[1]), pci: pciFromNumbers(hex(4), hex(2), hex(3)) });
    const refusal = /^Device=(\d+) CANNOT Access Peer Device=(\d+)/.exec(line);
    if (refusal) denied.push([Number(refusal[1]), Number(refusal[2])]);
  }
  return { devices, denied, matrices, error };
}

/** Wide numbers break the columns, so rows are split on white space. Measured cells always have two decimals. */
function readMatrix(heading: string, [header = "", ...rows]: string[]): number[][] {
  const size = words(header).length - 1;
  const cell = heading.includes("Connectivity") ? /^[01]$/ : /^\d+\.\d\d$/;
  const cutOff = new Unreadable(`could not read p2pBandwidthLatencyTest: "${heading}" is cut off`);
  if (size < 1 || !/^(D\\D|GPU)\s/.test(header)) throw cutOff;
  return Array.from({ length: size }, (_, index) => {
    const [name, ...cells] = words(rows[index] ?? "");
    if (name !== String(index) || cells.length !== size || !cells.every((value) => cell.test(value))) throw cutOff;
    return cells.map(Number);
  });
}
