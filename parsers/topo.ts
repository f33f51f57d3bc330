import { lines, Unreadable, unreadable, words } from "./text.ts";

export interface TopoGpu {
  /** The path to each GPU, by index; "X" for itself. */
  toGpus: string[];
  /** The path to each adapter of `nicNames`. */
  toNics: string[];
  cpuAffinity: string | null;
  numaAffinity: string | null;
}

export interface Topo {
  gpus: TopoGpu[];
  nicNames: string[];
}

/** PCIe paths, nearest first. */
const PATHS = ["PIX", "PXB", "C2C", "PHB", "NODE", "SYS"];

export function nearestPath(paths: string[]): string | null {
  return PATHS.find((path) => paths.includes(path)) ?? null;
}

const CELL = /^(X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C|OK|NS|CNS|GNS|TNS|DR|U)$/;

/** `nvidia-smi topo -m` and `topo -p2p`. Split on white space: tabs do not survive being pasted. */
export function parseTopo(text: string): Topo {
  const all = lines(text);
  const top = all.findIndex((line) => /^GPU0(\s|$)/.test(line) && !/^GPU0\s+X(\s|$)/.test(line));
  if (top < 0) throw unreadable("the matrix of `nvidia-smi topo`", text);
  const columns = words((all[top] ?? "").split(/CPU\s+Affinity/)[0]?.trim() ?? "");
  const gpuCount = columns.filter((column) => /^GPU\d+$/.test(column)).length;
  const gpus = columns.slice(0, gpuCount).map((column, index) => {
    const [name, ...cells] = words(all[top + 1 + index] ?? "");
    const paths = cells.slice(0, columns.length);
    if (name !== column || paths.length < columns.length || paths[index] !== "X" || !paths.every((p) => CELL.test(p))) {
      throw new Unreadable(`could not read the matrix of \`nvidia-smi topo\`: the row of ${column} is cut off`);
    }
    return {
      toGpus: paths.slice(0, gpuCount),
      toNics: paths.slice(gpuCount),
      cpuAffinity: cells[columns.length] ?? null,
      numaAffinity: cells[columns.length + 1] ?? null,
    };
  });
  const legend = new Map(all.map((line) => /^(NIC\d+):\s+(\S+)$/.exec(line)).map((found) => [found?.[1], found?.[2]]));
  return { gpus, nicNames: columns.slice(gpuCount).map((column) => legend.get(column) ?? column) };
}
