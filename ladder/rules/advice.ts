// Advice on a tool's error is written once for all platforms, with a sentence for each part that may be behind it.
import { hasNvlink, type Spec } from "../inventory/plan.ts";

/** The words for the parts that a platform does not have. Every platform lacks either trays or a fabric manager. */
export function absentPartsOf(spec: Spec): RegExp {
  const { fabricManager, multiNodeNvlink, pciePeers } = spec.traits;
  const words = [
    !fabricManager && "fabric.?manager",
    !multiNodeNvlink && "IMEX|\\btrays?\\b",
    !hasNvlink(spec) && "NVLink|NVSwitch|NVLS|baseboard",
    !pciePeers && "\\bACS\\b",
  ];
  return new RegExp(words.filter(Boolean).join("|") || "$^", "i");
}

/** Leaves out the sentences that name an absent part. What quotes a tool stays whole. */
export function adviceFor(advice: string, absentParts: RegExp | undefined): string {
  if (!absentParts?.test(advice) || advice.includes('"')) return advice;
  const kept = advice.split(/(?<=\.) /).filter((sentence) => !absentParts.test(sentence));
  return kept.join(" ") || "Read the tool's output in the evidence, and check that the profile is this node's.";
}
