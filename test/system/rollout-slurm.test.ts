import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";
import { hasTaken, outcomesOf, upgradable } from "../support/rollout.ts";
import { startHosts } from "./bench/hosts.ts";
import { startSlurm } from "./bench/slurm.ts";

const NEEDS = ["namespaces", "sshd", "slurmctld", "munged", "gcc", "ip", "visudo"];

// On a busy machine Open MPI has been seen, rarely, to fail in connecting a job's ranks.
describe("a rollout on real Slurm", { ...needs(...NEEDS), timeout: 300_000, retry: 1 }, () => {
  let hosts;
  let slurm;
  let settings;
  beforeAll(async () => {
    hosts = await startHosts();
    ({ slurm, settings } = await startSlurm(hosts));
  });
  afterEach(async () => {
    slurm("scancel -u nobody; scontrol update nodename='node[01-04]' state=resume || true");
    slurm(
      "for name in $(scontrol -o show res | sed -n 's/^ReservationName=\\([^ ]*\\).*/\\1/p'); do scontrol delete res=$name; done",
    );
    await until(() => slurm("sinfo -h -t idle -o %D").trim() === "4");
  });

  /** Not root, since the epilog ends all processes of a job's user. */
  const asUser = (command) => slurm(`cd /; setpriv --reuid=nobody --regid=nogroup --clear-groups ${command}`);
  const states = () => slurm("sinfo -h -N -o '%N %T %E'").trim().split("\n");
  const reservations = () => slurm("scontrol -o show reservation").match(/ReservationName=.*/g) ?? [];

  function prepare(faults, change = () => ({}), changes = {}) {
    hosts.setFaults();
    const state = mkdtempSync(join(hosts.hardware.folder, "state-"));
    const own = (path) => execFileSync("chown", ["-R", "--reference", hosts.home, path]);
    own(state);
    const { keys, flashed } = upgradable(hosts.hardware, state, faults, (node) => own(hosts.hardware.nodeFolder(node)));
    const more = change(keys);
    const rollout = { ...keys, scheduler: "slurm", ...more, deadlines: { ...keys.deadlines, ...more.deadlines } };
    const inventory = hosts.inventory({ ...settings, ...changes, rollout });
    const out = inventory.replace(".yaml", "");
    const start = (...args) => {
      const started = hosts.startLadder([
        "rollout",
        "-i",
        inventory,
        "--out",
        out,
        "--yes",
        "--no-pdf",
        "--json",
        ...args,
      ]);
      onTestFinished(() => started.child.kill("SIGKILL"));
      return started;
    };
    return { start, out, flashed };
  }

  /** As Slurm has a node that was away for longer than SlurmdTimeout. */
  const downByReboot = ({ rebootCommand }) => ({
    onController: ["reboot"],
    rebootCommand: `scontrol update nodename=$LADDER_NODE state=down reason="$(sinfo -h -n $LADDER_NODE -o %E) : Not responding"; ${rebootCommand}`,
  });

  /** It runs until the function that this returns is called, and then says that it has ended by itself. */
  async function startJob(node) {
    const folder = mkdtempSync(join(hosts.folder, "job-"));
    chmodSync(folder, 0o777);
    const sign = join(folder, "end");
    const script = `until [ -e ${sign} ]; do sleep 0.2; done; touch ${sign}ed`;
    asUser(`sbatch -w ${node} --mem=1 -o /dev/null --wrap '${script}'`);
    await until(() => slurm(`squeue -h -t running -w ${node}`));
    return Object.assign(() => writeFileSync(sign, ""), { hasEnded: () => existsSync(`${sign}ed`) });
  }

  test("it waits for a job, tests inside a reservation, and leaves another's drain and its own failure drained", async () => {
    slurm("scontrol update nodename=node04 state=drain reason='NHC: check_fs_mount'");
    const endJob = await startJob("node01");
    const { start, out, flashed } = prepare(["rail-slow@node03"], () => ({ budget: 1, rollback: undefined }));
    const { done } = start();
    await until(() => states()[0].includes("draining"));
    await sleep(3000);
    expect([flashed("node01"), states()[0]]).toEqual([
      [],
      expect.stringMatching(/^node01 draining gpu-ladder \w{8}: /),
    ]);
    endJob();

    await until(() => reservations().length && states()[0].startsWith("node01 maint"));
    expect(reservations()).toEqual([
      expect.stringMatching(/Nodes=node\[01-02\] .*Flags=MAINT,IGNORE_JOBS.* Users=ops /),
    ]);
    expect(() => asUser("srun -w node01 --immediate=1 true")).toThrow();

    const { code, json, stderr } = await done;
    expect([outcomesOf(json), json.verdict, code], stderr).toEqual([
      { done: "node01 node02", failed: "node03", skipped: "node04" },
      "done",
      1,
    ]);
    await until(() => states().slice(0, 2).join() === "node01 idle none,node02 idle none");
    expect([states().slice(2), reservations(), endJob.hasEnded()]).toEqual([
      [expect.stringMatching(/^node03 drained gpu-ladder \w{8}: .*busbw/i), "node04 drained NHC: check_fs_mount"],
      [],
      true,
    ]);
    const head = JSON.parse(readFileSync(join(out, "tests/0002-upgrade/attempts/0001/attempt.json"), "utf8"));
    expect(head.plan.launcher).toMatchObject({ type: "srun", reservation: expect.stringMatching(/^gpu-ladder-/) });
  });

  test("killed while its nodes are resumed for a test, they take no job, and the same command rolls one back", async () => {
    const { start, out, flashed } = prepare(["firmware-regression@node01"], downByReboot, { nodes: ["node[01-02]"] });
    const first = start();
    await until(() => hasTaken(out, "up", "node01") && states()[0].startsWith("node01 maint"), 120);
    first.child.kill("SIGKILL");
    await first.done;
    expect(() => asUser("srun -w node01 --immediate=1 true")).toThrow();
    const { json } = await start().done;
    expect([outcomesOf(json), flashed("node01"), reservations()]).toEqual([
      { rolledBack: "node01", waiting: "node02" },
      ["new", "old"],
      [],
    ]);
    await until(() => asUser("srun -w node01 --immediate=1 echo ran || true").trim() === "ran");
  });

  test("a job that outlasts the drain is left alone, unless the inventory allows its end", async () => {
    const endJob = await startJob("node01");
    const alone = { nodes: ["node01"] };
    const patient = await prepare([], () => ({ deadlines: { drain: "2s" } }), alone).start().done;
    expect([patient.code, patient.json.changes[0].reason]).toEqual([
      3,
      expect.stringMatching(/^not empty after 2s: job \d+ of nobody$/),
    ]);
    expect(states()[0]).toBe("node01 mixed none");
    const { json } = await prepare([], () => ({ deadlines: { drain: "2s" }, allow: ["kill-jobs"] }), alone).start()
      .done;
    expect([outcomesOf(json), endJob.hasEnded()]).toEqual([{ done: "node01" }, false]);
  });

  test("with no right to drain, it says so and changes nothing", async () => {
    const { start, flashed } = prepare([], () => ({ slurm: { host: "node04" } }));
    const { code, json } = await start().done;
    expect([code, json.halt, flashed("node01")]).toEqual([
      3,
      expect.stringMatching(/state=drain.* failed on node04: .*(Invalid user id|denied)/),
      [],
    ]);
    expect(json.changes.filter(({ isDrained }) => isDrained)).toEqual([]);
  });
});
