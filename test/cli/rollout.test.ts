import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { simulateSlurm } from "../../fixtures/scheduler.ts";
import { atEnd, isAlive, ladder, scratch, site, startLadder, until } from "../support/cli.ts";
import { hasTaken, journalOf, outcomesOf, upgradable } from "../support/rollout.ts";

async function estate({ size = 2, faults = [], change = () => ({}), ...more } = {}) {
  const cluster = await site({ size, ...more });
  const [state, out] = ["state", "rollout"].map((name) => join(cluster.folder, name));
  const { keys, flashed } = upgradable(cluster.cluster.hardware, state, faults);
  cluster.edit({ rollout: { ...keys, ...simulateSlurm(state), ...change(keys, state) } });
  const words = ["rollout", "-i", cluster.inventory, "--out", out, "--no-pdf"];
  const drained = () => readdirSync(state).flatMap((name) => /^(.*)\.drained$/.exec(name)?.[1] ?? []);
  return {
    ...cluster,
    state,
    out,
    words,
    flashed,
    drained,
    rollOut: (...args) => ladder(...words, "--yes", "--json", ...args),
  };
}

/** An upgrade that waits for a file called go-on. */
const held = ({ upgrade }, state) => ({ upgrade: `until [ -e ${state}/go-on ]; do sleep 0.1; done; ${upgrade}` });

describe("the demo's 12 nodes", () => {
  const demo = async (fault) => {
    const out = join(scratch(), "demo");
    return Object.assign(await ladder("demo", "--rollout", "--out", out, "--inject", fault, "--no-pdf", "--json"), {
      out,
    });
  };

  test.concurrent("a regression on node07 rolls it back, and leaves the last batch untouched", async () => {
    const { code, json, out } = await demo("firmware-regression@node07");
    expect([code, json.verdict, outcomesOf(json)]).toEqual([
      1,
      "halted",
      {
        done: "node01 node02 node03 node04 node05 node06 node08 node09",
        rolledBack: "node07",
        waiting: "node10 node11 node12",
      },
    ]);
    expect(journalOf(out).filter(({ node }) => /node1/.test(node))).toEqual([]);
    expect(json.changes[6]).toMatchObject({
      isDrained: false,
      baseline: "given",
      upgrade: {
        versions: [{ title: "VBIOS", before: "96.00.A5.00.01", after: "96.00.CF.00.01" }],
        test: expect.stringContaining("second"),
      },
      rollback: { versions: [], validation: "passed" },
    });
    expect(readFileSync(json.reports.html, "utf8")).toMatch(
      /Halted.*node07.*-7\.1%.*Rollback<\/b> passed.*Still owed.*whole unit/s,
    );
    expect((await ladder("status", out, "--failed")).stdout).toBe("node07\n");
    expect((await ladder("verify", join(out, "tests", json.changes[6].rollback.test))).code).toBe(0);
  });

  test.concurrent("a fault on all nodes stops at the canary", async () => {
    const { code, json, out } = await demo("nvls-off@all");
    expect([code, json.verdict, json.nodes.rolledBack, json.nodes.waiting.length]).toEqual([
      1,
      "halted",
      ["node01"],
      11,
    ]);
    expect(readdirSync(join(out, "simulated")).filter((name) => /flashed|drained|reserved/.test(name))).toEqual([
      "node01.flashed",
    ]);
  });
});

test("a dry run prints the batches, the commands and the time, and contacts no node", async () => {
  const { words, out, cluster, settings } = await estate({ size: 6 });
  const { code, stdout } = await ladder(...words, "--dry-run");
  expect(stdout.match(/^# Batch.*/gm)).toEqual([
    "# Batch 1, the canary: node01, with node02 drained as its partner",
    "# Batch 2: node[02-05]",
    "# Batch 3: node06, with node05 drained as its partner",
  ]);
  expect(stdout).toContain(`scontrol update 'nodename=node[02-05]' state=drain 'reason=gpu-ladder ID: being upgraded'`);
  expect(stdout).toContain(`\n${settings.rollout.upgrade}\n`);
  // Three batches, each with an upgrade, a baseline and a test, and two watches that nothing overlaps.
  expect((await ladder(...words, "--dry-run", "--json")).json.estimateSeconds).toBe(3 * (480 + 2 * 600) + 2);
  expect([code, existsSync(out), cluster.hardware.roundTrips.size]).toEqual([0, false, 0]);
});

test("it asks once, and anything but a yes changes nothing", async () => {
  const { words, out, flashed } = await estate({ size: 1 });
  const answer = (text) => {
    const { child, done } = startLadder(words, { stdio: "pipe" });
    child.stdin.end(text);
    return done;
  };
  for (const text of ["", "n\n", "\n"]) expect([(await answer(text)).code, existsSync(out)]).toEqual([2, false]);
  const { code, stdout } = await answer("y\n");
  expect([code, stdout.match(/Go on\?/g).length, flashed("node01")]).toEqual([0, 1, ["new"]]);
  expect([(await answer("")).code, flashed("node01")]).toEqual([0, ["new"]]);
});

test("detached and stopped in an upgrade, that runs on; the same command carries on, and does not repeat it", async () => {
  const { words, out, state, flashed, drained, rollOut } = await estate({ change: held });
  const { pid } = (await startLadder([...words, "--yes", "--detach", "--json"]).done).json;
  atEnd(() => isAlive(pid) && process.kill(pid, "SIGKILL"));
  await until(() => hasTaken(out, "launched", "node01"));
  expect((await rollOut()).stderr).toContain("is in use by another run");
  expect((await ladder("status", out, "--json")).json).toMatchObject({ verdict: "halted", running: { pid } });
  expect((await ladder("stop", out)).code).toBe(0);
  expect([(await ladder("status", out)).stdout, drained()]).toEqual([
    expect.stringContaining("it was stopped"),
    ["node01", "node02"],
  ]);
  writeFileSync(join(state, "go-on"), "");
  await until(() => flashed("node01").length);
  // As a power cut would leave it.
  appendFileSync(join(out, "journal.jsonl"), '{"at":"20');
  const { code, json } = await rollOut();
  expect([code, outcomesOf(json), flashed("node01"), drained()]).toEqual([0, { done: "node01 node02" }, ["new"], []]);
});

test("an upgrade that was killed on its node is run again only with --again", async () => {
  const dying = ({ upgrade }, state) => ({ upgrade: `mkdir ${state}/once && kill -9 $PPID $$; ${upgrade}` });
  const { rollOut, flashed, drained } = await estate({ size: 1, change: dying });
  const { code, json } = await rollOut();
  expect([code, json.owed[0].command, drained(), flashed("node01")]).toEqual([
    3,
    expect.stringMatching(/--again node01$/),
    ["node01"],
    [],
  ]);
  expect([(await rollOut("--again", "node01")).code, flashed("node01")]).toEqual([0, ["new"]]);
});

test("no command starts on a node while an earlier one still runs there", async () => {
  const change = (keys, state) => ({ ...held(keys, state), deadlines: { upgrade: "1s", settle: "1s" } });
  const { rollOut, edit, state, flashed } = await estate({
    size: 2,
    change,
    units: { a: "node01", b: "node02" },
    nccl: { acrossUnits: false },
  });
  onTestFinished(() => writeFileSync(join(state, "go-on"), ""));
  expect((await rollOut("--nodes", "node01")).json.halt).toContain("still running after 1s, and was left to run");
  edit({ exclude: [{ nodes: "node01", reason: "stuck" }], deadlines: { reconnect: "1s" } });
  expect((await rollOut("--nodes", "node01")).json.nodes.failed).toEqual(["node01"]);
  edit({ exclude: [] });
  expect((await rollOut("--nodes", "node01", "--again", "node01")).json.halt).toContain(
    "an earlier command is still running",
  );
  writeFileSync(join(state, "go-on"), "");
  await until(() => flashed("node01").length);
  expect([(await rollOut("--nodes", "node01")).code, flashed("node01")]).toEqual([0, ["new", "new"]]);
});

test("an Xid in the watch is in the record, and a command's secrets are not", async () => {
  process.env.FLASH_TOKEN = "token-0123456789";
  const { rollOut, out, patch, state } = await estate({
    size: 1,
    env: { TOKEN: { fromEnv: "FLASH_TOKEN" } },
    change: () => ({ watch: "3s", rollback: 'echo "<b>refused $TOKEN</b>"; exit 4', onController: ["rollback"] }),
  });
  const running = rollOut();
  const log = join(out, "tests/0003-watch/attempts/0001/log.jsonl");
  await until(() => existsSync(log) && readFileSync(log, "utf8").includes('"kind":"window"'));
  patch(
    "node01",
    "root/var/log/kernel",
    (log) => `${log}[ 900.0] node01 kernel: NVRM: Xid (PCI:0000:ab:00): 48, pid=1, name=x, DBE\n`,
  );
  const { json } = await running;
  expect(json.changes[0]).toMatchObject({
    outcome: "failed",
    xids: [expect.stringMatching(/^Xid 48.* on GPU 5/)],
    rollback: { finding: "the rollback command exited 4: <b>refused [hidden]</b>" },
  });
  expect(readFileSync(json.reports.html, "utf8")).toContain("&lt;b&gt;refused");
  for (const path of [json.reports.html, join(out, "journal.jsonl"), join(state, "node01.drained")])
    expect(readFileSync(path, "utf8")).not.toContain(process.env.FLASH_TOKEN);
});

test.each([
  [{ versions: {} }, "rollout.versions: missing"],
  [{ scheduler: undefined }, "rollout.scheduler: missing"],
  [{ batches: [1, 8], maxOut: 4 }, "rollout.maxOut: expected at least the largest batch, 8"],
  [{ allow: ["delete-pod-data"] }, "delete-pod-data does not apply to slurm"],
  [{ reboot: "no" }, "rollout.reboot"],
  [{ versions: { site: { lustre: "2" } } }, "no site check with `load: false` captures this version"],
])("%j is refused", async (changes, words) => {
  const cluster = await estate({ size: 1, change: () => changes });
  expect(await cluster.rollOut()).toMatchObject({ code: 2, stderr: expect.stringContaining(words) });
});

test("a rollout and an acceptance do not share a folder", async () => {
  const { rollOut, run, out, inventory } = await estate({ size: 1 });
  await run("--gate", "firmware");
  expect((await ladder("rollout", "-i", inventory, "--out", join(out, "../acceptance"), "--yes")).stderr).toContain(
    "is an acceptance",
  );
  await rollOut();
  expect((await run("--out", out)).stderr).toContain("is the folder of `ladder rollout`");
});
