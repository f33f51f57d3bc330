import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { expandHostlist, toHostlist } from "../../ladder/inventory/hostlist.ts";
import { start, until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";
import { startHosts } from "./bench/hosts.ts";
import { standInForPyxis, startSlurm } from "./bench/slurm.ts";

const NEEDS = ["namespaces", "sshd", "slurmctld", "munged", "gcc", "ip", "visudo"];

// On a busy machine Open MPI has been seen, rarely, to fail in connecting a job's 32 ranks.
describe("real Slurm on four hosts", { ...needs(...NEEDS), retry: 1 }, () => {
  let hosts;
  let slurm;
  let settings;
  let config;
  beforeAll(async () => {
    hosts = await startHosts();
    ({ slurm, settings, config } = await startSlurm(hosts));
  });
  beforeEach(async () => {
    hosts.setFaults();
    await until(() => slurm("squeue -h") === "");
  });

  test("all gates pass through srun, and the interleaved job has its hosts in that order", async () => {
    const { done, out } = hosts.startRun({ ...settings, nccl: { collectives: ["all_gather"] } }, ["--no-pdf"]);
    const { code, json } = await done;
    expect([json.findings, code]).toEqual([[], 0]);
    const printed = readFileSync(join(out, "attempts/0001/evidence/nccl-unit/0002-interleaved/launcher.txt"), "utf8");
    expect([...new Set([...printed.matchAll(/Rank.* on +(\w+)/g)].map((found) => found[1]))]).toEqual([
      "node01",
      "node03",
      "node02",
      "node04",
    ]);
  });

  test("the epilog does end the user's logins, and the job is read all the same", async () => {
    const bystander = start([...hosts.nodes[0].enter, "setpriv", "--reuid=ops", "sleep", "300"]);
    onTestFinished(() => bystander.child.kill());
    expect((await hosts.run({ ...settings, nodes: ["node[01-02]"] }, "--gate", "nccl-2node")).code).toBe(0);
    expect(bystander.child.signalCode).toBe("SIGKILL");
  });

  test("each job's step has all of its nodes' processors", async () => {
    const record = 'echo "$SLURM_CPUS_ON_NODE" >>"$SIM_NODE/cpus"';
    appendFileSync(join(hosts.hardware.nodeFolder("node02"), "nccl"), `${record}\n`);
    expect((await hosts.run({ ...settings, nodes: ["node[01-02]"] }, "--gate", "nccl-2node")).code).toBe(0);
    const seen = readFileSync(join(hosts.hardware.nodeFolder("node02"), "cpus"), "utf8");
    expect(new Set(seen.trim().split("\n"))).toEqual(new Set(["16"]));
  });

  test("in a container, the work folder is there before it is mounted", async () => {
    const launcher = { ...settings.launcher, container: { image: "nccl.sqsh" } };
    const changes = { ...settings, launcher, tools: { srun: standInForPyxis(hosts) }, workFolder: "~/not-made-yet" };
    const { json } = await hosts.run(changes, "--gate", "nccl-unit");
    expect([json.findings, json.asked]).toEqual([[], "pass"]);
  });

  test("doctor tries a job through srun, and names ranks that MPI did not join", async () => {
    const doctor = async (mpi) => {
      const inventory = hosts.inventory({ ...settings, launcher: { ...settings.launcher, mpi } });
      const { json } = await hosts.startLadder(["doctor", "-i", inventory, "--json"]).done;
      return json.problems.filter(({ topic }) => topic !== "browser");
    };
    expect(await doctor("pmix")).toEqual([]);
    expect(await doctor("none")).toMatchObject([{ topic: "launch", fix: expect.stringContaining("launcher.mpi") }]);
  });

  test("a slow rail is named, inside a reservation, from a login host", async () => {
    hosts.setFaults("rail-slow@node03");
    slurm("scontrol create reservation=handover starttime=now duration=10 users=ops flags=maint nodes=ALL");
    const launcher = { ...settings.launcher, host: "head", reservation: "handover" };
    const { json } = await hosts.run({ ...settings, launcher }, "--gate", "nccl-2node");
    await until(() => slurm("squeue -h") === "");
    slurm("scontrol delete reservation=handover");
    expect(json.findings).toMatchObject([{ node: "node03", part: "mlx5_4 (0000:9b:00.0)", outcome: "fail" }]);
  });

  test("a drained node is named, with the reason", async () => {
    slurm("scontrol update nodename=node04 state=drain reason='bad fan'");
    const { code, json } = await hosts.run(settings, "--gate", "nccl-2node");
    slurm("scontrol update nodename=node04 state=resume");
    await until(() => slurm("sinfo -h -o '%t %D'").trim() === "idle 4");
    expect(json.findings).toMatchObject([{ node: "node04", outcome: "error", observed: "node04 is drained: bad fan" }]);
    expect(code).toBe(3);
  });

  test("a partition that does not exist is an error of no node", async () => {
    const { json } = await hosts.run(
      { ...settings, launcher: { type: "srun", partition: "nope" } },
      "--gate",
      "nccl-unit",
    );
    expect(json.findings).toMatchObject([
      { node: null, outcome: "error", observed: expect.stringMatching(/partition/i) },
    ]);
  });

  test("after a deadline, and after Ctrl-C, no rank is left", async () => {
    hosts.setFaults("nccl-hang@node02");
    const { json } = await hosts.run(
      { ...settings, nodes: ["node[01-02]"], deadlines: { launch: "6s" } },
      "--gate",
      "nccl-2node",
    );
    expect([json.findings[0].observed, hosts.ranks()]).toEqual(["the job hung until its deadline", []]);

    const { child, done } = hosts.startRun(settings, ["--no-pdf", "--gate", "nccl-unit"]);
    await until(() => hosts.ranks().length >= 9);
    child.kill("SIGINT");
    expect([(await done).code, hosts.ranks()]).toEqual([3, []]);
  });

  test("init takes the nodes from a partition", async () => {
    const path = join(hosts.folder, "drafted.yaml");
    const { code } = await hosts.startLadder(["init", "--partition", "gpu", "-i", path, ...hosts.login], {
      env: { ...process.env, SLURM_CONF: config },
    }).done;
    expect(code).toBe(0);
    expect(readFileSync(path, "utf8")).toMatch(/- node\[01-04\].*type: srun\s+partition: gpu/s);
  });

  test.each(["gpu[001-064]", "r[1-2]n[08-10],x", "n[9-11,098-101]", "a1,a01,b[5]"])(
    "%s means what it means to Slurm",
    (hostlist) => {
      const theirs = (list) => slurm(`scontrol show hostnames '${list}'`).trim().split("\n");
      expect(expandHostlist(hostlist)).toEqual(theirs(hostlist));
      expect(theirs(toHostlist(theirs(hostlist))).sort()).toEqual(theirs(hostlist).sort());
    },
  );
});
