import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { lockFolder } from "../../../ladder/record/lock.ts";
import { BIN, isAlive, ladder, ROOT, scratch, site, start, startLadder, statuses, until } from "../../support/cli.ts";
import { needs } from "../../support/needs.ts";

const spawnRun = ({ inventory, out }, ...args) =>
  startLadder(["run", "-i", inventory, "--out", out, "--no-pdf", "--json", ...args]);
const logLines = (out, attempt) => {
  const path = join(out, `attempts/${String(attempt).padStart(4, "0")}/log.jsonl`);
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").length - 1 : -1;
};

test.concurrent("after kill -9 at any moment the folder opens, nothing passes that did not, and the next run carries on", async () => {
  const place = await site({ size: 2 });
  for (const [index, lines] of fc.sample(fc.nat(11), { seed: 7, numRuns: 6 }).entries()) {
    const { child, done } = spawnRun(place);
    await until(() => logLines(place.out, index + 1) >= lines || child.exitCode !== null);
    await sleep(index * 7);
    child.kill("SIGKILL");
    await done;
    expect(await place.status()).toMatchObject({ code: 3, json: { findings: [] } });
  }
  const { code, json } = await place.run();
  expect([code, json.measured.includes("firmware")]).toEqual([0, false]);
  expect((await ladder("verify", place.out)).code).toBe(0);
});

/** A run on one node that is killed in the middle of p2p, after `meanwhile`. */
async function killedUnderLoad(meanwhile = () => {}) {
  const place = await site({ size: 1 });
  place.patch("node01", "tools/p2pBandwidthLatencyTest", "sleep 60");
  const { child, done } = spawnRun(place);
  await until(() => place.ran("node01").includes("p2pBandwidth"));
  await meanwhile(place);
  child.kill("SIGKILL");
  await done;
  place.setFaults();
  return place;
}

test.concurrent("a killed run's load counts once the next run has closed it, and a second run is refused meanwhile", async () => {
  const place = await killedUnderLoad(async ({ run, out }) => {
    for (const second of [await run(), await ladder("report", out)])
      expect([second.code, second.stderr]).toEqual([2, expect.stringContaining("in use by another run")]);
  });
  expect((await ladder("verify", place.out)).code).toBe(3);
  expect(statuses((await place.status()).json)).toMatchObject({ bandwidth: "stale", recheck: "pending" });
  expect(await place.run()).toMatchObject({ code: 0, json: { measured: ["p2p", "nccl-1node", "recheck"] } });
});

test.concurrent("an Xid that a killed run's load provoked fails the next run", async () => {
  const place = await killedUnderLoad();
  place.patch("node01", "root/var/log/kernel", (log) => `${log}[ 99.000000] NVRM: Xid (PCI:0000:18:00): 13, pid=1\n`);
  const { code, json } = await place.run();
  expect([code, json.findings.at(-1), json.measured]).toMatchObject([
    1,
    { check: "new.xid" },
    ["nvidia-smi", "recheck"],
  ]);
});

test.concurrent("where a counter was cleared after a killed run, the load runs again", async () => {
  const place = await killedUnderLoad();
  place.patch("node01", "root/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "0");
  expect((await place.run("--gate", "recheck")).json.findings).toMatchObject([
    { check: "new.link-downs", outcome: "unjudged" },
  ]);
  expect((await place.run()).json).toMatchObject({ verdict: "pass", measured: expect.arrayContaining(["bandwidth"]) });
});

test.concurrent("after a power cut that leaves zeros in the log, a node that restarted needs a note and its load again", async () => {
  const place = await killedUnderLoad();
  appendFileSync(join(place.out, "attempts/0001/log.jsonl"), `{"kind":"res${"\0".repeat(100)}]}\n`);
  place.patch("node01", "root/proc/sys/kernel/random/boot_id", "11111111-1111-1111-1111-111111111111");
  expect(await place.run()).toMatchObject({ code: 1, json: { findings: [{ check: "new.boot" }] } });
  expect(await place.run("--nodes", "node01", "--note", "the hall lost power")).toMatchObject({
    code: 0,
    json: { verdict: "pass", measured: expect.arrayContaining(["bandwidth"]) },
  });
});

test.concurrent("a node that is away for longer than a burst of retries loses no finished result", async () => {
  const place = await site({ size: 1 });
  place.patch("node01", "tools/p2pBandwidthLatencyTest", "sleep 60");
  const running = place.run("--gate", "bandwidth,p2p");
  await until(() => place.ran("node01").includes("p2pBandwidth"));
  const { conditions } = place.cluster.hardware.model("node01");
  conditions.add("unreachable");
  place.cluster.dropConnections();
  await sleep(6000);
  conditions.delete("unreachable");
  expect(statuses((await running).json)).toMatchObject({ bandwidth: "pass", p2p: "error", recheck: "pass" });
});

test("of writers that come at once over a dead one's lock, no two hold the folder", async () => {
  const folders = Array.from({ length: 100 }, scratch);
  for (const folder of folders) writeFileSync(join(folder, `lock-99999999-1-${hostname()}`), "");
  const script = `import { lockFolder } from "${ROOT}/ladder/record/lock.ts";
console.error("ready");
process.stdin.on("data", (at) => {
  for (const [index, folder] of process.argv.slice(1).entries()) {
    while (Date.now() < Number(at) + 3 * index);
    try { lockFolder(folder); console.log(index); } catch (error) { if (!/in use/.test(error)) throw error; }
  }
  console.error("done");
});`;
  const writers = [1, 2].map(() =>
    start([process.execPath, "--import=tsx", "--input-type=module", "-e", script, ...folders], { stdio: "pipe" }),
  );
  const allSay = (word) => until(() => writers.every(({ output }) => output.stderr.includes(word)));
  await allSay("ready");
  const at = String(Date.now() + 100);
  for (const { child } of writers) child.stdin.write(at);
  await allSay("done");
  for (const { child } of writers) child.stdin.end();
  const held = (await Promise.all(writers.map(({ done }) => done))).flatMap(({ stdout }) => stdout.match(/\d+/g) ?? []);
  expect(held).toEqual([...new Set(held)]);
  lockFolder(folders[0])();
  expect(readdirSync(folders[0])).toEqual([]);
});

test.concurrent("too low a limit on open files is named before any node is contacted", async () => {
  const { inventory, out, ran } = await site({
    size: 1,
    transport: "openssh",
    bmc: undefined,
    nodes: [{ name: "n[1-200]", address: "127.0.0.[1-200]" }],
  });
  const run = [process.execPath, BIN, "run", "-i", inventory, "--out", out];
  const { code, stderr } = await start(["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", ...run]).done;
  expect([code, stderr, ran("node01")]).toEqual([2, expect.stringContaining("ulimit -n 1700"), ""]);
});

test.concurrent.for(["SIGINT", "SIGTERM"])(
  "%s stops remote work, keeps what finished, and writes an incomplete report",
  async (signal) => {
    const place = await site({ size: 2 });
    const pidFile = join(place.folder, "pid");
    place.patch("node02", "tools/p2pBandwidthLatencyTest", `echo $$ >${pidFile}; exec sleep 60`);
    const { child, done } = spawnRun(place);
    await until(() => existsSync(pidFile) && existsSync(join(place.out, "attempts/0001/evidence/p2p/node01.txt")));
    child.kill(signal);
    const { code, json } = await done;
    expect([code, json.verdict, json.findings, existsSync(json.reports.html)]).toEqual([3, "incomplete", [], true]);
    expect([statuses(json, "node01").p2p, statuses(json, "node02").p2p, statuses(json).bandwidth]).toEqual([
      "pass",
      "pending",
      "pass",
    ]);
    expect(isAlive(Number(readFileSync(pidFile, "utf8")))).toBe(false);
  },
);

test.concurrent.for(["SIGINT", "SIGKILL"])(
  "a rerun of a passed acceptance that %s cuts short is incomplete, and costs none of its results",
  async (signal) => {
    const place = await site({ size: 1 });
    await place.run();
    place.setFaults();
    place.patch("node01", "tools/ibstat", "sleep 60");
    const { child, done } = spawnRun(place, "--all");
    await until(() => place.ran("node01").includes("ibstat"));
    child.kill(signal);
    await done;
    expect((await place.status()).json).toMatchObject({
      verdict: "incomplete",
      next: expect.stringContaining("ladder run"),
    });
    place.setFaults();
    expect(await place.run()).toMatchObject({ code: 0, json: { measured: [] } });
  },
);

test.concurrent("after SIGTERM, a node that hangs at recheck does not hold up the report until its deadline", async () => {
  const place = await site({ size: 1, deadlines: { query: "1h" } });
  place.patch("node01", "tools/p2pBandwidthLatencyTest", "sleep 60");
  const { child, done } = spawnRun(place);
  await until(() => place.ran("node01").includes("p2pBandwidth"));
  place.patch("node01", "tools/nvidia-smi", "sleep 3600");
  child.kill("SIGTERM");
  expect(await done).toMatchObject({ code: 3, json: { verdict: "incomplete", findings: [] } });
  place.setFaults();
  expect((await place.run()).json).toMatchObject({ verdict: "pass", measured: ["p2p", "nccl-1node", "recheck"] });
});

test.concurrent("an interrupted watch is incomplete until one as long runs to its end", async () => {
  const place = await site({ size: 1 });
  const { child, done, output } = spawnRun(place, "--watch", "2s");
  await until(() => output.stderr.includes("Watching"));
  child.kill("SIGINT");
  expect(await done).toMatchObject({ code: 3, json: { next: expect.stringContaining("--watch 2s") } });
  expect((await place.run()).code).toBe(3);
  expect(await place.run("--watch", "2s")).toMatchObject({ code: 0, json: { measured: ["recheck"] } });
});

test.concurrent("a shorter watch settles an interrupted one only with a note", async () => {
  const place = await site({ size: 1 });
  const { child, done, output } = spawnRun(place, "--watch", "1h");
  await until(() => output.stderr.includes("Watching"));
  child.kill("SIGINT");
  expect(await done).toMatchObject({ code: 3, json: { next: expect.stringContaining("--watch 3600s") } });
  expect((await place.run()).code).toBe(3);
  expect((await place.run("--watch", "1s")).code).toBe(3);
  expect(await place.run("--watch", "1s", "--note", "1h was a slip")).toMatchObject({
    code: 0,
    json: { measured: ["recheck"] },
  });
});

test.concurrent("an Xid during a watch fails it", async () => {
  const place = await site({ size: 1 });
  const { done, output } = spawnRun(place, "--gate", "recheck", "--watch", "3s");
  await until(() => output.stderr.includes("Watching"));
  place.patch("node01", "root/var/log/kernel", (log) => `${log}[ 99.000000] NVRM: Xid (PCI:0000:18:00): 13, pid=1\n`);
  expect(await done).toMatchObject({ code: 1, json: { findings: [{ check: "new.xid", outcome: "fail" }] } });
});

test.concurrent("a reset in the middle of a command is an error of the run, and no fault of the hardware", async () => {
  const place = await site({ size: 1 });
  place.patch("node01", "tools/deviceQuery", (script) => `${script}\nsleep 60`);
  const running = place.run();
  await until(() => place.ran("node01").includes("deviceQuery"));
  place.cluster.dropConnections();
  expect(await running).toMatchObject({
    code: 3,
    json: { findings: [{ gate: "device-query", outcome: "error", observed: "the connection was lost" }] },
  });
  expect(place.ran("node01").match(/deviceQuery/g)).toHaveLength(1);
});

test.concurrent("a node that floods its output is an error there alone", async () => {
  const place = await site({ size: 2 });
  place.patch("node02", "tools/deviceQuery", (script) => `${script}\nyes | head -c 1000000000`);
  const { code, json } = await place.run("--gate", "device-query");
  expect([code, json.findings]).toMatchObject([
    3,
    [{ node: "node02", observed: "it printed more than the limit on output" }],
  ]);
});

test("a full disk is named, and with space again the run carries on", needs("namespaces"), async () => {
  const place = await site({ size: 2 });
  const disk = join(place.folder, "disk");
  mkdirSync(disk);
  const run = `${process.execPath} ${BIN} run -i ${place.inventory} --out ${disk}/a --no-pdf`;
  const script = `mount -t tmpfs -o size=640k none ${disk}; ${run}; echo "first $?"; mount -o remount,size=50m ${disk}; ${run}; echo "second $?"`;
  const { stdout, stderr } = await start(["unshare", "-m", "sh", "-c", script]).done;
  expect(stderr).toContain("The disk is full");
  expect(stdout).toMatch(/first 3\n.*not measured in this run.*second 0/s);
});
