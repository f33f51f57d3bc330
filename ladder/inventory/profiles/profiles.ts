import { readdirSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../input-error.ts";
import { packageFile } from "../../package-files.ts";
import type { Spec } from "../plan.ts";
import { Profile, type Traits } from "../schema.ts";
import validators from "../validators.ts";
import { readYaml, suggest } from "../yaml-file.ts";

export type ResolvedProfile = Pick<Spec, "profile" | "title" | "traits" | "limits" | "notApplicable">;

/** Every profile builds on this one. */
const BASE = "base";
const FOLDER = packageFile("ladder/inventory/profiles");

export function shippedProfiles(): string[] {
  const files = readdirSync(FOLDER).filter((file) => file.endsWith(".yaml"));
  return files
    .map((file) => file.replace(/\.yaml$/, ""))
    .filter((name) => name !== BASE)
    .sort();
}

function readShipped(name: string): Profile {
  const file = readYaml(join(FOLDER, `${name}.yaml`), Profile, validators.profile);
  file.refuseIfWrong();
  return file.data;
}

/** A profile and those that it extends, base first. A site's profile may extend the shipped one of its own name. */
function lineage(name: string, site: Record<string, Profile>): Profile[] {
  const { [name]: _, ...others } = site;
  const own = Object.hasOwn(site, name) ? site[name] : undefined;
  if (!own && name !== BASE && !shippedProfiles().includes(name)) {
    throw new InputError(`"${name}" is no profile; ${suggest(name, [...shippedProfiles(), ...Object.keys(site)])}`);
  }
  const profile = own ?? readShipped(name);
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
