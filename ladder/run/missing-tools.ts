import { toolsInUse } from "../gates/catalogue.ts";
import { type Gate, runsLikeAJob } from "../gates/gate.ts";
import { loadImageOf, runsAsTenant } from "../inventory/plan.ts";
import { TOOL_ERROR } from "../model/events.ts";
import type { Measurement } from "../model/measurement.ts";
import { loadImage } from "../probes/load-image.ts";
import { INSTALL_IT, NOT_INSTALLED } from "../probes/sheet.ts";
import type { Target } from "../probes/target.ts";

const ADD_TO_IMAGE = "Add it to the load image, or give its path there or a folder of tools under `tools`.";

/** Why a tenant's load has no image to run in on this node. */
export function whyNoImage({ plan, measurements }: Target): Measurement[] {
  const part = "the load image";
  if (runsAsTenant(plan) && !loadImageOf(plan))
    return [{ id: TOOL_ERROR, value: "none is named", part, note: "Set kubernetes.loadImage in the inventory." }];
  return measurements
    .filter(({ id, from }) => id === TOOL_ERROR && from === loadImage.name)
    .map(({ id, value, note }) => ({ id, value, part, note }));
}

/** The errors of the programs that a gate needs, and the node lacks or has in a build that will not do. */
export function missingTools(gate: Gate, target: Target): Measurement[] {
  const isInImage = runsLikeAJob(gate) && !!loadImageOf(target.plan);
  const ofImage = isInImage || gate.load ? whyNoImage(target) : [];
  if (ofImage.length) return ofImage;
  const note = isInImage ? ADD_TO_IMAGE : INSTALL_IT;
  const missing = toolsInUse(gate, target).flatMap(({ name, path }) =>
    path ? [] : { id: TOOL_ERROR, value: NOT_INSTALLED, part: name, note },
  );
  return missing.length ? missing : (gate.unfitTools?.(target) ?? []);
}
