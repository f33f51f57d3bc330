import { existsSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { until } from "../support/cli.ts";
import { needs } from "../support/needs.ts";
import { hasTaken, outcomesOf, upgradable } from "../support/rollout.ts";
import { KUBERNETES_NEEDS, startKubernetes } from "./bench/kubernetes.ts";

describe("a rollout on two real kubelets", { ...needs(...KUBERNETES_NEEDS), timeout: 400_000 }, () => {
  let kube;
  beforeAll(async () => {
    kube = await startKubernetes();
    await kube.grant({ rollout: { versions: { vbios: "2" }, upgrade: "true", scheduler: "kubernetes" } });
  }, 240_000);
  afterEach(() => {
    kube.admin("delete deployment,pdb,pod -l app=web --grace-period=0");
    kube.admin("uncordon node01 node02");
    kube.admin("annotate nodes --all gpu-ladder/rollout- gpu-ladder/reason-");
  });

  function prepare(faults, change = () => ({}), changes = {}) {
    kube.setFaults();
    const state = mkdtempSync(join(kube.folder, "state-"));
    const { keys, flashed } = upgradable(kube.hardware, state, faults);
    const rollout = { ...keys, scheduler: "kubernetes", ...change(keys, state) };
    const inventory = kube.inventory({ workFolder: join(state, "work"), rollout, ...changes });
    const out = inventory.replace(".yaml", "");
    const start = () => {
      const started = kube.startLadder(["rollout", "-i", inventory, "--out", out, "--yes", "--no-pdf", "--json"]);
      onTestFinished(() => started.child.kill() && started.done);
      return started;
    };
    return { start, out, flashed, state };
  }

  const cordons = () =>
    JSON.parse(kube.admin("get nodes -o json")).items.map(({ spec, metadata }) =>
      [!!spec.unschedulable, metadata.annotations?.["gpu-ladder/reason"]].filter((one) => one !== undefined).join(" "),
    );
  const webPods = () => kube.admin("get pods -l app=web --field-selector=status.phase=Running -o name").trim();
  const podOn = (node, more = {}) => ({
    metadata: { labels: { app: "web" } },
    spec: {
      hostNetwork: true,
      terminationGracePeriodSeconds: 0,
      nodeSelector: { "kubernetes.io/hostname": node },
      containers: [{ name: "web", image: kube.images.hostImage }],
      ...more,
    },
  });
  const create = (apiVersion, kind, name, spec) =>
    kube.admin("create -f -", { apiVersion, kind, metadata: { name, labels: { app: "web" } }, spec });
  const selector = { matchLabels: { app: "web" } };

  test("it waits for a disruption budget, gives back what passes, and keeps a failed node cordoned", async () => {
    create("apps/v1", "Deployment", "web", { selector, template: podOn("node01") });
    create("policy/v1", "PodDisruptionBudget", "web", { selector, minAvailable: 1 });
    await until(() => kube.admin("get pdb web -o jsonpath={.status.currentHealthy}") === "1");
    const pod = webPods();
    const { start, out, flashed } = prepare(["rail-down@node02"], () => ({ rollback: undefined }));
    const { done } = start();
    await until(() => cordons()[0].startsWith("true"));
    await until(async () =>
      /pod gpu-ladder\/web-.*disruption budget/.test((await kube.startLadder(["status", out]).done).stdout),
    );
    expect([flashed("node01"), webPods()]).toEqual([[], pod]);
    kube.admin("delete pdb web");

    const { code, json } = await done;
    expect([outcomesOf(json), code]).toEqual([{ done: "node01", failed: "node02" }, 1]);
    expect(cordons()).toEqual(["false", expect.stringMatching(/^true .*Down\/Polling/)]);
    await until(() => webPods() && webPods() !== pod);
    expect(kube.objects().filter((name) => !name.includes("web"))).toEqual([]);
  });

  test("it ends no job, deletes no data, and lifts no cordon but its own", async () => {
    kube.admin("cordon node02");
    create("v1", "Pod", "job", podOn("node01").spec);
    create("apps/v1", "Deployment", "web", {
      selector,
      template: podOn("node01", { volumes: [{ name: "data", emptyDir: {} }] }),
    });
    await until(() => webPods().split("\n").length === 2);
    const pods = webPods();
    const units = { a: "node01", b: "node02" };
    const { start } = prepare([], () => ({ deadlines: { drain: "2s" } }), { units, nccl: { acrossUnits: false } });
    const { code, json } = await start().done;
    expect([code, json.changes.map(({ reason }) => reason)]).toEqual([
      3,
      [
        expect.stringMatching(/job \(a job\), pod .*web.* \(it has data in an emptyDir\)$/),
        "someone else drained it (it is cordoned)",
      ],
    ]);
    expect([webPods(), cordons()]).toEqual([pods, ["false", "true"]]);
  });

  test("an upgrade outlives the controller and its pod, and is not run again", async () => {
    const held = ({ upgrade }, state) => ({
      upgrade: `touch ${state}/begun; until [ -e ${state}/go-on ]; do sleep 0.1; done; ${upgrade}`,
    });
    const { start, out, flashed, state } = prepare([], held, { nodes: ["node01"] });
    const first = start();
    await until(() => existsSync(join(state, "begun")) && hasTaken(out, "launched", "node01"), 120);
    first.child.kill("SIGKILL");
    await first.done;
    kube.admin("delete jobs,pods --all");
    await sleep(1000);
    writeFileSync(join(state, "go-on"), "");
    await until(() => flashed("node01").length);
    expect([outcomesOf((await start().done).json), flashed("node01"), cordons()[0]]).toEqual([
      { done: "node01" },
      ["new"],
      "false",
    ]);
  });
});
