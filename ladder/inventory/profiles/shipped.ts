// The YAML files of this folder, by name. The bundle holds the result in this file's place.

import { readdirSync } from "node:fs";
import { join, parse } from "node:path";
import { packageFile } from "../../package-files.ts";
import { Profile } from "../schemas/profile.ts";
import validators from "../validators.ts";
import { readYaml } from "../yaml-file.ts";

const FOLDER = packageFile("ladder/inventory/profiles");

export const FILES = readdirSync(FOLDER).flatMap((name) => (name.endsWith(".yaml") ? join(FOLDER, name) : []));

const profiles: Record<string, Profile> = {};
for (const path of FILES) {
  const file = readYaml(path, Profile, validators.profile);
  file.refuseIfWrong();
  profiles[parse(path).name] = file.data;
}

export default profiles;
