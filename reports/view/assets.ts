import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import { assetOf, placeText } from "../work/parts.ts";

export function assetRows(acceptance: Acceptance): object[] {
  return acceptance.plan.nodes.map(({ name }) => {
    const asset = assetOf(acceptance, name);
    const gpus = asset.parts.filter(({ kind }) => kind === "GPU");
    return {
      node: name,
      rack: placeText(asset),
      serial: asset.chassisSerial,
      model: asset.parts[0]?.model,
      gpus: gpus.filter(({ isGone }) => !isGone).length,
      gpuSerials: gpus.map(({ serial = "unread", isGone }) => (isGone ? `(${serial})` : serial)).join(" "),
    };
  });
}
