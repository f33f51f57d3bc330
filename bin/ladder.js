#!/usr/bin/env node
// The offline archive holds the finished bundle. Any other package holds the sources, and builds it when first run:
// with an install script, npm can neither install nor upgrade a global package from a git URL.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const root = join(import.meta.dirname, "..");
let folder = join(root, "dist");
try {
  if (existsSync(join(root, "cli"))) folder = await (await import("./current-bundle.js")).currentBundle();
} catch ({ message }) {
  console.error(
    `ladder could not be built: ${message}\nIn a checkout, run \`npm ci\`. If there is nowhere to write, set XDG_CACHE_HOME, or install the offline archive.`,
  );
  // Never 1, which would say that the cluster failed.
  process.exit(3);
}
await import(pathToFileURL(join(folder, "process.js")));
