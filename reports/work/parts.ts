// A node's parts with what is printed on them, and which of them a finding is about.

import { cached, groupBy, withFreshKeys } from "../../ladder/collections.ts";
import { nodeNamed, placeOf } from "../../ladder/inventory/plan.ts";
import type { Acceptance } from "../../ladder/judge/acceptance.ts";
import type { Check } from "../../ladder/judge/check.ts";
import type { Measurement } from "../../ladder/model/measurement.ts";
import { subjectKey } from "../../ladder/model/subject.ts";
import { isOfTheModule } from "./actions.ts";

const KINDS = {
  chassis: { model: "host.model", serial: "host.serial", firmware: "bios.version" },
  GPU: {
    ...{ model: "gpu.model", serial: "gpu.serial", id: "gpu.uuid", firmware: "gpu.vbios" },
    ...{ slot: "gpu.slot", partNumber: "gpu.part-number" },
  },
  NVSwitch: { id: "nvswitch.uuid", firmware: "nvswitch.firmware" },
  NIC: {
    serial: "nic.serial",
    id: "nic.guid",
    firmware: "nic.firmware",
    slot: "nic.slot",
    partNumber: "nic.part-number",
  },
  module: { partNumber: "module.part-number", serial: "module.serial", firmware: "module.firmware" },
  DIMM: { partNumber: "dimm.part-number", serial: "dimm.serial" },
  NVMe: { model: "nvme.model", serial: "nvme.serial", firmware: "nvme.firmware" },
};

type Field = "model" | "serial" | "id" | "firmware" | "slot" | "partNumber";

export interface AssetPart extends Partial<Record<Field, string>> {
  kind: keyof typeof KINDS;
  /** As findings name it. The chassis has none. */
  part?: string;
  /** Its PCI address, or else its name. */
  key: string;
  /** The latest reading lacks it, and these are its last values. */
  isGone?: true;
}

export interface Asset {
  node: string;
  /** As the inventory has it. */
  rack?: string;
  position?: string;
  chassisSerial?: string;
  /** The chassis first. */
  parts: AssetPart[];
}

const FIELDS = new Map(
  Object.entries(KINDS).flatMap(([kind, fields]) =>
    Object.entries(fields).map(([field, id]) => [id, { kind: kind as AssetPart["kind"], field: field as Field }]),
  ),
);

function partsIn(measurements: Measurement[]): AssetPart[] {
  const own = measurements.filter(({ id, part }) => FIELDS.has(id) && (part || FIELDS.get(id)?.kind === "chassis"));
  return [...groupBy(own, (one) => `${FIELDS.get(one.id)?.kind} ${subjectKey(one)}`).values()].map((same) => {
    const [first] = same as [Measurement];
    const kind = FIELDS.get(first.id)?.kind ?? "chassis";
    const read = same.flatMap(({ id, value }) => (value === null ? [] : [[FIELDS.get(id)?.field, String(value)]]));
    const found: AssetPart = { kind, part: first.part, key: subjectKey(first), ...Object.fromEntries(read) };
    // An adapter's model is its PSID. A memory module is named after its slot, and a drive's name holds it.
    found.model ??= found.partNumber && kind !== "NIC" ? found.partNumber : same.find(({ like }) => like)?.like;
    found.slot ??= kind === "DIMM" ? first.part : /\(slot (.+) at /.exec(first.part ?? "")?.[1];
    return found;
  });
}

function isIdentified({ serial, id }: AssetPart): boolean {
  return !!(serial ?? id);
}

const ASSETS = new WeakMap<Acceptance["history"], Map<string, Asset>>();
/** Each place in a node holds the part that was last identified there, also where the latest reading shows none. */
export function assetOf({ history }: Pick<Acceptance, "history">, node: string): Asset {
  const { readings } = history.timeline.of(node);
  const known = cached(ASSETS, history, () => new Map<string, Asset>());
  return cached(known, `${node} ${readings.length}`, () => {
    const [now = [], ...earlier] = readings.toReversed().map(({ measurements }) => partsIn(measurements));
    const gone = earlier
      .flat()
      .map((one): AssetPart => ({ ...one, isGone: one.kind === "chassis" ? undefined : true }));
    const order = Object.keys(KINDS);
    const parts = withFreshKeys([...[...now, ...gone].filter(isIdentified), ...now], ({ kind, key }) => [
      `${kind} ${key}`,
    ]).sort((a, b) => order.indexOf(a.kind) - order.indexOf(b.kind));
    for (const module of parts.filter(({ kind }) => kind === "module"))
      module.slot = parts.find(({ kind, key }) => kind === "NIC" && module.key.startsWith(key))?.slot;
    const { rack, position } = nodeNamed(history.terms.plan, node) ?? {};
    return {
      node,
      rack,
      position: placeOf({ rack, position }).position,
      chassisSerial: parts.find(({ kind }) => kind === "chassis")?.serial,
      parts: parts.length ? parts : [{ kind: "chassis", key: "" }],
    };
  });
}

/** `R07 U12`, or nothing. */
export function placeText({ rack, position }: Pick<Asset, "rack" | "position">): string {
  return position && !rack?.endsWith(position) ? `${rack ?? ""} ${position}`.trim() : (rack ?? "");
}

/** A count that falls short may name no part. Then it is about those of this kind that are gone. */
const COUNTED: Record<string, AssetPart["kind"]> = {
  "gpu.count": "GPU",
  "gpu.pci-count": "GPU",
  "memory.modules": "DIMM",
  "memory.size": "DIMM",
  "nvme.count": "NVMe",
};

/** The parts that a finding names. A rail is an adapter and its module, and a fault of its cable is the module's. */
export function partsOf(check: Check, { parts }: Asset): AssetPart[] {
  const words = new Set((check.part ?? "").split(/[\s(),]+/));
  const { subject } = check;
  const keys = (subject?.kind === "pair" ? subject.ends : subject ? [subject] : []).map((one) =>
    subjectKey({ subject: one }),
  );
  const isNamed = ({ kind, key, part = "" }: AssetPart): boolean =>
    kind !== "chassis" &&
    (keys.includes(key) ||
      words.has(key) ||
      (kind === "DIMM" && ` ${check.part}, `.includes(` ${key}, `)) ||
      part.startsWith(`${check.part} (`));
  const named = parts.filter(isNamed);
  if (!named.length) return parts.filter(({ kind, isGone }) => isGone && kind === COUNTED[check.check]);
  // A module on a link that never came up was never read.
  const wanted = named.filter((one) => (one.kind === "module") === isOfTheModule(check) && isIdentified(one));
  return wanted.length ? wanted : named.filter(({ kind }) => kind !== "module");
}

/** For a finding's line in a table or an export. */
export function serialsOf(check: Check, asset: Asset): string | undefined {
  return (
    partsOf(check, asset)
      .flatMap(({ serial, id }) => serial ?? id ?? [])
      .join(", ") || undefined
  );
}

/** `Rack R07 U12, chassis 4C1T2, serial 1654922` */
export function whereIs(check: Check, acceptance: Pick<Acceptance, "history">): string {
  if (check.node === null) return "";
  const asset = assetOf(acceptance, check.node);
  return Object.entries({ rack: placeText(asset), chassis: asset.chassisSerial, serial: serialsOf(check, asset) })
    .flatMap(([name, value]) => (value ? `${name} ${value}` : []))
    .join(", ")
    .replace(/^./, (first) => first.toUpperCase());
}
