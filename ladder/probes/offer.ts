// Where load runs as a scheduler's tenant: what the scheduler would give a job on the node. The controller asks it.

import { unreadable } from "../../parsers/text.ts";
import { runsAsTenant } from "../inventory/plan.ts";
import type { Offer } from "../remote/connection.ts";
import { type Probe, state } from "./probe.ts";

export const ALLOCATABLE = "allocatable";

export const offer: Probe<Offer> = {
  name: "allocatable",
  area: "software",
  applies: ({ plan }) => runsAsTenant(plan),
  parse(text, { evidence }) {
    if (evidence.exitCode) throw unreadable("the node's resources", text);
    return JSON.parse(evidence.stdout);
  },
  measurements: {
    "gpu.allocatable": state("Allocatable GPUs", ({ gpus }) => ({ value: gpus.offered, part: gpus.name })),
    "rail.allocatable": state("RDMA resource for jobs", ({ rdma }) =>
      rdma.length
        ? rdma.map(({ name, offered, needed }) => ({
            value: offered >= needed ? ALLOCATABLE : `${offered} of ${needed}`,
            part: name,
          }))
        : "none",
    ),
  },
};
