// The processes that the NVLink fabric needs.

import { parseImex } from "../../parsers/imex.ts";
import { lines, unreadable } from "../../parsers/text.ts";
import type { Spec } from "../inventory/plan.ts";
import { NO_EVENT } from "../model/measurement.ts";
import { event, type Probe, state } from "./probe.ts";

export const NOT_RUNNING = "not running";

export function servicesOf({ traits }: Spec): string[] {
  return [...(traits.fabricManager ? ["nv-fabricmanager"] : []), ...(traits.nvlsm ? ["nvlsm"] : [])];
}

/** The kernel cuts names at 15 letters. A service's children come after it. */
function processOf(service: string, listed: string[]): string | undefined {
  return listed.find((line) => line.includes(` ${service.slice(0, 15)}`))?.split(" ")[0];
}

/** By process and not by unit: under the GPU Operator there is no unit. */
export const services: Probe<string[]> = {
  name: "pgrep",
  area: "software",
  applies: ({ spec }) => spec.traits.fabricManager,
  script: () => "pgrep -l '^(nv-fabricmanage|nvlsm)'",
  // pgrep exits 1 where it finds nothing.
  exits: [0, 1],
  parse(text, { evidence }) {
    if (Number(evidence.exitCode) > 1) throw unreadable("the list of processes", text);
    return lines(text);
  },
  measurements: {
    "fabric.service": state("Fabric manager process", (listed, { spec }) =>
      servicesOf(spec).map((part) => ({ value: processOf(part, listed) ? "running" : NOT_RUNNING, part })),
    ),
    "fabric.process": event(
      "Start of the fabric manager",
      (listed, { spec }) =>
        servicesOf(spec).map((part) => {
          const id = processOf(part, listed);
          return { value: id ? `process ${id}` : NO_EVENT, part };
        }),
      { compared: "under load" },
    ),
  },
};

export const imex: Probe<ReturnType<typeof parseImex> | null> = {
  name: "imex",
  area: "software",
  applies: ({ spec }) => spec.traits.multiNodeNvlink,
  // One with a process namespace of its own is a job's. It comes and goes with that job, whose log shows that it worked.
  script: () => `all=$(pgrep -x nvidia-imex); code=$?
[ $code != 0 ] || { code=1; for pid in $all; do grep -qsE '^NSpid:[^0-9]+[0-9]+[^0-9]+[0-9]' "$LADDER_ROOT/proc/$pid/status" || code=0; done; }
[ $code != 1 ] || { echo "nvidia-imex is ${NOT_RUNNING}"; exit; }
nvidia-imex-ctl -N || $SUDO nvidia-imex-ctl -N`,
  exits: "any",
  parse: (text) => (text.startsWith(`nvidia-imex is ${NOT_RUNNING}`) ? null : parseImex(text)),
  measurements: {
    "fabric.imex": state("IMEX domain", (domain) => domain?.state ?? NOT_RUNNING),
    "fabric.imex-members": state(
      "Members of the IMEX domain",
      (domain, { facts }) => ({ value: domain?.members ?? NOT_RUNNING, like: facts.nvlinkDomain }),
      { compared: "between runs", occasional: true },
    ),
  },
};
