import { groupBy } from "../../ladder/collections.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Check } from "../../ladder/judge/check.ts";
import type { Measurement } from "../../ladder/model/measurement.ts";
import { type Subject, subjectKey } from "../../ladder/model/subject.ts";

import { signal } from "../../ladder/probes/signal.ts";

type Text = Measurement["value"] | undefined;

export interface AssetPart {
  kind: string;
  part?: string;
  subject?: Subject;
  model?: Text;
  serial?: Text;
  id?: Text;
  firmware?: Text;
}

export interface Asset {
  node: string;
  rack?: string;
  /** The chassis first. */
  parts: AssetPart[];
}

const KINDS: Record<string, Partial<Record<keyof AssetPart, string>>> = {
  chassis: { model: "host.model", serial: "host.serial", firmware: "bios.version" },
  GPU: { model: "gpu.model", serial: "gpu.serial", id: "gpu.uuid", firmware: "gpu.vbios" },
  NVSwitch: { id: "nvswitch.uuid", firmware: "nvswitch.firmware" },
  NIC: { id: "nic.guid", firmware: "nic.firmware" },
  module: { model: "module.part-number", serial: "module.serial", firmware: "module.firmware" },
  DIMM: { model: "dimm.part-number", serial: "dimm.serial" },
  NVMe: { model: "nvme.model", serial: "nvme.serial", firmware: "nvme.firmware" },
};

/** Every ordered node with its parts, as its latest reading shows them. */
export function assetsOf(acceptance: Acceptance): Asset[] {
  const readings = acceptance.history.timeline.latestReadings();
  return acceptance.plan.nodes.map(({ name, rack }) => {
    const parts = Object.entries(KINDS).flatMap(([kind, fields]) => {
      const own = (readings.get(name)?.measurements ?? []).filter(
        ({ id, part }) => Object.values(fields).includes(id) && (part || kind === "chassis"),
      );
      return [...groupBy(own, ({ part }) => part)].map(([part, same]): AssetPart => {
        const values = Object.entries(fields).map(([field, id]) => [field, same.find((one) => one.id === id)?.value]);
        return {
          kind,
          part,
          subject: same[0]?.subject,
          model: same.find(({ like }) => like)?.like,
          ...Object.fromEntries(values),
        };
      });
    });
    return { node: name, rack, parts: parts.length ? parts : [{ kind: "chassis" }] };
  });
}

/** The serial of the part that a finding names, where it has one, and its chassis's. */
export function serialsFor(asset: Asset | undefined, check: Check): { chassis: Text; part: Text } {
  const there = asset?.parts.filter((candidate) => candidate.part && subjectKey(candidate) === subjectKey(check)) ?? [];
  // A rail is an adapter and its module. What mlxlink found is the module's.
  const own = (check.command === signal.name && there.find(({ kind }) => kind === "module")) || there[0];
  return { chassis: asset?.parts[0]?.serial, part: own?.serial ?? own?.id };
}

export function assetRows(assets: Asset[]): object[] {
  return assets.map(({ node, rack, parts }) => {
    const of = (kind: string): AssetPart[] => parts.filter((part) => part.kind === kind);
    return {
      node,
      rack,
      serial: parts[0]?.serial,
      model: parts[0]?.model,
      gpus: of("GPU").length,
      gpuSerials: of("GPU")
        .map(({ serial }) => serial ?? "unread")
        .join(" "),
    };
  });
}
