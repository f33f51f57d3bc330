import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { gatesThatAre, start, statuses, until } from "../support/cli.ts";
import { startHosts } from "../support/hosts.ts";
import { lacks } from "../support/needs.ts";

describe.skipIf(lacks("namespaces", "sshd", "mpirun", "ip", "visudo", "browser", "pdftotext"))(
  "real sshd and Open MPI on four hosts",
  () => {
    let hosts;
    beforeAll(async () => {
      hosts = await startHosts();
    });
    beforeEach(() => hosts.setFaults());

    test("all ten gates pass, and the PDF is written", async () => {
      const { code, json } = await hosts.startRun().done;
      expect(json.findings).toEqual([]);
      expect([code, json.verdict, gatesThatAre("pass", json).length]).toEqual([0, "pass", 11]);
      expect(execFileSync("pdftotext", ["-l", "1", json.reports.pdf, "-"], { encoding: "utf8" })).toContain("Passed");
      expect(hosts.ran("node04").match(/^all_reduce_perf .* -g 1 /gm)).toHaveLength(4 * 8);
      expect(readdirSync(join(hosts.home, ".cache/gpu-ladder"))).toEqual([]);
    });

    test("a rail that is down stops the ladder at ibstat, and nothing later runs", async () => {
      hosts.setFaults("rail-down@node03");
      const { code, json } = await hosts.run();
      expect(json.findings).toMatchObject([
        { gate: "ibstat", node: "node03", part: "mlx5_4 (0000:9b:00.0)", observed: "Down/Polling" },
      ]);
      expect([code, gatesThatAre("pass", json), statuses(json).topo]).toEqual([
        1,
        ["firmware", "nvidia-smi"],
        "blocked",
      ]);
      for (const { name } of hosts.nodes) {
        expect(hosts.ran(name)).toMatch(/^ibstat/m);
        // The survey, before any gate, counts the NVLinks once.
        expect(hosts.ran(name).replace("nvidia-smi nvlink -s", "")).not.toMatch(
          /topo|nvlink|deviceQuery|bandwidthTest|p2pBandwidth|all_reduce_perf/,
        );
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
