import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { loadInventory } from "../ladder/run/load-inventory.ts";
import { generatedFiles } from "../scripts/generated.ts";
import { BIN, ROOT, site, start } from "./support/cli.ts";
import { needs } from "./support/needs.ts";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const PAGES = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map((found) => found[1]);

test.each(Object.entries(generatedFiles()))("%s is what `npm run generate` writes", (path, text) => {
  expect(read(path) === text).toBe(true);
});

test("an editor that reads the schema accepts the example", () => {
  const validate = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(read("inventory.schema.json")));
  expect([validate(parse(read("inventory.example.yaml"))), validate.errors]).toEqual([true, null]);
});

test("the inventory's page names every key", () => {
  const keys = Object.keys(JSON.parse(read("inventory.schema.json")).properties);
  expect(keys.filter((key) => !read("docs/inventory.md").includes(`\`${key}`))).toEqual([]);
});

test("links lead somewhere, and every page is in the README", () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = [...PAGES, "CHANGELOG.md"].flatMap((page) =>
    [...read(page).matchAll(/\]\(([^)#:]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page} ${link}`;
    }),
  );
  expect(broken).toEqual([]);
  expect(PAGES.slice(1).filter((page) => !read("README.md").includes(`(${page})`))).toEqual([]);
});

test.each(PAGES.flatMap((page) => blocks(page, "yaml").map((block) => [page, block])))(
  "the inventory lines in %s load",
  (_, block) => {
    const smallest = { cluster: "c", profile: "hgx-h100", nodes: ["gpu[001-064]"] };
    expect(
      loadInventory("inventory.yaml", JSON.stringify({ ...smallest, ...parse(block) })).plan.nodes.length,
    ).toBeGreaterThan(0);
  },
);

test("the health check's script drains a faulty node with its first fault, and no other", async () => {
  const { cluster, folder, inventory } = await site({ size: 2, faults: ["rail-down@node02", "remap-failed@node02"] });
  symlinkSync(BIN, join(folder, "ladder"));
  writeFileSync(join(folder, "scontrol"), '#!/bin/sh\necho "$4"\n', { mode: 0o755 });
  const script = blocks("docs/check.md", "sh")[1].replace("/etc/gpu-ladder/inventory.yaml", inventory);
  const said = ["node01", "node02"].map(async (node) => {
    const own = cluster.hardware.environment(node);
    const env = { ...own, SLURMD_NODENAME: node, PATH: `${folder}:${own.PATH}:${dirname(process.execPath)}` };
    return (await start(["sh", "-c", script], { env }).done).stdout;
  });
  expect(await Promise.all(said)).toEqual([
    "",
    expect.stringMatching(/^reason=node02: Memory repair.*remap failed.*\n$/),
  ]);
});

test("the architecture's examples are in the code", () => {
  const code = read("ladder/probes/gpus.ts") + read("ladder/gates/nvidia-smi.ts");
  expect(blocks("docs/architecture.md", "ts").map((block) => code.includes(block))).toEqual([true, true]);
});

/** The guides' batches and times, on the simulator's four nodes. */
const SMALLER = {
  "gpu[001-016]": "node[01-02]",
  "gpu[016-017]": "node[02-03]",
  "30m": "1s",
  "ladder run": "ladder run --no-pdf",
};

test("the commands of the guides work, in their order", { ...needs("ssh", "browser"), timeout: 400_000 }, async () => {
  const { cluster, folder } = await site({ size: 4 });
  for (const name of [".ssh", "bin", "work"]) mkdirSync(join(folder, name));
  writeFileSync(join(folder, ".ssh/config"), cluster.sshConfig);
  symlinkSync(BIN, join(folder, "bin/ladder"));
  for (const name of ["scontrol", "kubectl"]) writeFileSync(join(folder, "bin", name), "#!/bin/sh\n", { mode: 0o755 });
  const env = { ...process.env, HOME: folder, PATH: `${join(folder, "bin")}:${process.env.PATH}` };
  const guides = ["handover", "exceptions", "repair", "report", "rollout-by-hand"].flatMap((page) =>
    blocks(`docs/${page}.md`, "sh"),
  );
  const script = Object.entries(SMALLER).reduce(
    (text, [large, small]) => text.replaceAll(large, small),
    guides.join(""),
  );
  const { code, stdout, stderr } = await start(["sh", "-exc", script], { cwd: join(folder, "work"), env }).done;
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toMatch(/Wrote inventory.yaml.*Nothing is in the way.*PASSED.*match their hashes.*No regression/s);
  const quickStart = blocks("README.md", "sh").flatMap((block) => block.match(/^ladder [^#\n]+/gm) ?? []);
  for (const command of quickStart) expect(guides.join("")).toContain(command.trim());
});
