import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { main } from "../../cli/main.ts";
import { ladder, ROOT, saved, scratch, site, startLadder, statuses } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

test.each(["", "run", "status", "report", "compare", "verify", "judge", "init", "doctor", "demo"])(
  "ladder %s --help has examples",
  async (command) => {
    expect(await ladder(...[command, "--help"].filter(Boolean))).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`Examples:\n  ladder ${command}`),
    });
  },
);

test.each([
  [["--gate", "ibstats"], "did you mean ibstat"],
  [["--nodes", "gpu[064-065]"], "gpu065 is not among"],
  [["--nodes", ""], "expected a node name"],
  [["--watch", "30"], "is no duration"],
  [["--baseline", "/no/such"], "is no acceptance folder"],
  [["--nonsense"], "unknown option"],
])("run %j exits 2 and makes no folder", async (args, message) => {
  const out = join(scratch(), "out");
  expect(await ladder("run", "-i", join(ROOT, "inventory.example.yaml"), "--out", out, ...args)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
  expect(existsSync(out)).toBe(false);
});

test("--dry-run prints every gate's commands, and contacts no node", async () => {
  const { inventory, out, ran } = await site({ size: 2 });
  const { code, stdout } = await ladder("run", "-i", inventory, "--out", out, "--dry-run");
  for (const command of [
    "-q -x",
    "ibstat",
    "topo -m",
    "deviceQuery",
    "--device=7",
    "p2pBandwidthLatencyTest",
    "-H node01:8,node02:8",
  ])
    expect(stdout).toContain(command);
  expect([code, ran("node01"), existsSync(out)]).toEqual([0, "", false]);
});

test("a folder of another cluster is refused", async () => {
  const { run, edit } = await site({ size: 1 });
  await run("--gate", "firmware");
  edit({ cluster: "other" });
  expect(await run()).toMatchObject({ code: 2, stderr: expect.stringContaining("not of other") });
});

test("a missing benchmark is known before any load, and its gate can be skipped", async () => {
  const { run, ran, edit } = await site({ size: 1, tools: { all_reduce_perf: "/no/such" } });
  const { code, json, stderr } = await run();
  expect([code, json.findings]).toMatchObject([3, [{ gate: "nccl-1node", outcome: "error", part: "all_reduce_perf" }]]);
  expect(stderr).toMatch(/nccl-1node needs all_reduce_perf.*\n\s+firmware/);
  expect(ran("node01")).not.toContain("bandwidthTest");
  edit({ skip: [{ gate: "nccl-1node", reason: "not built yet" }] });
  expect((await run()).json.verdict).toBe("pass-with-exceptions");
});

test("a node takes two round trips to read, one for each of the four gates that run a program, and one to read again", async () => {
  const { run, cluster } = await site({ size: 1 });
  await run();
  expect(cluster.hardware.roundTrips.get("node01")).toBe(2 + 4 + 1);
});

test("on a terminal progress is live and coloured, unless NO_COLOR is set, and no node's escape code gets through", async () => {
  const { inventory, out, patch } = await site({ size: 1 });
  patch("node01", "root/sys/class/dmi/id/bios_version", "\x07\u009b2J\x1b");
  const shown = async (noColor) => {
    vi.stubEnv("NO_COLOR", noColor).stubEnv("TERM", "xterm");
    const chunks = [];
    const stream = { isTTY: true, columns: 100, rows: 40, write: (chunk) => chunks.push(chunk) };
    await main(["run", "-i", inventory, "--out", out, "--no-pdf"], {
      stdout: stream,
      stderr: stream,
      interrupt: new AbortController().signal,
    });
    vi.unstubAllEnvs();
    return chunks.join("");
  };
  const [coloured, plain] = [await shown(""), await shown("1")];
  expect([
    coloured.includes("\x1b[31m"),
    plain.includes("\x1b[31m"),
    plain.includes("\x07") || plain.includes("\u009b"),
  ]).toEqual([true, false, false]);
  expect(plain).toMatch(/0 of 1 node done, 0 failing, .*Next, after the repair: ladder run -i /s);
});

test("with no browser the HTML is written, and the message says how to get the PDF", async () => {
  const out = join(scratch(), "out");
  const { code, json, stderr } = await startLadder(["demo", "--size", 1, "--out", out, "--json"], {
    env: { ...process.env, LADDER_BROWSER: "/no/such" },
  }).done;
  expect([code, json.reports.pdf, existsSync(json.reports.html)]).toEqual([0, null, true]);
  expect(stderr).toContain(`LADDER_BROWSER to its path, then run: ladder report ${out}`);
});

test("a demo continues in its folder with its size and edits, and never overwrites a real inventory", async () => {
  const out = join(scratch(), "out");
  const demo = (...args) => ladder("demo", "--out", out, "--no-pdf", "--json", ...args);
  expect((await demo("--size", 2, "--inject", "rail-down@node02")).code).toBe(1);
  appendFileSync(join(out, "inventory.yaml"), "skip:\n  - { gate: p2p, reason: mine }\n");
  expect((await demo("--nodes", "node[01-02]", "--note", "repaired")).json).toMatchObject({
    verdict: "pass-with-exceptions",
    nodes: { passed: ["node01", "node02"] },
  });
  writeFileSync(join(out, "inventory.yaml"), "cluster: real\n");
  expect([(await demo()).code, readFileSync(join(out, "inventory.yaml"), "utf8")]).toEqual([2, "cluster: real\n"]);
});

test("a folder of tools is copied once, privately, and again only if it no longer matches", async () => {
  const { run, folder, edit, cluster, out } = await site({ size: 2, faults: ["tool-missing@node01,node02"] });
  mkdirSync(join(folder, "my tools/lib"), { recursive: true });
  writeFileSync(join(folder, "my tools/lib/libmine.so"), '. "$SIM_NODE/tools/deviceQuery"');
  writeFileSync(join(folder, "my tools/deviceQuery"), '#!/bin/sh\nIFS=:; set -- $LD_LIBRARY_PATH; . "$1/libmine.so"', {
    mode: 0o755,
  });
  edit({ tools: { folder: "my tools" } });
  const check = async () => expect(statuses((await run("--gate", "device-query")).json)["device-query"]).toBe("pass");
  await check();
  const work = join(cluster.hardware.folder, "home/.cache/gpu-ladder");
  const [copy, ...others] = readdirSync(work).map((name) => join(work, name));
  const first = statSync(join(copy, "deviceQuery"));
  await check();
  expect([others, statSync(copy).mode & 0o777, statSync(join(copy, "deviceQuery")).ctimeMs]).toEqual([
    [],
    0o700,
    first.ctimeMs,
  ]);
  writeFileSync(join(copy, "lib/libmine.so"), "exit 1");
  await check();
  expect(readFileSync(join(out, "attempts/0001/log.jsonl"), "utf8")).toMatch(
    /"deviceQuery":\{"path":"[^"]+tools-\w+\/deviceQuery","sha256":"\w{64}"/,
  );
});

test("doctor lists every problem at once, grouped, and applies no load", async () => {
  const faults = [
    "unreachable@node01",
    "sudo-denied@node02,node03",
    "tool-missing@node04",
    "non-mpi-binary",
    "gpu-busy@node05",
  ];
  const { inventory, ran, edit } = await site({ size: 5, faults });
  edit({ bmc: { fingerprint: "00".repeat(32) }, tools: { mpirun: "/no/such" } });
  const { code, json } = await ladder("doctor", "-i", inventory, "--json");
  expect(
    json.problems
      .filter(({ topic }) => topic !== "browser")
      .map(({ topic, nodes, what }) => `${topic} ${nodes} ${what.split(/[:. ]/)[0]}`)
      .sort(),
  ).toEqual([
    "bmc node[02-05] the",
    "gpus node05 48211,",
    "launch node02 ladder",
    "login node01 unreachable",
    "sudo node[02-03] sudo",
    "tools node04 deviceQuery",
    "tools node[02-05] all_reduce_perf",
    "tools node[02-05] mpirun",
  ]);
  expect([code, ran("node02")]).toEqual([3, expect.not.stringMatching(/bandwidth|all_reduce_perf/i)]);
});

describe("init", needs("ssh"), () => {
  async function init(options, ...args) {
    const { cluster, folder } = await site(options);
    const path = join(folder, "drafted.yaml");
    const { code, stdout } = await ladder(
      "init",
      ...args,
      "-i",
      path,
      "--ssh-config",
      saved("config", cluster.sshConfig),
    );
    return { path, folder, code, stdout };
  }

  test("drafts an inventory that passes as it stands, and never overwrites one", async () => {
    const { code, path, folder } = await init(
      { size: 3, profile: "hgx-a100" },
      "--host-file",
      saved("hosts", "\ufeffHost\r\nNODE01\r\nnode[02-03]\r\n"),
    );
    const text = readFileSync(path, "utf8");
    expect([code, parse(text)]).toMatchObject([
      0,
      {
        profile: "hgx-a100",
        nodes: ["node[01-03]"],
        versions: { driver: "580.95.05" },
        rails: expect.arrayContaining(["0000:9b:00.0"]),
      },
    ]);
    expect((await ladder("run", "-i", path, "--out", join(folder, "first"), "--no-pdf")).code).toBe(0);
    expect([(await ladder("init", "node01", "-i", path)).code, readFileSync(path, "utf8")]).toEqual([2, text]);
  });

  test("pins the majority, says where nodes disagree, and takes no count from a broken node", async () => {
    const { code, path, stdout } = await init(
      { size: 4, faults: ["gpu-missing@node01", "rail-vanished@node01", "bios-skew@node02", "unreachable@node04"] },
      "node[01-04]",
    );
    const { rails, versions, thresholds, nodes } = parse(readFileSync(path, "utf8"));
    expect([code, rails.length, versions.bios, thresholds, nodes]).toEqual([3, 8, "2.4.1", undefined, ["node[01-04]"]]);
    for (const remark of ["2.3.9 on node02", "7 answer on node01", "missing on node01", "node04: unreachable"])
      expect(stdout).toContain(remark);
  });
});
