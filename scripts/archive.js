// Makes one archive of the finished bundle, for any kind of machine, in the folder that npm was run from.
import { execFileSync } from "node:child_process";
import { copyFileSync, cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildBundle } from "../bin/build.js";

const BESIDE_THE_BUNDLE = [
  ...["bin/ladder.js", "ladder/inventory/profiles", "reports/templates", "fixtures/stand-ins"],
  ...["docs", "inventory.example.yaml", "inventory.schema.json", "README.md", "CHANGELOG.md", "LICENSE"],
];

const root = join(import.meta.dirname, "..");
const work = mkdtempSync(join(tmpdir(), "ladder-archive-"));
try {
  for (const path of BESIDE_THE_BUNDLE)
    cpSync(join(root, path), join(work, path), { recursive: true, filter: (file) => !file.endsWith(".ts") });
  await buildBundle(join(work, "dist"));
  const { name, version, description, license, type, bin, engines } = JSON.parse(
    readFileSync(join(root, "package.json"), "utf8"),
  );
  writeFileSync(
    join(work, "package.json"),
    JSON.stringify({ name, version, description, license, type, bin, engines }, null, 2),
  );
  const packed = execFileSync("npm", ["pack", "--loglevel=error"], { cwd: work, encoding: "utf8" }).trim();
  const archive = join(process.env.INIT_CWD ?? ".", packed.replace(".tgz", "-offline.tgz"));
  copyFileSync(join(work, packed), archive);
  console.log(archive);
} finally {
  rmSync(work, { recursive: true, force: true });
}
