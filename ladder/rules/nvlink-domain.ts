// The checks of trays that NVLink joins to each other.

import type { Spec } from "../inventory/plan.ts";
import { type Limit, none, oneOf } from "../model/rule.ts";
import { byMajority } from "../model/version-limit.ts";
import { NOT_RUNNING } from "../probes/services.ts";
import type { GateRule } from "./gate-rule.ts";

const GUIDE = "NCCL troubleshooting guide";

/** Kubernetes and some Slurm sites start IMEX for each job. The jobs over NVLink then prove it. */
const upOrLeftToJobs: Limit = {
  text: "UP, or not running on most trays",
  origin: GUIDE,
  judge(measurement, peers) {
    const leftToJobs = measurement.value === NOT_RUNNING && peers.majority(measurement)?.value === NOT_RUNNING;
    return leftToJobs || measurement.value === "UP" || { met: false, text: "UP" };
  },
};

const allTrays: Limit = {
  text: "every tray of the NVLink domain",
  origin: GUIDE,
  sense: "min",
  judge(measurement, peers) {
    if (measurement.value === NOT_RUNNING) return { met: "not-applicable" };
    const trays = peers.count(measurement);
    return {
      met: Number(measurement.value) >= trays,
      text: `at least the ${trays} trays measured in its NVLink domain`,
    };
  },
};

const oneClique: Limit = {
  text: "one for each rack within a unit",
  origin: "NVLink joins only the GPUs of one clique",
  judge: (measurement, peers) => byMajority(measurement, peers),
};

export function domainRules({ traits }: Spec): GateRule[] {
  const rules: GateRule[] = [
    {
      id: "fabric.imex",
      limit: upOrLeftToJobs,
      underLoad: { limit: oneOf(["UP"], GUIDE) },
      remedy:
        "Every tray of a domain shows this, so begin with the member that is named. Start nvidia-imex there, with the same nodes_config.cfg, or take a dead tray out of that file everywhere.",
    },
    {
      id: "fabric.imex-members",
      parts: 0,
      limit: allTrays,
      remedy: "List every tray of the rack in this tray's nodes_config.cfg, and restart nvidia-imex.",
    },
    {
      id: "fabric.clique",
      parts: 0,
      limit: oneClique,
      withinUnit: true,
      underLoad: { limit: none("no GPU may change its partition under load") },
      remedy:
        "Put this GPU into the rack's NVLink partition. If the rack is meant to be divided, make each part a unit.",
    },
  ];
  return traits.multiNodeNvlink ? rules : rules.map((rule) => ({ ...rule, limit: null }));
}
