import type { Spec } from "../inventory/plan.ts";
import { isUsual, type Limit, USUAL_QUANTILE } from "../model/rule.ts";
import { agreed, pinFor } from "../model/version-limit.ts";
import { ABSENT, BMC_HEALTH, BMC_SYSTEM, OFFLINE } from "../probes/bmc.ts";
import { some } from "../wording.ts";
import type { GateRule } from "./gate-rule.ts";

/** Vendors fit these from several makers, so one healthy chassis may hold two versions. */
const MIXED_PARTS = /PSU|Power.?Supply|^PS\d|Disk|Drive(?!r)|NVMe|SSD|HDD/i;

const FIND_THE_PART = "Find out why the BMC does not see this part: read its event log, and reseat or fit the part.";

const CHECK_THE_ORDER =
  "Either this node has a part that was not ordered, or the others lack it. Check against the order.";

export function bmcVersionLimit({ versions }: Spec): Limit {
  const limit = agreed(versions.redfish);
  return {
    ...limit,
    text: `${limit.text}; supplies and drives that are not pinned only warn`,
    judge(measurement, peers, node) {
      const most = peers.majority(measurement);
      if (most?.value === ABSENT && !pinFor(versions.redfish, measurement)) {
        const fitted = peers.count(measurement) - most.count;
        if (!isUsual(fitted, peers.count(measurement)))
          return { met: measurement.value === ABSENT, text: "absent, as on most nodes", remedy: CHECK_THE_ORDER };
        return { met: measurement.value !== ABSENT, text: "present, as on like nodes", remedy: FIND_THE_PART };
      }
      const ruling = limit.judge(measurement, peers, node);
      if (typeof ruling === "boolean" || ruling.met) return ruling;
      if (measurement.value === ABSENT) return { ...ruling, remedy: FIND_THE_PART };
      if (!MIXED_PARTS.test(measurement.part ?? "") || pinFor(versions.redfish, measurement)) return ruling;
      const remedy = "Supplies and drives often differ in version. Pin it under versions.redfish if one was agreed.";
      return { ...ruling, met: "warn", remedy };
    },
  };
}

const sameParts: Limit = {
  text: "the parts that like nodes list",
  origin: "the BMCs of the node's group",
  judge(measurement, peers, node) {
    const parts = Number(measurement.value);
    const odd = peers.oddKinds("redfish.version", node());
    // Some BMCs list a drive or a supply by its model, and another make in its place is no missing part.
    const isAsMany = parts === peers.quantile(measurement, USUAL_QUANTILE);
    const counts = (part: string): boolean => !isAsMany || !MIXED_PARTS.test(part);
    const [lacking, extra] = [odd.lacking.filter(counts), odd.extra.filter(counts)];
    const text = (more: number): string => `${parts + more} parts, as on like nodes`;
    if (lacking.length) return { met: false, part: `lacks ${some(lacking, 8)}`, text: text(lacking.length) };
    if (!extra.length) return true;
    return { met: false, part: `also has ${some(extra, 8)}`, text: text(-extra.length), remedy: CHECK_THE_ORDER };
  },
};

const ownSystem: Limit = {
  text: "no other node's",
  origin: "each node has its own BMC, or its own system behind one",
  judge(measurement, peers, node) {
    const nodes = peers.holders(measurement);
    const others = nodes.filter((holder) => holder !== node()).join(", ");
    return nodes.length <= Number(measurement.due) || { met: false, text: `its own, but ${others} reach the same` };
  },
};

/** An empty slot may read as critical too. Whether it should be empty shows in its version, "absent". */
const health: Limit = {
  text: "none; only a critical part that is present fails",
  origin: "the BMC's own status",
  judge: ({ value }) => ({ met: /^Critical, (?!Absent)/.test(String(value)) ? "fail" : "warn", text: "none" }),
};

/** A supply that drops out under load may read as no more than a warning. */
const healthUnderLoad: Limit = {
  text: "none; a part that turns critical, absent or offline fails",
  origin: health.origin,
  judge: ({ value }) => ({
    met: new RegExp(`^Critical|, (Absent|${OFFLINE})$`).test(String(value)) ? "fail" : "warn",
    text: "none",
  }),
};

export const BMC_RULES: GateRule[] = [
  {
    id: BMC_SYSTEM,
    limit: ownSystem,
    severity: "error",
    remedy: "These nodes' firmware was read from one BMC. Put {node} in bmc.address, or give each node its own.",
  },
  { id: "redfish.parts", unit: "parts", limit: sameParts, remedy: FIND_THE_PART },
  { id: BMC_HEALTH, limit: health, underLoad: { limit: healthUnderLoad }, remedy: "Read the BMC's event log." },
].map((rule) => ({ ...(rule as GateRule), parts: 0, bareMetal: true }));
