import { join } from "node:path";
import { expect, test } from "vitest";
import { NEWER_VBIOS } from "../../fixtures/faults.ts";
import { ladder, site } from "../support/cli.ts";
import { commandAfter, type } from "../support/printed.ts";

test.concurrent("a run of some nodes answers for them, and marks what is new", async () => {
  const { inventory, out, setFaults } = await site({ size: 4, faults: ["rail-down@node02", "ecc-off@node04"] });
  const run = `ladder run -i ${inventory} --out ${out}`;
  expect((await type(`${run} --keep-going`)).stdout).not.toContain("(new)");

  setFaults("rail-down@node02", "nic-pcie-x8@node02", "ecc-off@node04");
  const { code, stdout } = await type(`${run} --gate ibstat --nodes node02`);
  expect([code, stdout.includes("node04"), stdout.match(/^ {2}node02 .*$/gm)]).toEqual([
    1,
    false,
    [expect.stringMatching(/Down\/Polling, expected Active\/LinkUp$/), expect.stringMatching(/8 lanes.* {2}\(new\)$/)],
  ]);
  expect(stdout).toContain("node02 at ibstat: FAILED.");
  expect(stdout).toContain(`Next, after the repair: ${run} --nodes node02 --keep-going`);

  setFaults("ecc-off@node04");
  const unexplained = await type(`${run} --nodes node02`);
  expect([unexplained.code, commandAfter("Next", unexplained)]).toEqual([
    3,
    `ladder note ${out} --nodes node02 'what was found and done'`,
  ]);
  await ladder("note", out, "--nodes", "node02", "Cable and riser reseated");

  const own = await ladder("status", out, "--nodes", "node02");
  expect(own.stdout).toMatch(
    /History of node02, R01 U12, chassis SIM\w+\n.*Attempt 1.*Failed ibstat: Rail state.*Attempt 3.*Passed: ibstat.*Attempt 4.*Note: Cable and riser reseated/s,
  );
  expect([own.code, own.stdout.includes("node04")]).toEqual([3, false]);
  expect(await ladder("status", out, "--nodes", "node04", "--json")).toMatchObject({
    code: 1,
    json: { asked: "fail", findings: [{ check: "gpu.ecc-mode" }], history: { node04: [{ attempt: 1 }] } },
  });
  expect((await ladder("status", out, "--nodes", "node[01-03]", "--failed")).stdout).toBe("");
  expect((await ladder("status", out, "--nodes", "node09")).code).toBe(2);
});

test.concurrent("a node is blocked by those that stopped its own run, and by no others", async () => {
  const { run, setFaults } = await site({ size: 4, faults: ["bios-skew@node01", "rail-down@node02"] });
  const reasons = ({ json }) => json.outstanding.map(({ status, nodes, reason }) => `${status} ${nodes}: ${reason}`);
  expect(reasons(await run())).toEqual([
    "blocked node01: it has not passed firmware",
    "blocked node[02-04]: node01 has not passed firmware",
  ]);
  expect(reasons(await run("--nodes", "node[02-03]"))).toEqual([
    "blocked node01: it has not passed firmware",
    "blocked node02: it has not passed ibstat",
    "blocked node03: node02 has not passed ibstat",
    "blocked node04: node01 has not passed firmware",
  ]);
  setFaults("bios-skew@node01");
  expect(reasons(await run("--gate", "ibstat", "--nodes", "node02", "--note", "cable"))).toContain(
    "pending node[02-03]: it has not been run",
  );
});

test.concurrent("after a batch, Next names the next batch, and the whole cluster only at the end", async () => {
  const { run, setFaults, edit, settings, out, folder, inventory } = await site({ size: 4 });
  await run();
  edit({ versions: { ...settings.versions, vbios: NEWER_VBIOS } });
  const rollout = `ladder run -i ${inventory} --out ${join(folder, "rollout")}`;
  setFaults("firmware-update@node01,node02");
  const first = await type(`${rollout} --baseline ${out} --nodes 'node[01-02]' --watch 1s`);
  expect([first.code, /node0[34]|PENDING|BLOCKED|INCOMPLETE/.test(first.stdout.replace(/^Next.*/m, ""))]).toEqual([
    0,
    false,
  ]);
  expect(first.stdout).toContain("node[01-02] passed every gate but nccl-unit, which needs the whole unit.");
  expect(commandAfter("Next, once these are drained", first)).toBe(`${rollout} --nodes 'node[03-04]' --watch 1s`);

  setFaults("firmware-update@node01,node02", "firmware-regression@node03,node04");
  const second = await type(commandAfter("Next", first));
  expect([second.code, second.stdout.match(/^FAIL .*/gm), commandAfter("Next", second)]).toEqual([
    1,
    [expect.stringContaining("Drop from the baseline on node[03-04]")],
    commandAfter("Next", first),
  ]);
  expect((await ladder("status", join(folder, "rollout"), "--json")).json.findings).toHaveLength(2);

  setFaults("firmware-update@node01,node02,node03,node04");
  const third = await type(`${commandAfter("Next", second)} --note 'BIOS setting restored'`);
  expect([third.code, commandAfter("Next", third)]).toEqual([0, rollout]);
});

test.concurrent("a demo's commands go on with the demo", async () => {
  const out = join((await site({ size: 1 })).folder, "demo");
  await ladder("demo", "--out", out, "--size", 2, "--no-pdf", "--gate", "ibstat", "--inject", "rail-down@node02");
  expect((await ladder("status", out, "--json")).json.next).toBe(`ladder demo --out ${out}`);
});
