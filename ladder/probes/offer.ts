// Where load runs as a scheduler's tenant: what the scheduler would give a job on the node. The controller asks it.

import { unreadable } from "../../parsers/text.ts";
import { asksForRdma, runsAsTenant } from "../inventory/plan.ts";
import type { Offer } from "../remote/connection.ts";
import { type Found, type Probe, state } from "./probe.ts";

export const ALLOCATABLE = "allocatable";

/** A kubelet that restarts, or a plugin that is being replaced, offers nothing for a while. That is no fault of a device. */
function noPlugin(part: string): Found {
  return {
    value: null,
    note: `the node offers no ${part} at all, so its device plugin is not running or finds no device`,
  };
}

export const offer: Probe<Offer> = {
  name: "allocatable",
  area: "software",
  applies: ({ plan }) => runsAsTenant(plan),
  parse(text, { evidence }) {
    if (!evidence.stdout) throw unreadable("the node's resources", text);
    return JSON.parse(evidence.stdout);
  },
  measurements: {
    "gpu.allocatable": state("Allocatable GPUs", ({ gpus }) =>
      gpus.offered ? { value: gpus.offered, part: gpus.name } : noPlugin(gpus.name),
    ),
    "rail.allocatable": state("RDMA resource for jobs", ({ rdma }, { plan }) => {
      if (!asksForRdma(plan)) return undefined;
      const away = rdma.find(({ offered }) => offered === 0);
      if (away) return noPlugin(away.name);
      const each = rdma.map(({ name, offered, needed }) => ({
        value: offered === null ? "missing" : offered >= needed ? ALLOCATABLE : `${offered} of ${needed}`,
        part: name,
      }));
      return each.length ? each : "none";
    }),
  },
};
