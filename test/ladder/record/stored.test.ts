// Folders that release 0.1.0 wrote, each beside what its `status --json` printed.
import { execFileSync } from "node:child_process";
import { appendFileSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { brotliDecompressSync } from "node:zlib";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { everyCheck, gatesThatAre, ladder, ROOT, scratch, site } from "../../support/cli.ts";

const ARCHIVE = brotliDecompressSync(readFileSync(join(ROOT, "test/stored/format-1.tar.br")));

// The day after they were written, so that their results are neither too old nor in the future.
vi.useFakeTimers({ toFake: ["Date"], now: new Date("2027-01-02"), shouldAdvanceTime: true });

function unpack(name) {
  const folder = scratch();
  execFileSync("tar", ["-x", "-C", folder, "--wildcards", `${name}*`], { input: ARCHIVE });
  return join(folder, name);
}

function filesOfTheFirstAttempt(out) {
  const entries = readdirSync(join(out, "attempts/0001"), { recursive: true, withFileTypes: true });
  return entries.filter((one) => one.isFile()).map((one) => readFileSync(join(one.parentPath, one.name), "latin1"));
}

const essence = ({ verdict, gates, nodes, findings, repairs }) => ({
  verdict,
  nodes,
  // A load that was never closed now makes only the results under load stale.
  gates: gates.map(({ id, nodes }) => [id, id === "nvidia-smi" && verdict === "incomplete" ? {} : nodes]),
  findings: everyCheck({ findings })
    .map(({ gate, check, node, part, outcome, observed }) => [gate, check, node, part, outcome, observed])
    .sort(),
  repairs: repairs.map(({ node, gate, now, notes }) => [node, gate, now, notes]),
});

test.for(["passed", "failed", "repaired", "waived", "killed", "baseline"])(
  "a %s folder of format 1 opens whole, reports, verifies, and can be run on",
  async (name) => {
    const out = unpack(name);
    const [before, then] = [filesOfTheFirstAttempt(out), JSON.parse(readFileSync(`${out}.json`, "utf8"))];
    expect(essence((await ladder("status", out, "--json")).json)).toEqual(essence(then));
    expect((await ladder("report", out, "--no-pdf", "--json")).json.verdict).toBe(then.verdict);
    expect((await ladder("verify", out)).code).toBe(0);

    const { inventory } = await site({ size: 2 });
    const run = (...args) => ladder("run", "-i", inventory, "--out", out, "--no-pdf", "--json", ...args);
    const next = await run("--nodes", "node[01-02]", "--note", "repaired");
    expect(next.stderr).toContain("This release adds");
    // Today's simulated programs are other files than those that the stored baseline was measured with.
    expect(gatesThatAre("pass", next.json)).toHaveLength(12);
    expect(next.json.findings.filter(({ check }) => check !== "baseline.not-comparable")).toEqual([]);
    expect([(await ladder("verify", out)).code, filesOfTheFirstAttempt(out)]).toEqual([0, before]);
  },
);

describe("a stored folder", () => {
  let out;
  const fresh = () => {
    out = unpack("unreported");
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

  test("a revision that was hashed but not yet moved to its place is finished by the next command", async () => {
    fresh();
    await ladder("report", out, "--no-pdf");
    renameSync(join(out, "reports/r001"), join(out, "reports/.new"));
    await ladder("report", out, "--no-pdf");
    expect([(await ladder("verify", out)).code, readdirSync(join(out, "reports"))]).toEqual([0, ["r001", "r002"]]);
  });

  test("a report says so if evidence is missing", async () => {
    fresh();
    rmSync(join(out, "attempts/0001/evidence/ibstat"), { recursive: true });
    const { json, stderr } = await ladder("report", out, "--no-pdf", "--json");
    expect(stderr).toContain("lacks 2 evidence files");
    expect(readFileSync(json.reports.html, "utf8")).toContain("Evidence files missing from the folder: 2.");
  });

  test("verify refuses a newer format", async () => {
    fresh();
    rewrite("acceptance.json", (text) => text.replace('"format": 1', '"format": 99'));
    expect((await ladder("verify", out)).code).toBe(2);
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
    ["its manifest deleted", () => rmSync(join(out, "evidence.sha256")), "evidence.sha256"],
    [
      "a log that its manifest no longer lists",
      () => rewrite("evidence.sha256", (text) => text.replace(new RegExp(`.*${LOG}\n`), "")),
      "evidence.sha256",
    ],
    [
      "zeros ahead of further lines",
      () => [rmSync(join(out, "evidence.sha256")), rewrite(LOG, (text) => text.replace("ibstat", "\0"))],
      "truncate -s",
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
