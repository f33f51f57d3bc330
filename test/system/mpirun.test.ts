import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { MOVED_MPI } from "../../scripts/system-programs.js";
import { gatesThatAre, start, statuses, until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";
import { startHosts } from "./bench/hosts.ts";

describe(
  "real sshd and Open MPI on four hosts",
  needs("namespaces", "sshd", "mpirun", "ip", "visudo", "gcc", "browser"),
  () => {
    let hosts;
    beforeAll(async () => {
      hosts = await startHosts();
    });
    beforeEach(() => hosts.setFaults());

    const doctor = async (changes) =>
      (await hosts.startLadder(["doctor", "-i", hosts.inventory(changes), "--json"]).done).json.problems;

    test("all gates pass with no setting, beside docker0 and a BMC's adapter", async () => {
      const { code, json } = await hosts.run();
      expect(json.findings).toEqual([]);
      expect([code, json.verdict, gatesThatAre("pass", json).length]).toEqual([0, "pass", 12]);
      expect(hosts.ran("node04").match(/^all_reduce_perf .* -g 1 /gm)).toHaveLength(4 * 8);
      expect(readdirSync(join(hosts.home, ".cache/gpu-ladder"))).toEqual([]);
    });

    test.each([{}, { interface: "eth0" }])("a site's own Open MPI settings do not stop a job: %j", async (launcher) => {
      const folder = join(hosts.home, ".openmpi");
      mkdirSync(folder);
      onTestFinished(() => rmSync(folder, { recursive: true }));
      const settings = [
        "pml = ucx",
        "btl = ^tcp",
        "btl_tcp_if_exclude = lo,docker0",
        "oob_tcp_if_exclude = docker0,usb0",
      ];
      writeFileSync(join(folder, "mca-params.conf"), `${settings.join("\n")}\n`);
      const { json } = await hosts.run({ launcher, nodes: ["node[01-02]"] }, "--gate", "nccl-1node,nccl-2node");
      expect([json.findings, json.asked]).toEqual([[], "pass"]);
    });

    test("a site's own key for mpirun is used, and a private network with no carrier is not", async () => {
      const [folder, key] = [join(hosts.home, ".openmpi"), join(hosts.home, ".ssh/id_ed25519")];
      mkdirSync(folder);
      renameSync(key, `${key}-cluster`);
      writeFileSync(join(folder, "mca-params.conf"), `plm_rsh_args = -i ${key}-cluster\n`);
      for (const [index, node] of hosts.nodes.entries())
        node.sh(
          `ip link add ib0 type veth peer name far; ip addr add 10.10.0.${index + 1}/16 dev ib0; ip link set ib0 up`,
        );
      onTestFinished(() => {
        rmSync(folder, { recursive: true });
        renameSync(`${key}-cluster`, key);
        for (const node of hosts.nodes) node.sh("ip link delete ib0");
      });
      const { json } = await hosts.run({ nodes: ["node[01-02]"] }, "--gate", "nccl-2node");
      expect([json.findings, json.asked]).toEqual([[], "pass"]);
    });

    describe.each(Object.entries(MOVED_MPI))("with an Open MPI %s that was moved", (_, prefix) => {
      beforeAll(() => {
        if (existsSync(prefix)) hosts.linkRanksWith(prefix);
        return () => hosts.linkRanksWith();
      });

      test("jobs start with no setting", needs(prefix), async () => {
        expect(await doctor()).toEqual([]);
        const { json } = await hosts.run({ nodes: ["node[01-03]"] }, "--gate", "nccl-1node,nccl-unit");
        expect([json.findings, json.asked]).toEqual([[], "pass"]);
      });

      test(
        "a value of the controller's reaches the ranks, beside a site's list of variables",
        needs(prefix),
        async () => {
          const own = hosts.hardware.nodeFolder("node02");
          appendFileSync(join(own, "nccl"), 'echo "$KEY" >"$SIM_NODE/seen"\n');
          const changes = {
            nodes: ["node[01-02]"],
            env: { OMPI_MCA_mca_base_env_list: "FOO=1" },
            nccl: { env: { KEY: { fromEnv: "MY_KEY" } } },
          };
          const env = { ...process.env, MY_KEY: "open sesame" };
          const { code } = await hosts.startRun(changes, ["--no-pdf", "--gate", "nccl-2node"], { env }).done;
          expect([code, readFileSync(join(own, "seen"), "utf8")]).toEqual([0, "open sesame\n"]);
        },
      );

      test("after a deadline no rank and no daemon is left", needs(prefix), async () => {
        hosts.setFaults("nccl-hang@node02");
        const { json } = await hosts.run(
          { nodes: ["node[01-02]"], deadlines: { launch: "8s" } },
          "--gate",
          "nccl-2node",
        );
        expect(json.findings).toMatchObject([{ outcome: "fail", observed: "the job hung until its deadline" }]);
        await until(() => !hosts.ranks().length && !hosts.daemons().length, 10);
      });
    });

    test("doctor runs an all-reduce of a few bytes on two idle nodes", async () => {
      hosts.setFaults("gpu-busy@node01");
      expect(await doctor()).toMatchObject([{ topic: "gpus", nodes: "node01" }]);
      const ranks = ({ name }) => hosts.ran(name).match(/^all_reduce_perf -b 1024 -e 1024 /gm)?.length ?? 0;
      expect(hosts.nodes.map(ranks)).toEqual([0, 8, 8, 0]);
    });

    test.each([
      [
        "ranks that cannot reach each other",
        { env: { OMPI_MCA_btl_tcp_if_include: "docker0" } },
        [],
        /launcher\.interface/,
      ],
      ["a locked-memory limit", {}, ["low-memlock@node02"], /ulimit -l/],
      ["a fall back to sockets", {}, ["socket-fallback@node01"], /fell back to (TCP|sockets)/],
    ])("doctor names %s", async (_, changes, faults, fix) => {
      hosts.setFaults(...faults);
      const problems = await doctor({ deadlines: { launch: "15s" }, ...changes });
      expect(problems).toContainEqual(expect.objectContaining({ topic: "launch", fix: expect.stringMatching(fix) }));
    });

    test("a rail that is down stops the ladder at ibstat, and no load is applied", async () => {
      hosts.setFaults("rail-down@node03");
      const { code, json } = await hosts.run();
      expect(json.findings).toMatchObject([
        { gate: "ibstat", node: "node03", part: "mlx5_4 (0000:9b:00.0)", observed: "Down/Polling" },
      ]);
      expect([code, gatesThatAre("pass", json), statuses(json).topo]).toEqual([
        1,
        ["firmware", "host", "nvidia-smi"],
        "blocked",
      ]);
      for (const { name } of hosts.nodes) {
        expect(hosts.ran(name)).toMatch(/^ibstat/m);
        expect(hosts.ran(name)).not.toMatch(/deviceQuery|bandwidthTest|p2pBandwidth|all_reduce_perf/);
      }
    });

    test("the environment reaches every rank, as it was written", async () => {
      const value = `a b'c"$(id)`;
      for (const { name } of hosts.nodes)
        hosts.head.sh(
          `echo 'printf "%s\\n" "$NCCL_MINE" >>"$SIM_NODE/seen"' >>${hosts.hardware.nodeFolder(name)}/nccl`,
        );
      const { code } = await hosts.run(
        { nccl: { env: { NCCL_MINE: value } }, launcher: { host: "head" } },
        "--gate",
        "nccl-unit",
      );
      expect(code).toBe(0);
      for (const { name } of hosts.nodes)
        expect(readFileSync(join(hosts.hardware.nodeFolder(name), "seen"), "utf8")).toBe(`${value}\n`.repeat(16));
    });

    test("a host that the launcher cannot reach is named", async () => {
      const { code, json } = await hosts.run(
        { nodes: ["node[01-03]", { name: "node04", launchAs: "nowhere" }] },
        "--gate",
        "nccl-2node",
      );
      expect(json.findings).toMatchObject([
        { node: "node04", outcome: "error", observed: expect.stringContaining("nowhere") },
      ]);
      expect(code).toBe(3);
    });

    test("where nodes cannot log in to each other it says so, and a forwarded agent solves it", async () => {
      const key = join(hosts.home, ".ssh/id_ed25519");
      renameSync(key, `${key}.away`);
      onTestFinished(() => renameSync(`${key}.away`, key));
      const env = { ...process.env, SSH_AUTH_SOCK: join(hosts.folder, "agent") };
      const agent = start(["ssh-agent", "-D", "-a", env.SSH_AUTH_SOCK]);
      onTestFinished(() => agent.child.kill());
      await until(() => agent.output.stdout);
      execFileSync("ssh-add", ["-q", hosts.key.path], { env });
      const run = (changes) =>
        hosts.startRun({ deadlines: { launch: "30s" }, ...changes }, ["--no-pdf", "--gate", "nccl-unit"], { env }).done;

      expect((await run()).json.findings[0]).toMatchObject({
        outcome: "error",
        remedy: expect.stringContaining("forwardAgent"),
      });
      for (const transport of ["ssh", "openssh"]) {
        const { json } = await run({
          transport,
          launcher: { forwardAgent: true },
          ssh: { ...hosts.ssh, identityFile: undefined },
        });
        expect([json.findings, json.asked]).toEqual([[], "pass"]);
      }
    });

    test("after a deadline no rank is left", async () => {
      hosts.setFaults("nccl-hang@node02");
      const { json } = await hosts.run({ nodes: ["node[01-02]"], deadlines: { launch: "6s" } }, "--gate", "nccl-2node");
      expect(json.findings).toMatchObject([{ outcome: "fail", observed: "the job hung until its deadline" }]);
      expect(hosts.ranks()).toEqual([]);
    });

    test.each(["SIGINT", "SIGKILL"])("after %s no rank is left", async (signal) => {
      hosts.setFaults("nccl-hang@node02");
      const { child, done } = hosts.startRun({}, ["--no-pdf", "--gate", "nccl-unit"]);
      await until(() => hosts.ranks().length >= 9);
      child.kill(signal);
      const { code } = await done;
      if (signal === "SIGINT") expect([code, hosts.ranks()]).toEqual([3, []]);
      await until(() => hosts.ranks().length === 0, 20);
    });
  },
);
