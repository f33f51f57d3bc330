import { durationSeconds } from "./duration.ts";
import { type Plan, runsAsTenant } from "./plan.ts";
import type { Inventory } from "./schemas/inventory.ts";
import type { YamlFile } from "./yaml-file.ts";

export function checkKubernetes(file: YamlFile<Inventory>, plan: Plan): void {
  const { transport, kubernetes, launcher } = plan;
  if (transport === "kubernetes" && !kubernetes?.hostImage)
    file.complain(["kubernetes", "hostImage"], "missing; expected any image with a shell, such as busybox");
  else if (transport !== "kubernetes" && runsAsTenant(plan) && !kubernetes?.loadImage)
    file.complain(["kubernetes", "loadImage"], "missing; expected the image that jobs run in");
  else if (kubernetes && transport !== "kubernetes" && !runsAsTenant(plan))
    file.complain(["kubernetes"], "nothing uses it. Set `transport: kubernetes`, or `launcher: { type: kubernetes }`");
  else if (kubernetes?.loadImage && !runsAsTenant(plan))
    file.complain(
      ["kubernetes", "loadImage"],
      `with ${launcher.type}, load runs on the hosts. Remove this, or launcher.type`,
    );
  if (kubernetes) file.at(["kubernetes", "startDeadline"], () => durationSeconds(kubernetes.startDeadline));
  for (const key of runsAsTenant(plan) ? (["host", "container", "partition", "reservation"] as const) : [])
    if (launcher[key]) file.complain(["launcher", key], "it does not apply to the launcher kubernetes");
}
