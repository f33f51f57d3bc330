import { readFileSync } from "node:fs";
import { join } from "node:path";

/** A path in the package. This file is one folder deep both in the sources and in the bundle. */
export function packageFile(...parts: string[]): string {
  return join(import.meta.dirname, "..", ...parts);
}

export const VERSION: string = JSON.parse(readFileSync(packageFile("package.json"), "utf8")).version;
