import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { NVIDIA_SMI } from "../../scripts/system-programs.js";
import { statuses, until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";
import { startRealNodes } from "./bench/real-nodes.ts";

const NEEDS = ["namespaces", "sshd", "mpirun", "gcc", "ibsim", "opensm", "lspci", NVIDIA_SMI];

describe("a soak with the real nvidia-smi, sshd and Open MPI", { ...needs(...NEEDS), timeout: 400_000 }, () => {
  let hosts;
  let inventory;
  const soak = (out, ...args) =>
    hosts.startLadder(["run", "-i", inventory, "--out", out, "--gate", "soak", "--no-pdf", "--json", ...args]);
  const segmentsOf = (out, attempt, node) => {
    try {
      const text = readFileSync(join(out, `attempts/000${attempt}/evidence/soak/${node}.jsonl`), "utf8");
      return text
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
    } catch {
      return [];
    }
  };
  /** Those of the bench's nodes only: each has its root in its environment. */
  const loadsLeft = () =>
    readdirSync("/proc").filter((pid) => {
      try {
        const [words, env] = ["cmdline", "environ"].map((file) => readFileSync(`/proc/${pid}/${file}`, "utf8"));
        return /query-gpu|dcgmi|^sleep/.test(words) && env.includes(hosts.hardware.nodeFolder("node01"));
      } catch {
        return false;
      }
    });

  beforeAll(async () => {
    hosts = await startRealNodes();
    inventory = join(hosts.folder, "drafted.yaml");
    await hosts.startLadder(["init", "node[01-04]", ...hosts.login, "-i", inventory]).done;
    writeFileSync(inventory, `${readFileSync(inventory, "utf8")}thresholds: { rail.rate: 200 } # ibsim's top rate\n`);
  });

  test("a controller that is killed leaves no load behind, and the next run loses no segment", async () => {
    const out = join(hosts.folder, "killed");
    const first = soak(out, "--soak", "16s");
    await until(() => segmentsOf(out, 1, "node04").length === 2 && loadsLeft().length > 2, 200);
    first.child.kill("SIGKILL");
    await first.done;
    await until(() => !loadsLeft().length, 3);
    const kept = segmentsOf(out, 1, "node01");
    expect(kept[0].gpus).toMatchObject({
      powerW: Array(8).fill(expect.closeTo(632.45, 0)),
      clockMHz: Array(8).fill(1755),
      pcieGen: Array(8).fill(5),
      pcieWidth: Array(8).fill(16),
      slowedSeconds: Array(8).fill(0),
    });

    const { code, json } = await soak(out).done;
    expect([code, json.findings, statuses(json).soak]).toEqual([0, [], "pass"]);
    const added = segmentsOf(out, 2, "node01");
    expect(added[0].number).toBe(kept.length + 1);
    expect(json.soak.nodes[0]).toMatchObject({
      segments: kept.length + added.length,
      seconds: Math.round(added.at(-1).totalSeconds),
    });
    expect(added.at(-2)?.totalSeconds ?? 0).toBeLessThan(16);
  });

  test("a slowdown that is over by the end is found in the samples", async () => {
    await hosts.setFaults("throttles-when-hot@node02");
    const { code, json } = await soak(join(hosts.folder, "hot"), "--soak", "12s").done;
    const gist = json.findings.map(({ node, check, observed }) => `${node} ${check} ${observed}`);
    expect([code, new Set(gist)]).toEqual([1, new Set(["node02 soak.slowdown hardware thermal slowdown"])]);
  });
});
