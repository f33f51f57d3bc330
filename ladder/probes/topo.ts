import { nearestPath, parseTopo, type Topo } from "../../parsers/topo.ts";
import { distinct } from "../collections.ts";
import { hasNvlink } from "../inventory/plan.ts";
import { pairOf, pairsBelow } from "../model/subject.ts";
import { type Port, portPart, smiPart } from "./facts.ts";
import { type Found, identity, onBareMetal, type Probe, type ReadNode, state } from "./probe.ts";
import { portsOf } from "./rails.ts";
import type { Sheet } from "./sheet.ts";
import { addSmiFailures, smiCall } from "./smi-failures.ts";

const atRest = { compared: "between runs" } as const;

function parseMatrix(text: string, { sheet }: { sheet: Sheet }): Topo | undefined {
  return addSmiFailures(sheet, text) ? undefined : parseTopo(text);
}

/** Both directions of each GPU pair as one measurement. */
function ofEachPair({ gpus: rows }: Topo, { facts }: ReadNode): Found[] {
  return pairsBelow(rows.length).map(([a, b]) => ({
    value: distinct([rows[a]?.toGpus[b], rows[b]?.toGpus[a]]).join("/"),
    part: pairOf(smiPart(facts.gpus, a), smiPart(facts.gpus, b)),
  }));
}

/** The path from a rail to each GPU. */
function pathsOf({ adapter, physical }: Port, { gpus: rows, nicNames }: Topo): string[] {
  const column = nicNames.findIndex((name) => name === adapter || name === physical?.adapter);
  return rows.map(({ toNics }) => toNics[column] ?? "");
}

function nicPaths(matrix: Topo, { rails, facts }: ReadNode): Found[] {
  const ports = portsOf(rails);
  const fromRails = ports.map((port) => {
    const value = nearestPath(pathsOf(port, matrix));
    return { value, part: portPart(port), note: value ? undefined : "`nvidia-smi topo -m` does not list the adapter" };
  });
  // With a rail for every GPU, each GPU must be near one too: eight good rails could all sit beside four GPUs.
  const fromGpus = (ports.length >= matrix.gpus.length && matrix.nicNames.length ? matrix.gpus : []).map(
    (_, index) => ({
      value: nearestPath(ports.map((port) => pathsOf(port, matrix)[index] ?? "")),
      part: smiPart(facts.gpus, index),
    }),
  );
  return [...fromRails, ...fromGpus];
}

export const NEAREST_GPU = "topo.nearest-gpu";
export const GPU_PATH = "topo.gpu-path";

export const gpuPaths: Probe<Topo> = {
  name: "topo -m",
  ...smiCall(() => "topo -m"),
  parse: parseMatrix,
  measurements: {
    [GPU_PATH]: state("Path between GPUs", ofEachPair, atRest),
    "topo.nic-path": identity("Path between rail and GPU", onBareMetal(nicPaths), { compared: "never" }),
    [NEAREST_GPU]: identity(
      "GPU nearest to a rail",
      (matrix, { rails, facts }) =>
        portsOf(rails).flatMap((port) => {
          const paths = pathsOf(port, matrix);
          const nearest = facts.gpus[paths.indexOf(nearestPath(paths) ?? "none")];
          return nearest ? { value: nearest.pci, part: portPart(port) } : [];
        }),
      { compared: "never", occasional: true },
    ),
  },
};

export const peerSupport: Probe<Topo> = {
  name: "topo -p2p",
  ...smiCall((spec) => `topo -p2p ${hasNvlink(spec) ? "n" : "r"}`),
  parse: parseMatrix,
  measurements: { "topo.p2p": state("Peer support", ofEachPair, atRest) },
};
