// Makes one archive with its dependencies inside, for a site without a registry, in the folder that npm was run from.
// It holds one native program, esbuild: for another kind of machine, pass on npm's --os and --cpu.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");
const work = mkdtempSync(join(tmpdir(), "ladder-archive-"));
const npm = (cwd, ...args) => execFileSync("npm", [...args, "--loglevel=error"], { cwd, encoding: "utf8" }).trim();
try {
  const name = npm(root, "pack", "--pack-destination", work);
  execFileSync("tar", ["-x", "-z", "-f", name], { cwd: work });
  const inside = join(work, "package");
  copyFileSync(join(root, "package-lock.json"), join(inside, "package-lock.json"));
  npm(inside, "ci", "--omit=dev", "--ignore-scripts", ...process.argv.slice(2));
  rmSync(join(inside, "package-lock.json"));

  const { devDependencies: _, ...manifest } = JSON.parse(readFileSync(join(inside, "package.json"), "utf8"));
  writeFileSync(
    join(inside, "package.json"),
    JSON.stringify({ ...manifest, bundleDependencies: Object.keys(manifest.dependencies) }, null, 2),
  );
  const archive = join(process.env.INIT_CWD ?? ".", name.replace(".tgz", "-offline.tgz"));
  copyFileSync(join(inside, npm(inside, "pack")), archive);
  console.log(archive);
} finally {
  rmSync(work, { recursive: true, force: true });
}
