import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import {
  BIN,
  gatesThatAre,
  isAlive,
  ladder,
  ROOT,
  scratch,
  site,
  start,
  startLadder,
  statuses,
  until,
} from "../../support/cli.ts";
import { lacks } from "../../support/needs.ts";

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

test.concurrent("load that no recheck closed does not count, and a second run is refused meanwhile", async () => {
  const place = await site({ size: 1 });
  place.patch("node01", "tools/p2pBandwidthLatencyTest", "sleep 60");
  const { child, done } = spawnRun(place);
  await until(() => place.ran("node01").includes("p2pBandwidth"));
  for (const second of [await place.run(), await ladder("report", place.out)])
    expect([second.code, second.stderr]).toEqual([2, expect.stringContaining("in use by another run")]);
  child.kill("SIGKILL");
  await done;
  expect((await ladder("verify", place.out)).code).toBe(3);
  expect(statuses((await place.run("--gate", "recheck")).json)).toMatchObject({
    bandwidth: "stale",
    recheck: "pending",
  });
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

test.concurrent("an interrupted watch is incomplete until one runs to its end", async () => {
  const place = await site({ size: 1 });
  const { child, done, output } = spawnRun(place, "--watch", "2s");
  await until(() => output.stderr.includes("Watching"));
  child.kill("SIGINT");
  expect(await done).toMatchObject({ code: 3, json: { next: expect.stringContaining("--watch 2s") } });
  expect((await place.run()).code).toBe(3);
  expect(await place.run("--watch", "2s")).toMatchObject({ code: 0, json: { measured: ["recheck"] } });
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

test.skipIf(lacks("namespaces"))("a full disk is named, and with space again the run carries on", async () => {
  const place = await site({ size: 2 });
  const disk = join(place.folder, "disk");
  mkdirSync(disk);
  const run = `${process.execPath} ${BIN} run -i ${place.inventory} --out ${disk}/a --no-pdf`;
  const script = `mount -t tmpfs -o size=400k none ${disk}; ${run}; echo "first $?"; mount -o remount,size=50m ${disk}; ${run}; echo "second $?"`;
  const { stdout, stderr } = await start(["unshare", "-m", "sh", "-c", script]).done;
  expect(stderr).toContain("The disk is full");
  expect(stdout).toMatch(/first 3\n.*not measured in this run.*second 0/s);
});

describe("a stored folder of format 1", () => {
  const stored = join(ROOT, "test/stored/format-1.tar.gz");
  let out;
  const fresh = () => {
    out = scratch();
    execFileSync("tar", ["-x", "-z", "-f", stored, "-C", out]);
  };
  const rewrite = (path, change) => writeFileSync(join(out, path), change(readFileSync(join(out, path), "utf8")));
  beforeAll(fresh);

  test("opens whole, with its verdict, its repair and its hashes", async () => {
    const { code, json } = await ladder("status", out, "--json");
    expect([code, json.verdict, gatesThatAre("pass", json).length]).toEqual([0, "pass", 11]);
    expect(json.repairs).toMatchObject([
      { node: "node02", gate: "ibstat", now: "passed on attempt 2", notes: ["INC-4411"] },
    ]);
    for (const _ of [1, 2]) expect((await ladder("report", out, "--no-pdf")).code).toBe(0);
    expect([(await ladder("verify", out)).code, readdirSync(join(out, "reports"))]).toEqual([0, ["r001", "r002"]]);
    execFileSync("sha256sum", ["--quiet", "-c", "evidence.sha256", "reports.sha256"], { cwd: out });
  });

  const LOG = "attempts/0001/log.jsonl";
  const EVIDENCE = "attempts/0001/evidence/ibstat/node02.txt";

  test.each([
    [
      "a newer format",
      () => rewrite("acceptance.json", (text) => text.replace('"format": 1', '"format": 99')),
      "format 99",
    ],
    [
      "an edited result",
      () => rewrite(LOG, (text) => text.replace("Down/Polling", "Active/LinkUp")),
      "log.jsonl: the record is damaged: it was changed",
    ],
    [
      "a removed attempt",
      () => rmSync(join(out, "attempts/0002"), { recursive: true }),
      "0002/attempt.json: the record is damaged: it is missing",
    ],
    [
      "a garbled line",
      () => [rmSync(join(out, "evidence.sha256")), appendFileSync(join(out, LOG), '{"kind":"result"}\n')],
      /log.jsonl:\d+: the record is damaged/,
    ],
    ...[
      '"asLine":9999,"except":[]',
      '"asLine":1,"except":[[9999,0]]',
      '"asLine":1,"except":[[0,{}]]',
      '"asLine":1,"except":7',
    ].map((fields) => [
      `a line with ${fields}`,
      () => [
        rmSync(join(out, "evidence.sha256")),
        appendFileSync(join(out, LOG), `{"kind":"counters","at":"","node":"node01","load":true,${fields}}\n`),
      ],
      /log.jsonl:\d+: the record is damaged/,
    ]),
  ])("with %s it is refused", async (_, damage, message) => {
    fresh();
    damage();
    for (const command of ["status", "report"])
      expect(await ladder(command, out)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });

  test.each([
    [`changed ${EVIDENCE}`, () => rewrite(EVIDENCE, (text) => text.replace("Down", "Up"))],
    [`removed ${EVIDENCE}`, () => rmSync(join(out, EVIDENCE))],
    ["added   attempts/0001/more.txt", () => writeFileSync(join(out, "attempts/0001/more.txt"), "")],
    [
      "changed evidence.sha256",
      () => [
        rmSync(join(out, EVIDENCE)),
        rewrite("evidence.sha256", (text) => text.replace(new RegExp(`.*${EVIDENCE}\n`), "")),
      ],
    ],
  ])("verify says: %s, also after a new report", async (line, damage) => {
    fresh();
    await ladder("report", out, "--no-pdf");
    damage();
    await ladder("report", out, "--no-pdf");
    expect(await ladder("verify", out)).toMatchObject({ code: 1, stdout: `${line}\n1 file altered.\n` });
  });
});
