import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { wholeMask } from "../../../ladder/inventory/private-text.ts";
import { loadInventory } from "../../../ladder/run/load-inventory.ts";
import { ladder, site } from "../../support/cli.ts";

afterEach(vi.unstubAllEnvs);

function filesWith(text, folder) {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && readFileSync(join(entry.path, entry.name), "latin1").includes(text))
    .map(({ name }) => name);
}

test("the reports show no value of env, no foreign value of nccl.env, and no command unless asked", async () => {
  const check = (id, command, more) => ({ id, after: "topo", load: false, command, ...more });
  const { run, out, edit } = await site({
    size: 2,
    env: { LICENCE: "canary-licence" },
    nccl: { env: { PLUGIN_KEY: "canary-plugin", NCCL_IB_TC: "106" } },
    siteChecks: [check("pull", "true canary-password"), check("open", "true shown-on-purpose", { showCommand: true })],
  });
  await run();
  edit({ siteChecks: [check("pull", 'echo "no such licence: $LICENCE"; false canary-password')] });
  expect((await run()).code).toBe(1);
  const reports = join(out, "reports");
  expect(filesWith("canary-", reports)).toEqual([]);
  for (const shown of ["NCCL_IB_TC=106", "shown-on-purpose"])
    expect(filesWith(shown.replace("=", "&#x3D;"), reports)).not.toEqual([]);
});

test("a value from the controller's environment reaches commands and ranks, and is stored nowhere", async () => {
  const secret = `canary $(id) 'x"`;
  vi.stubEnv("MY_TOKEN", secret);
  const from = { fromEnv: "MY_TOKEN" };
  const { run, out, patch, cluster } = await site({
    size: 2,
    env: { TOKEN: from },
    nccl: { env: { PLUGIN_KEY: from } },
    siteChecks: [{ id: "say", after: "topo", command: 'echo "$TOKEN" | tee "$SIM_NODE/by-check"' }],
  });
  patch("node02", "nccl", (text) => `${text}\necho "$PLUGIN_KEY" | tee "$SIM_NODE/by-rank"`);
  expect((await run()).json.verdict).toBe("pass");
  for (const file of ["by-check", "by-rank"])
    expect(readFileSync(join(cluster.hardware.nodeFolder("node02"), file), "utf8")).toBe(`${secret}\n`);
  expect(filesWith("canary", out)).toEqual([]);
  expect(filesWith("[hidden]", out)).not.toEqual([]);
});

test("a program that repeats an argument, a password in a URL or a short value gives none of them away", async () => {
  const command = 'echo "$PIN"; echo "no access for $REGISTRY" | cut -d/ -f3; ls --password=canary-argument /';
  const { run, out } = await site({
    size: 1,
    env: { REGISTRY: "https://ops:canary-url@registry.example.org", PIN: "Zq7x9" },
    siteChecks: [{ id: "pull", after: "topo", load: false, command }],
  });
  expect((await run("--gate", "pull")).code).toBe(1);
  for (const secret of ["canary-", "Zq7x9"]) expect(filesWith(secret, join(out, "reports"))).toEqual([]);
  expect(filesWith("unrecognized option", join(out, "reports"))).not.toEqual([]);
});

test.each(["nvidia", "mlx5_0", "580.95.05", "ladder-sim"])(
  "a value of %s does not garble what the gates read",
  async (value) => {
    vi.stubEnv("MINE", value);
    const { run } = await site({ size: 2, env: { THEIRS: { fromEnv: "MINE" } } });
    expect((await run()).json).toMatchObject({ findings: [], verdict: "pass" });
  },
);

test.each([0, 285])("a long value after %i characters of a line that is shortened is masked", async (before) => {
  vi.stubEnv("MINE", `canary${"0123456789".repeat(45)}`);
  const command = `echo "${"x".repeat(before)} $TOKEN: not found" >&2; exit 127`;
  const { run, out } = await site({
    size: 1,
    env: { TOKEN: { fromEnv: "MINE" } },
    siteChecks: [
      { id: "lost", after: "topo", load: false, command },
      { id: "fine", after: "firmware", load: false, command: command.replace("127", "0") },
    ],
  });
  expect((await run("--gate", "fine,lost")).code).toBe(3);
  expect(filesWith("canary", out)).toEqual([]);
});

test("a variable that is not set is named before anything runs", async () => {
  const { inventory, out, ran } = await site({ size: 1, env: { TOKEN: { fromEnv: "NOT_SET_ANYWHERE" } } });
  const { code, stderr } = await ladder("run", "-i", inventory, "--out", out);
  expect([code, stderr, ran("node01")]).toEqual([2, expect.stringContaining("NOT_SET_ANYWHERE is not set"), ""]);
});

test("a private value is hidden whole where another lies inside it", () => {
  vi.stubEnv("INNER_SECRET", "hunter2-inner");
  const env = { A: { fromEnv: "INNER_SECRET" }, B: "outer-hunter2-inner-tail" };
  const text = JSON.stringify({ cluster: "c", profile: "hgx-h100", nodes: ["n1"], env });
  const mask = wholeMask([loadInventory("inventory.yaml", text).plan]);
  expect(mask("outer-hunter2-inner-tail and hunter2-inner")).toBe("[hidden] and [hidden]");
});
