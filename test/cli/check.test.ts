import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { everyCheck, ladder, site, startLadder, until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

const checkOf =
  ({ inventory }) =>
  (...args) =>
    ladder("check", "-i", inventory, ...args);

test("busy nodes are healthy; it prints nothing, applies no load and writes nothing", async () => {
  const cluster = await site({
    faults: ["gpu-busy@node01,node02", "application-xid@node02"],
    links: true,
    rdma: true,
    soak: "1h",
  });
  expect(await checkOf(cluster)()).toMatchObject({ code: 0, stdout: "", stderr: "" });
  expect(cluster.ran("node01")).toMatch(/nvidia-smi -q -x.*mlxlink/s);
  expect(cluster.ran("node01")).not.toMatch(/deviceQuery|andwidth|_perf|ib_write|dcgmi|gpu_burn/);
  expect(readdirSync(cluster.folder)).toEqual(["inventory.yaml"]);
});

test("it goes on past a failure, with one short line for each fault", async () => {
  const faults = [
    "bios-skew@node02",
    "rail-down@node02",
    "nvlink-down@node02",
    "gpu-missing@node03",
    "unreachable@node04",
  ];
  const check = checkOf(await site({ size: 4, faults }));
  const { code, stdout } = await check();
  expect([code, stdout.trimEnd().split("\n")]).toEqual([
    1,
    [
      "node02: BIOS: 2.3.9, expected 2.4.1",
      expect.stringMatching(/^node02: .*mlx5_4.*Down\/Polling, expected Active\/LinkUp$/),
      expect.stringMatching(/^node02: .*NVLink.*GPU 5.*17/),
      expect.stringMatching(/^node03: GPUs in nvidia-smi.*7, expected 8$/),
      expect.stringMatching(/^node04: Could not measure, ssh: /),
    ],
  ]);
  const { json } = await check("--json");
  expect([json.verdict, json.nodes]).toEqual([
    "fail",
    { passed: ["node01"], failed: ["node02", "node03"], incomplete: ["node04"] },
  ]);
  const codes = ["node01", "node04"].flatMap((node) =>
    [[], ["--allow-unmeasured"]].map((more) => check("--nodes", node, ...more)),
  );
  expect((await Promise.all(codes)).map((result) => result.code)).toEqual([0, 0, 3, 0]);
  expect((await check("--allow-unmeasured")).code).toBe(1);
});

test("a hung nvidia-smi is named within the deadline, hides no other fault, and is not forgiven", async () => {
  const cluster = await site({ faults: ["smi-hang@node02", "rail-down@node02"], deadlines: { query: "10m" } });
  const { json } = await checkOf(cluster)("--deadline", "12s", "--json");
  expect(json.findings.map(({ node, part, observed }) => [node, part, observed])).toEqual([
    ["node02", "nvidia-smi", "it did not finish within its deadline"],
    ["node02", expect.stringContaining("mlx5_4"), "Down/Polling"],
  ]);
  cluster.setFaults("smi-hang@node02");
  expect((await checkOf(cluster)("--deadline", "8s", "--allow-unmeasured", "--nodes", "node02")).code).toBe(3);
});

test("tools that hang hide no fault that another source shows", async () => {
  const cluster = await site({ size: 1, faults: ["xid-in-log@node01", "ecc-uncorrectable@node01"] });
  for (const tool of ["nvme", "lspci"]) cluster.patch("node01", `tools/${tool}`, "sleep 600");
  const { code, json } = await checkOf(cluster)("--deadline", "8s", "--json");
  expect([code, everyCheck(json).map(({ observed }) => observed)]).toEqual([
    1,
    expect.arrayContaining([2, "Xid 119 (GSP timeout)", "it did not finish within its deadline"]),
  ]);
});

test.each([
  [
    "nvidia-smi fails in an unknown way",
    3,
    (cluster) => cluster.patch("node01", "tools/nvidia-smi", "echo what; exit 255"),
  ],
  [
    "nvidia-smi is slow, and then hangs",
    3,
    (cluster) =>
      cluster.patch("node01", "tools/nvidia-smi", (text) => `case $1 in -q) sleep 3 ;; *) sleep 600 ;; esac\n${text}`),
  ],
  [
    "a site check hangs",
    3,
    ({ edit }) => edit({ siteChecks: [{ id: "mounts", after: "host", load: false, command: "sleep 600" }] }),
  ],
  ["ibstat dies", 3, (cluster) => cluster.patch("node01", "tools/ibstat", "echo ibpanic; exit 255")],
  ["nvidia-smi is not installed", 0, ({ edit }) => edit({ tools: { "nvidia-smi": "/nowhere" } })],
  ["sudo is denied", 0, ({ setFaults }) => setFaults("sudo-denied@node01")],
  ["the BMC is slow", 0, (cluster) => cluster.patch("node01", "tools/ipmitool", "sleep 600")],
])("with --allow-unmeasured, where %s it exits %d", async (_, code, prepare) => {
  const cluster = await site({ size: 1 });
  prepare(cluster);
  const { json, ...result } = await checkOf(cluster)("--deadline", "8s", "--allow-unmeasured", "--json");
  expect([json.verdict, result.code]).toEqual(["incomplete", code]);
});

test("a node that hangs costs the others no time, and no folder of tools is copied", async () => {
  const siteChecks = [{ id: "slow", after: "host", load: false, command: "sleep 5" }];
  const cluster = await site({
    size: 2,
    faults: ["smi-hang@node02"],
    siteChecks,
    deadlines: { query: "10m" },
    tools: { folder: "nowhere" },
  });
  expect((await checkOf(cluster)("--deadline", "14s", "--json")).json.nodes.passed).toEqual(["node01"]);
  expect(readdirSync(join(cluster.cluster.hardware.folder, "home"))).toEqual([]);
});

test("rails that the inventory does not name are inferred", async () => {
  const { json } = await checkOf(await site({ faults: ["rail-vanished@node02"], rails: undefined }))("--json");
  expect(json.nodes).toEqual({ passed: ["node01", "node03"], failed: ["node02"], incomplete: [] });
});

test("a check that is interrupted does not pass, and a textfile that cannot be written changes no verdict", async () => {
  const cluster = await site({ size: 1 });
  expect(await checkOf(cluster)("--prometheus", "/nowhere/gpu.prom")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("was not written"),
  });
  cluster.patch("node01", "tools/dkms", "echo begun >>$SIM_NODE/ran; sleep 600");
  const { child, done } = startLadder(["check", "-i", cluster.inventory, "--allow-unmeasured"]);
  await until(() => cluster.ran("node01").includes("begun"));
  child.kill();
  expect((await done).code).toBe(3);
});

test("waivers, skips and site checks without load count as in a run", async () => {
  const cluster = await site({
    faults: ["rail-half-rate@node01", "acs-on@node02"],
    waivers: [{ node: "node01", check: "rail.rate", reason: "known", approver: "ops", expires: "2999-01-01" }],
    skip: [{ gate: "topo", nodes: "node02", reason: "known" }],
    siteChecks: [
      {
        id: "mounts",
        after: "host",
        load: false,
        showCommand: true,
        command: '[ "$(uname -n)" != node03 ] || ! echo no scratch',
      },
      { id: "hpl", after: "p2p", command: "false" },
    ],
  });
  expect((await checkOf(cluster)()).stdout).toBe("node03: Exit code of mounts: 1, expected 0 (no scratch)\n");
});

test("--local reads this machine by the fleet's inventory, with no login and no BMC", async () => {
  const cluster = await site({
    faults: ["ecc-uncorrectable@node02"],
    ssh: { port: 1, config: "none" },
    env: { TOKEN: { fromEnv: "NOT_SET_HERE" } },
  });
  const within = (node, ...args) => {
    const env = { ...cluster.cluster.hardware.environment(node), SLURMD_NODENAME: node };
    return startLadder(["check", "--local", "-i", cluster.inventory, ...args], { env }).done;
  };
  expect(await within("node01")).toMatchObject({ code: 0, stdout: "" });
  expect(await within("node02")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^node02: Uncorrectable ECC.*\n$/),
  });
  expect((await checkOf(cluster)("--local")).stderr).toContain("the inventory has no node called");
});

test("the textfile passes promtool, and takes the old one's place whole", needs("promtool"), async () => {
  const cluster = await site({ faults: ["rail-down@node02", "unreachable@node03"], cluster: 'a "b" \\ c' });
  const path = join(cluster.folder, "gpu.prom");
  await checkOf(cluster)("--prometheus", path);
  const first = statSync(path);
  expect((await checkOf(cluster)("--prometheus", path)).code).toBe(1);
  expect([statSync(path).ino === first.ino, first.mode & 0o777, readdirSync(cluster.folder)]).toEqual([
    false,
    0o644,
    ["gpu.prom", "inventory.yaml"],
  ]);
  const text = readFileSync(path, "utf8");
  expect(spawnSync("promtool", ["check", "metrics"], { input: text, encoding: "utf8" })).toMatchObject({
    status: 0,
    stderr: "",
  });
  const values = (name) =>
    [...text.matchAll(new RegExp(`^gpu_ladder_${name}{.*} (\\S+)$`, "gm"))].map((found) => Number(found[1]));
  expect([values("node_healthy"), values("node_failed")]).toEqual([
    [1, 0, 0],
    [0, 1, 0],
  ]);
  expect(Math.abs(values("check_timestamp_seconds")[0] - Date.now() / 1000)).toBeLessThan(60);
});
