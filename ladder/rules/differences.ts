// The rules for what differs between two readings. Each follows from a measurement's kind, and from the rule of the gate
// that judges its value. The table holds only what is particular to a few counters and events.
import { gpuCount, hasNvlink, type Policy, railCount, type Spec } from "../inventory/plan.ts";
import { changedId, NO_EVENT } from "../model/measurement.ts";
import { atMost, type Limit, none, oneOf, type Rule } from "../model/rule.ts";
import type { Declared } from "../probes/catalogue.ts";
import { BOOT_ID } from "../probes/host.ts";
import { POWER_CAP_TIME, SLOWDOWN_TIME, SOFT_THERMAL_TIME } from "../probes/slowdown.ts";
import type { GateRule } from "./gate-rule.ts";
import { errorRateLimit, symbolErrorsLimit } from "./rail-errors.ts";
import { xidLimit } from "./xid.ts";

const ORIGIN = "a healthy node counts and logs none";

const MOST_CORRECTED = 1000;

const correctedErrors: Limit = {
  text: `0; more than ${MOST_CORRECTED} fail, and fewer warn`,
  origin: "the limit for a GPU's whole life in Oracle's health checks, oci-dr-hpc-v2",
  sense: "max",
  judge: ({ value }) =>
    Number(value) > MOST_CORRECTED
      ? { met: false, text: `at most ${MOST_CORRECTED}` }
      : !value || { met: "warn", text: "0", remedy: "ECC corrects a few without harm. Watch whether they return." },
};

const MOST_DISCARDS = 100;

/** A fabric that was ordered without flow control drops by design. */
function fewDiscards({ limits }: Spec): Limit {
  const limit = atMost(MOST_DISCARDS, undefined, "Oracle's health checks, oci-dr-hpc-v2");
  const isLossy = [limits["roce.pfc"]?.value].flat().includes("off");
  return { ...limit, judge: ({ value }) => Number(value) <= MOST_DISCARDS || (isLossy && { met: "warn" }) };
}

const CABLE = "Clean and reseat the cable at both ends, or replace it.";

/** Null for a counter that only helps to understand another. */
function particulars(spec: Spec, policy: Policy): Record<string, Partial<GateRule> | null> {
  const [gpus, rails] = [gpuCount(spec), railCount(spec) ?? 0];
  return {
    [BOOT_ID]: {
      id: "new.boot",
      title: "Restart (a new boot id)",
      limit: oneOf([NO_EVENT], "the node must not restart"),
      parts: 1,
      side: false,
      remedy: "The node restarted. Read the previous boot's log and the BMC's event log.",
    },
    "gpu.xid": {
      id: "new.xid",
      title: "New Xid or SXid",
      parts: 1,
      headline: true,
      limit: xidLimit(policy, true),
      remedy: "Find the cause in the kernel log, repair it, and reboot.",
    },
    "kernel.error": { id: "new.kernel-error", title: "Other new error in the kernel log" },
    "fabric.process": {
      id: "new.fabric-restart",
      title: "Restart of the fabric manager",
      limit: spec.traits.fabricManager ? oneOf([NO_EVENT], "it must keep running") : null,
      remedy: "It has another process id. Find in /var/log/fabricmanager.log and the journal why it ended.",
    },
    "gpu.ecc-errors": { id: "new.ecc-errors", parts: gpus, remedy: "Reset the GPU, and replace it if errors return." },
    "gpu.corrected-ecc": {
      id: "new.corrected-ecc",
      limit: correctedErrors,
      remedy: "This memory is failing. Run the vendor's field diagnostics, and replace the GPU.",
    },
    [SLOWDOWN_TIME]: { id: "new.slowdown", remedy: "Check cooling and the power supplies." },
    [SOFT_THERMAL_TIME]: null,
    [POWER_CAP_TIME]: null,
    "nvlink.errors": {
      id: "new.nvlink-errors",
      parts: gpus,
      ...(hasNvlink(spec) ? {} : { limit: null }),
      remedy: "Reset the GPUs, and have the board replaced if errors return.",
    },
    "nvme.media-errors": { id: "new.media-errors", remedy: "The drive has lost data. Replace it." },
    "rail.link-losses": { id: "new.link-downs", parts: rails, remedy: CABLE },
    "rail.receive-errors": { id: "new.rail-errors", parts: rails, remedy: CABLE },
    "rail.symbol-errors": { id: "new.rail-errors", limit: symbolErrorsLimit, remedy: CABLE },
    "link.effective-errors": { id: "new.link-errors", limit: errorRateLimit, bareMetal: true, remedy: CABLE },
    "link.symbol-errors": { id: "new.link-errors", limit: errorRateLimit, bareMetal: true, remedy: CABLE },
    "roce.link-losses": { id: "new.link-downs", remedy: CABLE },
    "roce.damaged-frames": { id: "new.damaged-frames", limit: errorRateLimit, remedy: CABLE },
    "roce.discards": {
      id: "new.discards",
      limit: fewDiscards(spec),
      remedy: "The adapter's buffer overflowed. Check that its leaf's port obeys pauses on the traffic's priority.",
    },
    "rail.retries": {
      id: "new.retries",
      severity: "warn",
      remedy: "Packets were lost on the path. Read the error and discard counters of the switches between the nodes.",
    },
  };
}

/** `own` is the rule for the value itself, where a gate has one. */
function byKind({ id, kind, title, unit }: Declared, own: Rule | undefined): GateRule {
  const remedy = own?.remedy ?? "Read the two readings in the evidence.";
  const base = { id: changedId(id), differenceOf: id, parts: 0, side: true, bareMetal: own?.bareMetal, remedy };
  if (kind === "counter")
    return {
      ...base,
      title: `New ${title.replace(/^[A-Z](?=[a-z])/, (first) => first.toLowerCase())}`,
      limit: atMost(0, unit, ORIGIN),
    };
  if (kind === "identity") {
    const gone = "The part is no longer listed. Read the kernel log and the BMC's event log, and reseat or replace it.";
    return {
      ...base,
      kind: "event",
      title: `${title} after the load`,
      limit: none("no part may go"),
      remedy: gone,
    };
  }
  const anyChange = kind === "event" ? oneOf([NO_EVENT], ORIGIN) : none("no load should change it");
  const limit = !own || own.limit?.unknown ? anyChange : own.limit && (own.underLoad?.limit ?? own.limit);
  return { ...base, id: own?.underLoad?.id ?? base.id, title: `${title} after the load`, limit };
}

/** `values` are the rules of the gates that judge readings. */
export function differenceRules(declared: Declared[], values: Rule[], spec: Spec, policy: Policy): GateRule[] {
  const table = particulars(spec, policy);
  return declared.flatMap((one) => {
    const own = values.find(({ id }) => id === one.id);
    const isAsked = one.probe.applies?.({ spec: { ...spec, virtual: false }, plan: policy, hasBmc: true }) ?? true;
    return table[one.id] === null ? [] : { ...byKind(one, own), ...table[one.id], ...(!isAsked && { limit: null }) };
  });
}
