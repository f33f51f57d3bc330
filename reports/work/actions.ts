// The one thing to do first about each kind of fault. A rule's remedy says what follows if that does not help.

import type { Check } from "../../ladder/judge/check.ts";
import { CORRUPTION, TOOL_FAULT } from "../../ladder/model/events.ts";
import { measuredId } from "../../ladder/model/rule.ts";
import { GPU_LOST } from "../../ladder/probes/smi-failures.ts";

export interface Action {
  kind: "reset" | "reseat" | "move" | "flash" | "replace" | "install" | "configure" | "investigate";
  text: string;
}

const reseat = (what: string): Action => ({ kind: "reseat", text: `Reseat ${what}` });
const replace = (what: string): Action => ({ kind: "replace", text: `Replace ${what}` });
const RESET: Action = { kind: "reset", text: "Reset the GPU" };
const POWER_CYCLE: Action = { kind: "reset", text: "Reset the node with a power cycle" };
const CABLE = reseat("the cable");
const MOVE: Action = { kind: "move", text: "Move the cable" };

/** An action that is returned here holds whatever the finding's own remedy says. */
type Decide = (check: Check) => Action | undefined;

const BY_RULE: [Action, string][] = [
  [RESET, "gpu.ecc-errors gpu.recovery nvlink.errors"],
  [POWER_CYCLE, "gpu.pci-count topo.gpu-path"],
  [replace("the GPU"), "gpu.corrected-ecc gpu.model gpu.memory"],
  [reseat("the GPU and its riser"), "gpu.pcie-width gpu.pcie-gen copy.host-to-device copy.device-to-host"],
  [reseat("the GPU and its riser"), "soak.pcie-width soak.pcie-gen"],
  [reseat("the cables between the CPU and the GPU's PCIe switch"), "gpu.uplink-width"],
  [CABLE, "rail.state rail.rate rdma.rate nccl.rail-busbw module.received-light link.raw-ber link.effective-ber"],
  [CABLE, "link.symbol-ber link.effective-errors link.symbol-errors rail.link-losses rail.receive-errors"],
  [CABLE, "rail.symbol-errors roce.link-losses roce.damaged-frames"],
  [CABLE, "new.switch-link-downs new.switch-symbol-errors new.switch-errors"],
  [replace("the optical module"), "module.sent-light"],
  [MOVE, "rail.leaf rail.stray rail.cable roce.leaf roce.stray roce.cable"],
  [reseat("the memory module"), "memory.size"],
  [reseat("the drive"), "nvme.count nvme.state"],
  [replace("the drive"), "nvme.warning nvme.media-errors"],
];

const isGpu = ({ part }: Check): boolean => !!part?.startsWith("GPU");

const BY_VALUE: Record<string, Decide> = {
  "gpu.memory-repair": ({ observed }) => (/pending/.test(String(observed)) ? RESET : replace("the GPU")),
  "gpu.count": ({ observed }) => (observed ? POWER_CYCLE : undefined),
  "gpu.xid": (check) => (/^Xid 64\b/.test(String(check.observed)) ? replace("the GPU") : POWER_CYCLE),
  "nvlink.count": () => RESET,
  "memory.modules": ({ part }) => (part ? reseat("the memory module") : undefined),
  "rail.state": ({ observed }) =>
    observed === "missing" ? reseat("the adapter") : /^Down/.test(String(observed)) ? CABLE : undefined,
  "rail.pcie-width": () => reseat("the adapter and its riser"),
  "rail.pcie-gen": () => reseat("the adapter and its riser"),
  "fabric.link-rate": () => CABLE,
  "fabric.uplinks": () => reseat("the missing uplinks"),
  "fabric.spine-links": () => reseat("the missing uplinks"),
  "fabric.cable": ({ limit }) => ({ kind: "move", text: `Move the cable's far end to ${limit}` }),
  [TOOL_FAULT]: ({ remedy }) => (remedy === GPU_LOST ? POWER_CYCLE : undefined),
  [CORRUPTION]: (check) => (isGpu(check) ? replace("the GPU") : undefined),
};

const ACTIONS = new Map(BY_RULE.flatMap(([action, ids]) => ids.split(" ").map((id) => [id, action])));

export const CHECKS_WITH_ACTIONS: string[] = [...ACTIONS.keys(), ...Object.keys(BY_VALUE)];

/** Whether it is about a rail's cable or its module, and not its adapter. */
export function isOfTheModule(check: Check): boolean {
  const id = measuredId(check.rule);
  return (
    ([CABLE, MOVE].includes(ACTIONS.get(id) as Action) && check.observed !== "missing") || id.startsWith("module.")
  );
}

function toAgreedVersion({ title, limit, remedy, check, part }: Check): Action | undefined {
  const [, verb] = /^(Flash|Install) the agreed/.exec(remedy) ?? [];
  const version = /^one value throughout/.test(limit) ? "as agreed" : limit.replace(/, as on .*/, "");
  const what = check === "redfish.version" ? part : title.replace(/^[A-Z](?=[a-z])/, (first) => first.toLowerCase());
  return verb ? { kind: verb === "Flash" ? "flash" : "install", text: `${verb} ${what} ${version}` } : undefined;
}

/** By the verb that an instruction begins with. */
const KINDS: [Action["kind"], RegExp][] = [
  ["reset", /^(Reset|Reboot|Power-cycle)\b/],
  ["reseat", /^Reseat\b/],
  ["replace", /^Replace\b/],
  ["install", /^(Install|Upgrade|Update|Build|Rebuild)\b/],
  ["configure", /^(Set|Turn|Enable|Make|Load|Boot|Give|Put|Write|Restore|Start|Stop|List|Correct|Remove|Add|Open)\b/],
  ["investigate", /^(Check|Read|Find|Run|Compare|Look|See|Drain|Repair|Take|Have|Let|Inspect|Clean|Fit|Move)\b/],
];

/** The remedy, as far as its first instruction. */
function firstStep({ remedy, rule }: Check): Action {
  const sentences = remedy.split(/(?<=\.) /);
  const at = sentences.findIndex((sentence) => KINDS.some(([, verb]) => verb.test(sentence)));
  const [kind = "investigate"] = KINDS.find(([, verb]) => verb.test(sentences[at] ?? "")) ?? [];
  const text = (at < 0 ? remedy : sentences.slice(0, at + 1).join(" ")).replace(/\.$/, "");
  return { kind: rule.kind === "setting" ? "configure" : kind, text };
}

export function actionFor(check: Check): Action {
  const id = measuredId(check.rule);
  if (check.observed === null) return firstStep(check);
  // A finding with a remedy of its own has found that the rule's does not apply.
  const usual = check.remedy.includes(check.rule.remedy) ? ACTIONS.get(id) : undefined;
  return (Object.hasOwn(BY_VALUE, id) ? BY_VALUE[id]?.(check) : usual) ?? toAgreedVersion(check) ?? firstStep(check);
}

/** What to do where the action was done and the fault is still there. */
export function escalated(action: Action, check: Check): Action {
  if (action === RESET || (action === POWER_CYCLE && isGpu(check))) return replace("the GPU");
  const [, part] = /^Reseat the (?:\w+ and its )?(cable|riser|adapter|drive|memory module)$/.exec(action.text) ?? [];
  return part ? replace(`the ${part}`) : action;
}
