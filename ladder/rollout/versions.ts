// What a node runs, held against the target and against what it ran before.

import { cached, distinct, groupBy, withFreshKeys } from "../collections.ts";
import { PINNABLE } from "../gates/firmware.ts";
import type { Plan, Spec } from "../inventory/plan.ts";
import { type Pin, pinsIn } from "../inventory/rollout.ts";
import type { Versions } from "../inventory/schemas/versions.ts";
import { withPins } from "../inventory/specs.ts";
import type { Look } from "../judge/health.ts";
import { matchesPattern, meetsPin, pinFor } from "../model/version-limit.ts";
import { DECLARED } from "../probes/catalogue.ts";
import { some } from "../wording.ts";

export type Seen = Extract<Look, { reading: unknown }>;

/** The versions that the parts of one kind have. Null is one that could not be read. */
export interface Version {
  key: keyof Versions;
  /** For a key that holds a map: the PSID, model or name that its patterns are held against. */
  like?: string;
  title: string;
  values: (string | null)[];
}

const OF_PARTS = ["nic", "redfish", "nvme", "modules"];
const KEYS = new Map<string, keyof Versions>([
  ...PINNABLE.filter(([id]) => !id.startsWith("image.")),
  ["nvme.firmware", "nvme"],
  ["module.firmware", "modules"],
]);

export function versionsSeen({ reading, target, ofSiteChecks = {} }: Seen): Version[] {
  const read = reading.measurements.flatMap(({ id, like, value }) => {
    const key = KEYS.get(id);
    const kind = key && OF_PARTS.includes(key) ? like : undefined;
    const title = key === "redfish" && kind ? kind : [DECLARED.get(id)?.title, kind].filter(Boolean).join(" of ");
    return key ? { key, like: kind, title, value } : [];
  });
  const captured = target.plan.siteChecks.flatMap(({ id, versions }) =>
    Object.keys(versions).flatMap((name) => {
      const found = ofSiteChecks[id]?.find((one) => one.id === `${id}.${name}-version`);
      return found ? { key: "site" as const, like: name, title: name, value: found.value } : [];
    }),
  );
  return [...groupBy([...read, ...captured], ({ title }) => title).values()].map((same) => {
    const { value: _, ...kind } = same[0] as (typeof read)[number];
    return { ...kind, values: distinct(same.map(({ value }) => (value === null ? null : String(value)))).sort() };
  });
}

function valuesText(version: Version | undefined): string {
  return version ? version.values.map((value) => value ?? "not read").join(" and ") : "absent";
}

/** Of several patterns that match a part, the longest is its pin. */
function pinnedBy({ key, pattern, version }: Pin, target: Versions, all: Version[]): Version[] {
  const isForPart = ({ like }: Version): boolean =>
    matchesPattern(pattern ?? "*", like) &&
    pinFor(target[key] as Record<string, string>, { id: key, value: null, like }) === version;
  return all.filter((one) => one.key === key && (pattern === undefined || isForPart(one)));
}

export function pinName({ key, pattern }: Pin): string {
  return pattern === undefined ? key : `${key} ${pattern}`;
}

/** The target's pins that nothing on this node could confirm. */
export function unreadableOf(target: Versions, all: Version[]): string | undefined {
  const unread = pinsIn(target).filter((pin) => {
    const own = pinnedBy(pin, target, all);
    return !own.length || own.some(({ values }) => values.includes(null));
  });
  return unread.length ? `it shows no version for ${unread.map(pinName).join(", ")}` : undefined;
}

/** Undefined if the node runs the target. */
export function whyOffTarget(target: Versions, all: Version[]): string | undefined {
  const wrong = pinsIn(target).flatMap((pin) =>
    pinnedBy(pin, target, all)
      .filter(({ values }) => !values.every((value) => value === null || meetsPin(value, pin.version)))
      .map((one) => `${one.title} is ${valuesText(one)}, expected ${pin.version}`),
  );
  return wrong.length ? some(wrong, 2) : unreadableOf(target, all);
}

export interface VersionChange {
  title: string;
  before: string;
  after: string;
}

/** A BMC lists each GPU's firmware again, so a change is given once. What could not be read before is not compared. */
export function changesOfVersion(before: Version[], after: Version[]): VersionChange[] {
  const now = new Map(after.map((one) => [one.title, one]));
  const changes = before
    .filter(({ values }) => !values.includes(null))
    .map((then) => ({ title: then.title, before: valuesText(then), after: valuesText(now.get(then.title)), then }))
    .filter((one) => one.before !== one.after);
  const pairs = new Set(changes.flatMap((one) => (one.then.key === "redfish" ? [] : `${one.before} ${one.after}`)));
  return withFreshKeys(changes, ({ then, before, after }) => (then.key === "redfish" ? [`${before} ${after}`] : []))
    .filter(({ then, before, after }) => then.key !== "redfish" || !pairs.has(`${before} ${after}`))
    .map(({ then: _, ...change }) => change);
}

/** Undefined if the node runs what it ran before. */
export function whyNotAsBefore(before: Version[], now: Version[]): string | undefined {
  const wrong = changesOfVersion(before, now).map((one) => `${one.title} is ${one.after}, and was ${one.before}`);
  return wrong.length ? some(wrong, 2) : undefined;
}

/** What a node of a test is held to: the target, or else what it ran when it was drained. */
export interface Held {
  node: string;
  isUpgraded: boolean;
  before: Version[];
}

/**
 * The plan with these nodes in groups of their own. Versions with no pin must agree within a group, so only nodes that
 * began alike share one.
 */
export function heldTo(plan: Plan, target: Versions, held: Held[]): Plan {
  const specs = { ...plan.specs };
  const names = new Map<string, string>();
  const byNode = new Map(held.map((one) => [one.node, one]));
  const nodes = plan.nodes.map((node) => {
    const { isUpgraded, before } = byNode.get(node.name) ?? {};
    if (!before) return node;
    const group = cached(names, JSON.stringify([node.group, isUpgraded, before]), () => {
      const spec = plan.specs[node.group] as Spec;
      const name = `${node.name}, ${isUpgraded ? "upgraded" : "as before"}`;
      specs[name] = {
        ...spec,
        versions: isUpgraded ? upgradedPins(spec.versions, target) : withoutTargetPins(spec.versions, target),
      };
      return name;
    });
    return { ...node, group };
  });
  return { ...plan, nodes, specs };
}

function upgradedPins(versions: Versions, target: Versions): Versions {
  return withPins(withoutTargetPins(versions, target), target);
}

/**
 * The inventory's pins, less those that the rollout changes. They may name the old version or the new one, so they
 * cannot judge a node in mid-rollout.
 */
function withoutTargetPins(versions: Versions, target: Versions): Versions {
  const kept: Record<string, unknown> = { ...versions };
  for (const { key, pattern } of pinsIn(target)) {
    const overlaps = (other: string): boolean => matchesPattern(pattern ?? "", other) || matchesPattern(other, pattern);
    if (pattern === undefined) delete kept[key];
    else kept[key] = Object.fromEntries(Object.entries(kept[key] ?? {}).filter(([other]) => !overlaps(other)));
  }
  return kept as Versions;
}
