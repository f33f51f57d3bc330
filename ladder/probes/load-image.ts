// Where load runs in an image of its own: what that image holds.

import { capture, lines, unreadable } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import { loadImageOf } from "../inventory/plan.ts";
import type { ToolName } from "../inventory/schemas/inventory.ts";
import type { Facts } from "./facts.ts";
import { host, loadedDriver, NCCL_SETTINGS_SCRIPT } from "./host.ts";
import { identity, type Probe } from "./probe.ts";
import { NOT_INSTALLED } from "./sheet.ts";
import { LIBRARIES_SCRIPT, versionsOf } from "./software.ts";
import { LOCATE, locate, tools } from "./tools.ts";

/** The programs that only look at a node. All others run with the load. */
const OF_THE_HOST: string[] = [
  "nvidia-smi",
  "ibstat",
  "mlxlink",
  "mstlink",
  "mlnx_qos",
  "ethtool",
  "ibnetdiscover",
  "ibqueryerrors",
  "sminfo",
  "srun",
] satisfies ToolName[];

interface Image extends Pick<Facts, "tools" | "mpiPrefix" | "ncclSettings"> {
  digest: string | null;
  cuda: string | null;
  nccl: string;
  /** The releases of CUDA that its copies of NCCL were built with. */
  ncclCudas: string[];
}

/** An image for running has no compiler, and then CUDA's runtime library or the image's own word tells its release. */
function readCuda(all: string[]): string | null {
  return (
    capture(all, /release [\d.]+, V([\d.]+)/) ??
    capture(all, /\/libcudart\.so\.(\d+\.[\d.]+)$/) ??
    capture(all, /^cuda (\d[\d.]*)/)
  );
}

/** The image is a way to measure, and no part of the node. Another one has gates run again by their recipes, and repairs nothing. */
const NO_PART = { compared: "never" } as const;

export const loadImage: Probe<Image> = {
  name: "load image",
  area: "software",
  place: "image",
  applies: ({ plan }) => !!loadImageOf(plan),
  script: (node) => `echo "image $LADDER_IMAGE_ID"; echo "cuda $CUDA_VERSION"
${NCCL_SETTINGS_SCRIPT}
${LOCATE}
${locate("nvcc", node.spec)} && "$found" --version
for library in $(${LIBRARIES_SCRIPT}) $(readlink -e "$LADDER_ROOT"/usr/local/cuda/lib64/libcudart.so.??); do
  echo "$library"
  case $library in */libnccl.*) grep -aoshm 1 'NCCL version [0-9.]*+cuda[0-9.]*' "$library" ;; esac
done
${tools.script?.(node)}`,
  parse(text, context) {
    const all = lines(text);
    if (!all.some((line) => /^image\b/.test(line))) throw unreadable("what the load image holds", text);
    const libraries = all.filter((line) => line.startsWith("/"));
    return {
      ...(tools.parse(text, context) as Pick<Facts, "tools" | "mpiPrefix">),
      ncclSettings: distinct(all.flatMap((line) => /^nccl:(.*)/.exec(line)?.[1] ?? [])).sort(),
      digest: capture(all, /^image .*?((?:sha256:)?[0-9a-f]{64})/),
      cuda: readCuda(all),
      nccl: versionsOf("nccl", libraries),
      ncclCudas: distinct(all.flatMap((line) => /^NCCL version .*\+cuda(\d+\.\d+)/.exec(line)?.[1] ?? [])),
    };
  },
  facts({ tools: inImage, mpiPrefix, ncclSettings, digest }, { facts }) {
    const fromHost = Object.entries(facts.tools).filter(([name]) => OF_THE_HOST.includes(name));
    const fromImage = Object.entries(inImage).filter(([name]) => !OF_THE_HOST.includes(name));
    return {
      tools: Object.fromEntries([...fromHost, ...fromImage]),
      mpiPrefix,
      ncclSettings,
      imageDigest: digest ?? undefined,
    };
  },
  measurements: {
    "image.digest": identity("Load image", ({ digest }) => digest, NO_PART),
    "image.cuda": identity("CUDA in the load image", ({ cuda }) => cuda ?? NOT_INSTALLED, NO_PART),
    "image.nccl": identity("NCCL in the load image", ({ nccl }) => nccl, NO_PART),
    "image.driver": identity(
      "Driver for the load image",
      ({ cuda, ncclCudas }, node) =>
        [
          ...(cuda ? [{ part: "its CUDA", like: cuda }] : []),
          ...ncclCudas.map((like) => ({ part: `its NCCL for CUDA ${like}`, like })),
        ].map((what) => ({ ...what, value: loadedDriver(node.parsed(host)) })),
      { ...NO_PART, occasional: true },
    ),
  },
};
