import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ladder, site } from "../../support/cli.ts";
import { demo } from "../../support/fault-table.ts";

const GPU = "GPU 5 (0000:ab:00.0)";
const SOAK = ["--gate", "soak", "--soak", "4s"];
const gist = ({ json }) =>
  json.findings.flatMap(({ outcome, gate, check, node, part }) =>
    outcome === "warn" ? [] : [[outcome, gate, check, node, part]],
  );

test.concurrent.for([
  ["slow-gemm", "fail", "soak", "gemm.speed", GPU],
  ["wrong-gemm", "fail", "soak", "data.corruption", GPU],
  ["wrong-gemm-dcgm", "fail", "soak", "data.corruption", GPU],
  ["throttles-when-hot", "fail", "soak", "soak.slowdown", GPU],
  ["load-did-not-land", "error", "soak", "soak.landed", GPU],
  ["gpu-pcie-x8", "fail", "soak", "soak.pcie-width", GPU],
  ["reboot-in-soak", "fail", "recheck", "new.boot", null],
  ["xid-under-load", "fail", "recheck", "new.xid", "GPU 7 (0000:db:00.0)"],
])("%s is caught with its time, and the other node goes on", async ([fault, outcome, gate, check, part]) => {
  const result = await demo("--size", 2, "--inject", `${fault}@node02`, ...SOAK);
  expect(gist(result)).toEqual([[outcome, gate, check, "node02", part]]);
  expect(result.json.findings[0].when).toMatch(/^(at|between) \d{4}-.* UTC$/);
  expect(result.json.soak.nodes[0]).toMatchObject({ node: "node01", status: "pass" });
  expect(result.stderr).toMatch(/node02 left the soak.*\n\n(FAIL|ERROR) .*\n {2}node02/);
  expect(result.code).toBe(outcome === "fail" ? 1 : 3);
});

test.concurrent.for([
  ["hgx-h100", "power-cap-in-soak@all"],
  ["hgx-h100", "warm-up-drift@node01"],
  ["hgx-h100", "gpu-order-shuffled@node01"],
  ["hgx-h100", "gpu-burn-only"],
  ["gb200-nvl72", "power-cap-in-soak@all"],
  ["l40s-pcie", "gpu-burn-only"],
])("on %s, %s is no fault", async ([profile, oddity]) => {
  const { code, json } = await demo("--size", 2, "--profile", profile, "--inject", oddity, ...SOAK);
  expect([code, json.findings]).toEqual([0, []]);
});

test.concurrent("only the first and last segments' output is kept, with a line for each, and the report plots them", async () => {
  const { run, out } = await site({ size: 2 });
  const { json } = await run(...SOAK);
  const folder = join(out, "attempts/0001/evidence/soak");
  const { segments } = json.soak.nodes[0];
  expect(readdirSync(folder).filter((name) => name.startsWith("segment"))).toEqual([
    "segment-0001",
    `segment-000${segments}`,
  ]);
  expect(readFileSync(join(folder, "node01.jsonl"), "utf8").trim().split("\n")).toHaveLength(segments);
  expect(readFileSync(join(folder, "0001-interleaved/launcher.txt"), "utf8")).toContain("NCCL_DEBUG=WARN");
  expect(readFileSync(json.reports.html, "utf8").match(/<polygon class="band"/g)).toHaveLength(5);
  expect((await ladder("verify", out)).code).toBe(0);
});

test.concurrent.for([
  ['gpu_burn "$LADDER_SECONDS"', []],
  ['gpu_burn "$LADDER_SECONDS"; exit 3', ["fail soak.exit"]],
  ["sleep 1", ["error soak.landed"]],
  ["no-such-burn", ["error tool.error"]],
])("the site's command %s", async ([command, findings]) => {
  const { run } = await site({ size: 1, soak: { duration: "4s", command } });
  const { json } = await run("--gate", "soak");
  expect(json.findings.map(({ outcome, check }) => `${outcome} ${check}`)).toEqual(expect.arrayContaining(findings));
  expect(json.soak.nodes[0].status === "pass").toBe(!findings.length);
});

test.concurrent("DCGM without its host engine is an error in its own words", async () => {
  const { run, patch } = await site({ size: 1 });
  patch(
    "node01",
    "tools/dcgmi",
    "echo 'Error: unable to establish a connection to the specified host: localhost'; exit 235",
  );
  const { code, json } = await run(...SOAK);
  expect([code, json.findings[0].observed]).toEqual([3, expect.stringContaining("unable to establish a connection")]);
});

test.concurrent("a connection that breaks costs its segment and no more", async () => {
  const { run, cluster, ran } = await site({ size: 2 });
  const running = run("--gate", "soak", "--soak", "8s");
  await expect.poll(() => ran("node01").match(/^dcgmi/gm)?.length, { timeout: 100_000 }).toBe(2);
  cluster.dropConnections();
  const { code, json } = await running;
  expect([code, new Set(json.findings.map(({ check }) => check))]).toEqual([0, new Set(["soak.lost-segments"])]);
});

test.concurrent.for([
  [{ soak: "soon" }, /soak/],
  [{ soak: true }, /soak/],
  [{ soak: "0h" }, /no duration/],
  [{ soak: { duration: "1h", load: "dcgm", command: "burn" } }, /either load or command/],
  [{ soak: "1h", siteChecks: [{ id: "late", command: "true", after: "soak" }] }, /"soak" is unknown/],
])("the inventory %j is refused", async ([settings, message]) => {
  const { code, stderr } = await (await site({ size: 1, ...settings })).run();
  expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
});

test.concurrent("a soak that is finished in a later run is no repair", async () => {
  const { run, edit } = await site({ size: 1 });
  edit({ soak: "8s" });
  expect((await run(...SOAK)).json.verdict).toBe("incomplete");
  const { json } = await run();
  expect([json.verdict, json.repairs]).toEqual(["pass", []]);
});
