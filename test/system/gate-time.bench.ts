// Part of `npm run bench -- pod-gate`. It is written as a test so that it can use the tests' kubelets.
import { join } from "node:path";
import { expect, test } from "vitest";
import { report } from "../../bench/timing.ts";
import { median } from "../../ladder/collections.ts";
import { readRecord } from "../../ladder/record/read.ts";
import { startKubernetes } from "./bench/kubernetes.ts";

/** The pods are up once the gate before these has run. */
const TIMED = ["bandwidth", "p2p", "nccl-1node"];

test("a node gate in pods, against the same over SSH", { timeout: 600_000 }, async () => {
  const kube = await startKubernetes();
  await kube.grant();
  const overSsh = { ...(await kube.startSshd()), kubernetes: null, env: { PATH: join(kube.hardware.folder, "bin") } };
  const seconds = [[], []];
  for (let round = 0; round < 5; round++)
    for (const [at, changes] of [{}, overSsh].entries()) {
      const { out, done } = kube.startRun(changes, "--gate", ["device-query", ...TIMED].join());
      expect((await done).code).toBe(0);
      const { entries } = readRecord(out).attempts[0];
      for (const gate of TIMED) {
        const times = entries.filter((entry) => entry.gate === gate).map(({ at }) => Date.parse(at));
        seconds[at].push((times.at(-1) - times[0]) / 1000);
      }
    }
  const [inPods, plain] = seconds.map(median);
  report("A node gate in pods, beyond its time over SSH", `${inPods} s against ${plain} s`, inPods - plain, " s", 0.5);
  expect(inPods - plain).toBeLessThanOrEqual(0.5);
});
