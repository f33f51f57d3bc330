import { without } from "../../collections.ts";
import { InputError } from "../../input-error.ts";
import { suggest } from "../../wording.ts";
import type { Spec } from "../plan.ts";
import type { Profile, Traits } from "../schemas/profile.ts";
import shipped from "./shipped.ts";

export type ResolvedProfile = Pick<Spec, "profile" | "title" | "traits" | "limits" | "notApplicable">;

/** Every profile builds on this one. */
const BASE = "base";

export function shippedProfiles(): string[] {
  return without(Object.keys(shipped), [BASE]).sort();
}

/** A profile and those that it extends, base first. A site's profile may extend the shipped one of its own name. */
function lineage(name: string, site: Record<string, Profile>): Profile[] {
  const { [name]: _, ...others } = site;
  const own = Object.hasOwn(site, name) ? site[name] : undefined;
  if (!own && name !== BASE && !shippedProfiles().includes(name)) {
    throw new InputError(`"${name}" is no profile; ${suggest(name, [...shippedProfiles(), ...Object.keys(site)])}`);
  }
  const profile = own ?? structuredClone(shipped[name] as Profile);
  return !own && name === BASE ? [profile] : [...lineage(profile.extends ?? BASE, own ? others : {}), profile];
}

export function resolveProfile(name: string, site: Record<string, Profile> = {}): ResolvedProfile {
  const resolved: ResolvedProfile = { profile: name, title: name, traits: {} as Traits, limits: {}, notApplicable: [] };
  for (const { title, traits, limits, notApplicable } of lineage(name, site)) {
    resolved.title = title ?? resolved.title;
    resolved.traits = { ...resolved.traits, ...traits };
    resolved.limits = { ...resolved.limits, ...limits };
    resolved.notApplicable = [...resolved.notApplicable.filter((id) => !(id in limits)), ...notApplicable];
  }
  return resolved;
}
