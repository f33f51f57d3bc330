import { pciAddress } from "../../parsers/pci.ts";
import { InputError } from "../input-error.ts";
import { EVERY_OPTIONAL_GATE, hasNvlink, type Policy, type Spec } from "./plan.ts";
import { resolveProfile } from "./profiles/profiles.ts";
import type { Inventory } from "./schemas/inventory.ts";
import type { LimitId } from "./schemas/profile.ts";
import type { Versions } from "./schemas/versions.ts";

type Ordered = Omit<Inventory["groups"][string], "nodes">;

/** The pins of both. Where both have one, `own` wins. */
export function withPins(base: Versions, own: Versions): Versions {
  return {
    ...base,
    ...own,
    nic: { ...base.nic, ...own.nic },
    ...Object.fromEntries(
      (["modules", "nvme"] as const)
        .filter((key) => base[key] || own[key])
        .map((key) => [key, { ...base[key], ...own[key] }]),
    ),
    redfish: { ...base.redfish, ...own.redfish },
    site: { ...base.site, ...own.site },
  };
}

/** The spec of one group: its profile, then what the inventory says of all nodes, then what the group says. */
export function resolveSpec(inventory: Ordered & Pick<Inventory, "profiles">, group: Ordered = inventory): Spec {
  const name = group.profile ?? inventory.profile;
  if (!name) throw new InputError("missing; expected the platform, such as hgx-h100");
  const profile = resolveProfile(name, inventory.profiles);
  // Limits, rails and versions describe one platform, so a group of another platform starts afresh.
  const base = name === (inventory.profile ?? name) ? inventory : group;
  const thresholds = Object.entries({ ...base.thresholds, ...group.thresholds });
  const overrides = thresholds.map(([id, value]) => [id, { value, source: "the inventory" }]);
  const spec: Spec = {
    ...profile,
    limits: { ...profile.limits, ...Object.fromEntries(overrides) },
    notApplicable: profile.notApplicable.filter((id: LimitId) => !thresholds.some(([own]) => own === id)),
    virtual: group.virtual ?? inventory.virtual ?? false,
    rails: (group.rails ?? base.rails)?.map(railName) ?? null,
    linkLayer: group.linkLayer ?? inventory.linkLayer ?? null,
    versions: withPins(base.versions, group.versions),
    tools: { ...inventory.tools, ...group.tools },
  };
  if (!hasNvlink(spec)) spec.traits = { railsOneByOne: true, ...spec.traits };
  if (!spec.limits["gpu.count"]?.value) throw new InputError(`the profile ${name} needs a gpu.count limit above 0`);
  return spec;
}

/** What an inventory would give that turns every gate on, and says nothing else. */
export const DEFAULT_POLICY: Policy = {
  ...EVERY_OPTIONAL_GATE,
  xids: {},
  cabling: {},
  cables: null,
  nccl: { env: {}, rdmaPlugins: [], collectives: [], acrossUnits: true },
};

export function plainSpec(profile: string): Spec {
  return resolveSpec({
    profile,
    profiles: {},
    versions: { nic: {}, redfish: {}, site: {} },
    thresholds: {},
    tools: {},
  });
}

/** `0000:5e:00.0` or `mlx5_4`, with `:PORT` only where the port is not 1. */
export function railName(written: string): string {
  const [, adapter = "", port = "1"] = /^(.*?\.\d|[^:]*)(?::(\d+))?$/.exec(written.trim()) ?? [];
  const name = pciAddress(written) ?? pciAddress(adapter) ?? adapter.toLowerCase();
  if (!/^[\w:.-]+$/.test(name))
    throw new InputError(`"${written}" is no rail: expected a PCI address or an adapter name`);
  return port === "1" ? name : `${name}:${port}`;
}
