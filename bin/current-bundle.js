// Finds a bundle of the sources as they are, or builds one.

import { accessSync, constants, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { ROOT, stampOf } from "./stamps.js";

function isCurrent(folder) {
  try {
    const lines = readFileSync(join(folder, "sources.txt"), "utf8").split("\n");
    return lines.every((line) => stampOf(line.split("\t")[0]) === line);
  } catch {
    return false;
  }
}

/** For a package that someone else installed. The bundle finds its templates and stand-ins beside it, through links. */
function inUsersCache() {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "gpu-ladder", ROOT);
  mkdirSync(cache, { recursive: true, mode: 0o700 });
  for (const name of readdirSync(ROOT))
    if (name !== "dist" && !existsSync(join(cache, name))) symlinkSync(join(ROOT, name), join(cache, name));
  return join(cache, "dist");
}

function mayWrite(folder) {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

export async function currentBundle() {
  const own = join(ROOT, "dist");
  if (isCurrent(own)) return own;
  const folder = mayWrite(existsSync(own) ? own : ROOT) ? own : inUsersCache();
  if (isCurrent(folder)) return folder;
  if (process.stderr.isTTY) console.error("Building the program, which takes a few seconds and is done once.");
  await (await import("./build.js")).buildBundle(folder);
  return folder;
}
